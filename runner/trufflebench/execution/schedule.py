"""The order of a run's passes, and which of them a resumed run has still to do."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import groupby, islice
from typing import NamedTuple

from trufflebench.execution.arm_order import balanced_orders
from trufflebench.execution.preflight import Plan
from trufflebench.execution.resume import Progress
from trufflebench.workloads.registry import WORKLOADS


class Turn(NamedTuple):
    round: int
    workload: str
    snapshot: str | None  # if the workload takes them one at a time
    arm: str


class Schedule:
    """An invocation is what one command did: the first `run`, or a `--resume`."""

    def __init__(self, plan: Plan, done: Mapping[str, Progress]) -> None:
        self._config, self._workset, self._arms = plan.config, plan.workset, list(done)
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

    def units_left(self, live: Collection[str]) -> list[list[Turn]]:
        """The turns by snapshot, for a cluster. Those on the workspace are one more unit.

        A unit that an interruption split is run again whole, since it may go to another node.
        """
        units: dict[str | None, list[Turn]] = {}
        for turn in (it for it in self._every_turn() if it.arm in live):
            units.setdefault(turn.snapshot, []).append(turn)
        return [it for it in units.values() if not self._were_done_together(it)]

    def _every_turn(self) -> Iterator[Turn]:
        """The arms take turns on each snapshot.

        Unless a workspace needs them all at once, every round of one snapshot comes before the
        next snapshot, so that the cache need hold only one and its indexes.
        """
        turns, workset = list(self._whole_turns()), self._workset
        split = {it for it in self._config.workloads if workset.is_split(WORKLOADS[it])}
        if workset.workspace:
            groups = [list(it) for _, it in groupby(turns, lambda it: (it.round, it.workload))]
        else:
            groups = [
                [it for it in turns if (it.workload in split) == way] for way in (True, False)
            ]
        for group in filter(None, groups):
            snapshots = workset.tasks_by_snapshot if group[0].workload in split else [None]
            yield from (turn._replace(snapshot=it) for it in snapshots for turn in group)

    def _whole_turns(self) -> Iterator[Turn]:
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
                    yield Turn(number, workload, None, arm)

    def _is_due(self, turn: Turn, live: Collection[str]) -> bool:
        """Timings are paired by round, so a round that an interruption split is run again."""
        rivals = live if WORKLOADS[turn.workload].is_timed else [turn.arm]
        return not self._were_done_together(turn._replace(arm=arm) for arm in rivals)

    def _were_done_together(self, turns: Iterable[Turn]) -> bool:
        invocations = {self._invocations.get(it) for it in turns}
        return None not in invocations and len(invocations) == 1


def _reversed(arms: list[str], times: int) -> list[str]:
    return arms[::-1] if times % 2 else arms
