"""Whether a search came from the arm as configured, from replies written out here."""

import pytest

from tests.replies import Ended, error, exchange
from trufflebench.subjects.trufflepig.options import Lanes
from trufflebench.subjects.trufflepig.parser import ReplyParser

LEXICAL, SEMANTIC, BOTH = Lanes(), Lanes(semantic=True), Lanes(semantic=True, rerank=True)
READY = {"semantic_status": "ready"}
RECHECKED = {
    "semantic_status": "partial",
    "semantic_regions": 900,
    "semantic_total_regions": 900,
    "current_source_semantic": {"status": "unverified", "files": 872},
}
UNREADABLE = {
    "semantic_status": "partial",
    "semantic_reason": "file is not a database",
    "semantic_failures": 1,
    "current_source_semantic": {"status": "unverified", "files": 872},
}
REFUSED = {
    "semantic_status": "skipped",
    "semantic_reason": "root_limit",
    "rerank_status": "skipped",
}
UNRANKED = {
    "rerank_status": "unavailable",
    "rerank_reason": "rerank_admission: query of 5000 bytes",
}
UNEMBEDDED = {
    "semantic_status": "unavailable",
    "semantic_reason": "semantic_worker: input at index 0 exceeds 4096 model tokens (got 4200)",
}


def page(issues, state="searched", hits=({"member": "a"},)):
    rows = [{"member": "a", "state": state, "issues": issues}]
    return {"hits": list(hits), "coverage": rows}


def readiness(reply, query, lanes, seconds=0.1):
    parser, took = ReplyParser({}, lanes), round(seconds * 1e9)
    return exchange(parser, "search", reply, argument=query, elapsed_ns=took).readiness


@pytest.mark.parametrize(
    ("reply", "query", "lanes", "problem"),
    [
        (page({}), "door", LEXICAL, None),
        (page(None, "warming"), "door", LEXICAL, "a: state is warming"),
        (page(READY), "door", LEXICAL, "a: the semantic lane is on, although it was switched off"),
        (page(READY), "door", SEMANTIC, None),
        (page({}), "door", SEMANTIC, "a: semantic_status is absent"),
        (page({"semantic_status": "partial"}), "door", SEMANTIC, "a: semantic_status is partial"),
        (page(READY), "door", BOTH, "a: rerank_status is absent"),
        (page({}), "sym:open_door", BOTH, None),
        (page({}), " re:op.n lang:rust", BOTH, None),
        (page({}), '"access denied" file:src', BOTH, "a: rerank_status is absent"),
        (page({}), '"access" denied', SEMANTIC, "a: semantic_status is absent"),
        (page(READY | {"rerank_status": "skipped"}, hits=()), "door", BOTH, None),
        (page(READY | {"rerank_status": "skipped"}), "door", BOTH, "a: rerank_status is skipped"),
        ({"hits": [], "coverage": READY}, "door", SEMANTIC, None),
        ({"hits": []}, "door", SEMANTIC, "the reply has no coverage, so no lane is proven"),
    ],
)
def test_a_page_is_ready_only_with_the_lanes_that_were_asked_for(reply, query, lanes, problem):
    assert readiness(reply, query, lanes).problem == problem


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({}, None),
        ({"semantic_pending": 0, "semantic_failures": 0}, None),  # as a single root prints them
        ({"current_source_semantic": None}, "900 of 900 regions embedded"),
        ({"semantic_reason": "locked"}, "locked, 900 of 900 regions embedded"),
        ({"semantic_reason": 7}, "7, 900 of 900 regions embedded"),
        ({"semantic_pending": 3}, "900 of 900 regions embedded, 3 pending"),
        ({"semantic_pending": "some"}, "900 of 900 regions embedded, some pending"),
        ({"semantic_failures": 1}, "900 of 900 regions embedded, 1 failed"),
        ({"semantic_regions": 899}, "899 of 900 regions embedded"),
        ({"semantic_regions": 0, "semantic_total_regions": 0}, "0 of 0 regions embedded"),
        ({"semantic_regions": None, "semantic_total_regions": None}, ""),
    ],
)
def test_partial_is_ready_only_if_the_lane_ran_in_full(changes, said):
    problem = "a: semantic_status is partial" + (f" ({said})" if said else "")
    expected = None if said is None else problem
    assert readiness(page(RECHECKED | changes), "door", SEMANTIC).problem == expected


@pytest.mark.parametrize(
    ("issues", "query", "rules"),
    [
        (READY | UNRANKED, "x" * 4097, ["too_long_to_rerank"]),
        (RECHECKED | UNRANKED, "é" * 2049, ["too_long_to_rerank"]),
        (UNEMBEDDED | UNRANKED, "x " * 4200, ["too_long_to_embed", "too_long_to_rerank"]),
        ({}, "file:src/auth/ lang:rust ws:all", ["filters_only"]),
        ({"rerank_status": "skipped"}, "file:src", ["filters_only"]),
        ({}, "lang:rust sym:open_door", ["exact_search"]),
        ({"rerank_status": "ready"}, '"access denied"', ["quoted_literal"]),
        (READY | {"rerank_status": "ready"}, "file:src " + "x" * 5000, []),
    ],
)
def test_a_lane_may_decline_a_query_by_a_fixed_rule(issues, query, rules):
    assert readiness(page(issues), query, BOTH).problem is None
    assert readiness(page(issues), query, BOTH).declined_by == rules
    assert readiness(page(issues), query, LEXICAL).declined_by == []


