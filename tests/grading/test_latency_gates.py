"""The latency gates, from requests written out here."""

import pytest

from tests.replies import exchange
from trufflebench.record.events import Stamp
from trufflebench.subjects.registry import DEFAULT_ADAPTER
from trufflebench.subjects.subject import Search
from trufflebench.subjects.trufflepig.options import Lanes
from trufflebench.subjects.trufflepig.parser import ReplyParser
from trufflebench.workloads.latency.grading import gate_warnings, judge_request, summarize_latency
from trufflebench.workloads.latency.options import LatencyConfig
from trufflebench.workloads.latency.workload import LatencyWorkload, first_sights
from trufflebench.workloads.retrieval.search_times import SearchTimes

READY = {"semantic_status": "ready", "rerank_status": "ready"}


def search(seconds, issues=READY, words=0, other_rows=(), **process):
    page = {"hits": [{}], "coverage": [{"state": "searched", "issues": issues}, *other_rows]}
    reply, took = page | {"padding": " x" * words}, round(seconds * 1e9)
    parser = ReplyParser({}, Lanes(True, True))
    return exchange(parser, "search", reply, argument="query", elapsed_ns=took, **process)


@pytest.fixture
def request_of(tokenizer):
    def made(series, seconds=0.1, wave=None, **changes):
        call = search(seconds, **changes)
        return judge_request(Stamp(series=series, wave=wave), call, tokenizer)

    return made


def summarize(*requests, **settings):
    """As `measure-latency` does, unless the requests have a first sight."""
    gated = any(it.series == "first_seen" for it in requests)
    config = LatencyConfig(**settings)
    return summarize_latency(requests, config, tokens_known=True, gates_first_seen=gated)


def test_a_failed_request_spoils_the_times_of_its_series_and_the_arms_memory(request_of):
    def spoilt(**process):
        part = summarize(request_of("serial"), request_of("concurrent", wave=1, **process))
        figures = ("serial_p50_seconds", "concurrent_p95_seconds", "peak_memory_bytes")
        return [it for it in figures if LatencyWorkload.presentation.has_failed_calls(part, it)]

    assert spoilt() == []
    assert spoilt(return_code=1) == ["concurrent_p95_seconds", "peak_memory_bytes"]


def test_percentiles_are_upstreams_elements(request_of):
    summary = summarize(
        *(request_of("serial", index / 1000) for index in reversed(range(100))),
        *(request_of("concurrent", index / 1000) for index in range(120)),
    )
    assert (summary.serial.p50_seconds, summary.serial.p95_seconds) == (0.050, 0.094)
    assert (summary.concurrent.p50_seconds, summary.concurrent.p95_seconds) == (0.060, 0.113)
    assert (summary.passed, gate_warnings(summary, DEFAULT_ADAPTER.refusal)) == (True, [])


def test_a_cache_of_repeated_queries_does_not_pass_the_gate(request_of):
    repeats = request_of("serial", 0.35), request_of("concurrent", 0.35)
    summary = summarize(request_of("first_seen", 3.08), *repeats)
    assert (summary.passed, summary.serial.passed) == (False, True)
    assert gate_warnings(summary, DEFAULT_ADAPTER.refusal) == [
        "the first-seen latency gate failed: p95 is 3.080 s, over 2 s"
    ]
    results = LatencyWorkload.presentation.results(summary)
    assert [(it.name, results.rounds[it.name]) for it in results.metrics] == [
        ("first_seen_median_seconds", [3.08]),
        ("serial_median_seconds", [0.35]),
    ]


def test_a_text_is_seen_first_only_once_whatever_its_corpus_and_filters():
    asked = [
        ("door", "a"),
        ("door", "b"),
        ("door lang:rust", "a"),
        ("file:x", "a"),
        ("file:y", "a"),
    ]
    searches = [Search(str(number), *it) for number, it in enumerate(asked)]
    assert [it.task for it in first_sights(searches, DEFAULT_ADAPTER.query_key)] == ["0", "3", "4"]


