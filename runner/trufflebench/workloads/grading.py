"""Each workload's part of an arm's events, read in order and one attempt at a time."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from trufflebench.record import events
from trufflebench.record.run import ArmRecord, RunRecord
from trufflebench.record.summary import (
    ArmStatus,
    LatencySummary,
    NavigationRow,
    NavigationSummary,
    RetrievalSummary,
    TaskRow,
    UngradedStatus,
)
from trufflebench.subjects.setup import Lanes
from trufflebench.subjects.trufflepig.provenance import Provenance
from trufflebench.support.tokens import Tokenizer
from trufflebench.tasks.any_manifest import AnyManifest
from trufflebench.tasks.manifest import Manifest, Task
from trufflebench.tasks.navigation_manifest import NavigationTask
from trufflebench.workloads.declines import with_declines
from trufflebench.workloads.latency.grading import TimedRequest, judge_request, summarize_latency
from trufflebench.workloads.navigation import grading as navigation
from trufflebench.workloads.navigation.navigator import Navigator
from trufflebench.workloads.retrieval import grading as retrieval
from trufflebench.workloads.retrieval.search_times import SearchTimes

_Task = TypeVar("_Task", Task, NavigationTask)
_Row = TypeVar("_Row", TaskRow, NavigationRow)


@dataclass(frozen=True)
class Grounds:
    """All that a grade rests on, besides an arm's own files."""

    run: RunRecord
    manifest: AnyManifest
    void: dict[str, str]
    labelled: Mapping[str, bytes]  # by SHA-256
    tokenizer: Tokenizer | None


class _AttemptTally(ABC, Generic[_Task, _Row]):
    def __init__(self, grounds: Grounds, arm: ArmRecord, kind: type[_Task]) -> None:
        selected = set(grounds.run.task_ids)
        self._grounds, self._lanes = grounds, Lanes(arm.semantic, arm.rerank)
        self._tasks: dict[str, _Task] = {
            task.id: task
            for task in grounds.manifest.tasks
            if isinstance(task, kind) and task.id in selected
        }
        self._roots: dict[str, str] = {}
        self._calls: list[events.Call] = []
        self._rows: dict[str, _Row] = {}

    def add(self, stamp: events.Stamp, event: events.Event) -> None:
        if isinstance(event, events.PassStart):
            self._roots, self._calls = event.roots, []
        elif isinstance(event, events.Call) and stamp.phase == "measure":
            self._calls.append(event)
        elif isinstance(event, events.AttemptEnd):
            calls, self._calls = self._calls, []
            task = self._tasks.get(stamp.task or "")
            if task and task.id not in self._grounds.void and calls:
                self._note_attempt(stamp, event, calls)
                if stamp.round == 1 and not event.unready:
                    row = self._grade(task, calls, stamp.attempt or 1)
                    self._rows[task.id] = with_declines(row, calls, self._lanes)

    def lacking(self) -> str | None:
        missing = self._tasks.keys() - self._rows.keys() - self._grounds.void.keys()
        return f"finished attempt at {min(missing)}" if missing else None

    def _all_rows(self, arm_status: ArmStatus) -> list[_Row]:
        def row(task: _Task) -> _Row:
            if task.id in self._grounds.void:
                return self._ungraded(task, "invalid_snapshot", self._grounds.void[task.id])
            if arm_status != "ok":
                return self._ungraded(task, "unavailable", f"the arm is {arm_status}")
            return self._rows[task.id]

        return [row(task) for task in self._tasks.values()]

    def _note_attempt(
        self, stamp: events.Stamp, end: events.AttemptEnd, calls: list[events.Call]
    ) -> None:
        """Sees the attempts of every round, those that were tried again too."""

    @abstractmethod
    def _grade(self, task: _Task, calls: list[events.Call], attempts: int) -> _Row: ...

    @abstractmethod
    def _ungraded(self, task: _Task, status: UngradedStatus, reason: str) -> _Row: ...


class RetrievalTally(_AttemptTally[Task, TaskRow]):
    def __init__(self, grounds: Grounds, arm: ArmRecord) -> None:
        super().__init__(grounds, arm, Task)
        self._search_times = SearchTimes()

    def summarize(self, arm_status: ArmStatus) -> RetrievalSummary:
        rows = self._all_rows(arm_status)
        return retrieval.summarize_retrieval(rows, self._search_times.summarize())

    def _note_attempt(
        self, stamp: events.Stamp, end: events.AttemptEnd, calls: list[events.Call]
    ) -> None:
        if end.unready:
            self._search_times.add_unready(calls[0])
        else:
            self._search_times.add(calls[0], stamp.attempt or 1)

    def _grade(self, task: Task, calls: list[events.Call], attempts: int) -> TaskRow:
        grounds = self._grounds
        assert isinstance(grounds.manifest, Manifest)
        grader = retrieval.TaskGrader(grounds.manifest.limits, grounds.labelled, grounds.tokenizer)
        return grader.grade(task, calls, self._roots, attempts)

    def _ungraded(self, task: Task, status: UngradedStatus, reason: str) -> TaskRow:
        return retrieval.ungraded_row(task, status, reason)


class NavigationTally(_AttemptTally[NavigationTask, NavigationRow]):
    def __init__(self, grounds: Grounds, arm: ArmRecord) -> None:
        super().__init__(grounds, arm, NavigationTask)

    def summarize(self, arm_status: ArmStatus) -> NavigationSummary:
        return navigation.summarize_navigation(self._all_rows(arm_status))

    def _grade(
        self, task: NavigationTask, calls: list[events.Call], attempts: int
    ) -> NavigationRow:
        grounds = self._grounds
        navigator = Navigator(task, Provenance(self._roots), grounds.labelled, grounds.tokenizer)
        navigation.follow_calls(navigator, calls)
        return navigation.navigation_row(navigator, attempts)

    def _ungraded(self, task: NavigationTask, status: UngradedStatus, reason: str) -> NavigationRow:
        return navigation.ungraded_row(task, status, reason)


class LatencyTally:
    """A pass counts whole or not at all."""

    def __init__(self, grounds: Grounds, arm: ArmRecord) -> None:
        self._grounds, self._lanes = grounds, Lanes(arm.semantic, arm.rerank)
        self._in_this_pass: list[TimedRequest] = []
        self._requests: list[TimedRequest] = []

    def add(self, stamp: events.Stamp, event: events.Event) -> None:
        if isinstance(event, events.PassStart):
            self._in_this_pass = []
        elif isinstance(event, events.Call) and stamp.series:
            request = judge_request(stamp, event, self._lanes, self._grounds.tokenizer)
            self._in_this_pass.append(request)
        elif isinstance(event, events.PassEnd):
            self._requests += self._in_this_pass

    def lacking(self) -> str | None:
        run = self._grounds.run
        expected = run.rounds * (run.latency.serial + run.latency.clients * run.latency.waves)
        made = sum(request.series != "first_seen" for request in self._requests)
        return None if made == expected else f"whole latency pass ({made} of {expected} requests)"

    def summarize(self, arm_status: ArmStatus) -> LatencySummary | None:
        if arm_status != "ok":
            return None
        settings, tokens_known = self._grounds.run.latency, self._grounds.tokenizer is not None
        return summarize_latency(self._requests, settings, tokens_known=tokens_known)
