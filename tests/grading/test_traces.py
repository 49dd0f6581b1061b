"""`replay`: traces and wrapper logs in, reports out."""

import io
import json
from pathlib import Path

import pytest

from tests.project import FILES, LIMITS, Project, manifest_data
from trufflebench.cli.dropins.scripts import main
from trufflebench.subjects.trufflepig.wire import encode_line
from trufflebench.support import json_stream
from trufflebench.workloads.trials.budget.delivery import Finished
from trufflebench.workloads.trials.budget.ledger import Budget, Ledger

ARMS = {"solver_arm": "ordinarytools", "retrieval_arm": "cuda"}
USAGE = {"tool_calls": 1, "stdout_bytes": 9, "stderr_bytes": 0, "elapsed_seconds": 0.5}


def event(operation, response, tokens=10, **changes):
    fixed = {"operation": operation, "status": "ok", "complete_delivery": True}
    return {**fixed, "response": response, "usage": {**USAGE, "emitted_tokens": tokens}, **changes}


def search(file="file:src/net.rs", **changes):
    return event("search", {"hits": [{"member": "alpha", "file": file}]}, **changes)


def shown(rows=slice(None), file="alpha/src/net.rs", **changes):
    lines, start = [], 0
    for line in FILES[file].splitlines(keepends=True):
        text, encoding = encode_line(line)
        lines.append({"start": start, "end": start + len(line), "text": text, "encoding": encoding})
        start += len(line)
    member, path = file.split("/", 1)
    reply = {"member": member, "repository": f"/corpus/{member}", "path": path, "revision": "r"}
    return {**reply, "verified": True, "lines": lines[rows], **changes}


def show(*arguments, **changes):
    return event("show", shown(*arguments, **changes))


def trial(*events, task="retry", **more):
    return {"events": list(events), "task_id": task, **ARMS, **more}


def trace(*trials, **more):
    return {"trials": trials, "schema_version": 2, "workflow_version": "gpu-navigation-v1", **more}


def found(record, grade="grade"):
    return record[grade]["metadata_discovered"], record[grade]["source_evidenced"]


class Replay(Project):
    def __init__(self, root, capsys):
        super().__init__(root)
        self.write_manifest(manifest_data() | {"arms": [{"id": "cuda"}]})
        self._capsys = capsys

    def output(self, *arguments):
        code = main("replay", [*arguments, "--manifest", "manifest.json"])
        return code, self._capsys.readouterr().out

    def grade(self, document, *arguments):
        text = document if isinstance(document, str) else json.dumps(document)
        (self.root / "trace.json").write_text(text)
        return self.output("trace.json", *arguments)

    def records(self, document, *arguments):
        code, report = self.grade(document, *arguments)
        assert code == 0
        return json.loads(report)["records"]

    def record(self, *events):
        return self.records(trace(trial(*events)))[0]


@pytest.fixture
def replay(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("trufflebench.support.progress.log.handlers", [])
    return Replay(tmp_path, capsys)


def test_the_report_has_upstreams_fields(replay):
    report = json.loads(replay.grade(trace(trial(search(), show())))[1])
    assert (report["label"], report["limits"]) == ("development paired navigation replay", LIMITS)
    (record,) = report["records"]
    assert (record["record_type"], record["status"]) == ("gpu_navigation_trial", "complete")
    assert (found(record), record["task"]["retrieval_arm"]) == ((1, 1), "cuda")
    assert record["usage"] == {
        "tool_calls": 2,
        "stdout_bytes": 18,
        "stderr_bytes": 0,
        "elapsed_seconds": 1.0,
        "emitted_tokens": 20,
        "emitted_tokens_lower_bound": 20,
        "input_tokens": None,
        "tokenizer": None,
        "token_cost_censored": False,
    }


def test_the_start_of_a_label_and_a_line_out_of_range_are_no_evidence(replay):
    partial = show(slice(1))
    partial["response"]["lines"].append({"start": 14, "end": 999, "text": "", "encoding": "utf8"})
    record = replay.record(search(), partial)
    assert (found(record), record["status"]) == ((1, 0), "incomplete")
    assert record["grade"]["missed_evidence"] == manifest_data()["tasks"][1]["labels"]


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([show(slice(1, 3)), show(slice(1))], (0, 1)),
        ([show(slice(1, 3)), show(slice(1), revision="other")], (0, 0)),
        ([search(complete_delivery=False), show() | {"complete_delivery": False}], (0, 0)),
        ([search(status="timeout"), show(status="stale_source")], (0, 0)),
        ([search(return_code=2), show() | {"complete_delivery": None}], (0, 0)),
        ([show(verified=False), show(member="beta"), show(repository="/elsewhere")], (0, 0)),
        ([search("file:///corpus/alpha/vendor/src/net.rs"), show(repository=7)], (0, 0)),
        ([search("file:src/%6Eet.rs"), show(path="src/%256Eet.rs")], (1, 0)),
        ([search({"uri": "file://localhost/corpus/alpha/src/net.rs"})], (1, 0)),
        ([{"hits": [{"file": "file:///corpus/alpha/src/net.rs"}]}], (1, 0)),
        ([event("show", {"error": "gone"}), event("rg", "plain text"), event("show", {})], (0, 0)),
    ],
)
def test_only_whole_successful_replies_of_one_revision_earn_credit(replay, events, expected):
    assert found(replay.record(*events)) == expected


