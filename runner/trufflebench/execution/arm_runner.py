"""One arm's passes: first those that check its card and make its index, then a workload's."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trufflebench.execution.executor import run_pass
from trufflebench.execution.preflight import Arm, Plan
from trufflebench.passes.prepared import PreparedCache, size_of_index
from trufflebench.passes.spec import CardCheck, Indexing, MountedCorpus, PassSpec, Watch, Work
from trufflebench.record.events import CacheReady
from trufflebench.record.journal import Journal
from trufflebench.record.run import RunRecord
from trufflebench.subjects.subject import MOST_PAUSES
from trufflebench.support import progress
from trufflebench.support.errors import ArmError, SpoiltPassError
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
        for only_corpus in dict.fromkeys(it.only_corpus for it in planned):
            if only_corpus not in self._indexes:
                self._get_ready(only_corpus)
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
            self._run_until_whole(work, it.only_corpus)

    def _run_until_whole(self, work: Work, only_corpus: str | None) -> None:
        for tries in range(1, MOST_PAUSES + 1):
            try:
                self._run(work, only_corpus, self._indexes[only_corpus].root)
                return
            except SpoiltPassError as error:
                if tries == MOST_PAUSES:
                    raise ArmError(f"none of {tries} tries of a pass was whole: {error}") from error
                self.journal.warn(f"{error}, so its pass was run again")

    def _get_ready(self, only_corpus: str | None) -> None:
        if self.arm.checks_card:
            self._run(CardCheck(), only_corpus, None)
        # An index stores its root's path. That is fixed in a container, but not on the bare host.
        is_local = self.plan.backend.kind == "local"
        identities = {
            name: (str(it.root) if is_local else None, it.snapshot, it.fingerprint.digest)
            for name, it in self._corpora(only_corpus).items()
        }
        scratch = scratch_directory(cache_directory("scratch"), "pass-")
        index = self.until_run_ends.enter_context(scratch) / "index"
        ready = self._obtain_index(
            PreparedCache.of(self.arm.record, identities), only_corpus, index
        )
        self._indexes[only_corpus] = Watch.of_cache_entry(index, "its index")
        self.journal.event(ready)

    def _obtain_index(self, cache: PreparedCache, only_corpus: str | None, own: Path) -> CacheReady:
        """Puts a kept index, or else a new one, in `own`, which no other run can change."""
        request, journal, seed = self.plan.request, self.journal, None
        if resumed := cache.among(self.earlier_caches):
            if resumed.seeded_from and not resumed.exists():
                raise ArmError(
                    "its index, which --reuse-cache began from another binary's, is gone and "
                    "cannot be made again. Start a new run."
                )
            cache = resumed
        elif request.reuse_cache and not cache.exists() and (seed := cache.predecessor()):
            cache = cache.seeded_by(seed)

        with ExitStack() as turns:
            # Lock in order of key, or two runs that seed each other's index could deadlock.
            for held in sorted({cache, seed or cache}, key=lambda it: it.key):
                turns.enter_context(held.in_turn())
            seed = seed if seed and seed.exists() else None
            reused = cache.exists() and (resumed is not None or not request.reindex)
            if request.reindex and not request.resume:
                cache.unfinished().discard()
            continued = not reused and cache.unfinished().exists()
            if continued:
                progress.log.info(
                    "%s: going on with an earlier embedding; --reindex starts anew", journal.name
                )
            if not reused:
                start = cache.unfinished() if continued else seed
                self._run(Indexing(cache=cache), only_corpus, start.directory if start else None)
            cache.link_into(own)
            if seed and seed.seeded_from and seed != cache:
                seed.discard()  # otherwise each edit would leave gigabytes behind
        cache.mark_as_latest()
        if cache.seeded_from:
            journal.warn(
                f"--reuse-cache: its index began as one of binary {cache.seeded_from[:12]}, "
                "so a change to indexing or embedding may not show"
            )
        return CacheReady(
            key=cache.key,
            reused=reused,
            seeded_from=cache.seeded_from,
            continued=continued,
            size_bytes=None if only_corpus else size_of_index(own),  # one corpus's is not the arm's
        )

    def _run(
        self, job: CardCheck | Indexing | Work, only_corpus: str | None, index: Path | None
    ) -> None:
        setup = self.arm.setup
        spec = PassSpec(
            number=next(self.pass_numbers),
            host=self.plan.host.name,
            job=job,
            setup=setup.model_copy(update={"scope": "member"}) if only_corpus else setup,
            container=self.plan.config.container,
            cards=self.arm.cards,
            corpora=self._corpora(only_corpus),
            index=index,
            presence=self.presence.path if self.presence else None,
            watches=[*self.arm.model_watches, *filter(None, [self._indexes.get(only_corpus)])],
        )
        run_pass(spec, self.journal.directory, self.plan.backend)

    def _corpora(self, only_corpus: str | None) -> dict[str, MountedCorpus]:
        workset = self.plan.workset
        return (
            {only_corpus: workset.snapshots[only_corpus]} if only_corpus else dict(workset.mounted)
        )
