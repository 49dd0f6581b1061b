import hashlib
import os
from pathlib import Path

import pydantic_core
import pytest

from trufflebench.builds.binaries import find_binary, pin_binary
from trufflebench.support.errors import InputError

SCRIPT = b"#!/bin/sh\necho one\n"
SHA256 = hashlib.sha256(SCRIPT).hexdigest()


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRUFFLEBENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_pinned_copy_outlives_a_change_to_the_original(tmp_path, cache):
    original = tmp_path / "program"
    original.write_bytes(SCRIPT)
    binary = pin_binary(original, "trufflepig")
    original.write_bytes(b"#!/bin/sh\necho two\n")
    assert (binary.sha256, binary.path.read_bytes()) == (SHA256, SCRIPT)
    assert list((cache / "binaries").glob("*/*")) == [cache / "binaries" / SHA256 / "trufflepig"]


def test_anyone_can_run_it_whatever_the_umask():
    umask = os.umask(0o077)
    try:
        path = pin_binary(SCRIPT, "baseline").path
    finally:
        os.umask(umask)
    assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o555, 0o755)


def test_a_damaged_copy_is_not_found_and_is_replaced():
    binary = pin_binary(SCRIPT, "trufflepig")
    assert find_binary(SHA256, "trufflepig") == binary
    binary.path.chmod(0o755)
    binary.path.write_bytes(b"#!/bin/false\n")
    binary.path.chmod(0o555)
    assert find_binary(SHA256, "trufflepig") is None
    assert pin_binary(SCRIPT, "trufflepig").path.read_bytes() == SCRIPT


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("missing", "there is no file at"),
        ("pipe", "there is no file at"),
        (".", "is a directory"),
        ("notes.txt", "notes.txt is neither an ELF executable nor a #! script"),
    ],
)
def test_what_is_no_program_is_refused(tmp_path, name, message):
    (tmp_path / "notes.txt").write_text("echo one\n")
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match=message):
        pin_binary(tmp_path / name, "trufflepig")


def test_a_library_and_half_a_program_are_refused():
    program = Path("/usr/bin/true").read_bytes()
    assert pin_binary(program, "trufflepig").path.read_bytes() == program
    with pytest.raises(InputError, match="trufflepig is cut short"):
        pin_binary(program[: len(program) // 2], "trufflepig")
    with pytest.raises(InputError, match=r"\.so is a library"):
        pin_binary(Path(pydantic_core._pydantic_core.__file__), "trufflepig")
