"""One arm's passes: first those that check its card and make its index, then a workload's."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trufflebench.execution.executor import run_pass
from trufflebench.execution.indexes import obtain_index
from trufflebench.execution.preflight import Arm, Plan
from trufflebench.passes.prepared import PreparedCache
from trufflebench.passes.spec import CardCheck, Indexing, MountedCorpus, PassSpec, Watch, Work
from trufflebench.record.events import CacheReady, OtherRun
from trufflebench.record.journal import Journal
from trufflebench.record.run import RunRecord
from trufflebench.support.locations import cache_directory, scratch_directory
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
    # By the one corpus that an index holds, or by None if it holds them all.
    _indexes: dict[str | None, Watch] = field(default_factory=dict)

    def run(self, workload: Workload[Any], round_number: int) -> None:
        workset = self.plan.workset
        planning = Planning(
            config=self.plan.config,
            run=self.record,
            manifest=workset.manifest,
            tasks=workset.valid_tasks,
            snapshots={name: it.root for name, it in workset.snapshots.items()},
            journal=self.journal,
        )
        with self.journal.at(round=round_number, workload=workload.name):
            planned = workload.plan(planning)
        for alone in dict.fromkeys(it.only_corpus for it in planned):
            if alone not in self._indexes:
                self._get_ready(alone)
        for it in planned:
            work = Work(
                workload=workload.name,
                round=round_number,
                part=it.part,
                seed=it.seed,
                title=it.title or f"{workload.name}, round {round_number}",
                tasks=list(it.tasks),
                limits=workset.manifest.stated_limits,
                home=workset.home,
                vocabulary=self.plan.vocabulary,
                options=it.options,
            )
            with self._noting_other_runs(work):
                self._run(work, it.only_corpus, self._indexes[it.only_corpus].root)

    def _get_ready(self, alone: str | None) -> None:
        if self.arm.checks_card:
            self._run(CardCheck(), alone, None)
        # An index holds its root's path, which only a container keeps the same.
        is_local = self.plan.backend.kind == "local"
        identities = {
            name: (str(it.root) if is_local else None, it.snapshot, it.fingerprint.digest)
            for name, it in self._corpora(alone).items()
        }
        scratch = scratch_directory(cache_directory("scratch"), "pass-")
        index = self.until_run_ends.enter_context(scratch) / "index"
        ready = obtain_index(
            PreparedCache.of(self.arm.record, identities),
            self.plan.request,
            self.earlier_caches,
            self.journal,
            index,
            lambda cache, start: self._run(Indexing(cache=cache), alone, start),
        )
        self._indexes[alone] = Watch.of_cache_entry(index, "its index")
        # The size of one corpus's index is not the arm's.
        self.journal.event(ready.model_copy(update={"size_bytes": None}) if alone else ready)

    def _run(self, job: CardCheck | Indexing | Work, alone: str | None, index: Path | None) -> None:
        setup = self.arm.setup
        spec = PassSpec(
            number=next(self.pass_numbers),
            host=self.plan.host.name,
            job=job,
            setup=setup.model_copy(update={"scope": "member"}) if alone else setup,
            container=self.plan.config.container,
            cards=self.arm.cards,
            corpora=self._corpora(alone),
            index=index,
            watches=[*self.arm.model_watches, *filter(None, [self._indexes.get(alone)])],
        )
        run_pass(spec, self.journal.directory, self.plan.backend)

    def _corpora(self, alone: str | None) -> dict[str, MountedCorpus]:
        workset = self.plan.workset
        return {alone: workset.snapshots[alone]} if alone else dict(workset.mounted)

    @contextmanager
    def _noting_other_runs(self, work: Work) -> Iterator[None]:
        if self.presence:
            self.presence.others()  # those that came and went before this pass did not disturb it
        noted: set[str] = set()

        def note() -> None:
            with self.journal.at(round=work.round, workload=work.workload):
                for run in sorted(set(self.presence.others() if self.presence else ()) - noted):
                    self.journal.event(OtherRun(run=run))
                    noted.add(run)

        note()
        yield
        note()
