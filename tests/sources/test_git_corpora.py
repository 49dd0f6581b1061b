"""Corpora that are, or come from, a git repository."""

import logging
import shutil

import pytest

from tests.sources.trees import commit, git, read_tree, write_tree
from trufflebench.sources.corpora import Corpus, CorpusConfig, obtain_corpus, pending_work
from trufflebench.support.errors import InputError

FIRST = {
    ".gitattributes": b"hidden.rs export-ignore\nstamp.rs export-subst\n",
    "hidden.rs": b"one\ntwo\n",
    "stamp.rs": b"$Format:%H$\n",
    "src/dos file.rs": b"a\r\nb\r\n",
}


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source"


@pytest.fixture
def commits(source, cache):
    return [commit(source, FIRST), commit(source, {"hidden.rs": b"later\n"})]


@pytest.fixture
def obtain(tmp_path, cache):
    def obtain(manifest_revision=None, **entry):
        return obtain_corpus(CorpusConfig(**entry), tmp_path / "bench.toml", manifest_revision)

    return obtain


def test_a_checkout_and_a_linked_worktree_are_used_in_place(tmp_path, source, commits, obtain):
    git(source, "worktree", "add", "--detach", tmp_path / "linked", commits[0])
    assert obtain(path="source") == Corpus(source, commits[1])
    assert obtain(path="linked") == Corpus(tmp_path / "linked", commits[0])


def test_an_unpacked_archive_is_not_taken_for_the_repository_around_it(source, commits, obtain):
    git(source, "archive", "--output=a.tar", commits[0])
    shutil.unpack_archive(source / "a.tar", source / "unpacked")
    assert obtain(path="source/unpacked") == Corpus(source / "unpacked", None)
    with pytest.raises(InputError, match="unpacked is not a git repository"):
        obtain(source="source/unpacked", revision="main")


def test_an_export_has_the_committed_bytes_and_leaves_the_checkout_alone(
    tmp_path, source, commits, obtain
):
    write_tree(tmp_path, {"attributes": b"* text eol=crlf\n"})
    git(source, "config", "core.autocrlf", "true")
    git(source, "config", "core.attributesFile", tmp_path / "attributes")
    hook = ".git/hooks/post-index-change"
    write_tree(source, {"hidden.rs": b"edited", hook: f"#!/bin/sh\n>{source}/ran".encode()})
    (source / hook).chmod(0o755)
    before = read_tree(source)
    corpus = obtain(commits[0], source="source", revision="manifest")
    assert (corpus.commit, read_tree(corpus.root)) == (commits[0], FIRST)
    assert read_tree(source) == before


@pytest.mark.parametrize("form", ["{id}", "{id:.8}", "v1", "main~1", "HEAD~1"])
def test_one_commit_of_a_url(source, commits, obtain, form):
    git(source, "tag", "--annotate", "--message=v1", "v1", commits[0])
    corpus = obtain(source=source.as_uri(), revision=form.format(id=commits[0]))
    assert (corpus.commit, read_tree(corpus.root)) == (commits[0], FIRST)


def test_a_branch_is_looked_up_each_time_and_a_commit_only_once(source, commits, obtain):
    assert obtain(source=source.as_uri(), revision="main").commit == commits[1]
    third = commit(source, {"new.rs": b""})
    assert obtain(source=source.as_uri(), revision="main").commit == third
    shutil.rmtree(source)
    assert obtain(source=source.as_uri(), revision=commits[1]).commit == commits[1]


def test_an_unknown_revision_is_named(source, commits, obtain):
    for written in ("source", source.as_uri()):
        with pytest.raises(InputError, match="source has no revision 'nope'"):
            obtain(source=written, revision="nope")


def test_an_export_is_pending_until_it_is_made(tmp_path, commits, obtain):
    entry = CorpusConfig(source="source", revision="main")
    assert pending_work(entry, tmp_path / "bench.toml", None) == f"export {commits[1][:12]}"
    obtain(source="source", revision="main")
    assert pending_work(entry, tmp_path / "bench.toml", None) is None


def test_only_an_export_needs_git(source, commits, obtain, monkeypatch):
    monkeypatch.setenv("PATH", str(source))
    assert obtain(path="source") == Corpus(source, None)
    with pytest.raises(InputError, match="git is not on PATH"):
        obtain(source="source", revision="main")


def test_a_failed_fetch_shows_no_password(server, obtain, caplog):
    caplog.set_level(logging.INFO, "trufflebench")
    with pytest.raises(InputError, match="Check the address and the network") as raised:
        obtain(source=f"{server.secret_url}/gone.git", revision="main")
    assert f"{server.url}/gone.git" in str(raised.value)
    assert "secret" not in f"{raised.value}{caplog.text}"


@pytest.fixture(params=["blob:none", "tree:0"])
def partial_clone(tmp_path, source, cache, request):
    """It lacks the files of main~1. Each fetch from its origin adds a line to `fetches`."""
    for text in (b"old", b"new"):
        commit(source, {f"d{n % 3}/{n}.rs": b"%s %d" % (text, n) for n in range(12)})
    git(source, "config", "uploadpack.allowFilter", "true")
    clone = tmp_path / "partial:clone"
    git(tmp_path, "clone", f"--filter={request.param}", source.as_uri(), clone)
    counting = f"echo >> {tmp_path}/fetches; git-upload-pack"
    git(clone, "config", "remote.origin.uploadpack", counting)
    git(clone, "config", "gc.autoPackLimit", "1")
    return clone


def test_a_partial_clone_is_exported_in_bulk_and_left_alone(tmp_path, partial_clone, obtain):
    before = read_tree(partial_clone)
    corpus = obtain(source=str(partial_clone), revision="main~1")
    assert read_tree(corpus.root) == {f"d{n % 3}/{n}.rs": b"old %d" % n for n in range(12)}
    assert read_tree(partial_clone) == before
    assert len((tmp_path / "fetches").read_text()) <= 2  # for the trees, and for the files


def test_a_partial_clone_needs_its_origin_only_for_what_it_lacks(source, partial_clone, obtain):
    commit(partial_clone, {"unpushed.rs": b""})
    shutil.rmtree(source)
    assert len(read_tree(obtain(source=str(partial_clone), revision="main").root)) == 13
    for _ in range(2):
        with pytest.raises(InputError, match="git failed"):
            obtain(source=str(partial_clone), revision="main~2")
