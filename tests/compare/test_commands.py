import hashlib
import json
import shutil
from pathlib import Path

import ir_measures
import pytest
from ir_measures import RR, P, R

from tests.project import Outcome
from tests.runs.interrupting import cut_after
from trufflebench.runs import reading as stored_runs

UPSTREAM = Path(__file__).parents[3] / "shared" / "upstream-data"
needs_upstream = pytest.mark.skipif(not UPSTREAM.is_dir(), reason="upstream's results are absent")


def edit(path, change):
    data = json.loads(path.read_text())
    change(data)
    path.write_text(json.dumps(data))


@pytest.fixture
def compare(command, tokenizer, monkeypatch):
    monkeypatch.setattr(stored_runs, "Tokenizer", lambda _: tokenizer)  # slow to load

    def run(*arguments):
        code, stdout, refusal = command("compare", *arguments, "--json")
        return code, json.loads(stdout) if stdout else None, refusal

    return run


def names(result):
    return [arm["name"] for arm in result["arms"]]


def on(result, arm, metric):
    (row,) = (it for it in result["comparisons"] if (it["arm"], it["metric"]) == (arm, metric))
    return row


def test_one_run_with_its_gates(runs, compare):
    code, result, _ = compare("old", "--fail-on-regression", "--max-drop", "0.5")
    row = on(result, "b", "file_recall_at_5")
    assert (code, result["split"], row["baseline"], row["n"]) == (0, "development", "a", 3)
    assert (row["difference"], row["interval"]) == (pytest.approx(-1 / 3), [None, None])
    code, result, _ = compare("old", "--fail-on-task-loss")
    assert (code, result["gate_failures"]) == (1, ["b lost beta/menu.luau in task drink"])
    assert compare("old", "--fail-on-task-loss", "--baseline", "b")[0] == 0


def test_the_report_is_written_even_when_a_gate_fails(runs, compare):
    assert compare("old:a", "new:b", "--fail-on-task-loss", "--report", "both.html")[0] == 1
    assert "b lost beta/menu.luau in task drink" in (runs / "both.html").read_text()


def test_arms_that_share_a_name_go_by_their_runs(runs, compare):
    assert names(compare("old:a", "new:a", "--baseline", "./new/")[1]) == ["new:a", "old:a"]
    assert "Use one of: old:a, new:a" in compare("old", "new", "--baseline", "a")[2]


def test_latest_goes_by_the_recorded_start(runs, compare):
    for name, year in (("z", 2001), ("m", 2003), ("a", 2002)):
        copy = shutil.copytree(runs / "old", runs / "results" / name)
        edit(copy / "run.json", lambda it, y=year: it.update(started_at=f"{y}-01-01T00:00:00Z"))
    assert [arm["source"] for arm in compare("latest:b")[1]["arms"]] == ["results/m"]
    assert compare("latest")[1]["notes"][0] == "`latest` is results/m."


def test_another_corpus_state_is_refused_or_marked(runs, compare, command):
    edit(runs / "new/run.json", lambda it: it["corpora"]["beta"].update(fingerprint="f" * 64))
    code, result, refusal = compare("old:a", "new:b")
    assert (code, result) == (2, None)
    assert "the corpus beta differs" in refusal
    assert "DRIFT" in command("compare", "old:a", "new:b", "--allow-drift")[1].splitlines()[0]


@pytest.mark.parametrize(("agent", "code"), [(None, 0), ({"kind": "scripted"}, 2)])
def test_files_that_no_index_holds_count_only_for_agents(runs, compare, agent, code):
    for run in ("old", "new"):
        edit(runs / run / "run.json", lambda it: it.update(agent=agent))
    edit(runs / "new/run.json", lambda it: it["corpora"]["beta"].update(snapshot="f" * 64))
    assert compare("old:a", "new:b")[0] == code


def test_a_task_whose_query_changed_is_named_and_left_out(runs, compare):
    edit(runs / "new/manifest.json", lambda it: it["tasks"][0].update(query="close a door"))
    digest = hashlib.sha256((runs / "new/manifest.json").read_bytes()).hexdigest()
    for file in ("run.json", "summary.json"):
        edit(runs / "new" / file, lambda it: it.update(manifest_sha256=digest))
    assert "tasks changed: door" in compare("old:a", "new:b")[2]
    assert on(compare("old:a", "new:b", "--allow-drift")[1], "b", "top_1")["n"] == 2


def test_another_host_keeps_the_quality_rows_with_a_warning(runs, compare):
    edit(runs / "new/run.json", lambda it: it["host"].update(name="elsewhere"))
    code, result, _ = compare("old:a", "new:b")
    assert (code, on(result, "b", "top_1")["n"]) == (0, 3)
    assert "the host differs" in result["warnings"][0]


@pytest.mark.parametrize(("key", "value"), [("sandbox", "docker"), ("scope", "native")])
def test_another_sandbox_or_scope_is_drift(runs, compare, key, value):
    edit(runs / "new/summary.json", lambda it: it.update({key: value}))
    code, _, refusal = compare("old:a", "new:a")
    assert (code, f"{key} differs" in refusal) == (2, True)
    [drift] = compare("old:a", "new:a", "--allow-drift")[1]["drift"]
    assert drift.endswith(f" and {value})")


def test_a_killed_run_is_graded_in_memory(runs, compare):
    cut_after(Outcome(0, "", "", runs / "new"), "attempt_end", "b")
    code, result, _ = compare("new")
    assert (code, [arm["status"] for arm in result["arms"]]) == (0, ["ok", "failed"])
    assert result["arms"][0] | {"source": "old"} == compare("old")[1]["arms"][0]
    assert not (runs / "new/summary.json").exists()


