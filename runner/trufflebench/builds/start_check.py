"""Whether an image can load a binary. What the program does once loaded is its own affair."""

import re
from pathlib import PurePosixPath

import docker

from trufflebench.builds.binaries import Binary
from trufflebench.builds.elf import Needs, needs_of, version_key
from trufflebench.builds.jobs import Job, run_job
from trufflebench.builds.versions import versions_in

DEADLINE_SECONDS = 10

_KEPT_CHARACTERS = 10_000

# Not a shell, which would run whatever the kernel refuses as a script of its own.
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


def why_it_is_foreign(needs: Needs, architecture: str) -> str | None:
    """Not left to the kernel: an emulator would run a foreign binary, at a misleading speed."""
    if needs.architecture in (None, architecture):
        return None
    return f"it is built for the architecture {needs.architecture}, not for {architecture}"


def why_it_cannot_start(
    client: docker.DockerClient, image_id: str, binary: Binary, program: PurePosixPath
) -> str | None:
    offered = client.images.get(image_id).attrs["Architecture"]
    if reason := why_it_is_foreign(needs_of(binary.path), offered):
        return reason
    errors = _errors_of_version_call(client, image_id, program)
    if releases := re.findall(r": version `GLIBC_([\d.]+)' not found", errors):
        newest = max(releases, key=version_key)
        return (
            f"it needs glibc {newest}, and the image has {versions_in(client, image_id)['glibc']}"
        )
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
    return errors if run_job(client, Job(image_id, command), keep) != 0 else ""
