"""One task's grade, from replies written out here."""

import hashlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.project import LIMITS
from tests.replies import error, exchange
from trufflebench.subjects.trufflepig.parser import ReplyParser
from trufflebench.tasks.task import Label, Limits, Task
from trufflebench.workloads.retrieval.grading import retrieval_warnings, summarize_retrieval
from trufflebench.workloads.retrieval.search_times import SearchTimes
from trufflebench.workloads.retrieval.task_grading import TaskGrader

SOURCE = b"ab\n\xe9\ncd\r\n"
SHA256 = hashlib.sha256(SOURCE).hexdigest()
ROOTS = {"alpha": "/corpus/alpha", "beta": "/corpus/beta"}
FIRST = {"start": 0, "end": 3, "encoding": "utf8", "text": "ab\n"}
SECOND = {"start": 3, "end": 5, "encoding": "byte-escaped", "text": "\\xe9\\x0a"}
HIT = {"member": "alpha", "file": "file:///corpus/alpha/a.rs"}
OTHER = {"member": "alpha", "file": "file:///corpus/alpha/other.rs"}


def call(operation, reply, **changes):
    budget = 600 if operation == "search" else 900
    return exchange(ReplyParser(ROOTS), operation, reply, **{"budget": budget, **changes})


def search(*hits, **changes):
    return call("search", {"hits": hits, "next": None, "truncated": False}, **changes)


def show(*lines, process=None, **changes):
    reply = {"member": "alpha", "repository": "/corpus/alpha", "path": "a.rs", "revision": "r1"}
    return call("show", {**reply, "verified": True, "lines": lines, **changes}, **(process or {}))


@pytest.fixture(scope="module")
def grade(tokenizer):
    def graded(*calls, labels=(("a.rs", 1, 4),), counter=tokenizer, **limits):
        task = Task("t", "q", [Label("alpha", path, SHA256, (*span,)) for path, *span in labels])
        grader = TaskGrader(Limits(**LIMITS | limits), {SHA256: SOURCE}, counter)
        return grader.grade(task, calls, 1)

    return graded


@pytest.mark.parametrize(
    ("hit", "path", "found"),
    [
        (HIT, "a.rs", True),
        ({"file": "file://localhost/corpus/alpha/a.rs"}, "a.rs", True),
        ({"member": "alpha", "file": "file:a.rs"}, "a.rs", True),
        ({"member": "alpha", "path": {"uri": "./a.rs"}}, "a.rs", True),
        ({"member": "alpha", "path": "a%20b.rs"}, "a b.rs", True),
        ({"member": "alpha", "path": "caf%C3%A9.rs"}, "café.rs", True),
        ({"member": "alpha", "path": "%2541.rs"}, "%41.rs", True),
        ({"member": "alpha", "path": "%2541.rs"}, "A.rs", False),
        ({"path": "a.rs"}, "a.rs", False),
        ({"member": "beta", "path": "a.rs"}, "a.rs", False),
        ({"member": "beta", "file": "file:///corpus/alpha/a.rs"}, "a.rs", False),
        ({"file": "file://elsewhere/corpus/alpha/a.rs"}, "a.rs", False),
        ({"file": "file:///corpus/alphaa.rs"}, "a.rs", False),
        ({"member": "alpha", "path": "../alpha/a.rs"}, "a.rs", False),
        ({"member": "alpha", "path": "x/%2E%2E/a.rs"}, "a.rs", False),
        ({"member": "alpha", "path": "/a.rs"}, "a.rs", False),
    ],
)
def test_a_hits_path_is_decoded_once_and_held_to_its_corpus(grade, hit, path, found):
    row = grade(search(hit), labels=[(path, 1, 4)])
    assert (row.file_recall_at_5, row.metadata_discovered) == (found, found)
    assert row.source_evidenced == 0


def test_stray_and_repeated_hits_take_up_their_ranks(grade):
    row = grade(search(None, {"file": "file:///etc/passwd"}, OTHER, OTHER, OTHER, HIT))
    assert (row.file_recall_at_5, row.file_recall_at_10) == (0, 1)
    assert (row.reciprocal_rank, row.top_1, row.hits_emitted) == (1 / 6, 0, 6)
    assert row.ranking == [None, None, *["alpha/other.rs"] * 3, "alpha/a.rs"]


def test_recall_counts_files_and_discovery_counts_labels(grade):
    row = grade(search(*[HIT] * 10), labels=[("a.rs", 0, 1), ("a.rs", 1, 2), ("b.rs", 0, 1)])
    assert (row.file_recall_at_10, row.metadata_discovered, row.relevant_total) == (0.5, 2, 3)


@pytest.mark.parametrize(
    "failed",
    [
        search(HIT, return_code=2),
        search(HIT, return_code=-11),
        search(HIT, ending="timeout", return_code=None),
        search(HIT, ending="output_limit", return_code=None),
        call("search", {"hits": [HIT], "status": "degraded"}),
        call("search", {"hits": [HIT], "error": "timed_out"}),
        call("search", {"hits": "many"}),
        call("search", b"[" * 100_000),
        call("search", b"no results today\n"),
        call("search", [{"hits": [HIT]}]),
        call("search", error("budget_too_small")),
    ],
    ids=lambda it: it.reply.cause[:40],
)
def test_only_a_whole_successful_page_counts(grade, failed):
    row = grade(failed, maximum_emitted_tokens=10**6, maximum_output_tokens_per_call=10**6)
    assert (row.status, row.file_recall_at_10, row.page_complete) == ("unavailable", 0, None)


