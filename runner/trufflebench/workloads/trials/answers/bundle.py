"""The folder that a grader is sent, and the sheet of scores that comes back."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path

from trufflebench.report.comparison_wording import counted
from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.support.outputs import Outputs, holds
from trufflebench.workloads.trials.answers.items import BlindedAnswer
from trufflebench.workloads.trials.answers.rubrics import rubric
from trufflebench.workloads.trials.answers.score_sheet import blank_sheet, read_sheet
from trufflebench.workloads.trials.answers.scores import (
    KEY_FILE,
    UNNAMED,
    AnswerGrader,
    Score,
    add_scores,
    load_key,
    load_scores,
    now,
    standing_marks,
)

WRITER = "answers export"
DEFAULT_FOLDER = "answers.blinded"  # the dot keeps it apart from any arm's

_PREFACE = """\
# Answers to score

Read rubric.md first. Then put each answer's score beside its id in {sheet}, with the reason under
`assessment` if you like, and save that as CSV."""


def bundle_files(
    items: Sequence[BlindedAnswer], folder: Path, own_rubric: str | None
) -> dict[str, str]:
    sheet = blank_sheet(item.id for item in items)
    sheet_name = _free_name(folder, sheet)
    sections = (f"## {item.id}\n\n{item.text}" for item in items)
    return {
        "answers.md": "\n\n".join([_PREFACE.format(sheet=sheet_name), *sections]) + "\n",
        "rubric.md": rubric(own_rubric),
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
    key, earlier = load_key(directory), load_scores(directory)
    if not key.answers:
        raise InputError(
            f"{directory}: has no {KEY_FILE}, so no sheet was exported from it. Name the run that "
            "the sheet came from, or begin with `trufflebench answers export`."
        )
    same = (it.grader for it in earlier if it.grader.label.casefold() == grader.label.casefold())
    grader = next(same, grader)
    scores = [
        Score(
            answer=key.answers[answer_id],
            terms=key.terms_of(answer_id),
            grader=grader,
            recorded_at=now(),
            **entry._asdict(),
        )
        for answer_id, entry in read_sheet(sheet, key.answers).items()
    ]
    own = standing_marks((it for it in earlier if it.grader == grader), key.own_rubric)
    current = [it for it in scores if it.terms.own_rubric == key.own_rubric]
    changed = sum(own.get(it.answer, [it])[0].score != it.score for it in current)
    if changed and grader.name == UNNAMED:
        raise InputError(
            f"{sheet}: differs from an earlier sheet on {counted(changed, 'answer')}, and neither "
            "names its grader. Pass --grader NAME, and both will count."
        )
    add_scores(directory, scores)
    progress.log.info("Imported %s by %s.", counted(len(scores), "score"), grader.label)
    if changed:
        progress.log.warning(
            "This replaces %s of %s. If it is another grader's sheet, import it under their name, "
            "and the earlier sheet again under this one.",
            counted(changed, "earlier score"),
            grader.label,
        )
    if len(current) < len(scores):
        progress.log.warning(
            "This sheet was exported with another rubric than the run now has, so it does not "
            "count. To go back to that one, pass it to `answers export --rubric`."
        )
