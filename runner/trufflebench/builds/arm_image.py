"""The image of one arm: a runtime with the pinned binary baked in, and proven to load there."""

import hashlib
import re
from dataclasses import replace
from pathlib import PurePosixPath

import docker

from trufflebench.builds.binaries import SUBJECT_DIRECTORY, Binary
from trufflebench.builds.elf import Needs, needs_of, version_key
from trufflebench.builds.engine import PARENT_LABEL, engine_errors, find_or_make_image, tar_of
from trufflebench.builds.images import Image, library_versions
from trufflebench.builds.jobs import run_job, temporary_container
from trufflebench.support.errors import InputError

# Part of the tag. Edition 1 could hold the proxy passwords of Docker's config, so is never reused.
_EDITION = 2

DEADLINE_SECONDS = 10
_KEPT_CHARACTERS = 10_000
# Python starts the binary, because a shell would run a file that the kernel refuses as a script.
_EXECUTE = """
import errno, os, sys
os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
try:
    os.execve(sys.argv[1], sys.argv[1:], {"PATH": os.environ["PATH"], "HOME": "/tmp"})
except OSError as error:
    sys.exit(f"execve failed: {errno.errorcode[error.errno]}")
"""
# What the kernel, the dynamic loader and env say, and what that means.
_LOAD_FAILURES = {
    r"error while loading shared libraries: (\S+): cannot open": "the library {} is missing",
    r"(?:error while loading shared libraries|symbol lookup error): (.+)": "the loader says: {}",
    r": version `(\S+)' not found": "it needs {}, which the image's libraries lack",
    r"^\S*env: '(.+)': No such file": "its interpreter {} is missing",
    r"^execve failed: ENOENT": "its interpreter or dynamic loader is missing",
    r"^execve failed: (\w+)": "the kernel cannot execute it ({})",
}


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
        files = {str(program.parent): None, str(program): binary.path.read_bytes()}
        draft.put_archive("/", tar_of(files, file_mode=0o555))
        image_id = str(draft.commit().id)
    try:
        if reason := _why_it_cannot_start(client, replace(runtime, id=image_id), binary, program):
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


def why_it_is_foreign(needs: Needs, architecture: str) -> str | None:
    """We check this ourselves, as an emulator would run a foreign binary at a misleading speed."""
    if needs.architecture in (None, architecture):
        return None
    return f"it is built for the architecture {needs.architecture}, not for {architecture}"


def _why_it_cannot_start(
    client: docker.DockerClient, image: Image, binary: Binary, program: PurePosixPath
) -> str | None:
    """Only whether it loads. What the program does once loaded is not judged here."""
    offered = client.images.get(image.id).attrs["Architecture"]
    if reason := why_it_is_foreign(needs_of(binary.path), offered):
        return reason
    errors = _errors_of_version_call(client, image.id, program)
    if releases := re.findall(r": version `GLIBC_([\d.]+)' not found", errors):
        newest, present = max(releases, key=version_key), library_versions(client, image)["glibc"]
        return f"it needs glibc {newest}, and the image has {present}"
    for pattern, meaning in _LOAD_FAILURES.items():
        if found := re.search(pattern, errors, re.M):
            return meaning.format(*found.groups())
    return None


def _errors_of_version_call(
    client: docker.DockerClient, image_id: str, program: PurePosixPath
) -> str:
    """The start of its stderr, or nothing if it succeeded."""
    errors = ""

    def keep(text: str) -> None:
        nonlocal errors
        errors += text[: _KEPT_CHARACTERS - len(errors)]

    deadline = ("timeout", "--signal=KILL", str(DEADLINE_SECONDS))
    command = (*deadline, "/usr/bin/python3", "-IS", "-c", _EXECUTE, str(program), "--version")
    return errors if run_job(client, image_id, command, keep) != 0 else ""
