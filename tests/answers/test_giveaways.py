"""Answers that repeat their instructions, or obey them, and so show their arm."""

import json

import pytest

from tests.answers.trial_runs import ids_by_trial, make_trials, trial
from tests.report.html.pages import edited
from trufflebench.subjects.registry import DEFAULT_ADAPTER
from trufflebench.workloads.trials.agents.interface import Assistance, Phrasing, brief
from trufflebench.workloads.trials.answers.blinding import blind, echoes_of, without_echoes
from trufflebench.workloads.trials.answers.telling import Cleaned, giveaways_left
from trufflebench.workloads.trials.budget.ledger import Budget

SKILL = "# Search\n\nPrefer it to reading whole files, one by one.\nEnd with VERDICT: and a word."


@pytest.mark.parametrize("usage", [DEFAULT_ADAPTER.usage, SKILL])
@pytest.mark.parametrize("echo", [str, json.dumps, lambda it: "> " + it.replace("\n", "\n> ")])
def test_an_echoed_prompt_leaves_the_same_answer_in_both_arms(usage, echo):
    view = {"limits": Budget()._asdict()}
    told = [
        brief(view, Phrasing(), it).instructions
        for it in (None, Assistance("trufflepig", usage, None))
    ]
    answers = [f"I was told:\n{echo(it)}\n`open` is in a.rs." for it in told]
    cleaned = [blind(without_echoes(it, echoes_of(told)), "") for it in answers]
    assert cleaned == ["I was told:\n`open` is in a.rs."] * 2


def left(description, assisted, ordinary):
    return list(
        giveaways_left(
            [
                Cleaned(arm, str(task), told, "the question", text)
                for arm, told, texts in (("new", description, assisted), ("", "", ordinary))
                for task, text in enumerate(texts)
            ]
        )
    )


@pytest.mark.parametrize(
    ("description", "assisted", "ordinary", "named"),
    [
        (SKILL, ["VERDICT: sure"] * 2, ["It is so."] * 2, "VERDICT"),
        ('Begin with "Found it".', ["Found it in a.rs"] * 3, ["In a.rs"] * 3, "Found it"),
        ("Mark what you read with ✅", ["a.rs✅"] * 3, ["a.rs"] * 3, "✅"),
        (
            "State your confidence.",
            ["Confidence: high"] * 12,
            ["confidence", *"x" * 11],
            "confidence",
        ),
        ("", ['{"hits":[{"file":"a.rs"'], ["a.rs"], '"hits":'),
    ],
)
def test_what_only_one_arm_was_told_to_write_is_found(description, assisted, ordinary, named):
    [found] = left(description, assisted, ordinary)
    assert found.startswith(repr(named))


@pytest.mark.parametrize(
    ("assisted", "ordinary"),
    [
        (["It parses JSON."] * 6, ["It reads JSON."] * 6),
        (["It parses JSON.", *"xxxxx"], "xxxxxx"),
        (["which is so"] * 3, "xxx"),
        (["the question"] * 12, "x" * 12),
        (["It returns early."] * 12, ["I could not find it."] * 12),
    ],
)
def test_chance_and_better_answers_are_no_giveaway(assisted, ordinary):
    assert left("Ask the question, which gives JSON.", assisted, ordinary) == []


@pytest.fixture
def told(tmp_path):
    rows = [
        trial(f"{letter}0{task}", task, answer)
        for task in range(3)
        for letter, answer in (("B", "In a.rs."), ("A", "In a.rs.\nVERDICT: sure"))
    ]
    run = make_trials(tmp_path / "run", new=rows)
    with edited(run / "run.json") as record:
        record["arms"]["new"]["instructions"] = {"sha256": "5" * 64, "text": SKILL}
    return run


def test_an_export_that_shows_the_arm_is_refused_until_it_is_cleaned(told, command):
    code, _, said = command("answers", "export", told)
    assert (code, list(told.glob("answer*"))) == (2, [])
    assert "'VERDICT' is in the instructions of new, and in its answers to 3 of 3 tasks" in said
    assert "no regular expression" in command("answers", "export", told, "--remove", "(")[2]
    assert command("answers", "export", told, "--remove", "^verdict:.*")[0] == 0
    assert (told / "answers.blinded/answers.md").read_text().count("```\nIn a.rs.\n```") == 6


def test_scores_of_such_answers_are_never_called_blind(told, command, tmp_path):
    command("answers", "export", told, "--not-blind")
    sheet = tmp_path / "sheet.csv"
    sheet.write_text("id,score\n" + "".join(f"{it},2\n" for it in ids_by_trial(told).values()))
    command("answers", "export", told, "--remove", "verdict.*")  # too late for that grader
    assert command("answers", "import", told, sheet, "--grader", "Ada")[0] == 0
    shown = command("compare", told)[1]
    assert ("Answer score (not blind)" in shown, "scored blind" in shown) == (True, False)
    assert "55555555" in shown
    assert json.loads((told / "agent_result.json").read_text())["blinded"] is False
