"""The folder that a grader is sent."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path

from trufflebench import progress
from trufflebench.experiment.answers.items import Item, rubric
from trufflebench.experiment.answers.score_sheet import blank_sheet, is_blank_sheet

DEFAULT_FOLDER = "answers.blinded"  # the dot keeps it apart from any arm's

_PREFACE = """\
# Answers to score

Read rubric.md first. Then put each answer's score beside its id in {sheet}, with the reason under
`assessment` if you like, and save that as CSV."""


def bundle_files(items: Sequence[Item], folder: Path) -> dict[str, str]:
    sheet = blank_sheet(item.id for item in items)
    sheet_name = _free_name(folder)
    sections = (f"## {item.id}\n\n{item.text}" for item in items)
    return {
        "answers.md": "\n\n".join([_PREFACE.format(sheet=sheet_name), *sections]) + "\n",
        "rubric.md": rubric(),
        sheet_name: sheet,
    }


def _free_name(folder: Path) -> str:
    """A sheet that is there already may hold someone's work."""
    for number in count(1):
        path = folder / ("scores.csv" if number == 1 else f"scores-{number}.csv")
        if not path.exists() or (path.is_file() and is_blank_sheet(path.read_bytes())):
            break
        progress.log.info("%s was changed, and is kept.", path)
    return path.name