def test_adjoining_lines_from_any_shows_evidence_a_label(grade):
    row = grade(search(), show(SECOND), show(FIRST))
    assert (row.status, row.source_evidenced, row.missed_evidence) == ("ok", 1, [])
    assert (row.metadata_discovered, row.absent_fields) == (0, [])


@pytest.mark.parametrize(
    "second",
    [
        show(SECOND, verified=False),
        show(SECOND, verified=1),
        show(SECOND, revision=""),
        show(SECOND, revision="r2"),
        show(SECOND, member="beta"),
        show(SECOND, member="gamma", path="/corpus/alpha/a.rs"),
        show(SECOND, repository="/corpus/beta"),
        show(SECOND, repository=7),
        show(SECOND, path="b.rs"),
        show(SECOND, status="partial"),
        show(SECOND, process={"ending": "timeout", "return_code": None}),
        show(SECOND, process={"return_code": 2}),
        show({**SECOND, "text": "\\xE9\\x0A"}),
        show({**SECOND, "text": "é\n", "encoding": "utf8"}),
        show({**SECOND, "encoding": "latin1"}),
        show({**SECOND, "start": 3.0}),
        show({"start": 4, "end": 5, "encoding": "utf8", "text": "\n"}),
        show({"start": 3, "end": 99, "encoding": "byte-escaped", "text": "\\xe9\\x0acd\\x0d\\x0a"}),
    ],
)
def test_a_label_is_not_evidenced_by_a_doubtful_half(grade, second):
    row = grade(search(HIT), show(FIRST), second)
    assert (row.source_evidenced, row.label_overlap_count) == (0, 1)
    assert [span.path for span in row.missed_evidence] == ["a.rs"]


@pytest.mark.parametrize(
    ("bad", "status"),
    [
        (show(FIRST, SECOND, verified=False), "ok"),
        (show(FIRST, SECOND, member="impostor"), "ok"),
        (show(FIRST, SECOND, repository="/somewhere/else"), "ok"),
        (show({**FIRST, "text": "XX\n"}, SECOND), "ok"),
        (call("show", error("daemon: stale_source")), "error"),
        (call("show", error("daemon: expired_result")), "error"),
        (show(FIRST, SECOND, process={"return_code": -11}), "error"),
    ],
)
def test_a_bad_show_costs_the_evidence_and_not_the_recall(grade, bad, status):
    row = grade(search(HIT), bad)
    assert (row.status, row.file_recall_at_5, row.source_evidenced) == (status, 1, 0)


def test_a_line_keeps_its_carriage_return(grade):
    line = {"start": 5, "end": 9, "encoding": "utf8"}
    counts = [
        grade(search(), show({**line, "text": text}), labels=[("a.rs", 5, 9)]).source_evidenced
        for text in ("cd\r\n", "cd\n")
    ]
    assert counts == [1, 0]


def test_a_full_hit_fixes_the_revision(grade):
    hit = {"member": "alpha", "path": "a.rs", "revision": "r0"}
    assert grade(search(hit), show(FIRST, SECOND)).source_evidenced == 0
    assert grade(search(hit), show(FIRST, SECOND, revision="r0")).source_evidenced == 1


def test_a_show_without_its_repository_counts_and_is_flagged(grade):
    row = grade(search(), show(FIRST, SECOND, repository=None))
    assert (row.source_evidenced, row.absent_fields) == (1, ["repository"])


def test_tokens_are_those_of_both_streams(grade):
    row = grade(call("search", b"hello world\n", stderr=b"hello"))
    assert (row.usage.emitted_tokens, row.usage.token_cost_censored) == (4, False)
    assert (row.usage.stdout_bytes, row.usage.stderr_bytes) == (12, 5)


@pytest.mark.parametrize(
    "uncountable",
    [
        call("show", b"\xff"),
        call("show", b" " * (1 << 20)),
        call("show", b"half", ending="timeout", return_code=None),
    ],
    ids=["bytes", "spaces", "timeout"],
)
def test_one_unknown_count_censors_the_total_and_not_the_limit(grade, uncountable):
    row = grade(call("search", b"hello world\n"), uncountable, maximum_emitted_tokens=2)
    assert (row.usage.emitted_tokens, row.usage.token_cost_censored) == (None, True)
    assert row.usage.emitted_tokens_lower_bound == 3
    assert (row.status, row.limits_exceeded) == ("incomplete", ["maximum_emitted_tokens"])


def test_without_a_tokenizer_counts_are_null_and_grades_stand(grade):
    row = grade(search(HIT), show(FIRST, SECOND), counter=None)
    assert (row.usage.emitted_tokens, row.usage.tokenizer, row.source_evidenced) == (None, None, 1)
    assert row.usage.token_cost_censored


