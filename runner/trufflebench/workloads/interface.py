"""What a workload needs of its subject, be that an arm of a run or a caller's own binary."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

from trufflebench.record.events import Call, Event, Phase
from trufflebench.subjects.setup import Lanes
from trufflebench.subjects.trufflepig.client import Search
from trufflebench.support.errors import ArmError


class Recorder(Protocol):
    def at(self, **place: Any) -> AbstractContextManager[None]: ...

    def event(self, event: Event) -> None: ...

    def warn(self, message: str) -> None: ...

    def check(
        self, name: str, passed: bool, detail: str, *, otherwise: type[ArmError] = ...
    ) -> None:
        """If it returns from a failed check, the workload goes on with the next task."""


class Expectations(Protocol):
    @property
    def roots(self) -> Mapping[str, Path]: ...

    @property
    def lanes(self) -> Lanes: ...


class AnySubject(Protocol):
    has_answered: bool

    @property
    def setup(self) -> Expectations: ...

    @property
    def journal(self) -> Recorder: ...

    @property
    def seen_roots(self) -> Mapping[str, str]: ...

    def phase(self, phase: Phase, /) -> AbstractContextManager[object]: ...

    def call(self, verb: str, argument: str, corpus: str, budget: int, timeout: float) -> Call: ...

    def show_in_turn(
        self, handles: Sequence[str], corpus: str, budget: int, total_seconds: float
    ) -> list[Call]:
        """Shows the first, and as many of the next as it can without another round trip."""

    def search_together(self, searches: Sequence[Search], budget: int, timeout: float) -> None: ...

    def warm_up(self) -> None: ...
