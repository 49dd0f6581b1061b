import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.sources.trees import read_tree
from trufflebench.support.errors import InputError
from trufflebench.support.outputs import Outputs

OURS = Outputs("export")


@pytest.fixture
def file(tmp_path):
    return tmp_path / "out/a.csv"


def test_its_own_file_is_replaced_wherever_the_folder_has_gone(file, tmp_path):
    OURS.write({file: b"one"})
    moved = shutil.copytree(file.parent, tmp_path / "moved", copy_function=shutil.copyfile)
    OURS.write({moved / file.name: b"two"})
    assert (moved / file.name).read_bytes() == b"two"
    assert sorted(read_tree(moved)) == [".a.csv.trufflebench", "a.csv"]


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda file: file.write_text("edited"), "has changed since"),
        (lambda file: file.with_name(".a.csv.trufflebench").unlink(), "has no receipt"),
        (lambda file: Outputs("report", force=True).write({file: b"x"}), "by another command"),
    ],
)
def test_one_file_that_may_be_somebodys_work_stops_all_until_forced(file, spoil, said):
    files = {file.with_name("first.csv"): b"new", file: b"new"}
    OURS.write({file: b"old"})
    spoil(file)
    before = read_tree(file.parent)
    with pytest.raises(InputError, match=f"{said}.*--force"):
        OURS.write(files)
    assert read_tree(file.parent) == before
    Outputs("export", force=True).write(files)
    OURS.write({file: b"newer"})
    assert file.read_bytes() == b"newer"


@pytest.mark.parametrize("content", [b"", b"one"])
def test_an_empty_or_equal_file_needs_no_receipt_and_stays_private(tmp_path, content):
    (file := tmp_path / "a").write_bytes(content)
    file.chmod(0o600)
    for new in (b"one", b"two"):
        OURS.write({file: new})
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (b"two", 0o600)


def test_a_link_is_judged_by_its_target_and_stays(file, tmp_path):
    (link := tmp_path / "link").symlink_to(file)
    OURS.write({link: b"one"})
    OURS.write({file: b"two"})
    assert (link.is_symlink(), link.read_bytes()) == (True, b"two")
    file.write_text("edited")
    assert OURS.objection(link)


def test_stdout_is_added_to_even_when_it_is_a_file(tmp_path):
    (log := tmp_path / "log").write_text("before\n")
    code = "from trufflebench.support.outputs import *; "
    code += "Outputs('x').write({Path('/dev/stdout'): b'new'})"
    with log.open("a") as stdout:
        subprocess.run([sys.executable, "-c", code], stdout=stdout, check=True)
    assert read_tree(tmp_path) == {"log": b"before\nnew"}


def test_a_pipe_is_written_to(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        OURS.write({pipe: b"new"})
        assert (reader.read(), pipe.is_fifo()) == (b"new", True)


def test_ctrl_c_at_the_last_moment_leaves_the_old_file_and_still_ours(file, monkeypatch):
    OURS.write({file: b"old"})
    rename = Path.replace

    def interrupted(draft, destination):
        if destination == file:
            raise KeyboardInterrupt
        return rename(draft, destination)

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        OURS.write({file: b"new"})
    assert sorted(read_tree(file.parent)) == [".a.csv.trufflebench", "a.csv"]
    assert (file.read_bytes(), OURS.objection(file)) == (b"old", None)


def test_a_receipt_that_cannot_be_written_costs_no_output(tmp_path):
    (tmp_path / ".a.trufflebench").mkdir()
    OURS.write({tmp_path / "a": b"new"})
    assert read_tree(tmp_path) == {"a": b"new"}
