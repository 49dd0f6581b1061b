"""The folder that a grader is sent, and the sheet of scores that comes back."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path

from trufflebench.report.comparison_wording import counted
from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.support.outputs import Outputs, holds
from trufflebench.workloads.trials.answers.items import BlindedAnswer, rubric
from trufflebench.workloads.trials.answers.score_sheet import blank_sheet, read_sheet
from trufflebench.workloads.trials.answers.scores import (
    KEY_FILE,
    AnswerGrader,
    Score,
    add_scores,
    counting_scores,
    load_key,
    load_scores,
    now,
)

WRITER = "answers export"
DEFAULT_FOLDER = "answers.blinded"  # the dot keeps it apart from any arm's

_PREFACE = """\
# Answers to score

Read rubric.md first. Then put each answer's score beside its id in {sheet}, with the reason under
`assessment` if you like, and save that as CSV."""


def bundle_files(items: Sequence[BlindedAnswer], folder: Path) -> dict[str, str]:
    sheet = blank_sheet(item.id for item in items)
    sheet_name = _free_name(folder, sheet)
    sections = (f"## {item.id}\n\n{item.text}" for item in items)
    return {
        "answers.md": "\n\n".join([_PREFACE.format(sheet=sheet_name), *sections]) + "\n",
        "rubric.md": rubric(),
        sheet_name: sheet,
    }


def _free_name(folder: Path, sheet: str) -> str:
    """A sheet that is there already may hold someone's work, which not even --force replaces."""
    for number in count(1):
        path = folder / ("scores.csv" if number == 1 else f"scores-{number}.csv")
        if holds(path, sheet.encode()) or not Outputs(WRITER).objection(path):
            break
        progress.log.info("%s was changed, and is kept.", path)
    return path.name


def import_sheet(directory: Path, sheet: Path, grader: AnswerGrader) -> None:
    key = load_key(directory).answers
    if not key:
        raise InputError(
            f"{directory}: has no {KEY_FILE}, so no sheet was exported from it. Name the run that "
            "the sheet came from, or begin with `trufflebench answers export`."
        )
    scores = [
        Score(answer=key[answer_id], grader=grader, recorded_at=now(), **mark._asdict())
        for answer_id, mark in read_sheet(sheet, key).items()
    ]
    before = counting_scores(load_scores(directory))
    add_scores(directory, scores)
    progress.log.info("Imported %s by %s.", counted(len(scores), "score"), grader.label)
    if changed := sum(before.get(it.answer, it).score != it.score for it in scores):
        progress.log.warning(
            "%s had another score, which stays on record. The newest counts, and a person's "
            "before a model's.",
            counted(changed, "answer"),
        )
