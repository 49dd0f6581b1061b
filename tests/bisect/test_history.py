import subprocess

import pytest

from tests.bisect.histories import import_history
from trufflebench.support.errors import InputError
from trufflebench.tools.bisect.history import Revisions, read_history

PARENTS = {
    "root": [],
    "good": ["root"],
    "side": ["root"],
    "next": ["good"],
    "merge": ["next", "side"],
    "bad": ["merge"],
    "stranger": [],
}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    root = tmp_path_factory.mktemp("history") / "source"
    return root, import_history(root, PARENTS)


def by_name(history, ids):
    names = {commit: name for name, commit in ids.items()}
    return {names[commit]: [names[it] for it in own] for commit, own in history.parents.items()}


@pytest.mark.parametrize(
    "locate", [lambda root: root, lambda root: root.as_uri()], ids=["path", "url"]
)
def test_the_range_has_its_branches_and_merges(repository, locate, tmp_path, monkeypatch):
    monkeypatch.setenv("TRUFFLEBENCH_CACHE", str(tmp_path))
    root, ids = repository
    history = read_history(locate(root), Revisions("good", "bad"))
    assert by_name(history, ids) == {it: PARENTS[it] for it in ("side", "next", "merge", "bad")}
    assert list(history.parents)[-2:] == [ids["merge"], ids["bad"]]
    assert history.subject(ids["side"]) == "side"


@pytest.mark.parametrize("ends", [("good", "bad"), ("bad", "good")])
def test_either_order_finds_the_older_end(repository, ends):
    root, ids = repository
    history = read_history(root, Revisions(*ends, either_order=True))
    assert (history.good, history.bad, len(history.parents)) == (ids["good"], ids["bad"], 4)


def test_first_parent_takes_a_merge_as_one_commit(repository):
    root, ids = repository
    history = read_history(root, Revisions("good", "bad", first_parent=True))
    assert by_name(history, ids) == {"next": ["good"], "merge": ["next"], "bad": ["merge"]}


@pytest.mark.parametrize(
    ("revisions", "message"),
    [
        (Revisions("v9", "--all"), r"--good: .* no revision 'v9'.*\n--bad: .* no revision '--all'"),
        (Revisions("bad", "bad"), "are both commit"),
        (Revisions("bad", "good"), "is older than --good bad. Swap them"),
        (Revisions("side", "next"), r"not an ancestor of --bad next. Try --good \w{12}, where"),
        (Revisions("stranger", "bad"), "They share no history"),
        (Revisions("side", "bad", first_parent=True), "is on a merged branch"),
        (Revisions("good", "bad", ("bad",)), "an end cannot be skipped"),
    ],
)
def test_a_bad_range_is_explained(repository, revisions, message):
    with pytest.raises(InputError, match=message):
        read_history(repository[0], revisions)


def test_a_shallow_clone_serves_as_far_as_it_reaches(repository, tmp_path):
    clone = tmp_path / "clone"
    subprocess.run(["git", "init", "--quiet", "--bare", "--template=", clone], check=True)
    tags = ["tag", "bad", "tag", "root"]
    fetch = ["git", "-C", clone, "fetch", "--quiet", "--depth=2", repository[0].as_uri(), *tags]
    subprocess.run(fetch, check=True)
    assert len(read_history(clone, Revisions("bad~1", "bad")).parents) == 1
    for good in ("root", "bad~2"):
        with pytest.raises(InputError, match="git fetch --unshallow"):
            read_history(clone, Revisions(good, "bad"))