@pytest.mark.parametrize(
    ("answers", "gave_up", "expected"),
    [
        ([], [0.1] * 4, (None, None, None)),
        ([0.2], [0.1] * 3, (None, None, None)),
        ([0.2, 0.3, 0.4], [0.1, 0.1], (0.4, None, None)),
        ([0.2, 0.3, 0.4], [20], (0.4, 20, 20)),
    ],
)
def test_giving_up_early_lowers_no_percentile(request_of, answers, gave_up, expected):
    late = {"other_rows": [{"member": "beta", "state": "timed_out"}]}
    made = [*((it, {}) for it in answers), *((it, late) for it in gave_up)]
    times = SearchTimes()
    for seconds, changes in made:
        times.add(search(seconds, **changes))
    serial = summarize(*(request_of("serial", seconds, **it) for seconds, it in made)).serial
    for found in (times.summarize(), serial.ready):
        assert (found.p50_seconds, found.p95_seconds, found.maximum_seconds) == expected
        assert found.gave_up == len(gave_up)


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"seconds": 2.001}, "p95 is 2.001 s, over 2 s"),
        ({"return_code": 2}, "1 of 1 failed"),
        ({"ending": "timeout", "return_code": None}, "1 of 1 failed"),
        ({"words": 600}, "1 of 1 exceeded the token budget"),
        ({"issues": READY | {"semantic_status": "skipped"}}, "1 of 1 answered without being ready"),
        ({"issues": {"semantic_status": "ready"}}, "1 of 1 answered without being ready"),
    ],
)
def test_each_fault_fails_its_gate(request_of, changes, fault):
    summary = summarize(request_of("serial", **changes), request_of("concurrent", 5))
    assert (summary.passed, summary.concurrent.passed) == (False, True)
    assert gate_warnings(summary, DEFAULT_ADAPTER.refusal) == [
        f"the serial latency gate failed: {fault}"
    ]


def test_the_limits_can_be_set(request_of):
    requests = request_of("serial", 3), request_of("concurrent", 3)
    summary = summarize(*requests, serial_p95_seconds=3, concurrent_p95_seconds=2)
    assert (summary.serial.passed, summary.concurrent.passed) == (True, False)


def test_a_waves_spread_runs_from_its_first_start_to_its_last(request_of):
    starts = [(1, 5_000_000), (1, 2_000_000), (2, 90_000_000), (2, 91_000_000)]
    waves = [request_of("concurrent", wave=wave, started_ns=start) for wave, start in starts]
    assert summarize(*waves).start_spread_seconds == [0.003, 0.001]


def test_refusals_are_counted_apart_and_no_quick_failure_is_among_the_ready_times(request_of):
    refused = dict.fromkeys(READY, "skipped") | {"semantic_reason": "root_limit"}
    summary = summarize(
        request_of("serial"),
        *(request_of("concurrent", 0.01, issues=refused) for _ in range(4)),
        request_of("concurrent", 0.01, issues={}),
        request_of("concurrent", 0.01, return_code=2),
        *(request_of("concurrent", seconds) for seconds in (0.4, 0.5)),
        request_of("concurrent", 3, ending="timeout", return_code=None),
    )
    series = summary.concurrent
    assert (series.p50_seconds, series.root_limit_refusals, series.nonready_responses) == (
        0.01,
        4,
        7,
    )
    assert (series.ready.seconds, series.ready.p50_seconds) == ([0.4, 0.5, 3], 0.5)
    [warning] = gate_warnings(summary, DEFAULT_ADAPTER.refusal)
    assert "2 of 9 failed, 4 of 9 were refused with root_limit (a corpus admits two" in warning
    assert warning.endswith("1 of 9 answered without being ready")


@pytest.mark.parametrize(("issues", "ready_p50"), [(READY, 0.1), ({}, None)])
def test_a_summary_of_the_first_release_has_ready_times_if_all_were(request_of, issues, ready_p50):
    series = summarize(request_of("serial", issues=issues)).serial
    stored = series.model_dump(exclude={"ready", "root_limit_refusals", "declined_responses"})
    opened = type(series).model_validate(stored)
    assert (opened.p50_seconds, opened.ready.p50_seconds) == (0.1, ready_p50)


@pytest.mark.parametrize(
    ("seconds", "changes"),
    [
        (3, {"ending": "timeout", "return_code": None}),
        (3, {"return_code": 2, "stdout": b'{"error": "timed_out: query deadline"}'}),
        (3, {"return_code": 2, "stdout": b"", "stderr": b"daemon: timed_out"}),
        (3, {"other_rows": [{"member": "beta", "state": "timed_out"}]}),
        (25, {"return_code": 2, "stdout": b'{"error": "daemon_busy"}'}),
    ],
)
def test_a_search_that_ran_out_of_time_is_among_the_times(request_of, seconds, changes):
    summary = summarize(request_of("serial"), request_of("serial", seconds, **changes))
    assert (summary.serial.ready.p95_seconds, summary.serial.passed) == (seconds, False)
    assert summary.serial_median_seconds_by_round == [None]  # its time is only a lower bound

    times = SearchTimes()
    times.add(search(0.1))
    times.add(search(seconds, **changes))
    assert times.summarize().p95_seconds == seconds
