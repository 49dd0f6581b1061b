"""The bound on the cache, and what it never removes."""

import os
import subprocess
import sys

import pytest

from tests.sources.trees import read_tree, write_tree
from trufflebench.passes.prepared import join_indexes
from trufflebench.sources import cache_entries
from trufflebench.sources.cache_holds import briefly, holding
from trufflebench.sources.cache_limit import LIMIT_VARIABLE, trim_cache
from trufflebench.sources.snapshots import pin
from trufflebench.support.errors import InputError
from trufflebench.support.locations import cache_directory

pytestmark = pytest.mark.usefixtures("cache")

DIGITS = {"exports": 40, "snapshots": 20, "prepared": 32}
HOLD = """
import sys; from pathlib import Path; from trufflebench.sources.cache_holds import hold
hold(Path(sys.argv[1])); print(flush=True); sys.stdin.read()
"""


def entry(area, used_at):
    """Of a little over a megabyte."""
    place = cache_directory(area) / f"{used_at:0{DIGITS[area]}x}"
    with briefly():
        content = {"file": os.urandom(10**6)}
        cache_entries.kept_directory(place, lambda it: write_tree(it, content), "make it")
    os.utime(cache_directory("seals") / f"{area}-{place.name}", (used_at, used_at))
    return place


def test_exports_go_first_and_then_what_was_used_longest_ago(monkeypatch):
    entries = [entry("exports", 9), entry("prepared", 1), entry("snapshots", 2)]
    entries.append(entry("prepared", 3))
    for limit, gone in (("", 0), ("4.5MB", 0), ("3.5 MB", 1), ("1.5MB", 3), ("0", 4)):
        monkeypatch.setenv(LIMIT_VARIABLE, limit)
        trim_cache()
        assert [it for it in entries if it.exists()] == entries[gone:]


def test_nothing_that_a_run_holds_or_has_pinned_is_removed(monkeypatch, tmp_path):
    theirs, ours, pinned = entry("prepared", 1), entry("exports", 2), entry("snapshots", 3)
    strangers = write_tree(cache_directory("prepared") / "notes", {"file": b"mine"})
    marker = pin(pinned, tmp_path / "run")
    monkeypatch.setenv(LIMIT_VARIABLE, "0")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD, theirs], **pipes) as other, holding(ours):
        other.stdout.readline()
        trim_cache()
        assert all(it.exists() for it in (theirs, ours, pinned))
    marker.unlink()
    trim_cache()
    assert [it for it in (theirs, ours, pinned, strangers) if it.exists()] == [strangers]


@pytest.mark.parametrize("written", ["lots", "-1", "5 pears"])
def test_a_limit_that_is_no_size_is_named(monkeypatch, written):
    monkeypatch.setenv(LIMIT_VARIABLE, written)
    with pytest.raises(InputError, match=f"{LIMIT_VARIABLE}: .* is no size"):
        trim_cache()


@pytest.mark.parametrize(("second", "is_joined"), [(b"1", True), (b"2", False)])
def test_indexes_are_joined_only_if_none_loses_a_file(tmp_path, second, is_joined):
    one = write_tree(tmp_path / "one", {"of/a": b"a", "shared": b"1", "state/x": b"1"})
    two = write_tree(tmp_path / "two", {"of/b": b"b", "shared": second, "state/x": b"2"})
    assert join_indexes([one, two], tmp_path / "both", {"state"}) == is_joined
    if is_joined:
        assert read_tree(tmp_path / "both") == {"of/a": b"a", "of/b": b"b", "shared": b"1"}
