"""One arm's passes: first those that check its card and make an index, then a workload's."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from trufflebench.execution.arm_indexes import ArmIndexes, Corpora
from trufflebench.execution.executor import run_pass
from trufflebench.execution.preflight import Arm, Plan
from trufflebench.execution.workset import Member
from trufflebench.passes.spec import CardCheck, Indexing, PassSpec, Watch, Work
from trufflebench.record.events import Abort, CacheReady, Check
from trufflebench.record.journal import Journal, read_events
from trufflebench.record.run import RunRecord, Scope
from trufflebench.subjects.subject import MOST_PAUSES
from trufflebench.support import progress
from trufflebench.support.disk_errors import explained
from trufflebench.support.errors import ArmError, SpoiltPassError, VoidArmError
from trufflebench.telemetry.presence import Presence
from trufflebench.workloads.workload import PlannedPass, Planning, Workload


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
    elsewhere: Callable[[PassSpec, Path], None] | None = None  # runs its passes on another host
    is_aborted: bool = False
    is_void: bool = False
    _has_checked_card: bool = False
    _whereabouts: str = ""  # a failure names only its corpus, which may have hundreds of snapshots

    def run(self, workload: Workload[Any], round_number: int, snapshot: str | None = None) -> None:
        """With `snapshot`, only the tasks of that one."""
        is_named = snapshot and self.plan.workset.corpora[snapshot].corpus
        self._whereabouts = f" (it had reached the snapshot {snapshot})" if is_named else ""
        with self.journal.at(round=round_number, workload=workload.name):
            planned = workload.plan(self.planning(snapshot))
        for it in planned:
            self._run_until_whole(partial(self.spec_of, workload, round_number, it, snapshot))
        self._whereabouts = ""

    def planning(self, snapshot: str | None = None) -> Planning[Any]:
        workset = self.plan.workset
        return Planning(
            config=self.plan.config,
            run=self.record,
            manifest=workset.manifest,
            tasks=workset.tasks_by_snapshot[snapshot] if snapshot else workset.valid_tasks,
            snapshots={name: it.root for name, it in workset.copies.items()},
            journal=self.journal,
        )

    def spec_of(
        self,
        workload: Workload[Any],
        round_number: int,
        planned: PlannedPass,
        snapshot: str | None = None,
    ) -> PassSpec:
        """Makes the pass's index first, if the arm does not have it yet."""
        workset, title = self.plan.workset, f"{workload.name}, round {round_number}"
        if snapshot and len(names := list(workset.tasks_by_snapshot)) > 1:
            title += f", {snapshot} ({names.index(snapshot) + 1} of {len(names)})"
        work = Work(
            workload=workload.name,
            round=round_number,
            snapshot=snapshot,
            part=planned.part,
            seed=planned.seed,
            title=planned.title or title,
            tasks=list(planned.tasks),
            must_answer=self._must_answer(snapshot),
            limits=workset.manifest.stated_limits,
            home=workset.home,
            vocabulary=self.plan.vocabulary,
            options=planned.options,
        )
        own = planned.tasks[0].snapshot if workload.mounts == "task" else snapshot
        members = [self._member(workload, own)] if own else workset.workspace
        self._check_card(members[0])
        corpora, index = self._indexes.of(members)
        scope = "member" if own else self.arm.setup.scope
        spec = self._spec(work, corpora, index.root, [index], scope)
        return spec if planned.has_subject else spec.model_copy(update={"cards": []})

    def index_for(self, workload: Workload[Any], snapshots: Iterable[str]) -> None:
        """Makes the indexes of these snapshots now, for passes that will run side by side."""
        members = [self._member(workload, it) for it in snapshots]
        self._check_card(members[0])
        self._indexes.keep_only(members)

    def abort(self, error: Exception) -> None:
        """A pass that was under way beside the failed one can still make the arm void."""
        is_void = isinstance(error, VoidArmError)
        if is_void or not self.is_aborted:
            reason = explained(error) if isinstance(error, OSError) else str(error)
            abort = Abort(status="void" if is_void else "failed", reason=reason + self._whereabouts)
            progress.log.warning("%s: %s: %s", self.arm.name, abort.status, abort.reason)
            self.journal.event(abort)
        self.is_aborted, self.is_void = True, self.is_void or is_void

    def has_answered(self) -> bool:
        checks = (it for _, it in read_events(self.journal.directory, Check))
        return any(it.name == "searches" and it.passed for it in checks)

    @property
    def caches(self) -> list[CacheReady]:
        """Those that the arm has used so far."""
        return self._indexes.used

    @cached_property
    def _indexes(self) -> ArmIndexes:
        indexes = ArmIndexes(self.plan, self.arm, self.journal, [*self.earlier_caches], self._run)
        self.until_run_ends.callback(indexes.let_go)
        return indexes

    def _member(self, workload: Workload[Any], snapshot: str) -> Member:
        return self.plan.workset.member(snapshot, needs_snapshot=workload.needs_snapshots)

    def _check_card(self, member: Member) -> None:
        if self.arm.checks_card and not self._has_checked_card:
            with self.plan.workset.mounting(member) as corpus:
                self._run(CardCheck(), {member.name: corpus}, None)
            self._has_checked_card = True

    def _must_answer(self, snapshot: str | None) -> bool:
        """One snapshot's searches may all be misses, but an arm that answers none has failed."""
        if snapshot is None:
            return True
        is_last = snapshot == next(reversed(self.plan.workset.tasks_by_snapshot))
        return is_last and not self.elsewhere and not self.has_answered()

    def _run_until_whole(self, new_spec: Callable[[], PassSpec]) -> None:
        for tries in range(1, MOST_PAUSES + 1):
            try:
                self._run_pass(new_spec())
                return
            except SpoiltPassError as error:
                if tries == MOST_PAUSES:
                    raise ArmError(f"none of {tries} tries of a pass was whole: {error}") from error
                self.journal.warn(f"{error}, so its pass was run again")

    def _run(self, job: CardCheck | Indexing, corpora: Corpora, index: Path | None) -> None:
        self._run_pass(self._spec(job, corpora, index))

    def _run_pass(self, spec: PassSpec) -> None:
        if self.elsewhere:
            self.elsewhere(spec, self.journal.directory)
        else:
            run_pass(spec, self.journal.directory, self.plan.backend)

    def _spec(
        self,
        job: CardCheck | Indexing | Work,
        corpora: Corpora,
        index: Path | None,
        watches: Sequence[Watch] = (),
        scope: Scope = "member",
    ) -> PassSpec:
        return PassSpec(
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