def test_absent_fields_are_flagged(replay):
    record = replay.record({"operation": "show", "response": shown(repository=None)})
    assert record["status"] == "complete"
    assert {"complete_delivery", "repository", "usage.stdout_bytes"} < set(record["absent_fields"])


def test_no_event_is_free_and_late_evidence_is_set_apart(replay):
    record = replay.record(*[search(usage={"tool_calls": 0})] * 12, show())
    assert (record["limits_exceeded"], record["status"]) == (["maximum_tool_calls"], "incomplete")
    assert (found(record), found(record, "grade_within_limits")) == ((1, 1), (1, 0))


def test_an_unknown_count_switches_no_limit_off(replay):
    record = replay.record(show(), search(tokens=None), search(tokens=12_000))
    assert record["limits_exceeded"] == ["maximum_emitted_tokens", "maximum_output_tokens_per_call"]
    assert (record["usage"]["emitted_tokens"], record["events_within_limits"]) == (None, 2)
    assert found(record, "grade_within_limits") == (1, 1)


@pytest.mark.parametrize(
    ("names", "tokens", "tokenizer"),
    [([], 0, None), (["a", "a"], 6, "a"), (["a", None], 6, None), (["a", "b"], None, None)],
)
def test_usage_reports_only_what_was_observed(replay, names, tokens, tokenizer):
    counts = {"delivered_emitted_tokens": 3, "emitted_tokens": 50}
    usage = replay.record(*(search(usage={**counts, "tokenizer": it}) for it in names))["usage"]
    assert (usage["emitted_tokens"], usage["tokenizer"]) == (tokens, tokenizer)
    assert usage["input_tokens"] is None


@pytest.mark.parametrize(
    ("seen", "stated", "moved", "earned"),
    [
        ("/corpus/alpha", None, False, True),
        ("{root}/corpora/alpha", None, True, True),
        ("/home/b/src/alpha", None, True, True),
        ("/home/b/src/alpha", None, False, False),
        ("/home/b/other", None, True, False),
        ("/home/b/other", "/home/b/other/", False, True),
        ("/corpus/alpha", "/home/b/other", False, False),
    ],
)
def test_a_trace_from_elsewhere_earns_its_evidence(replay, caplog, seen, stated, moved, earned):
    seen = seen.format(root=replay.root)
    events = search(f"file://{seen}/src/net.rs"), show(repository=seen)
    if moved:
        replay.file("alpha").rename("now")
    document = trace(trial(*events), roots={"alpha": stated} if stated else {})
    (record,) = replay.records(document, *(["--root", "alpha=now"] if moved else []))
    assert found(record) == ((1, 1) if earned else (0, 0))
    assert (seen in caplog.text) != earned


def test_an_event_of_run_retrieval_states_its_cost_beside_its_reply(replay):
    flat = search(usage=None, emitted_tokens=901, stdout_bytes=7, elapsed_seconds=0.5)
    [record] = replay.records(trace(trial(flat)))
    assert (record["usage"]["emitted_tokens"], record["usage"]["stdout_bytes"]) == (901, 7)
    assert record["limits_exceeded"] == ["maximum_output_tokens_per_call"]


def test_a_killed_call_needs_no_time_and_a_subject_may_name_its_own_failure(replay):
    killed = search(status="interrupted", usage={"elapsed_seconds": None})
    stale = event("show", {"status": "stale_source"}, status="stale_source")
    [record] = replay.records(trace(trial(killed, stale)))
    assert (found(record), record["usage"]["tool_calls"]) == ((0, 0), 2)


def test_a_trace_is_read_as_powershell_saves_it(replay):
    (replay.root / "saved.json").write_text(json.dumps(trace(trial(show()))), encoding="utf-16")
    code, report = replay.output("saved.json")
    assert (code, json.loads(report)["records"][0]["status"]) == (0, "complete")


