"""The folder that a grader is sent."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path

from trufflebench.support import progress
from trufflebench.support.outputs import Outputs, holds
from trufflebench.workloads.trials.answers.items import BlindedAnswer, rubric
from trufflebench.workloads.trials.answers.score_sheet import blank_sheet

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
