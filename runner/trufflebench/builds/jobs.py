"""Containers without privileges, which are removed however their work ends."""

import codecs
import os
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import docker
from docker.errors import APIError, DockerException, NotFound
from docker.models.containers import Container
from docker.types import LogConfig
from requests import RequestException

from trufflebench.support import progress
from trufflebench.support.previews import stop_any_preview

NOBODY = 65534  # as both uid and gid
_REMOVAL_SECONDS = 30
_LONGEST_LINE = 1 << 16  # a flood with no line end must not be held


def run_job(
    client: docker.DockerClient,
    image_id: str,
    command: Sequence[str],
    on_output: Callable[[str], None],
    name: str | None = None,
    **options: Any,
) -> int:
    """The command's exit code. Its stdout and stderr go to `on_output` line by line.

    Unless the SDK's `options` say otherwise, it has no network and can write only to /tmp.
    """
    stop_any_preview()
    if name:  # a killed run may have left one of that name
        _remove(client, name)
    defaults = {"user": f"{NOBODY}:{NOBODY}", "network_mode": "none", "read_only": True}
    with temporary_container(
        client,
        image_id,
        name,
        entrypoint=list(command),  # a base image may have one of its own
        tmpfs={"/tmp": "exec,mode=1777"},
        labels={"trufflebench.job": "build"},
        **defaults | options | confinement(client),
    ) as container:
        return run_to_end(container, on_output)


def run_to_end(container: Container, on_output: Callable[[str], None]) -> int:
    output = container.attach(stream=True)
    container.start()
    for text in whole_lines(codecs.iterdecode(output, "utf-8", errors="replace")):
        on_output(text)
    return int(container.wait()["StatusCode"])


def whole_lines(chunks: Iterable[str]) -> Iterator[str]:
    """The same text, cut only at line ends: the engine's chunks can end in mid-line."""
    rest = ""
    for chunk in chunks:
        lines, newline, rest = (rest + chunk).rpartition("\n")
        if newline:
            yield lines + newline
        if len(rest) > _LONGEST_LINE:
            yield rest
            rest = ""
    if rest:
        yield rest


@contextmanager
def temporary_container(
    client: docker.DockerClient, image_id: str, name: str | None = None, **options: Any
) -> Iterator[Container]:
    """A container that is created, but not started."""
    # It is named before it exists, so that it can be removed wherever Ctrl-C falls.
    name = name or f"trufflebench-job-{uuid.uuid4().hex}"
    # The proxies in Docker's own config may hold a password, and a commit would keep it.
    create = partial(client.containers.create, use_config_proxy=False)
    try:
        # In a thread, so that Ctrl-C waits until there is a container to remove.
        with ThreadPoolExecutor(1) as pool:
            creation = pool.submit(create, image_id, name=name, **options)
            container = creation.result()
        yield container
    finally:
        _remove(client, name)


def calling_user(client: docker.DockerClient) -> str:
    """The user in a container whose files belong to us outside it."""
    return "0:0" if is_rootless(client) else f"{os.getuid()}:{os.getgid()}"


def confinement(client: docker.DockerClient) -> dict[str, Any]:
    """What every container of ours has: no capabilities, no log, and the caller's groups."""
    return {
        "cap_drop": ["ALL"],
        "log_config": LogConfig(type="none"),
        "group_add": [str(group) for group in _calling_groups(client)],
    }


def _calling_groups(client: docker.DockerClient) -> list[int]:
    """The caller's groups, except that of the engine's socket, which is as powerful as root."""
    groups = set(os.getgroups()) - {os.getgid()}
    if not groups or is_rootless(client):  # a rootless engine cannot map the host's groups
        return []
    if socket := getattr(client.api.get_adapter(client.api.base_url), "socket_path", None):
        groups.discard(os.stat(socket).st_gid)
    return sorted(groups)


def is_rootless(client: docker.DockerClient) -> bool:
    return "name=rootless" in (client.info().get("SecurityOptions") or ())


def _remove(client: docker.DockerClient, name: str) -> None:
    deadline = time.monotonic() + _REMOVAL_SECONDS
    with suppress(DockerException, RequestException):
        while time.monotonic() < deadline:
            try:
                return client.api.remove_container(name, force=True)
            except NotFound:
                return None
            except APIError:  # the engine's own removal is under way
                time.sleep(0.02)
    return progress.log.warning("%s may be left behind. Run `docker rm -f %s`.", name, name)
