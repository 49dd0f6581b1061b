"""A journal in memory. A failed check only warns, so that the other tasks keep their records."""

from collections import defaultdict
from typing import NamedTuple

from trufflebench.record.events import AttemptEnd, Call, Event
from trufflebench.record.journal import Recorder
from trufflebench.support import progress
from trufflebench.support.errors import ArmError


class Attempt(NamedTuple):
    calls: list[Call]
    end: AttemptEnd


class CallLog(Recorder):
    def __init__(self) -> None:
        super().__init__("")
        self.attempts: dict[str, list[Attempt]] = defaultdict(list)  # by task
        self.index_calls: list[Call] = []  # they count in no total
        self.warnings: list[str] = []
        self._calls: list[Call] = []

    def event(self, event: Event) -> None:
        if isinstance(event, Call) and self.stamp.attempt:
            self._calls.append(event)
        elif isinstance(event, Call) and event.operation == "index":
            self.index_calls.append(event)
        elif isinstance(event, AttemptEnd) and self.stamp.task:
            self.attempts[self.stamp.task].append(Attempt(self._calls, event))
            self._calls = []

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            progress.log.warning("%s", message)
            self.warnings.append(message)

    def check(
        self, name: str, passed: bool, detail: str, *, otherwise: type[ArmError] = ArmError
    ) -> None:
        if not passed:
            self.warn(f"{name}: {detail}")
