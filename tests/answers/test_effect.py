import csv
import json
from pathlib import Path

import pytest

from tests.answers.trial_runs import make_trials, paired, trial
from tests.report.html.pages import Page, edited
from trufflebench.runs.derived import write_derived
from trufflebench.tasks.manifest import load_run
from trufflebench.workloads.registry import summary_model
from trufflebench.workloads.trials.events import ASSISTED, ORDINARY
from trufflebench.workloads.trials.summary import SCRIPTED_LABEL, AgentRecord

WORTH = {row.trial: int(row.answer[-2]) for row in paired()}
PUBLISHED = Path(__file__).parents[3] / "shared/upstream-data/agent_result.json"


def test_scores_count_only_once_all_are_in_and_none_is_lost(run, score, effect_of, command):
    *most, last = WORTH
    score(run, {it: WORTH[it] for it in most})
    effect = effect_of(run)
    assert effect["unscored_trials"] == 1
    assert sorted(effect["rows"]) == ["emitted_tool_tokens", "line_recall"]
    assert "score" not in effect["means"][ORDINARY]
    assert "1 of 12 answers unscored" in command("export", run, "--format", "agent-result")[2]
    assert command("compare", run, "--fail-on-regression", "--metric", "score")[0] == 1

    assert score(run, {"A00": 0, last: 7})[0] == 2
    score(run, {last: 3}, "--grader", "Bo")
    row = effect_of(run)["rows"]["score"]
    assert (row["n"], row["difference"], row["verdict"], row["label"]) == (6, 2, "better", None)
    assert "Answers scored blind: 11 by Ada, 1 by Bo." in command("compare", run)[1]
    assert command("compare", run, "--fail-on-regression", "--metric", "score")[0] == 0


def test_a_person_outranks_a_model_and_either_can_be_asked_for(run, score, effect_of):
    score(run, {"A00": 0})
    score(run, WORTH, "--model", "judge")
    mixed, alone = (effect_of(run, *it)["rows"]["score"] for it in ((), ("--grader", "judge")))
    assert (mixed["difference"], alone["difference"]) == (1.5, 2)
    assert mixed["label"] == "model-graded"


def test_the_effect_is_as_assigned(tmp_path, score, effect_of):
    rows = [
        trial("B00", 0, "x", seen=2),
        trial("B01", 0, "x", seen=2, repeat=2),
        trial("A00", 0, None, seen=0, ready=0, outcome="crashed"),
        trial("A01", 0, "y", seen=4, repeat=2),
        trial("A00R", 0, "z", seen=4),
        *(trial(it, 1, None, lines=0, seen=0, ready=0) for it in ("A02", "B02")),
        *(trial(it, 2, "of a void task") for it in ("A03", "B03")),
    ]
    run = make_trials(tmp_path / "run", bm25=rows)
    with edited(run / "summary.json") as summary:
        summary["void_tasks"] = {"task-2": "its file changed"}
    score(run, {"B00": 1, "B01": 2, "A01": 4, "A00R": 4})
    effect = effect_of(run)
    assert [effect["means"][it]["score"] for it in (ORDINARY, ASSISTED)] == [0.75, 1]
    assert {name: (it["n"], it["difference"]) for name, it in effect["rows"].items()} == {
        "score": (2, 0.25),
        "line_recall": (1, 0),
    }
    assert "failed, which saves tokens" in effect["withheld"][0]["reason"]
    assert (effect["uptake_trials"], effect["assisted_trials"]) == (1, 3)
    result = json.loads((run / "agent_result.json").read_text())["arms"][ASSISTED]
    assert [it["trial"] for it in result["tasks"]] == ["A00", "A01", "A02"]
    assert (result["total_score"], result["maximum_score"]) == (4, 12)
    assert [it["trial"] for it in result["reruns"]] == ["A00R"]


