"""Which files count as a corpus, and the fingerprint over them."""

import os

import pytest

from tests.sources.trees import git, write_tree
from trufflebench.sources.contents import fingerprint
from trufflebench.sources.walk import indexable_files
from trufflebench.subjects.trufflepig.files import INDEXED

TREE = {
    directory + name: b""
    for directory in ("", "a/", "a/a/", "a/b/", "b/", "b/a/")
    for name in ("x.c", "y.log", ".hidden", "#hash", "!bang", "space ", os.fsdecode(b"caf\xe9"))
}


@pytest.mark.parametrize(
    ("at_the_root", "in_a"),
    [
        (b"/x.c\nb/\n", b"/y.log"),
        (b"*.log", b"!y.log\nb"),
        (b"*.log", b"!b"),
        (b"*.log", b"!*/"),
        (b"a/\n!a/x.c", b"!x.c"),
        (b"a/**\n!a/x.c", b""),
        (b"a/**\n!a/**/\n!a/**/*.c", b""),
        (b"a/**/", b""),
        (b"*\n!*/\n!*.c", b""),
        (b"/*\n!/a\n/a/*\n!/a/b", b""),
        (b"**/a/x.?\nx.c/", b"[a-b]"),
        (b"#hash\n\\!bang\nspace\\ \nx.c  \n y.log", b"\\#hash"),
        (b"\xef\xbb\xbfx.c\r\nb/\r\ncaf\xe9\r\n", b""),
        (b"[z-a]\n[x\n!\n/\ny.log", b""),
    ],
)
def test_ignore_rules_are_gits(tmp_path, at_the_root, in_a):
    git(tmp_path, "init", "--quiet")
    rules = {".gitignore": at_the_root, "a/.gitignore": in_a, ".git/info/exclude": b".hidden"}
    write_tree(tmp_path, TREE | rules)
    listed = git(tmp_path, "ls-files", "-z", "--others", "--exclude-standard")
    assert set(indexable_files(tmp_path, INDEXED)) == set(listed.split("\0")[:-1])


def test_a_dot_ignore_file_outranks_even_a_nearer_gitignore(tmp_path):
    rules = {".ignore": b".*\nx\n!y", "a/.gitignore": b"!x\ny"}
    write_tree(tmp_path, {"a/x": b"", "a/y": b"", **rules})
    assert list(indexable_files(tmp_path, INDEXED)) == ["a/y"]


def test_links_pipes_and_pruned_names_are_left_out(tmp_path):
    pruned = ("target/x", "a/node_modules/x", ".trufflepig/x", ".git")
    root = write_tree(tmp_path / "root", dict.fromkeys(("b", "a/x", *pruned), b""))
    (root / "to_file").symlink_to("b")
    (root / "to_parent").symlink_to("..")
    os.mkfifo(root / "pipe")
    assert list(indexable_files(root, INDEXED)) == ["a/x", "b"]


@pytest.mark.parametrize(
    ("change", "is_seen"),
    [({"a": b"two"}, True), ({"new": b""}, True), ({"x.log": b"x", "target/x": b"x"}, False)],
)
def test_a_fingerprint_changes_only_with_what_is_indexed(tmp_path, change, is_seen):
    write_tree(tmp_path, {"a": b"one", ".gitignore": b"*.log"})
    os.utime(tmp_path / "a", (0, 0))  # so that the change cannot fall in the same clock tick
    before = fingerprint(tmp_path, INDEXED)
    assert (fingerprint(write_tree(tmp_path, change), INDEXED) != before) == is_seen


def test_a_fingerprint_depends_on_names_but_not_on_the_place(tmp_path):
    files = {"text": b"a", "binary": b"\0", "large": b"a" * (INDEXED.largest_bytes + 1)}
    here, there = (
        fingerprint(write_tree(tmp_path / name, files), INDEXED) for name in ("here", "there")
    )
    assert here == there
    assert (tuple(here.files), here.text_files) == (("binary", "large", "text"), 1)
    (tmp_path / "here/text").rename(tmp_path / "here/text2")
    assert fingerprint(tmp_path / "here", INDEXED).digest != here.digest
