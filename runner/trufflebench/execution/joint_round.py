"""A round in which the arms take turns pass by pass, and share some of the passes."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import groupby
from typing import Any

from trufflebench.execution.arm_runner import ArmRunner
from trufflebench.execution.executor import ARM_FAILURES
from trufflebench.execution.pass_pool import PassPool
from trufflebench.subjects.subject import MOST_PAUSES
from trufflebench.support import progress
from trufflebench.support.errors import ArmError, SpoiltPassError
from trufflebench.workloads.workload import JointPass, JointPlan, Workload


class JointRound:
    def __init__(
        self, runners: Mapping[str, ArmRunner], workload: Workload[Any], number: int
    ) -> None:
        self._runners, self._workload, self._number = runners, workload, number
        self._waiting: deque[tuple[JointPass, int]] = deque()  # each with the number of its try

    def run(self) -> None:
        """An arm that cannot go on is aborted, and the others go on."""
        with ExitStack() as stamps:
            for runner in self._runners.values():
                at = runner.journal.at(round=self._number, workload=self._workload.name)
                stamps.enter_context(at)
            plannings = {name: it.planning() for name, it in self._runners.items()}
            plan = self._workload.plan_together(plannings)
        backend = next(iter(self._runners.values())).plan.backend
        with closing(PassPool[tuple[JointPass, int]](plan.parallel, backend)) as pool:
            for batch in _batches(plan):
                self._index(batch)
                self._waiting.extend((it, 1) for it in batch)
                while self._waiting or pool.under_way:
                    if self._waiting and pool.has_room:
                        self._start_next(plan, pool)
                    else:
                        (ended, tries), error = pool.next_ended()
                        self._note_end(ended, tries, error)

    def _index(self, batch: Sequence[JointPass]) -> None:
        """While nothing else runs, since indexing is measured."""
        for arm in self._live(list(self._runners)):
            if own := dict.fromkeys(it.snapshot for it in batch if arm in it.arms):
                with self._aborting([arm]):
                    self._runners[arm].index_for(self._workload, own)

    def _start_next(self, plan: JointPlan, pool: PassPool[tuple[JointPass, int]]) -> None:
        ticket = joint, _ = self._waiting.popleft()
        if arms := self._live(joint.arms):
            with self._aborting(arms):
                if reason := plan.why_stop():
                    raise ArmError(reason)
                runner = self._runners[arms[0]]
                spec = runner.spec_of(self._workload, self._number, joint.planned)
                pool.start(ticket, spec, runner.journal.directory)

    def _note_end(self, ended: JointPass, tries: int, error: Exception | None) -> None:
        with self._aborting(ended.arms):
            if isinstance(error, SpoiltPassError):
                if tries == MOST_PAUSES:
                    raise ArmError(f"none of {tries} tries of a pass was whole: {error}")
                progress.log.warning("%s. It is run again.", error)
                self._waiting.appendleft((ended, tries + 1))
            elif error:
                raise error

    def _live(self, arms: Sequence[str]) -> list[str]:
        return [it for it in arms if not self._runners[it].is_aborted]

    @contextmanager
    def _aborting(self, arms: Sequence[str]) -> Iterator[None]:
        try:
            yield
        except ARM_FAILURES as error:
            for arm in arms:
                self._runners[arm].abort(error)


def _batches(plan: JointPlan) -> Iterator[list[JointPass]]:
    """A batch has one snapshot for each parallel pass, so the cache need hold only those."""
    groups = [list(it) for _, it in groupby(plan.passes, lambda it: it.snapshot)]
    for first in range(0, len(groups), plan.parallel):
        yield [it for group in groups[first : first + plan.parallel] for it in group]
