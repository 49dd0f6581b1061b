"""Grading a workload that attempts each task in turn, and gives each a row."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Generic, TypeVar

from trufflebench.record.events import AttemptEnd, Call, Event, PassStart, Stamp
from trufflebench.record.summary import ArmStatus, UngradedStatus
from trufflebench.scoring.replies import Exchange
from trufflebench.scoring.search_summary import SearchRow
from trufflebench.tasks.task import Task
from trufflebench.workloads.troubles import some_of
from trufflebench.workloads.workload import GradingInputs

_Row = TypeVar("_Row")


class AttemptGrader(ABC, Generic[_Row]):
    must_name_root = False

    def __init__(self, inputs: GradingInputs) -> None:
        self._inputs, self._tasks = inputs, inputs.tasks
        self._parser = inputs.adapter.parser(inputs.arm, {})
        self._exchanges: list[Exchange] = []
        self._rows: dict[str, _Row] = {}

    def add(self, stamp: Stamp, event: Event) -> None:
        inputs = self._inputs
        if isinstance(event, PassStart):
            self._parser = inputs.adapter.parser(
                inputs.arm, event.roots, must_name_root=self.must_name_root
            )
            self._exchanges = []
        elif isinstance(event, Call) and stamp.phase == "measure":
            self._exchanges.append(Exchange(event, self._parser))
        elif isinstance(event, AttemptEnd):
            exchanges, self._exchanges = self._exchanges, []
            task = self._tasks.get(stamp.task or "")
            if task and task.id not in inputs.void and exchanges:
                self._note_attempt(stamp, event, exchanges)
                if stamp.round == 1 and not event.unready:
                    self._rows[task.id] = self._grade(task, exchanges, stamp.attempt or 1)

    def lacking(self) -> str | None:
        missing = self._tasks.keys() - self._rows.keys() - self._inputs.void.keys()
        return f"finished attempt at {min(missing)}" if missing else None

    def _all_rows(self, arm_status: ArmStatus) -> list[_Row]:
        def row(task: Task) -> _Row:
            if task.id in self._inputs.void:
                return self._ungraded(task, "invalid_snapshot", self._inputs.void[task.id])
            if arm_status != "ok":
                return self._ungraded(task, "unavailable", f"the arm is {arm_status}")
            return self._rows[task.id]

        return [row(task) for task in self._tasks.values()]

    def _note_attempt(self, stamp: Stamp, end: AttemptEnd, exchanges: list[Exchange]) -> None:
        """Sees the attempts of every round, those that were tried again too."""

    @abstractmethod
    def _grade(self, task: Task, exchanges: list[Exchange], attempts: int) -> _Row: ...

    @abstractmethod
    def _ungraded(self, task: Task, status: UngradedStatus, reason: str) -> _Row: ...


def declined_by(exchanges: Sequence[Exchange]) -> list[str]:
    """A task whose query a lane declined by a fixed rule is graded as it came."""
    searches = (it for it in exchanges if it.call.operation == "search")
    return list(dict.fromkeys(rule for it in searches for rule in it.readiness.declined_by))


def trouble_warnings(
    graded: Sequence[SearchRow],
    troubles: Mapping[str, Sequence[SearchRow]],
    decline_rules: Mapping[str, str],
) -> list[str]:
    """One for each kind of trouble that tasks had, declined queries included."""
    declines = {
        meaning: [row for row in graded if rule in row.declined_by]
        for rule, meaning in decline_rules.items()
    }
    return [
        some_of(len(rows), len(graded), f"tasks {trouble}", rows[0].task_id, rows[0].reason)
        for trouble, rows in {**troubles, **declines}.items()
        if rows
    ]
