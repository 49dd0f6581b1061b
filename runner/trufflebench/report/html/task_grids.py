"""The data of the task-by-arm grids, which assets/tasks.js lays out on demand."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from trufflebench.report.comparison_wording import counted
from trufflebench.report.html.charts import Json
from trufflebench.report.html.stored import (
    Listing,
    Question,
    StoredArm,
    TaskLabel,
)
from trufflebench.report.html.text import visible
from trufflebench.report.presentation import Presentation, Presentations
from trufflebench.scoring.search_summary import SearchRow
from trufflebench.support.paths import encode_path

_Quoted = tuple[str, str, Listing]  # a member, a path, and lines of that file


@dataclass(frozen=True)
class Grid:
    workload: str
    title: str
    arms: list[StoredArm]
    metrics: dict[str, str]  # their titles, with the one that is shown at the start first
    data: Json


def task_grids(
    arms: Sequence[StoredArm], baseline: str, headline: str, presentations: Presentations
) -> Iterator[Grid]:
    for it in presentations:
        columns = [(arm, rows) for arm in arms if (rows := arm.rows(it.workload))]
        if not columns:
            continue
        names = [arm.name for arm, _ in columns]
        metrics = sorted(it.scores, key=lambda metric: metric.name != headline)
        questions = dict.fromkeys(question for _, rows in columns for question in rows)
        yield Grid(
            it.workload,
            it.workload.capitalize() + (f" ({it.label})" if it.label else ""),
            [arm for arm, _ in columns],
            {metric.name: metric.title for metric in metrics},
            {
                "arms": [{"name": visible(arm.name), "colour": arm.colour} for arm, _ in columns],
                "baseline": names.index(baseline) if baseline in names else None,
                "tasks": [
                    _task(it, question, [(arm, rows.get(question)) for arm, rows in columns])
                    for question in questions
                ],
            },
        )


def _task(
    presentation: Presentation[Any],
    question: Question,
    answers: Sequence[tuple[StoredArm, SearchRow | None]],
) -> Json:
    quoted: dict[_Quoted, int] = {}  # arms mostly deliver the same lines, which are kept once
    cells = [_cell(presentation, question, arm, row, quoted) for arm, row in answers]
    return {
        "id": visible(question.id),
        "query": question.query and visible(question.query),
        "labels": [
            {"path": visible(f"{it.member}/{it.path}"), "extent": _extent(it)}
            for it in question.labels
        ],
        "cells": cells,
        "excerpts": [_excerpt(*it, question.labels) for it in quoted],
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
        "hits": [(hit, hit in labelled) for hit in row.ranking],
        "excerpts": list(dict.fromkeys(indexes)),
    }


def _facts(row: SearchRow) -> Iterator[str]:
    assert row.usage
    yield f"{row.source_evidenced} of {counted(row.relevant_total, 'label')} evidenced"
    yield counted(row.usage.tool_calls, "call")
    if row.usage.tokenizer is None:
        yield "tokens unknown"
    else:
        bound = "at least " if row.usage.token_cost_censored else ""
        yield bound + counted(row.usage.emitted_tokens_lower_bound, "token")
    if row.remark:
        yield row.remark


def _extent(label: TaskLabel) -> str:
    return "whole file" if label.start is None else f"bytes {label.start} to {label.end}"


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
