"""The image of one arm: a runtime with the pinned binary baked in."""

import hashlib
import io
import tarfile
from dataclasses import replace
from pathlib import PurePosixPath

import docker

from trufflebench.builds.binaries import SUBJECT_DIRECTORY, Binary
from trufflebench.builds.engine import engine_errors
from trufflebench.builds.image_store import PARENT_LABEL, find_or_make_image
from trufflebench.builds.images import Image
from trufflebench.builds.jobs import temporary_container
from trufflebench.builds.start_check import why_it_cannot_start
from trufflebench.support.errors import InputError

_EDITION = 2  # the first could hold the proxies of Docker's config, with their passwords


def arm_image(
    client: docker.DockerClient, runtime: Image, binary: Binary, commit: str | None
) -> Image:
    """Only an image in which the binary starts is tagged, so a known tag needs no check."""
    content = repr((runtime.id, binary.path.name, binary.sha256, commit, _EDITION))
    tag = f"trufflebench-arm:{hashlib.sha256(content.encode()).hexdigest()[:16]}"
    with engine_errors(f"make the image of {binary.path.name} {binary.sha256[:12]}"):
        image = find_or_make_image(client, tag, lambda: _make(client, runtime, binary, commit, tag))
    return replace(runtime, id=str(image.id), tag=tag)


def _make(
    client: docker.DockerClient, runtime: Image, binary: Binary, commit: str | None, tag: str
) -> None:
    program = SUBJECT_DIRECTORY / binary.path.name
    labels = {"trufflebench.image": "arm", "trufflebench.binary-sha256": binary.sha256}
    labels[PARENT_LABEL] = runtime.id
    if commit:
        labels["trufflebench.commit"] = commit
    # Committing a container takes one step, where the builder takes one for each instruction.
    with temporary_container(client, runtime.id, command=[str(program)], labels=labels) as draft:
        draft.put_archive("/", _archive_of(binary, program))
        image_id = str(draft.commit().id)
    try:
        if reason := why_it_cannot_start(client, image_id, binary, program):
            raise InputError(
                f"{binary.path.name} {binary.sha256[:12]} cannot start in an image on the base "
                f"{runtime.base}: {reason}. Set container.base_image to the system that it was "
                "built for, or build it from source."
            )
        repository, version = tag.split(":")
        client.api.tag(image_id, repository, version)
    except BaseException:
        client.api.remove_image(image_id, noprune=True)
        raise


def _archive_of(binary: Binary, program: PurePosixPath) -> bytes:
    content = binary.path.read_bytes()
    directory = tarfile.TarInfo(str(program.parent.relative_to("/")))
    directory.type, directory.mode = tarfile.DIRTYPE, 0o755
    file = tarfile.TarInfo(str(program.relative_to("/")))
    file.size, file.mode = len(content), 0o555
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.addfile(directory)
        archive.addfile(file, io.BytesIO(content))
    return packed.getvalue()
