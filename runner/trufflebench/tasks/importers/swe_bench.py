"""SWE-bench: an issue is the query, and the old lines that its fix changes are the labels."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Annotated

from pydantic import Field
from unidiff.constants import DEV_NULL
from unidiff.errors import UnidiffParseError
from unidiff.patch import Hunk, PatchedFile, PatchSet

from trufflebench.record.task_set import TaskSet
from trufflebench.sources.git import unquoted_path
from trufflebench.support.fields import OpenTable, Text
from trufflebench.tasks.importers.imported import Imported, LeftOut, Query, Question
from trufflebench.tasks.importers.repositories import (
    NO_OLD_LINE,
    Checkout,
    Choice,
    Target,
    Wanted,
    pinned,
)
from trufflebench.tasks.importers.rows import Row, rows_of

ABOUT = TaskSet(
    name="SWE-bench",
    licence="MIT",
    credit="Jimenez et al., 2024",
    labelled_by="the authors of each fix, through the lines that they changed",
)


class _Instance(OpenTable):
    instance_id: Text
    repo: Annotated[str, Field(pattern=r"^[\w.-]+/[\w.-]+$")]
    base_commit: Annotated[str, Field(pattern=r"^[0-9a-fA-F]{7,40}$")]
    problem_statement: Query
    patch: Text


def read(file: Path, choice: Choice, about: TaskSet = ABOUT) -> Imported:
    rows, repositories = [], set()
    for row in rows_of(file):
        rows.append(_row(row))
        repositories |= {row.name("repo")} - {row.place}
    if repositories:  # or else the rows' own faults are the cause
        choice.check(sorted(repositories))
    return Imported(about, "patch", pinned(rows, choice, file, has_many_commits=True))


def _row(row: Row) -> Wanted | LeftOut:
    id, written = row.name("instance_id"), row.read(_Instance)
    if isinstance(written, str):
        return LeftOut(id, written)
    try:
        targets = [target for patch in PatchSet(written.patch) for target in _targets(patch)]
    except (UnidiffParseError, UnicodeError) as error:  # a wrongly quoted path gives the second
        return LeftOut(id, f"its patch cannot be read ({str(error).partition(':')[0]}).")
    if not targets:
        return LeftOut(id, NO_OLD_LINE)
    issue = written.problem_statement
    prompt = f"Which existing code has to be edited to resolve this issue?\n\n{issue}"
    checkout = Checkout(written.repo, f"https://github.com/{written.repo}.git", written.base_commit)
    return Wanted(Question(id, issue, prompt), checkout, targets)


def _targets(patch: PatchedFile) -> Iterator[Target]:
    path = unquoted_path(patch.source_file.encode()).removeprefix("a/")
    # Not `is_added_file`, which also holds for an insertion at the top with no context lines.
    for hunk in () if patch.source_file == DEV_NULL else patch:
        old_text = [line.value for line in hunk if line.source_line_no]
        amid = (hunk.source_start, old_text) if old_text else None
        may_be_new = (hunk.source_start, hunk.source_length) == (0, 0)
        numbers = sorted(set(_old_lines(hunk)))
        for _, adjacent in groupby(enumerate(numbers), key=lambda it: it[1] - it[0]):
            run = [number for _, number in adjacent]
            yield Target(path, (run[0], run[-1]), amid, may_be_new)


def _old_lines(hunk: Hunk) -> Iterator[int]:
    """Each removed line, and the line above each insertion, or line 1 if there is none."""
    above = hunk.source_start - 1 if hunk.source_length else hunk.source_start
    for line in hunk:
        above = line.source_line_no or above
        if line.is_removed or line.is_added:
            yield max(above, 1)
