"""Grading the navigation workload: one row for each task, and their totals."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean

from trufflebench.record.summary import ArmStatus, UngradedStatus
from trufflebench.scoring.replies import Exchange
from trufflebench.scoring.search_summary import mean_coverage
from trufflebench.scoring.usage import total
from trufflebench.support.errors import InputError
from trufflebench.tasks.task import Task
from trufflebench.workloads.attempt_grading import AttemptGrader, declined_by, trouble_warnings
from trufflebench.workloads.navigation.navigator import Move, Navigator
from trufflebench.workloads.navigation.summary import MissedLabel, NavigationRow, NavigationSummary


class NavigationGrader(AttemptGrader[NavigationRow]):
    must_name_root = True

    def summarize(self, status: ArmStatus) -> tuple[NavigationSummary, list[str]]:
        summary = summarize_navigation(self._all_rows(status))
        return summary, navigation_warnings(summary, self._inputs.adapter.decline_rules)

    def _grade(self, task: Task, exchanges: list[Exchange], attempts: int) -> NavigationRow:
        inputs = self._inputs
        navigator = Navigator(task, inputs.adapter.queries(task), inputs.labelled, inputs.tokenizer)
        follow_calls(navigator, exchanges)
        return navigation_row(navigator, attempts)

    def _ungraded(self, task: Task, status: UngradedStatus, reason: str) -> NavigationRow:
        return NavigationRow(
            task_id=task.id,
            status=status,
            reason=reason,
            stop_reason="labeled_source_changed" if status == "invalid_snapshot" else None,
            relevant_total=len(task.labels),
        )


def follow_calls(navigator: Navigator, exchanges: Sequence[Exchange]) -> None:
    """Take a fresh navigator through the calls that were recorded."""
    for it in exchanges:
        if navigator.next_move == Move(it.call.operation, it.call.argument or ""):
            navigator.observe(it)
    if navigator.next_move or len(navigator.turns) != len(exchanges):
        raise InputError(
            f"task {navigator.task.id}: its recorded calls are not those that the replay makes. "
            "Restore events.jsonl from a copy of the run."
        )


def navigation_row(navigator: Navigator, attempts: int) -> NavigationRow:
    """The row of a navigator that has stopped."""
    task, usage = navigator.task, navigator.usage
    missed = navigator.evidence.missed()
    evidenced = len(task.labels) - len(missed)
    complete = navigator.stop_reason == "complete_evidence"
    first = next((step for step in navigator.evidence_steps if step.source_evidenced), None)
    refused = next((turn for turn in navigator.turns if turn.reply is None), None)
    return NavigationRow(
        task_id=task.id,
        status="complete" if complete else "incomplete",
        reason=f"{refused.call.operation} ended as {refused.status:.80}" if refused else None,
        stop_reason=navigator.stop_reason,
        attempts=attempts,
        declined_by=declined_by([turn.exchange for turn in navigator.turns]),
        completed=float(complete),
        evidence_recall=evidenced / len(task.labels),
        metadata_discovered=sum(label in navigator.discovered for label in task.labels),
        source_evidenced=evidenced,
        label_coverage=navigator.evidence.coverage(),
        relevant_total=len(task.labels),
        context_satisfied=navigator.context_satisfied,
        tokens_to_first_evidence=first.emitted_tokens if first else None,
        tokens_to_complete_evidence=usage.emitted_tokens if complete else None,
        evidence_cost_censored=not complete or usage.token_cost_censored,
        missed_evidence=[MissedLabel(member=it.corpus, path=it.path, **it.bounds) for it in missed],
        operations=[turn.call.operation for turn in navigator.turns],
        search_timed_out=any(turn.exchange.gave_up for turn in navigator.turns),
        ranking=[found and found.spelt for turn in navigator.turns for found in turn.found],
        evidence=navigator.evidence_steps,
        usage=usage,
    )


def summarize_navigation(rows: list[NavigationRow]) -> NavigationSummary:
    """A miss counts like any other task."""
    void = sum(row.status == "invalid_snapshot" for row in rows)
    graded = [row for row in rows if row.usage]
    if not graded:
        return NavigationSummary(snapshot_invalid=void, tasks=rows)
    return NavigationSummary(
        graded_tasks=len(graded),
        snapshot_invalid=void,
        completed_tasks=sum(row.status == "complete" for row in graded),
        mean_evidence_recall=fmean(row.evidence_recall or 0 for row in graded),
        metadata_discovered=sum(row.metadata_discovered or 0 for row in graded),
        source_evidenced=sum(row.source_evidenced or 0 for row in graded),
        mean_label_coverage=mean_coverage(graded),
        relevant_total=sum(row.relevant_total for row in graded),
        stop_reasons=dict(Counter(row.stop_reason for row in graded if row.stop_reason)),
        declined_tasks=sum(bool(row.declined_by) for row in graded),
        usage=total([row.usage for row in graded if row.usage]),
        tasks=rows,
    )


def navigation_warnings(summary: NavigationSummary, decline_rules: Mapping[str, str]) -> list[str]:
    graded = [row for row in summary.tasks if row.usage]
    troubles = {
        "had a call fail": [row for row in graded if row.reason],
        "got hits that name no file of a corpus": [it for it in graded if None in it.ranking],
    }
    return trouble_warnings(graded, troubles, decline_rules)
