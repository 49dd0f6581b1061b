"""`workspace-replay`, `navigation-replay` and `baseline-replay`."""

import hashlib
import json
import shutil
import tempfile
from collections import defaultdict
from contextlib import nullcontext

import pytest

from tests.project import FILES
from trufflebench.dropins import inputs
from trufflebench.dropins.baseline import Found, metrics
from trufflebench.dropins.navigation import usage_record
from trufflebench.scoring.usage import total
from trufflebench.sources.vocabulary import VocabularyUnavailableError
from trufflebench.support import progress
from trufflebench.support.locations import SCRATCH_MARK
from trufflebench.tasks.task import Label, Task

NET = {"member": "alpha", "path": "src/net.rs"}
MENU = {"member": "beta", "path": "menu.luau"}
RETRY = {"id": "retry", "query": "retry with back off", "expected": [NET], "note": "echoed"}
DRINK = {"id": "drink", "query": "which drink", "expected": [MENU]}
NO_HITS = """echo '{"hits": []}'"""

needs_ripgrep = pytest.mark.skipif(not shutil.which("rg"), reason="ripgrep is not installed")


def over_workspace(caller, binary, tasks, *more, **keys):
    caller.write_manifest({"schema_version": 1, "tasks": tasks, **keys})
    places = ("--workspace", caller.workspace, "--root", caller.file("alpha"))
    return caller.main(
        "workspace_replay", "--binary", binary, *places, "--manifest", caller.manifest, *more
    )


def freeze(caller, **label):
    """Writes the manifest where an omitted --manifest is looked for."""
    files = {
        name.removeprefix("alpha/"): hashlib.sha256(content).hexdigest()
        for name, content in FILES.items()
        if name.startswith("alpha/")
    }
    task = {"id": "retry", "query": "retry with back off", "language": "rust", "intent": "phrase"}
    task |= {"relevant": [{"path": "src/net.rs", "start": 14, "end": 31} | label]}
    tasks = [task | {"baseline": {"pattern": "back_off("}}]
    tasks += [task | {"id": "miss", "query": "nothing", "baseline": {"pattern": "nothing"}}]
    path = caller.root / "evaluation/manifests/fixtures.json"
    path.parent.mkdir(parents=True)
    snapshot = {"kind": "sha256-files", "files": files}
    root = "../../corpora/alpha"
    path.write_text(
        json.dumps({"schema_version": 1, "root": root, "snapshot": snapshot, "tasks": tasks})
    )


@pytest.mark.parametrize("generation", [1, 5])
def test_a_workspace_is_replayed_with_full_and_compact_hits(caller, generation, monkeypatch):
    monkeypatch.chdir(caller.file("beta"))  # members are anchored at the workspace file
    monkeypatch.setattr(tempfile, "tempdir", str(caller.root / "absent"))  # so none can be made
    binary, task = caller.double(generation=generation), RETRY | {"requires_ctx": True}
    code, report = over_workspace(caller, binary, [task], "--no-daemon")
    [record] = report["records"]
    events, outcome = record["events"], record["outcome"]
    assert (code, report["label"]) == (0, "oracle-assisted navigation replay")
    assert [it["operation"] for it in events] == ["search", "show", "ctx"]
    assert [it["original_ranks"] for it in events] == [[1, 2], [2], [2]]
    [identity] = events[1]["identities"]
    assert (identity["start_line"], "revision" in identity) == (1, generation == 1)
    assert (len(events[1]["revision"]), events[0]["scope"]) == (64, {5: "home"}.get(generation))
    spent = sum(it["usage"]["output_tokens"] for it in events)
    assert (outcome["status"], outcome["tokens_to_complete_evidence"]) == ("complete", spent)
    sha256 = hashlib.sha256(FILES["alpha/src/net.rs"]).hexdigest()
    assert record["task"]["snapshot"]["files"] == [NET | {"sha256": sha256}]
    assert record["task"]["note"] == "echoed"


