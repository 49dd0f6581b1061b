"""The trials' figures, from an arm's events."""

from collections import Counter
from collections.abc import Callable, Sequence
from statistics import fmean

from trufflebench.record import events
from trufflebench.record.summary import ArmStatus
from trufflebench.scoring.replies import Exchange, Parser
from trufflebench.subjects.registry import DEFAULT_ADAPTER
from trufflebench.workloads.trials.bill import total_cost
from trufflebench.workloads.trials.events import (
    ASSISTED,
    SOLVER_ARMS,
    ToolCall,
    total_usage,
)
from trufflebench.workloads.trials.summary import (
    SolverArmTotals,
    TrialBudget,
    TrialRow,
    TrialsRecord,
    TrialsSummary,
    Uptake,
)
from trufflebench.workloads.trials.transcripts import Transcript, read_transcripts
from trufflebench.workloads.trials.verbatim import verbatim_evidence
from trufflebench.workloads.troubles import some_of
from trufflebench.workloads.workload import GradingInputs


class TrialsGrader:
    def __init__(self, inputs: GradingInputs) -> None:
        self._inputs, self._record = inputs, inputs.run.own_part(TrialsRecord)
        self._parser = inputs.adapter.parser(inputs.arm, {})
        self._tasks = {id: task for id, task in inputs.tasks.items() if id not in inputs.void}
        self._transcripts = read_transcripts(inputs.arm_directory)

    def add(self, stamp: events.Stamp, event: events.Event) -> None:
        """Does nothing. Dropped passes matter here too, so `__init__` reads the whole journal."""

    def lacking(self) -> str | None:
        """In format 1, an interrupted trial counts as finished once its rerun has ended."""
        whole = (it for it in self._transcripts.values() if not it.is_due)
        tries = [it for it in whole if it.assignment.task_id in self._tasks]
        ended = {_place(it) for it in tries if it.outcome not in ("interrupted", "not_run")}
        started = [it for it in tries if not it.assignment.rerun]
        expected = len(self._tasks) * len(SOLVER_ARMS) * self._record.trials.repeats
        made = sum(_place(it) in ended for it in started)
        if made != expected:
            return f"outcome of {expected - made} of {expected} trials"
        if started and not any(it.calls for it in started):
            return "call by any trial, so the agent never reached its shell tool"
        return None

    def summarize(self, status: ArmStatus) -> tuple[TrialsSummary, list[str]]:
        run = self._record
        assert run.agent
        rows = [self._row(it, status) for it in self._transcripts.values()]
        originals = [row for row in rows if row.evidence and not row.rerun]
        summary = TrialsSummary(
            label=run.agent.label,
            agent=run.agent,
            seed=run.trials.seed,
            repeats=run.trials.repeats,
            solver_arms={
                solver_arm: _totals(own)
                for solver_arm in SOLVER_ARMS
                if (own := [row for row in originals if row.solver_arm == solver_arm])
            },
            trials=rows,
        )
        return summary, _warnings(summary)

    def _row(self, transcript: Transcript, arm_status: ArmStatus) -> TrialRow:
        assigned, end, turns = transcript.assignment, transcript.end, transcript.turns
        admitted = [call for call in transcript.calls if call.admitted]
        task, agent = self._tasks.get(assigned.task_id), self._record.agent
        evidence, usage = None, transcript.usage
        if task and transcript.start and arm_status == "ok":
            evidence = verbatim_evidence(task, self._inputs.labelled, admitted)
        return TrialRow(
            **assigned.model_dump(exclude={"type"}),
            outcome=transcript.outcome,
            reason=end.reason if end else self._inputs.void.get(assigned.task_id),
            answer=end.answer if end else None,
            budget=TrialBudget(
                admitted_attempts=len(admitted),
                logged_attempts=len(transcript.calls),
                emitted_tool_tokens=sum(call.tokens for call in admitted),
                elapsed_through_last_call_seconds=admitted[-1].wall_seconds if admitted else 0.0,
            ),
            model_turns=len(turns) if turns or (agent and agent.kind == "chat") else None,
            model_token_usage=usage,
            model_cost=agent.prices.cost(usage) if agent and agent.prices and usage else None,
            evidence=evidence,
            uptake=uptake(admitted, self._parser, DEFAULT_ADAPTER.is_search)
            if assigned.solver_arm == ASSISTED
            else None,
            run_by=transcript.run_by,
            replaced=transcript.replaced,
        )


