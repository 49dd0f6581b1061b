"""A run's task rows as one CSV table."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from itertools import product

from trufflebench.report.presentation import Presentations
from trufflebench.report.publishing import published
from trufflebench.verdicts.arms import ArmResults

_FIRST = ("split", "arm", "arm_status", "workload", "label", "task_id", "query", "status", "reason")


def render_csv(
    arms: Sequence[ArmResults], queries: Mapping[str, str], presentations: Presentations
) -> str:
    """One line for each arm, workload and task or trial. What is unknown is empty."""
    text, columns = io.StringIO(), _columns(presentations)
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    for arm, it in product(arms, presentations):
        if (part := it.part(arm.shown.summary)) is None:
            continue
        for row in it.csv_rows(part, arm.results(it.workload)):
            cells = {
                "split": arm.origin.split,
                "arm": arm.name,
                "arm_status": arm.shown.status,
                "workload": it.workload,
                "label": it.label,
                "query": queries.get(row["task_id"]),
                "stand_in_models": ", ".join(arm.shown.stand_ins.values()),
                **row,
            }
            cells["reason"] = cells.get("reason") and published(cells["reason"])
            writer.writerow(_inert(cells.get(column)) for column in columns)
    return text.getvalue()


def _columns(presentations: Presentations) -> list[str]:
    """The same for every run, whichever workloads it had."""
    scores: list[str] = []
    others: list[str] = []
    for it in presentations:
        scores += [score.name for score in it.scores if score.name not in it.columns]
        others += it.columns or [metric.name for metric in it.metrics if metric.kind == "cost"]
    return list(dict.fromkeys([*_FIRST, *scores, *others, "declined_by", "stand_in_models"]))


def _inert(cell: object) -> object:
    """A spreadsheet would run text that looks like a formula, so that gets an apostrophe.

    So does such text that has one already, or two ids could become one.
    """
    if not isinstance(cell, str):
        return cell
    text = cell.encode(errors="backslashreplace").decode()
    return f"'{text}" if re.match(r"['\s]*[=+@-]", text) else text