def test_without_a_tokenizer_bytes_and_time_are_still_measured(caller, monkeypatch):
    def missing():
        raise VocabularyUnavailableError("no vocabulary")

    monkeypatch.setattr(inputs, "required_tokenizer", missing)
    _, report = over_workspace(caller, caller.script(NO_HITS), [RETRY], "--cache", "c")
    outcome = report["records"][0]["outcome"]
    usage = outcome["usage"]
    assert (usage["output_tokens"], usage["token_cost_censored"]) == (None, True)
    assert (usage["stdout_bytes"], usage["elapsed_seconds"] > 0) == (13, True)
    assert outcome["missed_evidence"] == [NET]
    start = f"--workspace {caller.workspace} --root {caller.file('alpha')} --json --budget 600"
    assert caller.calls == [f"{start} --cache c search retry with back off"]


@pytest.mark.parametrize(("warming_calls", "seconds", "flagged"), [(1, 60, False), (9, 1e-9, True)])
def test_a_warming_index_is_waited_for_or_flagged(caller, warming_calls, seconds, flagged):
    warming = """echo '{"hits": [], "coverage": [{"member": "alpha", "state": "warming"}]}'"""
    body = f"if [ $(wc -l < calls) -le {warming_calls} ]; then {warming}; else {NO_HITS}; fi"
    _, report = over_workspace(caller, caller.script(body), [RETRY], "--warmup-seconds", seconds)
    [record] = report["records"]
    assert (record["outcome"]["attempts"], record["outcome"]["stop_reason"]) == (2, "exhausted")
    assert bool(record["events"][0]["unready"]) == bool(report["warnings"]) == flagged


def test_progress_says_what_a_wait_is_for(caller, monkeypatch):
    steps = defaultdict(progress.Step)
    monkeypatch.setattr(progress, "step", lambda label: nullcontext(steps[label]))
    warming = """echo '{"hits": [], "coverage": [{"member": "alpha", "state": "warming"}]}'"""
    over_workspace(caller, caller.script(warming), [RETRY], "--warmup-seconds", 1e-9)
    assert steps["Waiting until searches are ready"].detail == "alpha: state is warming"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"expected": [NET | {"member": "gamma"}]}, "'gamma' is not in the workspace"),
        ({"expected": [NET | {"path": "../beta/menu.luau"}]}, "expected[0].path"),
        ({"expected": [NET | {"start": 0}]}, "only one of start and end"),
        ({"expected": [NET | {"sha256": "0" * 64}]}, "has changed"),
        ({"expected": [NET | {"path": "gone.rs"}]}, "is missing"),
        ({"followup_queries": "ab"}, "followup_queries"),
    ],
)
def test_every_task_is_checked_before_the_first_call(caller, changes, message):
    assert over_workspace(caller, caller.script(NO_HITS), [DRINK, RETRY | changes]) == (1, None)
    assert message in caller.said
    assert not (caller.root / "calls").exists()


@pytest.mark.parametrize(("later", "code"), [(DRINK, 0), (RETRY | {"id": "again"}, 1)])
def test_a_change_in_mid_run_voids_credit_and_keeps_every_record(caller, later, code):
    edit = f'case "$*" in *show*) echo >> {caller.file("alpha/src/net.rs")};; esac'
    binary = caller.script(f'{caller.double()} "$@"; {edit}')
    ended, report = over_workspace(caller, binary, [RETRY, later], "--no-daemon")
    first, second = report["records"]
    outcome = first["outcome"]
    assert (ended, outcome["status"], len(first["events"])) == (code, "invalid_snapshot", 2)
    assert (outcome["source_evidenced"], outcome["tokens_to_first_evidence"]) == (0, None)
    assert outcome["evidence_cost_censored"]
    assert outcome["usage"]["output_tokens"] > 0
    assert (second["outcome"]["status"] == "invalid_snapshot") == bool(code)


