"""From a filled-in sheet to the run's scores."""

from pathlib import Path

from trufflebench.report.comparison_wording import counted
from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.workloads.trials.answers.score_sheet import read_sheet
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
