"""Reaching the Docker engine that the user's `docker` command would reach."""

import ipaddress
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import docker
from docker.context import ContextAPI
from docker.context.config import get_current_context_name
from docker.errors import DockerException
from requests import RequestException

from trufflebench.errors import InputError
from trufflebench.sources.downloads import without_credentials

_WITHOUT_DOCKER = "To run without Docker, pass --sandbox local."

_DIAGNOSES: dict[type[BaseException], str] = {
    FileNotFoundError: "there is no such socket. Install and start Docker, or set DOCKER_HOST.",
    PermissionError: "permission denied. Join the docker group "
    "(`sudo usermod -aG docker $USER`), then log in again.",
    ConnectionRefusedError: "the connection was refused. "
    "Start the engine (`sudo systemctl start docker`).",
    TimeoutError: "it does not answer. Restart the engine (`sudo systemctl restart docker`).",
}


@dataclass(frozen=True)
class _Endpoint:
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
            f"cannot reach the Docker engine at {endpoint}: {_diagnose(error)} {_WITHOUT_DOCKER}"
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
    """Of one message in the stream of a build or pull. Its `error` key is deprecated."""
    return message.get("errorDetail", {}).get("message") or None


def _resolve_endpoint() -> _Endpoint:
    if host := os.environ.get("DOCKER_HOST"):
        return _Endpoint(host, "DOCKER_HOST")
    name = os.environ.get("DOCKER_CONTEXT") or get_current_context_name()
    advice = f"Choose one from `docker context ls`, or set DOCKER_HOST. {_WITHOUT_DOCKER}"
    try:
        context = ContextAPI.get_context(name)
    except Exception as error:  # the SDK raises a bare Exception for a corrupt context
        raise InputError(f"cannot read the Docker context {name!r} ({error}). {advice}") from error
    # The SDK would fall back to the default engine, where the CLI refuses.
    if context is None or not context.Host:
        raise InputError(f"the Docker context {name!r} does not exist. {advice}")
    return _Endpoint(context.Host, f"the context {name!r}")


def _is_on_this_machine(url: str) -> bool:
    address = urlsplit(url if "://" in url else f"tcp://{url}")
    if address.scheme == "ssh":
        return False
    if address.scheme.endswith("unix") or address.hostname in (None, "localhost"):
        return True
    try:
        return ipaddress.ip_address(address.hostname or "").is_loopback
    except ValueError:
        return False


def _diagnose(error: BaseException) -> str:
    """The operating system's error lies under those of urllib3, requests and the SDK."""
    cause: BaseException | None = error
    while cause is not None:
        if type(cause) in _DIAGNOSES:
            return _DIAGNOSES[type(cause)]
        cause = cause.__cause__ or cause.__context__
    return f"{error}. Check that `docker version` works."
