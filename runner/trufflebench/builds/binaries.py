"""Pinned binaries: private copies named by hash, which no later rebuild or edit can change."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from trufflebench.builds.elf import ELF_SIGNATURE, why_it_is_no_program
from trufflebench.support.errors import InputError
from trufflebench.support.locations import cache_directory
from trufflebench.support.staging import staged_file

SUBJECT_DIRECTORY = PurePosixPath("/subject")  # where an arm's image holds its binary


@dataclass(frozen=True)
class Binary:
    path: Path
    sha256: str


def pin_binary(content_or_path: bytes | Path, name: str) -> Binary:
    """A copy that anyone can run and nobody can write, alone in its directory."""
    content = content_or_path if isinstance(content_or_path, bytes) else _read(content_or_path)
    shown = content_or_path if isinstance(content_or_path, Path) else name
    if not content.startswith((ELF_SIGNATURE, b"#!")):
        raise InputError(
            f"{shown} is neither an ELF executable nor a #! script. Name a program built for Linux."
        )
    if reason := why_it_is_no_program(content):
        raise InputError(f"{shown} is {reason}. Name a whole program, built for Linux.")
    binary = _place_of(hashlib.sha256(content).hexdigest(), name)
    if not _is_intact(binary):
        _write(binary.path, content)
    return binary


def find_binary(sha256: str, name: str) -> Binary | None:
    """What was pinned earlier, unless it has since been removed or changed."""
    binary = _place_of(sha256, name)
    return binary if _is_intact(binary) else None


def _place_of(sha256: str, name: str) -> Binary:
    return Binary(cache_directory("binaries") / sha256 / name, sha256)


def _read(path: Path) -> bytes:
    if path.is_dir():
        raise InputError(f"{path} is a directory. Name the program itself, or give it as a source.")
    if not os.path.isfile(path):
        raise InputError(f"there is no file at {path}. Correct the path, or build the program.")
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path} ({error.strerror}). Check its mode.") from error


def _is_intact(binary: Binary) -> bool:
    return (
        binary.path.is_file()
        and binary.path.stat().st_mode & 0o777 == 0o555
        and hashlib.sha256(binary.path.read_bytes()).hexdigest() == binary.sha256
    )


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(exist_ok=True)
    path.parent.chmod(0o755)  # whatever the umask: the subject may run as another user
    with staged_file(path, cache_directory("binaries")) as copy:
        copy.write_bytes(content)
        copy.chmod(0o555)
