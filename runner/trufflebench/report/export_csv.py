"""Runs' task rows, and those as one CSV table."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from trufflebench.report.presentation import Presentations
from trufflebench.report.publishing import published
from trufflebench.verdicts.arms import ArmResults

_FIRST = ("split", "arm", "arm_status", "workload", "label", "task_id", "query", "status", "reason")
_LAST = ("declined_by", "stand_in_models")
_OF_THE_RUN = ("run", "date", "commit", "binary_sha256", "corpus", "peak_memory_bytes")


def render_csv(arms: Sequence[ArmResults], presentations: Presentations) -> str:
    """What is unknown is empty."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_columns(presentations))
    for row in task_rows(arms, presentations):
        row |= {it: row[it] and published(row[it]) for it in ("run", "reason")}
        writer.writerow(map(_inert, row.values()))
    return text.getvalue()


def task_rows(arms: Sequence[ArmResults], presentations: Presentations) -> Iterator[dict[str, Any]]:
    """One for each arm, workload and task or trial. What is unknown is None."""
    columns = _columns(presentations)
    for arm, it in product(arms, presentations):
        shown, summary = arm.shown, arm.shown.summary
        if summary is None or (part := it.part(summary)) is None:
            continue
        for row in it.csv_rows(part, arm.results(it.workload)):
            task = arm.origin.tasks.get(row["task_id"])
            cells = {
                "split": arm.origin.split,
                "arm": arm.name,
                "arm_status": shown.status,
                "workload": it.workload,
                "label": it.label,
                "query": task and task.query,
                "stand_in_models": ", ".join(shown.stand_ins.values()),
                "run": shown.source,
                "date": shown.run and shown.run.started_at,
                "commit": summary.build.commit,
                "binary_sha256": summary.build.binary_sha256,
                "corpus": task and task.group("corpus"),
                "peak_memory_bytes": summary.resources.peak_memory_bytes,
                **row,
            }
            yield {name: None if cells.get(name) == "" else cells.get(name) for name in columns}


def _columns(presentations: Presentations) -> list[str]:
    """The same for every run, whichever workloads it had."""
    scores: list[str] = []
    others: list[str] = []
    for it in presentations:
        scores += [score.name for score in it.scores if score.name not in it.columns]
        others += it.columns or [metric.name for metric in it.metrics if metric.kind == "cost"]
    return list(dict.fromkeys([*_FIRST, *scores, *others, *_LAST, *_OF_THE_RUN]))


def _inert(cell: object) -> object:
    """A spreadsheet would run text that looks like a formula, so that gets an apostrophe.

    So does such text that has one already, or two ids could become one.
    """
    if not isinstance(cell, str):
        return cell
    text = cell.encode(errors="backslashreplace").decode()
    return f"'{text}" if re.match(r"['\s]*[=+@-]", text) else text
