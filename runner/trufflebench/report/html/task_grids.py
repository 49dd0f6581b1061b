"""The data of the task-by-arm grids, which assets/tasks.js lays out on demand."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trufflebench.report.comparison_wording import change_text, counted
from trufflebench.report.figures import shown_metrics
from trufflebench.report.html.stored import (
    Listing,
    Question,
    StoredArm,
    TaskLabel,
)
from trufflebench.report.html.text import visible
from trufflebench.report.loss_wording import at_lines, extent, fate, place
from trufflebench.report.presentation import Presentation, Presentations
from trufflebench.report.publishing import published_command
from trufflebench.report.quoting import Quoter
from trufflebench.scoring.search_summary import SearchRow, key_of
from trufflebench.support.paths import encode_path
from trufflebench.tasks.task import Label
from trufflebench.verdicts.comparison import Comparison, QuotedLabel, TaskChange
from trufflebench.verdicts.task_changes import loss_order

Json = dict[str, Any]
_Quoted = tuple[str, str, Listing]  # a member, a path, and lines of that file


@dataclass(frozen=True)
class Grid:
    workload: str
    title: str
    arms: list[StoredArm]
    metrics: dict[str, str]  # their titles, with the one that is shown at the start first
    tallies: dict[str, str]  # by arm, how many of these tasks it won and lost
    data: Json


def task_grids(
    arms: Sequence[StoredArm], comparison: Comparison, presentations: Presentations
) -> Iterator[Grid]:
    """What is won and lost is taken from the comparison, so that every count on the page agrees."""
    quoter = Quoter(*dict.fromkeys(Path(arm.compared.source) for arm in arms if arm.run))
    for it in presentations:
        columns = [(arm, rows) for arm in arms if (rows := arm.rows(it.workload))]
        if not columns:
            continue
        names = [arm.name for arm, _ in columns]
        metrics = sorted(
            shown_metrics(it.scores, comparison.tested),
            key=lambda metric: metric.name != comparison.headline,
        )
        changes = {
            (change.arm, change.task_id): change
            for change in comparison.task_changes
            if change.workload == it.workload and {change.arm, change.baseline} <= set(names)
        }
        questions = dict.fromkeys(question for _, rows in columns for question in rows)
        yield Grid(
            it.workload,
            it.workload.capitalize() + (f" ({it.label})" if it.label else ""),
            [arm for arm, _ in columns],
            {metric.name: metric.title for metric in metrics},
            {name: _tally(changes.values(), name) for name in names},
            {
                "arms": [{"name": visible(arm.name), "colour": arm.colour} for arm, _ in columns],
                "tasks": [
                    _task(
                        it,
                        question,
                        [(arm, rows.get(question)) for arm, rows in columns],
                        changes,
                        quoter,
                    )
                    for question in _losses_first(questions, changes.values(), comparison.headline)
                ],
            },
        )


def _tally(changes: Iterable[TaskChange], arm: str) -> str:
    counts: Counter[str] = Counter(it.outcome for it in changes if it.arm == arm)
    return ", ".join(f"{counts[it]} {it}" for it in ("won", "lost", "mixed") if counts[it])


def _losses_first(
    questions: Iterable[Question], changes: Iterable[TaskChange], headline: str
) -> list[Question]:
    ordered = sorted(changes, key=lambda it: loss_order(it, headline))
    ids = dict.fromkeys(it.task_id for it in ordered)
    places = {task: place for place, task in enumerate(ids)}
    return sorted(questions, key=lambda it: places.get(it.id, len(places)))


def _task(
    presentation: Presentation[Any],
    question: Question,
    answers: Sequence[tuple[StoredArm, SearchRow | None]],
    changes: Mapping[tuple[str, str], TaskChange],
    quoter: Quoter,
) -> Json:
    quoted: dict[_Quoted, int] = {}  # arms mostly deliver the same lines, which are kept once
    cells = [_cell(presentation, question, arm, row, quoted) for arm, row in answers]
    task = next((arm.tasks.get(question.id) for arm, row in answers if row), None)
    labels = list(dict.fromkeys(task.labels)) if task else []
    for cell, (arm, row) in zip(cells, answers, strict=True):
        if row and "scores" in cell:
            cell["misses"] = list(_misses(row, labels, quoter))
            if change := changes.get((arm.name, question.id)):
                cell["change"] = _change(change)
    return {
        "id": visible(question.id),
        "query": question.query and visible(question.query),
        "labels": [_label(quoter.quote(it)) for it in labels],
        "cells": cells,
        "excerpts": [_excerpt(*it, question.labels) for it in quoted],
    }


def _label(label: QuotedLabel) -> Json:
    first, last = label.lines or (1, 0)
    lines = [(at, visible(line), 0) for at, line in enumerate(label.source, start=first)]
    more = [(None, "...", 0)] if first + len(lines) <= last else []
    return {"path": visible(label.file), "extent": extent(label), "lines": [*lines, *more]}


def _misses(row: SearchRow, labels: Sequence[Label], quoter: Quoter) -> Iterator[tuple[str, str]]:
    misses = row.misses
    for it in labels:
        if kind := misses.get(key_of(it)):
            yield visible(place(quoter.quote(it))), fate(kind)


def _change(change: TaskChange) -> Json:
    return {
        "outcome": change.outcome,
        "scores": list(change.scores),
        "text": visible(change_text(change)),
        "bisect": change.bisect_command and visible(published_command(change.bisect_command)),
    }


def _cell(
    presentation: Presentation[Any],
    question: Question,
    arm: StoredArm,
    row: SearchRow | None,
    quoted: dict[_Quoted, int],
) -> Json:
    if not arm.is_ok:
        return {"status": arm.status, "note": visible(arm.compared.reason or "")}
    if row is None:
        return {"status": "not run", "note": "Its run did not have this task."}
    if row.usage is None:
        status = "void" if row.status == "invalid_snapshot" else row.status
        return {"status": status, "note": visible(row.reason or "")}
    labelled = {f"{it.member}/{encode_path(it.path.encode())}" for it in question.labels}
    excerpts = arm.excerpts.get((presentation.workload, row.task_id)) or [()] * len(row.evidence)
    indexes = [
        quoted.setdefault((step.member, step.path, lines), len(quoted))
        for step, lines in zip(row.evidence, excerpts, strict=True)
    ]
    return {
        "scores": {it.name: getattr(row, it.name) for it in presentation.scores},
        "facts": list(_facts(row)),
        "note": row.reason and visible(f"{row.status}: {row.reason}"),
        "hits": [(hit and hit + at_lines(at), hit in labelled) for hit, at in row.hits()],
        "excerpts": list(dict.fromkeys(indexes)),
    }


def _facts(row: SearchRow) -> Iterator[str]:
    assert row.usage
    coverage = row.label_coverage
    yield "label coverage " + ("unknown" if coverage is None else f"{coverage:.0%}")
    yield counted(row.usage.tool_calls, "call")
    if row.usage.tokenizer is None:
        yield "tokens unknown"
    else:
        bound = "at least " if row.usage.token_cost_censored else ""
        yield bound + counted(row.usage.emitted_tokens_lower_bound, "token")
    yield from filter(None, (row.remark, row.page_remark))


def _excerpt(member: str, path: str, lines: Listing, labels: Sequence[TaskLabel]) -> Json:
    spans = [
        (label.start or 0, label.end or math.inf)
        for label in labels
        if (label.member, label.path) == (member, path)
    ]
    return {
        "path": visible(f"{member}/{path}"),
        "lines": [
            (
                line.number,
                visible(line.content.decode(errors="backslashreplace").rstrip("\r\n")),
                int(any(start < line.end and line.start < end for start, end in spans)),
            )
            for line in lines
        ],
    }
