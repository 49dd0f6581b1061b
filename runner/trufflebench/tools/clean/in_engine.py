"""What trufflebench made in the Docker engine, which other users and caches share.

A label alone proves nothing, since whatever is made from an image inherits its labels.
"""

import re
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import docker
from docker.errors import APIError, NotFound

from trufflebench.builds.debian_releases import RELEASES
from trufflebench.builds.engine import PARENT_LABEL
from trufflebench.sandbox.container import SANDBOX_LABEL
from trufflebench.support import locations
from trufflebench.tools.clean.items import CACHE_IN_USE, LIVE, Removable

_IMAGE_LABEL = "trufflebench.image"
_LABELS = {SANDBOX_LABEL, _IMAGE_LABEL, "trufflebench.job"}
_CONTAINER = re.compile(
    r"/trufflebench-((agent-)?pass-\w{8}|cargo-[0-9a-f]{16}|(job|seed)-[0-9a-f]{32})"
)
_TAG = re.compile(
    r"trufflebench-[a-z-]+:[0-9a-f]{16}|trufflebench-seed-[0-9a-f]{32}:latest|"
    + "|".join(release.bootstrap_tag for release in RELEASES)
)
_LONGEST_JOB_SECONDS = 3600  # one that mounts nothing takes a few minutes at most

_Listed = dict[str, Any]


def containers(client: docker.DockerClient, *, idle: bool) -> Iterator[Removable]:
    for container in client.api.containers(all=True):
        names = [name for name in container["Names"] or () if _CONTAINER.fullmatch(name)]
        if names and _LABELS & set(container["Labels"] or ()):
            remove = partial(_remove_container, client, container["Id"])
            reason = _why_container_is_kept(container, idle)
            yield Removable("leftovers", "container", names[0].lstrip("/"), None, reason, remove)


def images(
    client: docker.DockerClient, reason: str | None, gone: Collection[str]
) -> list[Removable]:
    """Each image comes before its parent. `gone` names the containers that will be removed."""
    known = {image["Id"]: image for image in client.api.images(all=True)}
    parents = {it["Id"] for image in known.values() for it in _ancestors(image, known)}
    users = {
        container["ImageID"]: f"the container {container['Id'][:12]} uses it"
        for container in client.api.containers(all=True)
        if not any(name.lstrip("/") in gone for name in container["Names"] or ())
    }
    items = []
    for image in sorted(known.values(), key=lambda it: -len(_ancestors(it, known))):
        tags, ancestors = _tags(image), _ancestors(image, known)
        ours = [tag for tag in tags if _TAG.fullmatch(tag)] if _stage(image) else []
        # The stages that only download are never tagged, and only a killed build leaves one.
        abandoned = _stage(image).endswith("downloads") and image["Id"] not in parents
        name = ours[0] if ours else (tags or [image["Id"]])[0]
        kept = None
        if ours or (abandoned and not tags):
            kept = reason or users.get(image["Id"])
            kept = kept or next((f"it is also {tag}" for tag in tags if tag not in ours), None)
            steps = _own_steps(ancestors)
            below = ancestors[len(steps) :]
            size = image["Size"] - (below[0]["Size"] if below else 0)
            remove = partial(_remove_image, client, ours or [image["Id"]], steps)
            items.append(Removable("images", "image", name, size, kept, remove))
            if not kept:
                continue
        if tags or kept or image["Id"] not in parents:
            users = {it["Id"]: f"{name} is built on it" for it in ancestors} | users
    return items


def _why_container_is_kept(container: _Listed, idle: bool) -> str | None:
    """Its mounts say whose it is. The PID in its label may be of another namespace, or reused."""
    mounts = {it["Destination"]: Path(it.get("Source", "")) for it in container["Mounts"] or ()}
    if own := mounts.get("/probe") or mounts.get("/cargo"):
        if (cache := own.parent.parent) != locations.cache_root():
            return f"it belongs to the cache {cache}"
        if (live := locations.is_scratch_live(own)) is not None:
            return LIVE if live else None
    elif time.time() - container["Created"] < _LONGEST_JOB_SECONDS:
        return "it is under an hour old, and may be a live build's"
    return None if idle else CACHE_IN_USE


def _remove_container(client: docker.DockerClient, container_id: str) -> None:
    with suppress(NotFound):
        client.api.remove_container(container_id, force=True)


def _stage(image: _Listed) -> str:
    return _label(image, _IMAGE_LABEL)


def _label(image: _Listed, name: str) -> str:
    return str((image["Labels"] or {}).get(name, ""))


def _tags(image: _Listed) -> list[str]:
    return [tag for tag in image["RepoTags"] or () if tag != "<none>:<none>"]


def _ancestors(image: _Listed, known: Mapping[str, _Listed]) -> list[_Listed]:
    """The containerd store drops a build's steps, which leaves only our label to go by."""
    parent = known.get(image["ParentId"]) or known.get(_label(image, PARENT_LABEL))
    return [parent, *_ancestors(parent, known)] if parent else []


def _own_steps(ancestors: list[_Listed]) -> list[str]:
    """The untagged images that its build went through. The engine's pruning could take a base."""
    steps = []
    for image in ancestors:
        if _tags(image) or not _stage(image):
            break
        steps.append(image["Id"])
    return steps


def _remove_image(client: docker.DockerClient, references: list[str], steps: list[str]) -> None:
    for reference in references:
        with suppress(NotFound):
            client.api.remove_image(reference, noprune=True)
    with suppress(APIError):  # the rest are steps of another image too
        for step in steps:
            client.api.remove_image(step, noprune=True)
