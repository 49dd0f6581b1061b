"""Facts about a sandbox, as the subject's own user sees them from inside.

The probe runs it as a script, with the standard library alone: `inspector.py QUESTION [ARGUMENT]`.
It prints one JSON value.
"""

import json
import os
import re
import sys
from contextlib import suppress
from typing import Any

INTERPRETER = re.compile(r"(python|perl|ruby|node)[\d.]*|(ba|da|z|k)?sh")

_hashes: dict[tuple[int, int], str] = {}


def sha256(path: str) -> str | None:
    import hashlib  # slow to load, and most questions need no hash

    try:
        with open(path, "rb") as file:
            seen = os.fstat(file.fileno())
            identity = (seen.st_dev, seen.st_ino)  # several daemons run one large binary
            if identity not in _hashes:
                _hashes[identity] = hashlib.file_digest(file, "sha256").hexdigest()
            return _hashes[identity]
    except OSError:
        return None


def unreadable(listing: str) -> dict[str, Any]:
    """Which of the files in a NUL-separated list cannot be read."""
    with open(listing, "rb") as file:
        paths = filter(None, file.read().split(b"\0"))
    refused = [os.fsdecode(path) for path in paths if not os.access(path, os.R_OK)]
    return {"count": len(refused), "examples": refused[:3]}


def daemons(suffix: str = "") -> list[dict[str, Any]]:
    """What outlives the calls: each orphan, and each server, whose command ends in `suffix`.

    A daemon's other children, such as git, are its tools and may be any program.
    """
    probe = os.getppid()
    parents = _live_parents()
    found = []
    for pid, parent in parents.items():
        if pid == os.getpid() or not _descends_from(probe, pid, parents):
            continue
        with suppress(FileNotFoundError, ProcessLookupError):
            with open(f"/proc/{pid}/cmdline", "rb") as file:
                argv = os.fsdecode(file.read()).rstrip("\0").split("\0")
            if parent == probe or (suffix and argv[-1].endswith(suffix)):
                found.append({"pid": pid, "verb": argv[-1][:80], **origin_of(pid, argv)})
    return found


def storage(directory: str) -> dict[str, Any]:
    """Whether that directory can be written, and the room on the disk under the root.

    A container's root lies with the engine's images, wherever the engine keeps those.
    """
    root = os.statvfs("/")
    return {
        "writable": os.access(directory, os.W_OK | os.X_OK),
        "total_bytes": root.f_blocks * root.f_frsize,
        "free_bytes": root.f_bavail * root.f_frsize,
    }


def cuda_devices() -> dict[str, Any]:
    """The UUIDs that CUDA shows here, by its driver library, or why it fails."""
    import ctypes
    import uuid

    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        return {"unloadable": str(error)}

    def text(function: str, code: int) -> str:
        answer = ctypes.c_char_p()
        getattr(cuda, function)(code, ctypes.byref(answer))
        return (answer.value or b"an unknown error").decode(errors="replace")

    def call(function: str, *arguments: object) -> None:
        if code := getattr(cuda, function)(*arguments):
            name, meaning = text("cuGetErrorName", code), text("cuGetErrorString", code)
            raise RuntimeError({"call": function, "code": code, "name": name, "meaning": meaning})

    count, device, identity = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(16)
    uuids = []
    try:
        call("cuInit", 0)
        call("cuDeviceGetCount", ctypes.byref(count))
        for ordinal in range(count.value):
            call("cuDeviceGet", ctypes.byref(device), ordinal)
            call("cuDeviceGetUuid", identity, device)
            uuids.append(f"GPU-{uuid.UUID(bytes=identity.raw)}")
    except RuntimeError as error:
        return {"failure": error.args[0]}
    return {"uuids": uuids}


def _live_parents() -> dict[int, int]:
    parents = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, ValueError), open(f"/proc/{pid}/stat", "rb") as stat:
            state, parent = stat.read().rpartition(b")")[2].split()[:2]
            if state != b"Z":
                parents[int(pid)] = int(parent)
    return parents


def _descends_from(ancestor: int, pid: int, parents: dict[int, int]) -> bool:
    while pid in parents:
        pid = parents[pid]
        if pid == ancestor:
            return True
    return False


def origin_of(pid: int, argv: list[str]) -> dict[str, str | None]:
    """A process's executable, or an interpreter's script."""
    try:
        executable = os.readlink(f"/proc/{pid}/exe")
    except PermissionError:
        return {"path": argv[0], "sha256": None}
    if INTERPRETER.fullmatch(os.path.basename(executable)):
        for argument in argv[1:]:
            script = os.path.join(f"/proc/{pid}/cwd", argument)
            if os.path.isfile(script):
                return {"path": argument, "sha256": sha256(script)}
    return {"path": executable, "sha256": sha256(f"/proc/{pid}/exe")}


if __name__ == "__main__":
    questions: dict[str, Any] = {
        question.__name__: question
        for question in (sha256, unreadable, storage, daemons, cuda_devices)
    }
    print(json.dumps(questions[sys.argv[1]](*sys.argv[2:])))
