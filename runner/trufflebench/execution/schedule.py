"""The order of a run's passes, and which of them a resumed run has still to do."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from trufflebench.execution.config import Config
from trufflebench.execution.resume import Progress
from trufflebench.workloads.registry import WORKLOADS


class Turn(NamedTuple):
    round: int
    workload: str
    arm: str


class Schedule:
    """An invocation is what one command did: the first `run`, or a `--resume`."""

    def __init__(self, config: Config, done: Mapping[str, Progress]) -> None:
        self._config, self._arms = config, list(done)
        breaks = {number for it in done.values() for number in it.resumed_after_passes}
        self._this_invocation = len(breaks) + 1
        self._invocations = {
            (*place, arm): sum(number > last for last in breaks)
            for arm, progress in done.items()
            for place, number in progress.passes.items()
        }

    def note_done(self, turn: Turn) -> None:
        self._invocations[turn] = self._this_invocation

    def turns_left(self, live: Collection[str]) -> Iterator[Turn]:
        """`live` is read as each turn comes, so the caller may drop an arm on the way."""
        return (it for it in self._every_turn() if it.arm in live and self._is_due(it, live))

    def _every_turn(self) -> Iterator[Turn]:
        """The arms rotate from round to round, so that a drift of the host favours none."""
        names = self._arms
        for round_index in range(self._config.rounds):
            shift = round_index % len(names)
            for name in names[shift:] + names[:shift]:
                for workload in self._config.workloads:
                    if WORKLOADS[workload].has_rounds or round_index == 0:
                        yield Turn(round_index + 1, workload, name)

    def _is_due(self, turn: Turn, live: Collection[str]) -> bool:
        """Timings are paired by round, so a round that an interruption split is run again."""
        rivals = live if WORKLOADS[turn.workload].is_timed else [turn.arm]
        invocations = {self._invocations.get(turn._replace(arm=arm)) for arm in rivals}
        return None in invocations or len(invocations) > 1
