import ir_measures
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ir_measures import RR, R

from trufflebench.scoring.evidence import covers
from trufflebench.scoring.ranking import recall_at, reciprocal_rank
from trufflebench.scoring.usage import percentiles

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