def test_one_root_is_indexed_and_replayed_in_a_cache_that_is_thrown_away(caller):
    freeze(caller)
    binary = caller.script(f'ls -A "$4" > listed; exec {caller.double()} "$@"')
    code, report = caller.main("navigation_replay", "--trufflepig", binary)
    assert (code, report["workflow_version"]) == (0, "navigation-v1")
    assert [it["outcome"]["status"] for it in report["records"]] == ["complete", "incomplete"]
    assert report["records"][0]["task"]["task_id"] == "retry"
    assert caller.calls[0].endswith("--no-workspace --no-daemon index")
    assert caller.calls[-1].endswith("--no-daemon --json --budget 600 search nothing")
    assert not list((caller.root / "x/scratch").iterdir())
    assert SCRATCH_MARK in (caller.root / "listed").read_text()  # so `clean` finds a killed run's


@needs_ripgrep
def test_ripgrep_and_compact_hits_are_scored_alike(caller):
    freeze(caller)
    code, report = caller.main("baseline_replay", "--trufflepig", caller.double())
    totals = {"tasks": 2, "misses": 1, "mean_span_recall_at_10": 0.5, "non_ok": 0}
    assert (code, report["aggregates"]) == (0, {"rg_read": totals, "trufflepig": totals})
    assert list(report["by_language"]) == ["rg_read:rust", "trufflepig:rust"]
    first = report["records"][0]
    assert {"path", "start", "end", "file", "handle"} <= report["records"][1]["hits"][0].keys()
    assert first["hits"] == [{"path": "src/net.rs", "start": 18, "end": 27}]
    assert (first["tool_calls"], first["read_source_bytes"]) == (2, len(FILES["alpha/src/net.rs"]))


@pytest.mark.parametrize(
    ("paths", "hits", "expected"),
    [
        ("a", [Found("a", (0, 5))], (1, 1, 0, True)),
        ("a", [Found("a", (20, 25))], (1, 1, 0, True)),
        ("ab", [Found("a", (10, 11))] * 10, (0.5, 0.5, 0.5, False)),
        ("a", [], (0, 0, 0, True)),
    ],
)
def test_file_and_span_recall(paths, hits, expected):
    task = Task("t", "q", [Label("root", it, "", (10, 20)) for it in paths])
    assert tuple(metrics(task, hits).values()) == expected


@pytest.mark.parametrize("command", ["navigation_replay", "baseline_replay"])
@pytest.mark.parametrize(
    ("label", "written", "message"),
    [
        ({}, "alpha/README.md", "has changed"),
        ({}, "alpha/new.rs", "is not in the snapshot"),
        ({"end": 999}, None, "a label ends at 999"),
        ({"path": "../beta/menu.luau"}, None, "relevant[0].path"),
    ],
)
def test_a_tree_that_is_not_as_frozen_is_rejected(caller, command, label, written, message):
    freeze(caller, **label)
    if written:
        caller.file(written).write_text("edited")
    assert caller.main(command, "--trufflepig", "true") == (1, None)
    assert message in caller.said


@pytest.mark.parametrize("said", ["workspace_unavailable: not_indexed", "error loading pending.rs"])
def test_a_failure_that_time_does_not_mend_is_not_waited_for(caller, said):
    binary = caller.script(f"echo {said} >&2; exit 2")
    _, report = over_workspace(caller, binary, [RETRY], "--warmup-seconds", 1)
    assert (len(caller.calls), report["records"][0]["outcome"]["status"]) == (1, "incomplete")


def test_a_minimal_binary_gets_upstreams_calls_alone_and_its_hits_gain_nothing(caller):
    code, report = over_workspace(caller, caller.minimal(), [RETRY], snapshot="a note of my own")
    [record] = report["records"]
    assert (code, record["outcome"]["status"], len(caller.calls)) == (0, "complete", 2)
    listed = {key for hit in record["events"][0]["identities"] for key in hit}
    assert listed == {"member", "file", "start_line", "end_line", "handle"}


def test_usage_with_no_tokenizer_has_no_count_and_is_censored():
    usage = usage_record(total([]))
    assert (usage["output_tokens"], usage["token_cost_censored"]) == (None, True)