def test_several_arms_effects_are_corrected_for_each_other(tmp_path, command):
    run = make_trials(tmp_path / "run", one=paired(), two=paired())
    result = json.loads(command("compare", run, "--json")[1])
    rows = [effect["comparisons"][0] for effect in result["trials"]]
    assert [(it["p_value"], it["p_adjusted"]) for it in rows] == [(1 / 32, 1 / 16)] * 2
    assert [it["difference"] for it in result["comparisons"]] == [0, 0]


def test_two_wordings_are_compared_on_uptake(tmp_path, command):
    ignored = [trial(it.trial, it.task_id[-1], it.answer, ready=0) for it in paired()]
    run = make_trials(tmp_path / "run", terse=ignored, skilled=paired())
    result = json.loads(command("compare", run, "--json", "--metric", "uptake")[1])
    [row] = (it for it in result["comparisons"] if it["metric"] == "uptake")
    assert (row["means"], row["verdict"]) == ([0, 1], "better")


def test_one_arms_outcome_does_not_take_anothers_name(tmp_path, command):
    silent = [trial(name, 0, None) for name in ("A00", "B00")]
    run = make_trials(tmp_path / "run", one=silent, two=silent)
    written = command("export", f"{run}:two", "--format", "agent-result")[1]
    assert written == f"{run}/two.agent_result.json\n"


def test_labels_and_uptake_follow_the_figures_everywhere(tmp_path, score, command):
    run = make_trials(tmp_path / "run", AgentRecord(kind="scripted"), bm25=paired())
    score(run, WORTH, "--model", "judge")
    result = run / "agent_result.json"
    for source in (run, result):
        table = command("compare", source)[1]
        assert max(len(line) for line in table.splitlines() if "+2.0000" in line) <= 100
        markdown = command("compare", source, "--format", "markdown")[1]
        for text in (table, markdown, Page(source).text["verdicts"]):
            for said in (SCRIPTED_LABEL, "model-graded", "Uptake: 6 of 6 assisted", "+2.0000"):
                assert said in text
    row, *_ = csv.DictReader(command("export", run)[1].splitlines())
    assert (row["label"], row["graded_by"]) == (SCRIPTED_LABEL, "judge (model-graded)")


@pytest.mark.skipif(not PUBLISHED.exists(), reason="upstream's results are not here")
def test_the_outcome_has_every_field_of_upstreams(run, score):
    def fields(result):
        arm = result["arms"][ASSISTED]
        return {*result, *result["arms"], *arm, *arm["tasks"][0], *arm["tasks"][0]["budget"]}

    score(run, WORTH)
    ours, theirs = (json.loads(it.read_text()) for it in (run / "agent_result.json", PUBLISHED))
    assert fields(theirs) <= fields(ours)
    assert (ours["blinded"], ours["grading_model"], ours["graded_by"]) == (True, None, ["Ada"])


def test_grading_the_run_again_keeps_its_scores_in_the_report(run, score):
    score(run, WORTH)
    (run / "report.html").unlink()
    summary = summary_model().model_validate_json((run / "summary.json").read_text())
    write_derived(run, *load_run(run), summary)
    assert "on Answer score: 3.000 against 1.000" in (run / "report.html").read_text()


def test_damaged_scores_are_named_and_never_written_over(run, score, command):
    (run / "answer_scores.json").write_text("{")
    code, shown, said = command("compare", run)
    assert (code, "Labelled lines seen" in shown, "answer_scores.json" in said) == (2, True, True)
    assert score(run, WORTH)[0] == 2
    assert (run / "answer_scores.json").read_text() == "{"


def test_transcripts_are_shown_and_never_obeyed(run, command):
    page = Page(run)
    assert all(f"$ cat {name}.rs <script>alert(1)" in page.text["trials"] for name in WORTH)
    assert "<script>alert" not in page.path.read_text()
    shown = command("compare", run, "--transcript", "task-1", "--format", "markdown")[1]
    assert [name for name in WORTH if f"````\n$ cat {name}.rs" in shown] == ["B01", "A01"]
    assert "\\x1b[2J" in command("compare", run, "--transcript", "bm25:A02")[1]
    assert "there is no trial 'A77'" in command("compare", run, "--transcript", "A77")[2]
