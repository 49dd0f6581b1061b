"""The order of a run's passes, and which of them a resumed run has still to do."""

from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from trufflebench.execution.arm_order import balanced_orders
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
        """In a round, the arms take one workload at a time, and the timed ones last.

        Each workload reverses the order of the one before. So a timed pass follows its own arm as
        often as it follows each other arm, however many workloads there are.
        """
        workloads = sorted(self._config.workloads, key=lambda name: WORKLOADS[name].is_timed)
        orders = balanced_orders(_reversed(self._arms, len(workloads) - 1))
        for number, order in enumerate(islice(orders, self._config.rounds), start=1):
            due = [name for name in workloads if WORKLOADS[name].has_rounds or number == 1]
            for place, workload in enumerate(due, start=1):
                for arm in _reversed(order, len(due) - place):
                    yield Turn(number, workload, arm)

    def _is_due(self, turn: Turn, live: Collection[str]) -> bool:
        """Timings are paired by round, so a round that an interruption split is run again."""
        rivals = live if WORKLOADS[turn.workload].is_timed else [turn.arm]
        invocations = {self._invocations.get(turn._replace(arm=arm)) for arm in rivals}
        return None in invocations or len(invocations) > 1


def _reversed(arms: list[str], times: int) -> list[str]:
    return arms[::-1] if times % 2 else arms
