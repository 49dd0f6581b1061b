"""What becomes of each kind of tar member."""

import io
import os
import tarfile

import pytest

from trufflebench.sources.archives import unpacked_archive
from trufflebench.support.errors import InputError


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    monkeypatch.setenv("TRUFFLEBENCH_CACHE", str(tmp_path / "cache"))

    def unpack(*members):
        with tarfile.open(tmp_path / "source.tar", "w") as tar:
            for name, kind, target in members:
                member = tarfile.TarInfo(name)
                member.type, member.linkname, member.mode = kind, target, 0o4700
                member.size = 4 if member.isfile() else 0
                tar.addfile(member, io.BytesIO(b"text"))
        return unpacked_archive("0" * 64, lambda: tmp_path / "source.tar")

    return unpack


def test_files_and_hard_links_are_kept_and_nothing_else(unpack):
    root = unpack(
        ("/file", tarfile.REGTYPE, ""),
        ("copy", tarfile.LNKTYPE, "/file"),
        ("dangling", tarfile.LNKTYPE, "absent"),
        ("link", tarfile.SYMTYPE, "file"),
        ("pipe", tarfile.FIFOTYPE, ""),
    )
    assert sorted(os.listdir(root)) == ["copy", "file"]
    assert (root / "copy").read_text() == "text"
    assert (root / "file").stat().st_mode & 0o7777 == 0o755


def test_nothing_is_written_through_a_link(unpack, tmp_path):
    unpack(("out", tarfile.SYMTYPE, str(tmp_path)), ("out/escaped", tarfile.REGTYPE, ""))
    assert not (tmp_path / "escaped").exists()


def test_a_path_that_leads_out_is_refused(unpack):
    with pytest.raises(InputError, match="lies outside"):
        unpack(("../escaped", tarfile.REGTYPE, ""))
