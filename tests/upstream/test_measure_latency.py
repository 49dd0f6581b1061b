import json
import os
import signal

import pytest

from trufflebench.dropins import inputs
from trufflebench.sources.vocabulary import VocabularyUnavailableError

READY = {"semantic_status": "ready"}


def page(issues=READY):
    return f"echo '{json.dumps({'hits': [], 'coverage': [{'issues': issues}]})}'"


def measure(caller, helper, *more):
    sizes = ("--serial", 4, "--clients", 2, "--waves", 2, "--queries", caller.manifest)
    return caller.main("measure_latency", "--helper", helper, "--output", "o.json", *sizes, *more)


def raw(caller, name="o.jsonl"):
    return [json.loads(line) for line in (caller.root / name).read_text().splitlines()]


def test_a_bare_helper_gets_the_queries_in_turn_under_the_lock(caller, monkeypatch):
    (caller.root / "bin").mkdir()
    held = "flock -n x/trufflebench-latency.lock true || wc -l < o.jsonl >&2"
    caller.script(f"{page()}; {held}", "bin/helper")
    monkeypatch.setenv("PATH", f"{caller.root}/bin:{os.environ['PATH']}")
    code, report = measure(caller, "helper")
    assert (code, report) == (0, json.loads((caller.root / "o.json").read_text()))
    assert (report["warmup_requests_excluded"], len(report["start_spread_seconds"])) == (3, 2)
    assert (report["serial"]["nonready_responses"], report["concurrent"]["requests"]) == (0, 4)
    records = raw(caller)
    assert [it["phase"] for it in records] == ["warmup"] * 3 + ["serial"] * 4 + ["concurrent"] * 4
    assert "".join(it["query"][0] for it in records) == "orw" + "orwo" * 2
    assert [int(it["stderr"]) for it in records[:8]] == list(range(8))  # written as it goes
    assert caller.calls[0] == "search open a door"


@pytest.mark.parametrize(
    ("body", "lanes", "unready", "errors"),
    [
        (page(READY | {"rerank_status": "unavailable"}), "semantic", 0, 0),
        (page(READY | {"rerank_status": "unavailable"}), "semantic,rerank", 4, 0),
        (page({}), "semantic", 4, 0),
        (page({}), "none", 0, 0),
        ("""echo '{"hits": [], "coverage": 7}'""", "semantic", 4, 0),
        ("echo words", "none", 4, 4),
    ],
)
def test_the_lanes_asked_for_must_be_ready(caller, body, lanes, unready, errors):
    code, report = measure(caller, caller.script(body), "--lanes", lanes, "--fail-on-gate")
    assert (report["serial"]["nonready_responses"], report["serial"]["errors"]) == (unready, errors)
    assert code == int(not report["passed"])
    assert not (unready and report["passed"])


def test_a_helper_that_cannot_start_fails_the_gates_and_exits_0(caller):
    code, report = measure(caller, "./absent", "--output", "o.jsonl")
    assert (code, report["passed"], report["raw_records"]) == (0, False, "o.raw.jsonl")
    assert "could not start" in raw(caller, "o.raw.jsonl")[0]["error"]


def test_a_loading_model_is_waited_for_and_each_query_goes_to_its_corpus(caller):
    loading = page({"semantic_status": "unavailable", "semantic_reason": "semantic_loading"})
    helper = caller.script(f"if [ $(wc -l < calls) -le 4 ]; then {loading}; else {page()}; fi")
    _, report = measure(caller, helper, "--by-corpus")
    assert (report["serial"]["nonready_responses"], len(raw(caller))) == (0, 11)
    assert caller.calls[2] == "--member beta search which drink"
    # Two throwaway queries, then the warm-up again: no gated request is its query's first.
    assert (caller.calls[5:8], len(caller.calls)) == (caller.calls[:3], 16)


def test_ctrl_c_leaves_the_earlier_result_and_keeps_the_new_records_aside(caller):
    assert measure(caller, caller.script(page()))[0] == 0
    earlier = [(caller.root / name).read_text() for name in ("o.json", "o.jsonl")]
    interrupt = f"[ $(wc -l < calls) = 13 ] && kill -{signal.SIGINT.value} {os.getpid()}"
    with pytest.raises(KeyboardInterrupt):
        measure(caller, caller.script(f"{interrupt}; {page()}"))
    assert [(caller.root / name).read_text() for name in ("o.json", "o.jsonl")] == earlier
    [aside] = caller.root.glob("*.partial")
    assert raw(caller, aside.name)[0]["query"] == "open a door"

    assert measure(caller, caller.script(page()), "--serial", 1)[0] == 0
    assert (len(raw(caller)), list(caller.root.glob("*.partial"))) == (8, [aside])


@pytest.mark.parametrize("name", ["o.json", "o.jsonl"])
def test_a_users_file_stops_it_before_the_first_request(caller, name):
    (caller.root / name).write_text("notes")
    assert measure(caller, caller.script(page())) == (1, None)
    assert "--force" in caller.said
    assert ((caller.root / name).read_text(), (caller.root / "calls").exists()) == ("notes", False)
    assert measure(caller, caller.script(page()), "--force")[0] == 0
    assert len(raw(caller)) == 11


def test_usage_errors_exit_2(caller, monkeypatch):
    assert measure(caller, "true", "--clients", 33) == (2, None)
    (caller.root / "empty.json").write_text('{"tasks": []}')
    assert measure(caller, "true", "--queries", "empty.json") == (2, None)

    def missing():
        raise VocabularyUnavailableError("no vocabulary")

    monkeypatch.setattr(inputs, "required_tokenizer", missing)
    assert measure(caller, "true") == (2, None)
