"""Retrieval: one search for each task, then a `show` of each hit, whatever the labels are."""

from collections.abc import Sequence, Set

from trufflebench.passes.running import Pass
from trufflebench.passes.spec import Work
from trufflebench.record.events import Record
from trufflebench.scoring.query_blind import QueryBlind, query_blind
from trufflebench.scoring.usage import UntimedUsage
from trufflebench.subjects.adapter import Adapter
from trufflebench.subjects.subject import HIT_LIMIT, SHOW_BUDGET, Subject
from trufflebench.support.fields import Table
from trufflebench.support.progress import Step
from trufflebench.tasks.task import Limits, Manifest, Task
from trufflebench.workloads.attempts import attempt_each, why_unready
from trufflebench.workloads.retrieval.grading import RetrievalGrader
from trufflebench.workloads.retrieval.presentation import RetrievalPresentation
from trufflebench.workloads.retrieval.summary import QUERY_BLIND, RetrievalSummary
from trufflebench.workloads.workload import (
    PlannedPass,
    Planning,
    Workload,
)


class RetrievalConfig(Table):
    read_hits: bool = True


class RetrievalOptions(Table):
    retrieval: RetrievalConfig = RetrievalConfig()


class RetrievalWorkload(Workload[RetrievalOptions]):
    name = "retrieval"
    summary = RetrievalSummary
    grader = RetrievalGrader
    presentation = RetrievalPresentation(name)
    verbs = frozenset({"search", "show"})
    options = RetrievalOptions
    manifest_version = 2
    run_parts = {QUERY_BLIND: QueryBlind}

    def summarize_tasks(self, manifest: Manifest, valid: Set[str]) -> dict[str, Record | None]:
        return {QUERY_BLIND: query_blind(manifest.tasks, valid)}

    def without_pooled_times(self, part: RetrievalSummary, why: str) -> RetrievalSummary:
        """Each task keeps its own times, which were taken on one host."""
        changes: dict[str, object] = {"mean_latency_seconds": None, "times_unknown": why}
        if part.usage:
            changes["usage"] = UntimedUsage(**dict(part.usage) | {"latency_seconds": None})
        if part.search_latency:
            percentiles = dict.fromkeys(("p50_seconds", "p95_seconds", "maximum_seconds"))
            changes["search_latency"] = part.search_latency.model_copy(update=percentiles)
        return part.model_copy(update=changes)

    def plan(self, planning: Planning[RetrievalOptions]) -> Sequence[PlannedPass]:
        options = planning.config.retrieval.model_dump(mode="json")
        return [it._replace(options=options) for it in super().plan(planning)]

    def capture(self, current: Pass, work: Work, step: Step) -> None:
        assert work.limits
        limits = work.limits
        if not RetrievalConfig.model_validate(work.options).read_hits:
            limits = limits.model_copy(update={"maximum_tool_calls": 1})
        with current.measured_subject() as subject:
            run_retrieval(subject, current.adapter, work.tasks, limits, step)


def run_retrieval(
    subject: Subject, adapter: Adapter, tasks: Sequence[Task], limits: Limits, step: Step
) -> None:
    with subject.phase("measure"):
        attempt_each(
            subject,
            tasks,
            lambda task, _: _search_and_show(subject, task, adapter.queries(task)[0], limits),
            step,
        )


def _search_and_show(subject: Subject, task: Task, query: str, limits: Limits) -> str | None:
    """Gives the reason if the search was not ready, in which case nothing is shown."""
    per_call, seconds_left = limits.maximum_output_tokens_per_call, limits.task_timeout_seconds
    budget = min(subject.page_budget, per_call)
    search = subject.call("search", query, task.corpus, budget, seconds_left)
    if search.page is None:
        return None
    if unready := why_unready(subject, task, search):
        return unready
    seconds_left -= search.call.seconds
    handles = dict.fromkeys(hit.handle for hit in search.page.hits[:HIT_LIMIT] if hit.handle)
    unread = list(handles)[: limits.maximum_tool_calls - 1]
    while unread and seconds_left > 0:
        shows = subject.show_in_turn(unread, task.corpus, min(SHOW_BUDGET, per_call), seconds_left)
        seconds_left -= sum(show.call.seconds for show in shows)
        del unread[: len(shows)]
    return None
