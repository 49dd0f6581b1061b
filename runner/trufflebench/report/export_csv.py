"""A run's task rows as one CSV table."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from trufflebench.record.summary import ArmSummary, Summary
from trufflebench.report.publishing import published
from trufflebench.support.progress import printable
from trufflebench.verdicts.comparison import ScoredTrial, TrialEffect
from trufflebench.verdicts.metrics import scores_of
from trufflebench.workloads.navigation.summary import NAVIGATION_LABEL, NavigationRow
from trufflebench.workloads.retrieval.summary import TaskRow

COLUMNS = (
    *("split", "arm", "arm_status", "workload", "label", "task_id", "query", "status", "reason"),
    *scores_of("retrieval"),
    *scores_of("navigation"),
    *("hits_emitted", "metadata_discovered", "source_evidenced", "relevant_total"),
    *("tool_calls", "emitted_tokens", "emitted_tokens_lower_bound", "token_cost_censored"),
    *("search_seconds", "ranking"),
    *("trial", "solver_arm", "repeat", "rerun", "score", "graded_by", "line_recall"),
    *("tokens_to_first_line", "ready_searches", "declined_by"),
)


def render_csv(
    summary: Summary, queries: Mapping[str, str], effects: Sequence[TrialEffect] = ()
) -> str:
    """One line for each arm, workload and task or trial. What is unknown is empty."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(COLUMNS)
    for name, arm in summary.arms.items():
        for workload, label, row in _rows(arm):
            cells = dict(row) | dict(row.usage or {})
            cells |= {
                "split": summary.split,
                "arm": name,
                "arm_status": arm.status,
                "workload": workload,
                "label": label,
                "query": queries.get(row.task_id),
                "declined_by": " ".join(row.declined_by),
                "ranking": " ".join(hit or "?" for hit in row.ranking),
            }
            if row.usage and not row.usage.tokenizer:
                cells["emitted_tokens_lower_bound"] = None
            writer.writerow(_inert(cells.get(column)) for column in COLUMNS)
    for effect in effects:
        for trial in effect.trials:
            cells = _trial_cells(effect, trial)
            cells |= {"split": summary.split, "query": queries.get(trial.task_id)}
            writer.writerow(_inert(cells.get(column)) for column in COLUMNS)
    return text.getvalue()


def _trial_cells(effect: TrialEffect, trial: ScoredTrial) -> dict[str, Any]:
    return {
        **dict(trial),
        **dict(trial.evidence or {}),
        **dict(trial.uptake or {}),
        "arm": effect.arm,
        "arm_status": "ok",
        "workload": "trials",
        "label": effect.label,
        "status": trial.outcome,
        "graded_by": trial.grader and trial.grader.label,
        "tool_calls": trial.budget.admitted_attempts,
        "emitted_tokens": trial.budget.emitted_tool_tokens,
    }


def _rows(arm: ArmSummary) -> Iterator[tuple[str, str | None, TaskRow | NavigationRow]]:
    if arm.retrieval:
        yield from (("retrieval", None, row) for row in arm.retrieval.tasks)
    if arm.navigation:
        yield from (("navigation", NAVIGATION_LABEL, row) for row in arm.navigation.tasks)


def _inert(cell: object) -> object:
    """A spreadsheet would run text that looks like a formula, and a terminal obey an escape."""
    if not isinstance(cell, str):
        return cell
    text = printable(published(cell))
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