def test_evidence_past_a_limit_is_told_apart(grade):
    row = grade(search(HIT), show(FIRST), show(SECOND), task_timeout_seconds=0.25)
    assert (row.status, row.limits_exceeded) == ("incomplete", ["task_timeout_seconds"])
    assert (row.source_evidenced, row.source_evidenced_within_limits) == (1, 0)


def test_a_reply_over_its_budget_is_counted(grade):
    assert grade(search(HIT, budget=5)).over_budget_responses == 1
    assert grade(search(HIT, stderr=b"word " * 700)).over_budget_responses == 0


def test_a_failed_search_stays_in_the_means(grade):
    summary = summarize_retrieval([grade(search(HIT)), grade(call("search", b"panic"))], None)
    assert (summary.mean_file_recall_at_5, summary.mrr, summary.top_1) == (0.5, 0.5, 0.5)
    assert (summary.graded_tasks, summary.misses, summary.unavailable) == (2, 1, 1)


def test_no_failure_in_any_round_makes_an_arm_look_faster(grade):
    times = SearchTimes()
    times.add(search(HIT, elapsed_ns=2 * 10**9))
    for _ in range(5):
        times.add(search(HIT, return_code=2, elapsed_ns=1))
    times.add_unready(search(HIT, elapsed_ns=3 * 10**9))
    times.add(search(HIT, elapsed_ns=1))
    times.add(search(ending="timeout", return_code=None, elapsed_ns=60 * 10**9))
    latency = times.summarize()
    assert (latency.requests, latency.p50_seconds, latency.p95_seconds) == (3, 3, 60)
    assert retrieval_warnings(summarize_retrieval([grade(search(HIT))], latency), {}) == [
        "searches that failed, over all rounds: 6",
        "searches that were not ready, and were tried again: 1",
    ]


NAMES = "hits lines path uri coverage issues verified revision repository"
KEYS = st.sampled_from([*HIT, *FIRST, *NAMES.split()])
LEAVES = st.none() | st.booleans() | st.integers() | st.text(st.characters()) | st.just("\ud800")
JSON = st.recursive(
    LEAVES, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=12
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(JSON, max_size=3), st.dictionaries(KEYS, JSON, max_size=3))
def test_no_json_breaks_the_grader_or_earns_anything(grade, entries, fields):
    reply = {"hits": entries, "lines": entries, **fields}
    row = grade(call("search", reply), call("show", reply))
    assert (row.file_recall_at_10, row.source_evidenced) == (0, 0)


@pytest.mark.parametrize(
    ("labels", "lines", "coverage"),
    [
        ([("a.rs", 1, 5)], [FIRST], 2 / 4),
        ([("a.rs", 1, 5)], [FIRST, SECOND, FIRST], 1),
        ([("a.rs", 0, 4), ("a.rs", 2, 9)], [FIRST], 3 / 9),  # shared bytes count once
        ([("a.rs", 0, 3), ("b.rs", 0, 9)], [FIRST], 3 / 12),
        ([("a.rs", 3, 5)], [FIRST], 0),
        ([("a.rs", 0, 3)], [{**FIRST, "text": "xy\n"}], 0),
    ],
)
def test_label_coverage_is_the_share_of_labelled_bytes_shown(grade, labels, lines, coverage):
    assert grade(search(HIT), show(*lines), labels=labels).label_coverage == coverage


def hit_at(first, last):
    return HIT | {"start_line": first, "end_line": last, "handle": "h"}


def shown(*lines, **changes):
    return show(*lines, process={"argument": "h"}, **changes)


@pytest.mark.parametrize(
    ("calls", "indexed", "kind"),
    [
        ([search(OTHER)], {"alpha": {"other.rs"}}, "not_indexed"),
        ([search(OTHER)], {"alpha": {"a.rs"}}, "below_page"),
        ([search(*[OTHER] * 10, HIT)], {"alpha": {"a.rs"}}, "below_page"),
        ([search(OTHER)], {}, "unknown"),
        ([search(hit_at(1, 3)), shown(FIRST, next="n")], {}, "cut_by_budget"),
        ([search(hit_at(1, 3))], {}, "cut_by_budget"),  # no call was left for its show
        ([search(hit_at(1, 1)), shown(FIRST)], {}, "wrong_lines"),
        ([search(hit_at(1, 2)), shown(FIRST, next="n")], {}, "wrong_lines"),
        ([search(hit_at(1, 3)), call("show", b"panic", argument="h")], {}, "call_failed"),
        ([search(hit_at(1, 3)), shown(FIRST, verified=False)], {}, "call_failed"),
        ([call("search", b"panic")], {"alpha": {"a.rs"}}, "call_failed"),
    ],
)
def test_a_miss_has_a_kind_and_each_kind_is_counted(calls, indexed, kind):
    task = Task("t", "q", [Label("alpha", "a.rs", SHA256, (5, 9))])
    row = TaskGrader(Limits(**LIMITS), {SHA256: SOURCE}, None, indexed).grade(task, calls, 1)
    counts = summarize_retrieval([row], None).miss_kinds
    assert {name: count for name, count in counts.items() if count} == {kind: 1}