@pytest.mark.parametrize("wild", [float("nan"), float("inf"), 1e308])
def test_a_number_that_nothing_measured_is_damage(runs, compare, wild):
    def spoil(summary):
        summary["arms"]["b"]["retrieval"]["tasks"][0]["top_1"] = wild

    edit(runs / "new/summary.json", spoil)
    code, result, refusal = compare("new")
    assert (code, result["comparisons"]) == (2, compare("old")[1]["comparisons"])
    assert f"arms.b.retrieval.tasks[0].top_1: {wild} cannot have been measured" in refusal


def _damage_b(run):
    (run / "summary.json").unlink()
    (run / "b/events.jsonl").write_text("oops\n")


@pytest.mark.parametrize(
    ("damage", "message", "left"),
    [
        (lambda run: (run / "summary.json").write_text("{"), "not valid JSON", ["a", "b"]),
        (lambda run: (run / "run.json").write_text("[]"), "run.json", ["a", "b"]),
        (lambda run: (run / "manifest.json").unlink(), "cannot be read", ["a", "b"]),
        (lambda run: edit(run / "run.json", lambda it: it.update(format=3)), "Upgrade", ["a", "b"]),
        (_damage_b, "are not all there", ["a"]),
    ],
)
def test_what_is_readable_of_a_damaged_run_is_shown(runs, compare, damage, message, left):
    damage(runs / "new")
    code, result, refusal = compare("new")
    assert (code, names(result)) == (2, left)
    assert message in refusal


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("absent", "does not exist"),
        (".", "has no run.json"),
        ("new:c", "no arm 'c'"),
        ("new/run.json", "name its directory"),
        ("latest", "no run in results/"),
    ],
)
def test_one_bad_source_does_not_hide_the_others(runs, compare, source, message):
    code, result, _ = compare(source, "old")
    assert (code, names(result)) == (2, ["a", "b"])
    assert message in result["unreadable"][0]


def test_ir_measures_gets_our_figures_from_the_trec_files(runs, command):
    assert command("export", "old", "--format", "trec")[0] == 0
    ours = {
        R @ 5: "mean_file_recall_at_5",
        R @ 10: "mean_file_recall_at_10",
        RR: "mrr",
        P @ 1: "top_1",
    }
    for name, arm in json.loads((runs / "old/summary.json").read_text())["arms"].items():
        theirs = ir_measures.calc_aggregate(
            ours,
            ir_measures.read_trec_qrels("old/trec/qrels.txt"),
            ir_measures.read_trec_run(f"old/trec/{name}.run"),
        )
        assert theirs == pytest.approx({it: arm["retrieval"][key] for it, key in ours.items()})


@needs_upstream
def test_upstreams_reranking_cannot_be_told_from_cuda(compare):
    _, result, _ = compare(UPSTREAM / "result.json", "--baseline", "cuda")
    row = on(result, "cuda_rerank", "file_recall_at_5")
    assert (round(row["difference"], 4), row["p_value"]) == (0.2083, 0.375)
    assert row["verdict"] == "cannot_tell"
    assert "cuda_rerank is from another tree and day" in result["warnings"][0]
    assert "cuda@same-day" in names(result)


@needs_upstream
def test_upstreams_assisted_agents_scored_worse(compare):
    row = on(compare(UPSTREAM / "agent_result.json")[1], "ordinarytools+trufflepig", "score")
    assert (round(row["difference"], 3), round(row["p_value"], 4)) == (-1.083, 0.0303)
    assert row["verdict"] == "worse"


def test_repeats_of_a_task_are_not_new_tasks(tmp_path, compare):
    arms = {
        name: {"tasks": [{"task_id": "t", "score": score} for score in scores * 10]}
        for name, scores in (("a", [0, 1]), ("b", [4, 3]))
    }
    published = {"schema_version": 1, "split": "s", "held_out_claim": False, "solver_model": "m"}
    (tmp_path / "agents.json").write_text(json.dumps(published | {"arms": arms}))
    row = on(compare(tmp_path / "agents.json")[1], "b", "score")
    assert (row["n"], row["difference"], row["verdict"]) == (1, 3, "cannot_tell")


def test_an_excluded_task_counts_in_no_mean_gate_or_grid(runs, compare, command):
    excluding = ("old", "--exclude-task", "dr*", "--fail-on-task-loss")
    code, result, _ = compare(*excluding)
    assert (code, result["tasks"], result["excluded_tasks"]) == (0, 2, ["drink"])
    assert result["arms"][1]["figures"]["means"]["file_recall_at_10"] == 1
    table = command("compare", *excluding, "--report", "r.html")[1]
    assert "Excluded on request: 1 task (drink)." in table
    assert "Search p50 (whole run)" in table
    assert "which drink" not in (runs / "r.html").read_text()
    assert "Did you mean 'drink'?" in compare("old", "--exclude-task", "drnk")[2]
    assert "leaves no task" in compare("old", "--exclude-task", "*")[2]


def test_a_drop_ins_output_is_not_sent_to_grade(tmp_path, compare):
    (tmp_path / "retrieval").mkdir()
    (tmp_path / "retrieval/summary.json").write_text('{"schema_version": 2, "summaries": {}}')
    code, _, refusal = compare(str(tmp_path / "retrieval"))
    assert (code, "Name a run's directory" in refusal, "grade`" in refusal) == (2, True, False)
