"""The indexes that one arm's passes start from. Each snapshot has its own, which is kept."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from trufflebench.execution.preflight import Arm, Plan
from trufflebench.execution.workset import Member
from trufflebench.passes.prepared import PreparedCache, join_indexes, size_of_index
from trufflebench.passes.spec import Indexing, MountedCorpus, Watch
from trufflebench.record.events import CacheReady
from trufflebench.record.journal import Journal
from trufflebench.record.run import ArmRecord
from trufflebench.sources.cache_holds import holding
from trufflebench.sources.cache_limit import trim_cache
from trufflebench.subjects.registry import adapter_of
from trufflebench.support import progress
from trufflebench.support.errors import ArmError
from trufflebench.support.locations import cache_directory, scratch_directory

Corpora = dict[str, MountedCorpus]


def cache_for(arm: ArmRecord, corpora: Corpora) -> PreparedCache:
    # An index stores its root's path. That is fixed in a container, but not on the bare host.
    identities = {
        name: (None if arm.runtime else str(it.root), it.snapshot, it.fingerprint.digest)
        for name, it in corpora.items()
    }
    return PreparedCache.of(arm, identities)


class Indexed(NamedTuple):
    corpora: Corpora
    watch: Watch  # of the run's own links to their index, which no other run can change


@dataclass
class ArmIndexes:
    plan: Plan
    arm: Arm
    journal: Journal
    used: list[CacheReady]  # by the arm so far, and before an interruption
    run_indexing: Callable[[Indexing, Corpora, Path | None], None]  # from that index, if any
    _held: ExitStack = field(default_factory=ExitStack)
    _ready: dict[tuple[Member, ...], Indexed] = field(default_factory=dict)

    def of(self, members: Sequence[Member]) -> Indexed:
        """In a run with no workspace, this releases the indexes that earlier calls gave."""
        if (key := tuple(members)) not in self._ready:
            if not self.plan.workset.workspace:
                self.let_go()
            self._ready[key] = self._joined(members) if members[1:] else self._alone(members[0])
            trim_cache()
        return self._ready[key]

    def keep_only(self, members: Sequence[Member]) -> None:
        """Makes each member's index, so that `of` can give one without releasing the others."""
        if not self.plan.workset.workspace:
            self.let_go()
        for member in members:
            if (member,) not in self._ready:
                self._ready[member,] = self._alone(member)
        trim_cache()

    def let_go(self) -> None:
        self._ready.clear()
        self._held.close()

    def _alone(self, member: Member) -> Indexed:
        corpora = {member.name: self._held.enter_context(self.plan.workset.mounting(member))}
        index = self._new_folder()
        ready = self._obtain(corpora, index)
        size = size_of_index(index)
        if (self.arm.record.build.definition or {}).get("writes_to_corpus"):
            size = max(0, size - size_of_index(corpora[member.name].root))  # its copy is no index
        self._note(ready, member.snapshot, None if member.is_copy else size)
        return Indexed(corpora, Watch.of_cache_entry(index, "its index"))

    def _joined(self, members: Sequence[Member]) -> Indexed:
        parts = [self.of([it]) for it in members]
        corpora = {name: it for part in parts for name, it in part.corpora.items()}
        index, left_out = self._new_folder(), adapter_of(self.arm.record).workspace_state
        if not join_indexes([it.watch.root for it in parts], index, left_out):
            # The tool keeps all its corpora in one file, so it must index them together.
            index = self._new_folder()
            self._note(self._obtain(corpora, index), members[0].snapshot, None)
        return Indexed(corpora, Watch.of_cache_entry(index, "its index"))

    def _new_folder(self) -> Path:
        scratch = scratch_directory(cache_directory("scratch"), "pass-")
        return self._held.enter_context(scratch) / "index"

    def _note(self, ready: CacheReady, snapshot: str, size_bytes: int | None) -> None:
        self.used.append(ready.model_copy(update={"snapshot": snapshot, "size_bytes": size_bytes}))
        self.journal.event(self.used[-1])

    def _obtain(self, corpora: Corpora, own: Path) -> CacheReady:
        """Puts a kept index, or else a new one, in `own`."""
        request, journal = self.plan.request, self.journal
        cache, seed = cache_for(self.arm.record, corpora), None
        if resumed := cache.among(self.used):
            cache = resumed
        elif request.reuse_cache and not cache.exists() and (seed := cache.predecessor()):
            cache = cache.seeded_by(seed)
        self._held.enter_context(holding(cache.directory))
        if resumed and resumed.seeded_from and not resumed.exists():
            raise ArmError(
                "its index, which --reuse-cache began from another binary's, is gone and "
                "cannot be made again. Start a new run."
            )

        with ExitStack() as turns:
            # Lock in order of key, or two runs that seed each other's index could deadlock.
            for held in sorted({cache, seed or cache}, key=lambda it: it.key):
                turns.enter_context(held.in_turn())
                turns.enter_context(holding(held.directory))
            turns.enter_context(holding(cache.unfinished().directory))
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
                job = Indexing(cache=cache)
                self.run_indexing(job, corpora, start.directory if start else None)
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
            key=cache.key, reused=reused, seeded_from=cache.seeded_from, continued=continued
        )