def test_a_changed_file_voids_only_its_own_task(replay, caplog):
    replay.file("alpha/src/net.rs").write_text("changed")
    others = trial(show(file="beta/menu.luau"), task="drink")
    code, report = replay.grade(trace(trial(search(), show()), others))
    stale, good = json.loads(report)["records"]
    assert (code, "1 of 2 trials are not graded" in caplog.text) == (1, True)
    assert (stale["status"], found(stale), good["status"]) == (
        "invalid_snapshot",
        (0, 0),
        "complete",
    )
    assert stale["usage"]["tool_calls"] == 2
    assert "alpha/src/net.rs has changed" in caplog.text


@pytest.mark.parametrize(
    ("document", "said"),
    [
        ("", "is not valid JSON"),
        ('{"trials": [\n\n{"events": [}', "Expecting value: line 3"),
        ('{"trials": [], "trials": []}', "'trials' is given twice"),
        (json.dumps(trace()) + "{}", "Extra data"),
        ([], "the top level: should be an object"),
        (trace(schema_version=1), "schema_version: should be 2"),
        (trace(trial(), 4), "trials[1]: should be an object"),
        (trace(trial(task="retri")), "trials[0].task_id: 'retri' is not in the manifest. Did you"),
        (trace(trial(retrieval_arm="x")), "trials[0].retrieval_arm: 'x' is not"),
        (trace(trial(roots={"alpha": "here"})), "trials[0].roots.alpha: 'here' is relative"),
        (trace(trial(events={})), "trials[0].events: should be a list"),
        (trace(trial(), trial(show(), 7)), "trials[1].events[1]: should be an object"),
        (trace(trial(search(tokens=-1))), "trials[0].events[0].usage.emitted_tokens: should be"),
        (trace(trial(search(complete_delivery="no"))), "events[0].complete_delivery: should be"),
        (trace(trial(event("more", {"hits": [1]}))), "events[0].response.hits[0]: should be"),
        (trace(trial(show(lines=[None]))), "events[0].response.lines[0]: should be"),
        (trace(trial(show(path=None))), "events[0].response.path: is missing"),
        (
            trace(trial(search(usage={"elapsed_seconds": None}))),
            "[0].usage.elapsed_seconds: is null",
        ),
        (trace(trial(search(usage=None, elapsed_seconds=None))), "[0].elapsed_seconds: is null"),
        (trace(trial(search(status="sucess"))), "[0].status: 'sucess' is no status of a call. Did"),
        (trace(trial(search(status=200))), "events[0].status: 200 is no status"),
        (trace(trial({"staus": "timeout", "hits": []})), "events[0].staus: is no field"),
    ],
    ids=range(22),
)
def test_a_malformed_trace_gets_one_line_that_names_the_place(replay, caplog, document, said):
    assert replay.grade(document) == (1, "")
    (message,) = caplog.messages
    assert said in message


@pytest.mark.parametrize("chunk", range(1, 8))
def test_json_reads_alike_wherever_the_buffer_ends(monkeypatch, chunk):
    monkeypatch.setattr(json_stream, "_CHUNK_BYTES", chunk)
    text = ' [1.5e+10,123456 , -0.25,"a\\"\\u00e9",\n true,{"b":[null]},[],7] '
    stream = json_stream.JsonStream(Path("t"), io.BytesIO(text.encode()))
    assert [stream.value() for _ in stream.entries()] == json.loads(text)
    assert stream.peek() == ""


@pytest.mark.parametrize(("allowance", "evidenced"), [(900, 1), (60, 0)])
def test_a_wrapper_log_is_graded_on_what_was_delivered(replay, tokenizer, allowance, evidenced):
    budget = Budget(maximum_tool_calls=4, maximum_output_tokens_per_call=allowance)
    ledger = Ledger(Path("state"), Path("log"), budget, tokenizer)
    replies = ["plain", {"hits": [1]}, search()["response"], shown(), "refused"]
    outcomes = [Finished("exited", 0, json.dumps(it).encode(), b"", 0.25) for it in replies]
    tokens = sum(ledger.call("t search", lambda _, it=it: it).tokens for it in outcomes)
    converting = ["log", "--from-log", "retry", *ARMS.values()]
    (record,) = json.loads(replay.output(*converting)[1])["records"]
    assert (found(record), record["usage"]["emitted_tokens"]) == ((1, evidenced), tokens)
    assert (record["usage"]["tool_calls"], record["usage"]["tokenizer"]) == (4, "o200k_base")
    assert replay.records(replay.output(*converting, "--print-trace")[1]) == [record]
