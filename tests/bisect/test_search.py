import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trufflebench.tools.bisect.search import Ends, SearchResult, find_first_bad

GOOD, FORK = "good", "fork"  # FORK is an ancestor of GOOD, and so outside the range


def line(length):
    return {f"c{n}": [f"c{n - 1}" if n else GOOD] for n in range(length)}


def ancestry(parents, commit):
    found, waiting = set(), [commit]
    while waiting:
        if (current := waiting.pop()) not in found:
            found.add(current)
            waiting += parents.get(current, ())
    return found


def descendants(parents, commit):
    return {other for other in parents if commit in ancestry(parents, other)}


@st.composite
def histories(draw):
    """Branches, merges, branches older than the good end, and unrelated roots."""
    parents = {"c0": [GOOD]}
    for n in range(1, draw(st.integers(1, 12))):
        older = st.sampled_from([*reversed(parents), GOOD, FORK])
        parents[f"c{n}"] = draw(st.lists(older, max_size=2, unique=True))
    merged = {parent for own in parents.values() for parent in own}
    return parents | {"bad": [commit for commit in parents if commit not in merged]}


def search(parents, bad, skipped=()):
    verdicts = {}

    def judge(commit, _):
        assert commit not in (*verdicts, GOOD, list(parents)[-1])
        verdicts[commit] = "skipped" if commit in skipped else "bad" if commit in bad else "good"
        return verdicts[commit]

    return find_first_bad(parents, GOOD, judge), verdicts


def builds(verdicts):
    return 2 + sum(verdict != "skipped" for verdict in verdicts.values())


@pytest.mark.parametrize("length", [1, 2, 3, 4, 5, 15, 16, 17, 33])
def test_every_commit_of_a_line_is_found_within_the_bound(length):
    parents = line(length)
    for index, culprit in enumerate(parents):
        finding, verdicts = search(parents, list(parents)[index:])
        assert finding == SearchResult([culprit], parents[culprit][0])
        assert builds(verdicts) <= math.ceil(math.log2(length)) + 2


@settings(max_examples=20, deadline=None, database=None)
@given(st.integers(2, 200), st.data())
def test_skips_cost_no_build_and_widen_the_answer_only_as_they_must(length, data):
    parents = line(length)
    commits = list(parents)
    index = data.draw(st.integers(0, length - 1))
    start, width = data.draw(st.integers(0, length - 2)), data.draw(st.integers(0, 20))
    skipped = data.draw(st.sets(st.sampled_from(commits))) | set(commits[start : start + width])
    skipped.discard(commits[-1])
    finding, verdicts = search(parents, commits[index:], skipped)
    first = max((n + 1 for n in range(index) if commits[n] not in skipped), default=0)
    last = min(n for n in range(index, length) if commits[n] not in skipped)
    assert finding == SearchResult(commits[first : last + 1], parents[commits[first]][0])
    assert builds(verdicts) <= math.log2(length) + 3


@settings(max_examples=25, deadline=None, database=None)
@given(histories(), st.data())
def test_a_regression_is_found_among_merges_and_skips(parents, data):
    culprit = data.draw(st.sampled_from(list(parents)))
    skipped = data.draw(st.sets(st.sampled_from([*parents, FORK]), max_size=3)) - {"bad"}
    finding, _ = search(parents, descendants(parents, culprit), skipped)
    if finding.branches_left_out:  # nothing before the branch could be measured
        assert GOOD not in ancestry(parents, culprit)
        assert skipped or not parents[culprit]
        assert culprit in ancestry(parents, finding.candidates[-1])
    else:
        assert culprit in finding.candidates
        assert skipped or finding.candidates == [culprit]


@settings(max_examples=25, deadline=None, database=None)
@given(histories(), st.data())
def test_what_is_named_was_measured_even_if_the_metric_comes_and_goes(parents, data):
    commits = st.sampled_from([*parents, FORK])
    bad = data.draw(st.sets(commits)) | {"bad"}
    skipped = data.draw(st.sets(commits, max_size=2)) - {"bad"}
    finding, verdicts = search(parents, bad, skipped)
    verdicts |= {GOOD: "good", "bad": "bad"}
    *others, last = finding.candidates
    assert (verdicts[finding.before], verdicts[last]) == ("good", "bad")
    assert all(verdicts[commit] == "skipped" for commit in others)
    assert finding.before in (ancestry(parents, last) if skipped else parents[last])


def test_the_build_of_a_fork_point_is_planned_for():
    parents = line(6) | {"merge": ["c1", "c5"]}
    for culprit in parents:
        finding, verdicts = search(parents, descendants(parents, culprit))
        assert finding == SearchResult([culprit], parents[culprit][0])
        assert builds(verdicts) <= math.log2(len(parents)) + 3


def test_an_old_branch_is_not_blamed_for_lacking_a_later_gain():
    parents = {f"old{n}": [f"old{n - 1}" if n else FORK] for n in range(6)}
    parents |= {"main": [GOOD], "merge": ["main", "old5"], "culprit": ["merge"], "bad": ["culprit"]}
    old = [FORK, *list(parents)[:6]]
    finding, verdicts = search(parents, [*old, "culprit", "bad"])
    assert verdicts[FORK] == "bad"
    assert finding == SearchResult(["culprit"], "merge", branches_left_out=True)


@pytest.mark.parametrize(
    ("good", "bad", "overlap"),
    [
        ([1, 1], [0, 0], False),
        ([1, 2], [3, 4], False),
        ([1, 1], [1, 1], True),
        ([1, 3], [2, 4], True),
        ([4, 1], [2, 3], True),
        ([1, 2], [2, 3], True),
        ([0.1 + 0.2] * 2, [0.3] * 2, True),
    ],
)
def test_ends_overlap_if_they_so_much_as_touch(good, bad, overlap):
    assert Ends(good, bad).overlap == Ends(bad, good).overlap == overlap


@pytest.mark.parametrize(
    ("good", "bad", "value", "verdict"),
    [
        (1, 0, 0.49, "bad"),
        (1, 0, 0.5, "good"),
        (0.1, 0.3, 0.2, "good"),
        (0.1, 0.3, 0.21, "bad"),
        (0.1, 0.3, 9, "bad"),
        (0.1, 0.3, 0, "good"),
    ],
)
def test_bad_means_strictly_nearer_to_the_bad_end(good, bad, value, verdict):
    assert Ends([good] * 2, [bad] * 2).verdict(value) == verdict
