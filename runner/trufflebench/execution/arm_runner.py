"""One arm's passes: first those that check its card and make an index, then a workload's."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from trufflebench.execution.arm_indexes import ArmIndexes, Corpora, Indexed
from trufflebench.execution.executor import run_pass
from trufflebench.execution.preflight import Arm, Plan
from trufflebench.execution.workset import Member
from trufflebench.passes.spec import CardCheck, Indexing, PassSpec, Watch, Work
from trufflebench.record.events import CacheReady, Check
from trufflebench.record.journal import Journal, read_events
from trufflebench.record.run import RunRecord, Scope
from trufflebench.subjects.subject import MOST_PAUSES
from trufflebench.support.errors import ArmError, SpoiltPassError
from trufflebench.telemetry.presence import Presence
from trufflebench.workloads.workload import Planning, Workload


@dataclass
class ArmRunner:
    plan: Plan
    record: RunRecord
    arm: Arm
    journal: Journal
    pass_numbers: Iterator[int]
    presence: Presence | None
    earlier_caches: Sequence[CacheReady]  # those that the arm used before an interruption
    until_run_ends: ExitStack
    _has_checked_card: bool = False

    def run(self, workload: Workload[Any], round_number: int, snapshot: str | None = None) -> None:
        """With `snapshot`, only the tasks of that one."""
        workset = self.plan.workset
        planning = Planning(
            config=self.plan.config,
            run=self.record,
            manifest=workset.manifest,
            tasks=workset.tasks_by_snapshot[snapshot] if snapshot else workset.valid_tasks,
            snapshots={name: it.root for name, it in workset.copies.items()},
            journal=self.journal,
        )
        with self.journal.at(round=round_number, workload=workload.name):
            planned = workload.plan(planning)
        title = f"{workload.name}, round {round_number}"
        if snapshot and len(names := list(workset.tasks_by_snapshot)) > 1:
            title += f", {snapshot} ({names.index(snapshot) + 1} of {len(names)})"
        for it in planned:
            work = Work(
                workload=workload.name,
                round=round_number,
                snapshot=snapshot,
                part=it.part,
                seed=it.seed,
                title=it.title or title,
                tasks=list(it.tasks),
                must_answer=self._must_answer(snapshot),
                limits=workset.manifest.stated_limits,
                home=workset.home,
                vocabulary=self.plan.vocabulary,
                options=it.options,
            )
            if own := it.tasks[0].snapshot if workload.mounts == "task" else snapshot:
                member = workset.member(own, needs_snapshot=workload.needs_snapshots)
                self._run_until_whole(work, self._indexed([member]), "member")
            else:
                self._run_until_whole(work, self._indexed(workset.workspace), self.arm.setup.scope)

    @cached_property
    def _indexes(self) -> ArmIndexes:
        indexes = ArmIndexes(self.plan, self.arm, self.journal, [*self.earlier_caches], self._run)
        self.until_run_ends.callback(indexes.let_go)
        return indexes

    def _indexed(self, members: Sequence[Member]) -> Indexed:
        if self.arm.checks_card and not self._has_checked_card:
            with self.plan.workset.mounting(members[0]) as corpus:
                self._run(CardCheck(), {members[0].name: corpus}, None)
            self._has_checked_card = True
        return self._indexes.of(members)

    def _must_answer(self, snapshot: str | None) -> bool:
        """One snapshot's searches may all be misses, but an arm that answers none has failed."""
        if snapshot is None:
            return True
        if snapshot != next(reversed(self.plan.workset.tasks_by_snapshot)):
            return False
        checks = (it for _, it in read_events(self.journal.directory, Check))
        return not any(it.name == "searches" and it.passed for it in checks)

    def _run_until_whole(self, work: Work, indexed: Indexed, scope: Scope) -> None:
        for tries in range(1, MOST_PAUSES + 1):
            try:
                self._run(work, indexed.corpora, indexed.watch.root, [indexed.watch], scope)
                return
            except SpoiltPassError as error:
                if tries == MOST_PAUSES:
                    raise ArmError(f"none of {tries} tries of a pass was whole: {error}") from error
                self.journal.warn(f"{error}, so its pass was run again")

    def _run(
        self,
        job: CardCheck | Indexing | Work,
        corpora: Corpora,
        index: Path | None,
        watches: Sequence[Watch] = (),
        scope: Scope = "member",
    ) -> None:
        spec = PassSpec(
            number=next(self.pass_numbers),
            host=self.plan.host.name,
            job=job,
            setup=self.arm.setup.model_copy(update={"scope": scope}),
            container=self.plan.config.container,
            cards=self.arm.cards,
            corpora=corpora,
            index=index,
            keeps_going=self.plan.request.keep_going,
            presence=self.presence.path if self.presence else None,
            watches=[*self.arm.model_watches, *watches],
        )
        run_pass(spec, self.journal.directory, self.plan.backend)