@pytest.mark.parametrize(
    ("issues", "query"),
    [
        (READY | UNRANKED, "x" * 4096),
        (READY | UNRANKED, "door file:" + "x" * 5000),
        (READY | UNRANKED | {"rerank_reason": "rerank_loading"}, "x" * 5000),
        (UNEMBEDDED | {"rerank_status": "ready"}, "door"),
        (UNEMBEDDED | UNRANKED | {"semantic_reason": "semantic_timeout"}, "x " * 4200),
        (RECHECKED | UNRANKED | {"semantic_pending": 1}, "x" * 5000),
        ({}, "ws:other"),
    ],
)
def test_a_rule_excuses_nothing_but_its_own_case(issues, query):
    assert readiness(page(issues), query, BOTH).problem


@pytest.mark.parametrize("lanes", [SEMANTIC, Lanes(rerank=True), BOTH])
@pytest.mark.parametrize("hits", [(), ({"member": "a"},)])
def test_a_refusal_under_load_is_never_ready(lanes, hits):
    reply = page(REFUSED, hits=hits)
    assert readiness(reply, "door", lanes).was_refused
    assert (
        readiness(reply, "door", lanes).problem
        == "a: its lanes were skipped under load (root_limit)"
    )


def lane_down(lane, reason):
    issues = READY | {"rerank_status": "ready"}
    return page(issues | {f"{lane}_status": "unavailable", f"{lane}_reason": reason})


@pytest.mark.parametrize(
    ("reply", "lanes", "fallback", "is_loading"),
    [
        (page(None, "warming"), LEXICAL, "state is warming", True),
        (page(None, "unavailable"), LEXICAL, "state is unavailable", False),
        (page(None, "parent_fallback"), LEXICAL, "state is parent_fallback", False),
        (lane_down("semantic", "semantic_loading"), BOTH, "semantic_status is unavailable", True),
        (lane_down("semantic", "semantic_pending"), BOTH, "semantic_status is unavailable", True),
        (lane_down("semantic", "no runtime"), BOTH, "semantic_status is unavailable", False),
        (lane_down("rerank", "rerank_loading"), BOTH, "rerank_status is unavailable", True),
        (lane_down("rerank", "rerank_unavailable"), BOTH, "rerank_status is unavailable", False),
        (
            page(RECHECKED | {"semantic_regions": 899, "semantic_pending": 1}),
            SEMANTIC,
            "semantic_status is partial (899 of 900 regions embedded, 1 pending)",
            True,
        ),
        (
            page(UNREADABLE),
            SEMANTIC,
            "semantic_status is partial (file is not a database, 1 failed)",
            True,
        ),
        (page({}), SEMANTIC, "semantic_status is absent", False),
        (page(REFUSED), BOTH, "its lanes were skipped under load", False),
        (page(READY | {"rerank_status": "ready"}), SEMANTIC, "the rerank lane is on", False),
    ],
)
def test_a_fallback_says_whether_waiting_may_end_it(reply, lanes, fallback, is_loading):
    found = readiness(reply, "door", lanes)
    assert found.fallback.startswith(f"a: {fallback}")
    assert (found.problem, found.is_loading) == (found.fallback, is_loading)
    assert not found.ran_out_of_time


@pytest.mark.parametrize(("seconds", "ran_out_of_time"), [(19.9, False), (20, True)])
def test_a_sound_page_ran_out_of_time_only_at_trufflepigs_own_limit(seconds, ran_out_of_time):
    found = readiness(page({}), "door", LEXICAL, seconds)
    assert (found.problem, found.is_loading, found.ran_out_of_time) == (
        None,
        False,
        ran_out_of_time,
    )


def test_a_member_that_timed_out_is_a_miss_and_no_fallback():
    reply = page(READY)
    reply["coverage"].append({"member": "b", "state": "timed_out"})
    found = readiness(reply, "door", SEMANTIC)
    assert (found.problem, found.timed_out_corpora) == ("b: state is timed_out", ["b"])
    assert (found.fallback, found.is_loading, found.ran_out_of_time) == (None, False, True)


@pytest.mark.parametrize(
    ("reply", "seconds", "is_loading", "ran_out_of_time"),
    [
        (error("daemon: index_warming: no index yet"), 1, True, False),
        (error("daemon_busy"), 1, True, False),
        (error("daemon_busy"), 30, True, True),  # the client's own tries last this long
        (error("semantic_loading"), 1, True, False),
        (error("workspace_unavailable: no member answered"), 1, True, False),
        (error("workspace_unavailable: not_indexed"), 1, False, False),  # the built-in engine
        (error("invalid_scope: conflicting selectors"), 1, False, False),
        (error("daemon: timed_out: query deadline"), 1, False, True),
        (Ended({"error": "budget_too_small"}, 2, b"daemon: timed_out\n"), 1, False, True),
        (Ended(b"", 2, b"daemon: index_warming\n"), 1, True, False),
        (error("source_unavailable: timed_out_jobs.rs"), 1, False, False),
        (Ended(b'{"hits":[{"name":"timed_out"', -11), 1, False, False),
        (Ended(b"", None, ending="timeout"), 1, False, True),
    ],
)
def test_a_failure_says_whether_to_wait_and_whether_time_ran_out(
    reply, seconds, is_loading, ran_out_of_time
):
    found = readiness(reply, "door", LEXICAL, seconds)
    assert (found.is_loading, found.ran_out_of_time) == (is_loading, ran_out_of_time)
    assert (bool(found.problem), found.fallback) == (True, None)
