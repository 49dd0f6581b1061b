"""Several graders, and the user's own rubric."""

import json

import pytest

from tests.answers.trial_runs import ids_by_trial, make_trials, paired
from tests.report.html.pages import edited
from trufflebench.workloads.trials.answers.agreement import agreements
from trufflebench.workloads.trials.answers.scores import AnswerGrader, Mark
from trufflebench.workloads.trials.events import ASSISTED, ORDINARY

WORTH = {row.trial: int(row.answer[-2]) for row in paired()}


def test_a_second_grader_stands_beside_the_first(run, score, effect_of, command):
    score(run, WORTH)
    score(run, dict.fromkeys(WORTH, 2) | {"A00": 0}, "--grader", "Bo")
    effect = effect_of(run)
    assert effect["rows"]["score"]["difference"] == pytest.approx((2 - 1 / 3) / 2)
    assert [(it["grader"]["name"], it["means"]) for it in effect["graders"]] == [
        ("Ada", {ORDINARY: 1, ASSISTED: 3}),
        ("Bo", {ORDINARY: 2, ASSISTED: pytest.approx(5 / 3)}),
    ]
    shown = command("compare", run)[1]
    for said in ("12 by Ada and Bo", "+2.00 by Ada, -0.33 by Bo", "Disputed: A00.", "by Bo alone"):
        assert said in shown
    side_by_side = command("answers", "graders", run)[1]
    assert side_by_side.splitlines()[1].split() == [ids_by_trial(run)["A00"], "3", "0", "1.5"]
    assert not any(it in side_by_side for it in ("A00", "bm25", "ordinary"))


def test_a_persons_sample_checks_a_model(run, score, command):
    score(run, WORTH, "--model", "judge")
    score(run, {"A00": 3, "B00": 1, "A01": 1})
    shown = json.loads(command("answers", "graders", run, "--json")[1])
    [agreement] = shown["agreement"]
    assert [agreement[it] for it in ("answers", "equal", "disputed")] == [3, 2, 1]
    assert [it["score"] for it in shown["answers"] if it["is_disputed"]] == [1]


def test_kappa_is_cohens_with_quadratic_weights():
    def kappa(first, second):
        marks = [
            [
                Mark(score=score, assessment="", grader=AnswerGrader(name=name, is_model=False))
                for name, score in zip("ab", pair, strict=True)
            ]
            for pair in zip(first, second, strict=True)
        ]
        return agreements(marks)[0].kappa

    first, second = [0, 1, 2, 4, 4, 3, 1], [1, 1, 4, 4, 3, 3, 0]
    observed = sum((a - b) ** 2 for a, b in zip(first, second, strict=True)) / 7
    expected = sum((a - b) ** 2 for a in first for b in second) / 49
    assert kappa(first, second) == pytest.approx(1 - observed / expected)
    assert kappa([2, 2], [2, 2]) is None


def test_one_grader_is_never_counted_twice_or_replaced_unnamed(run, score, effect_of):
    score(run, WORTH, "--force")
    code, _, said = score(run, {"A00": 0}, "--force")
    assert (code, "Pass --grader NAME" in said) == (2, True)
    score(run, WORTH, "--grader", "Ada")
    score(run, WORTH, "--grader", "ada")
    assert [it["grader"]["name"] for it in effect_of(run)["graders"]] == ["Ada"]


def test_scores_by_two_rubrics_are_never_mixed(run, score, effect_of, command, tmp_path):
    score(run, WORTH)
    exported, own = run / "answers.blinded/rubric.md", tmp_path / "own.md"
    built_in = exported.read_text()
    own.write_bytes("4 if it is naïve.\r\n0 if not.\r\n".encode("utf-16"))
    assert command("answers", "export", run, "--rubric", own)[0] == 0
    assert effect_of(run)["unscored_trials"] == 12
    score(run, dict.fromkeys(WORTH, 4), "--grader", "Bo")
    assert exported.read_text().startswith("4 if it is naïve.\n0 if not.\n\nGive each answer")
    effect = effect_of(run)
    assert (effect["means"][ORDINARY]["score"], effect["scores_by_other_rubrics"]) == (4, 12)
    own.write_text(built_in)
    command("answers", "export", run, "--rubric", own)
    assert effect_of(run)["rows"]["score"]["difference"] == 2


def test_an_ordinary_answer_that_arms_share_is_scored_once(tmp_path, command):
    run = make_trials(tmp_path / "run", one=paired(2), two=paired(2))
    with edited(run / "summary.json") as summary:
        summary["format"] = 2
    command("answers", "export", run)
    sheet = run / "answers.blinded/scores.csv"
    assert sheet.read_text().count("ans-") == 6
    sheet.write_text(sheet.read_text().replace(",,", ",2,"))
    command("answers", "import", run, sheet, "--grader", "Ada")
    effects = json.loads(command("compare", run, "--json")[1])["trials"]
    assert [it["means"][ORDINARY]["score"] for it in effects] == [2, 2]
