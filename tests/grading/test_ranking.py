from math import log2

import ir_measures
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ir_measures import RR, R, nDCG

from trufflebench.scoring.evidence import covers
from trufflebench.scoring.ranking import ndcg_at_10, ranking_scores, recall_at, reciprocal_rank
from trufflebench.scoring.replies import Hit, Location
from trufflebench.scoring.usage import percentiles
from trufflebench.tasks.task import Label

FILES = st.sampled_from("abcdefghijklmnop")
repeatable = settings(derandomize=True, deadline=None, max_examples=300)


@repeatable
@given(st.lists(FILES | st.none(), max_size=14), st.sets(FILES, min_size=1, max_size=5))
def test_the_metrics_agree_with_ir_measures(ranking, relevant):
    # A run holds a document once, so a repeat or a stray hit is an unjudged one at its rank.
    run = {
        hit if hit and hit not in ranking[:rank] else f"unjudged-{rank}": -float(rank)
        for rank, hit in enumerate(ranking)
    }
    qrels = {"task": dict.fromkeys(relevant, 1)}
    expected = ir_measures.calc_aggregate([R @ 5, R @ 10, RR], qrels, {"task": run} if run else {})
    assert recall_at(5, ranking, relevant) == pytest.approx(expected[R @ 5])
    assert recall_at(10, ranking, relevant) == pytest.approx(expected[R @ 10])
    assert reciprocal_rank(ranking, relevant) == pytest.approx(expected[RR])


SOURCE = b"line\n" * 20


def hit(path, lines=None):
    return Hit(path and Location("c", path.encode()), lines=lines)


def label(path, lines=None, grade=1):
    return Label("c", path, "", lines and (5 * lines[0] - 5, 5 * lines[1]), grade)


def ndcg(hits, labels):
    return ndcg_at_10(hits, labels, {Location("c", it.path.encode()): SOURCE for it in labels})


def line_of(name):
    """Takes the names as the lines of one file."""
    return ("file", (ord(name) - 96,) * 2) if name else (None, None)


@repeatable
@given(
    st.lists(FILES | st.none(), max_size=14),
    st.dictionaries(FILES, st.integers(1, 3), min_size=1, max_size=13),
)
def test_ndcg_agrees_with_ir_measures_if_no_hit_matches_two_labels(ranking, grades):
    run = {
        name if name and name not in ranking[:rank] else f"unjudged-{rank}": -float(rank)
        for rank, name in enumerate(ranking)
    }
    expected = ir_measures.calc_aggregate([nDCG @ 10], {"t": grades}, {"t": run} if run else {})
    by_file = ndcg([hit(it) for it in ranking], [label(it, None, grades[it]) for it in grades])
    by_line = ndcg(
        [hit(*line_of(it)) for it in ranking], [label(*line_of(it), grades[it]) for it in grades]
    )
    assert by_file == by_line == pytest.approx(expected[nDCG @ 10])


TWO_SPANS = [label("a", (1, 2)), label("a", (9, 9), grade=3)]
IDEAL = 3 + 1 / log2(3)


@pytest.mark.parametrize(
    ("hits", "labels", "expected"),
    [
        ([hit("a", (9, 9)), hit("a", (2, 5))], TWO_SPANS, 1),
        ([hit("a", (3, 8)), hit("a", (10, 20))], TWO_SPANS, 0),
        ([hit("a", (1, 20)), hit("a", (1, 2))], TWO_SPANS, 3 / IDEAL),  # a rank gains once
        ([hit("a")], TWO_SPANS, 3 / IDEAL),  # a file matches each of its spans
        ([hit("a", (1, 1)), hit("a", (2, 2))], TWO_SPANS, 1 / IDEAL),  # and a label once
        ([hit("a", (9, 99))], TWO_SPANS, 3 / IDEAL),
        ([hit("a", (21, 99))], TWO_SPANS, 0),
        ([hit("b", (1, 1)), hit("b", (2, 2)), hit("a", (7, 7))], [label("a")], 1 / 2),
        ([hit("b")] * 10 + [hit("a")], [label("a")], 0),
    ],
)
def test_ndcg_gives_each_label_the_rank_of_its_first_match(hits, labels, expected):
    assert ndcg(hits, labels) == pytest.approx(expected)


def test_accuracy_needs_every_labelled_file_within_the_cutoff():
    scores = ranking_scores(["a", "a", None, "b"], {"a", "b"})
    assert [scores[f"acc_at_{k}"] for k in (1, 3, 5, 10)] == [0, 0, 1, 1]


SPANS = st.tuples(st.integers(0, 30), st.integers(1, 12)).map(lambda it: (it[0], sum(it)))


@repeatable
@given(st.lists(SPANS, max_size=8), SPANS)
def test_spans_cover_a_label_exactly_when_they_hold_each_of_its_bytes(spans, label):
    delivered = {byte for span in spans for byte in range(*span)}
    assert covers(spans, *label) == (set(range(*label)) <= delivered)


@pytest.mark.parametrize(
    ("count", "p50", "p95"), [(1, 0, 0), (20, 10, 18), (100, 50, 94), (120, 60, 113)]
)
def test_percentiles_are_elements_of_the_sorted_times(count, p50, p95):
    assert percentiles([float(value) for value in reversed(range(count))]) == (p50, p95)