def _warnings(summary: TrialsSummary) -> list[str]:
    originals = [row for row in summary.trials if row.evidence and not row.rerun]
    troubles = {
        f"ended as {outcome}": [row for row in originals if row.outcome == outcome]
        for outcome in dict.fromkeys(row.outcome for row in originals if row.outcome != "answered")
    } | {
        "answered without one call, so the agent may not be able to use tools": [
            row for row in originals if row.outcome == "answered" and not row.budget.logged_attempts
        ],
        "have no cost, as the agent did not report all the tokens that have a price": [
            row for row in originals if summary.agent.prices and row.model_cost is None
        ],
        "had a search that failed or was not ready": [
            row
            for row in originals
            if row.uptake and row.uptake.ready_searches < row.uptake.searches
        ],
        "have no line recall, as each labelled line is too short or common to recognise": [
            row for row in originals if row.evidence and not row.evidence.lines_total
        ],
    }
    warnings = [
        some_of(len(rows), len(originals), f"trials {trouble}", rows[0].trial, rows[0].reason)
        for trouble, rows in troubles.items()
        if rows
    ]
    if replaced := [row for row in originals if row.replaced]:
        what, first = "trials were run again after an outage or a kill", replaced[0]
        warnings.append(
            some_of(len(replaced), len(originals), what, first.trial, first.replaced[0])
        )
    if reruns := [f"{row.trial} ({row.outcome})" for row in summary.trials if row.rerun]:
        warnings.append(f"the totals count originals, not the reruns: {', '.join(reruns)}")
    return warnings


def uptake(
    calls: Sequence[ToolCall], parser: Parser, is_search: Callable[[events.Call], bool]
) -> Uptake:
    """Whether an assisted trial really searched through its arm."""
    searches = [it for call in calls for it in call.subject_calls if is_search(it)]
    ready = sum(Exchange(search, parser).readiness.problem is None for search in searches)
    return Uptake(searches=len(searches), ready_searches=ready)


def _place(transcript: Transcript) -> tuple[str, str, int]:
    assigned = transcript.assignment
    return assigned.task_id, assigned.solver_arm, assigned.repeat


def _totals(rows: Sequence[TrialRow]) -> SolverArmTotals:
    evidence = [row.evidence for row in rows if row.evidence]
    recalls = [it.line_recall for it in evidence if it.line_recall is not None]
    costs = [it.tokens_to_first_line for it in evidence if it.tokens_to_first_line is not None]
    uptakes = [row.uptake.ready_searches > 0 for row in rows if row.uptake]
    return SolverArmTotals(
        trials=len(rows),
        outcomes=dict(Counter(row.outcome for row in rows)),
        replaced_trials=sum(bool(row.replaced) for row in rows),
        mean_line_recall=fmean(recalls) if recalls else None,
        lines_seen=sum(it.lines_seen for it in evidence),
        lines_total=sum(it.lines_total for it in evidence),
        labels_seen=sum(it.labels_seen for it in evidence),
        labels_whole=sum(it.labels_whole for it in evidence),
        labels_total=sum(it.labels_total for it in evidence),
        trials_with_evidence=len(costs),
        mean_tokens_to_first_line=fmean(costs) if costs else None,
        admitted_attempts=sum(row.budget.admitted_attempts for row in rows),
        emitted_tool_tokens=sum(row.budget.emitted_tool_tokens for row in rows),
        model_token_usage=total_usage([row.model_token_usage for row in rows]),
        model_cost=total_cost([row.model_cost for row in rows]),
        uptake_trials=sum(uptakes) if uptakes else None,
    )
