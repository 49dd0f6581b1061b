"""Reaching the Docker engine that the user's `docker` command would reach, and its images."""

import grp
import io
import os
import pwd
import tarfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import docker
from docker.context import ContextAPI
from docker.context.config import get_current_context_name
from docker.errors import DockerException, ImageNotFound
from docker.models.images import Image as EngineImage
from requests import RequestException

from trufflebench.sources.downloads import without_credentials
from trufflebench.sources.no_proxy import is_loopback
from trufflebench.support.errors import InputError
from trufflebench.support.locations import taking_turns
from trufflebench.support.locks import host_lock
from trufflebench.support.previews import stop_any_preview

# The ID of the image that one of ours extends. The containerd store does not keep track of it.
PARENT_LABEL = "trufflebench.parent"

_WITHOUT_DOCKER = "To run without Docker, pass --sandbox local."

_COMPOSE_URL = "unix:///run/docker.sock"  # where Compose mounts the host's socket
_COMPOSE_ADVICE = (
    "Under Compose, set TRUFFLEBENCH_DOCKER_SOCKET to the socket of the engine that runs Compose. "
    "That of a rootless engine is $XDG_RUNTIME_DIR/docker.sock."
)

# What each of the system's errors means, and the fix. For a permission, it depends on the user.
_DIAGNOSES: dict[type[BaseException], tuple[str, str | None]] = {
    FileNotFoundError: ("there is no such socket", "Install and start Docker, or set DOCKER_HOST."),
    PermissionError: ("permission denied", None),
    ConnectionRefusedError: (
        "the connection was refused",
        "Start the engine (`sudo systemctl start docker`).",
    ),
    TimeoutError: ("it does not answer", "Restart the engine (`sudo systemctl restart docker`)."),
}


@dataclass(frozen=True)
class _EngineAddress:
    url: str
    chosen_by: str

    def __str__(self) -> str:
        return f"{without_credentials(self.url)} (from {self.chosen_by})"


def connect() -> docker.DockerClient:
    """A client of an engine on this machine, which has just answered a ping."""
    endpoint = _resolve_endpoint()
    try:
        if not _is_on_this_machine(endpoint.url):
            raise InputError(
                f"the Docker engine at {endpoint} is remote, but trufflebench mounts this "
                "machine's folders and reads its /proc. Run trufflebench on that host, or select "
                f"a local engine (unset DOCKER_HOST; `docker context use default`). "
                f"{_WITHOUT_DOCKER}"
            )
        client = docker.from_env()  # resolves the same endpoint, and adds its TLS settings
        client.ping()
    except (DockerException, OSError, ValueError) as error:
        raise InputError(
            f"cannot reach the Docker engine at {endpoint}: {_diagnose(error, endpoint)} "
            f"{_WITHOUT_DOCKER}"
        ) from error
    return client


@contextmanager
def engine_errors(work: str) -> Iterator[None]:
    """Turn the engine's refusal, or its loss, into an error that names the work."""
    try:
        yield
    except (DockerException, RequestException) as error:
        raise InputError(
            f"the Docker engine cannot {work}: {getattr(error, 'explanation', error)}. "
            "Check container.base_image, and that the engine is running and has free space."
        ) from error


def error_in(message: Mapping[str, Any]) -> str | None:
    """The error in one message of a build's or a pull's stream. Its `error` key is deprecated."""
    return message.get("errorDetail", {}).get("message") or None


def _resolve_endpoint() -> _EngineAddress:
    if host := os.environ.get("DOCKER_HOST"):
        return _EngineAddress(host, "DOCKER_HOST")
    name = os.environ.get("DOCKER_CONTEXT") or get_current_context_name()
    advice = f"Choose one from `docker context ls`, or set DOCKER_HOST. {_WITHOUT_DOCKER}"
    try:
        context = ContextAPI.get_context(name)
    except Exception as error:  # the SDK raises a bare Exception for a corrupt context
        raise InputError(f"cannot read the Docker context {name!r} ({error}). {advice}") from error
    # The SDK would fall back to the default engine, where the CLI refuses.
    if context is None or not context.Host:
        raise InputError(f"the Docker context {name!r} does not exist. {advice}")
    return _EngineAddress(context.Host, f"the context {name!r}")


def _is_on_this_machine(url: str) -> bool:
    url = url if "://" in url else f"tcp://{url}"
    address = urlsplit(url)
    if address.scheme == "ssh":
        return False
    return address.scheme.endswith("unix") or address.hostname is None or is_loopback(url)


def _diagnose(error: BaseException, endpoint: _EngineAddress) -> str:
    cause = _system_error_under(error)
    if cause is None:
        return f"{error}. Check that `docker version` works."
    seen, advice = _DIAGNOSES[cause]
    if endpoint.url == _COMPOSE_URL:
        return f"{seen}. {_COMPOSE_ADVICE}"
    return f"{seen}. {advice or _how_to_gain_access()}"


def _system_error_under(error: BaseException | None) -> type[BaseException] | None:
    """The operating system's error lies under those of urllib3, requests and the SDK."""
    while error is not None:
        if type(error) in _DIAGNOSES:
            return type(error)
        error = error.__cause__ or error.__context__
    return None


def _how_to_gain_access() -> str:
    try:
        group = grp.getgrnam("docker")
        user = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return "Check the socket's owner and group with `ls -l`."
    if group.gr_gid in (os.getegid(), *os.getgroups()):
        return (
            "You are in the docker group, so check the socket's owner and group with `ls -l`. "
            "A rootless engine serves only the user who started it."
        )
    if user in group.gr_mem:
        return "You joined the docker group after this login began. Log in again."
    return "Join the docker group (`sudo usermod -aG docker $USER`), then log in again."


def find_image(client: docker.DockerClient, reference: str) -> EngineImage | None:
    try:
        return client.images.get(reference)
    except ImageNotFound:
        return None


def find_or_make_image(
    client: docker.DockerClient, tag: str, make: Callable[[], None]
) -> EngineImage:
    """Of several callers that miss the same tag, one calls `make` and the others wait."""
    if image := find_image(client, tag):
        return image
    stop_any_preview()
    # Runs with other caches share the engine, and a second build would change the tag's ID.
    # A name's tags share 16 host locks. With one, every build would wait for a huge one, and with
    # one each, their files would fill the lock directory.
    name, _, version = tag.rpartition("/")[2].partition(":")
    with (
        taking_turns(tag, f"make {tag}"),
        host_lock(f"image-{name}-{version[:1]}", f"the lock on building {name}"),
    ):
        if find_image(client, tag) is None:
            make()
        return client.images.get(tag)


def tar_of(entries: Mapping[str, bytes | None], file_mode: int = 0o644) -> bytes:
    """Files to send to the engine, owned by root whatever our umask is. None is a directory."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for path, content in entries.items():
            entry = tarfile.TarInfo(path.lstrip("/"))
            if content is None:
                entry.type, entry.mode = tarfile.DIRTYPE, 0o755
            else:
                entry.size, entry.mode = len(content), file_mode
            archive.addfile(entry, io.BytesIO(content or b""))
    return packed.getvalue()
