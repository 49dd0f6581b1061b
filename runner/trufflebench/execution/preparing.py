"""Getting an arm's index: a kept one, or else a pass that indexes and embeds."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from trufflebench.execution.prepared import PreparedCache, size_of_index
from trufflebench.execution.sandboxes import Pass, Sandboxes
from trufflebench.record.events import CacheReady, Phase
from trufflebench.subjects import proof
from trufflebench.subjects.setup import Lanes
from trufflebench.subjects.trufflepig import indexing
from trufflebench.subjects.trufflepig.embedding import embed_members
from trufflebench.support import progress
from trufflebench.support.errors import ArmError, VoidArmError


def obtain_index(sandboxes: Sandboxes, earlier: Sequence[CacheReady], own: Path) -> CacheReady:
    """Puts it in `own`, which no other run can replace or remove.

    `earlier` has those that the arm used before an interruption.
    """
    request = sandboxes.plan.request
    cache, seed = _cache_of(sandboxes), None
    if resumed := cache.among(earlier):
        if resumed.seeded_from and not resumed.exists():
            raise ArmError(
                "its index, which --reuse-cache began from another binary's, is gone and "
                "cannot be made again. Start a new run."
            )
        cache = resumed
    elif request.reuse_cache and not cache.exists() and (seed := cache.predecessor()):
        cache = cache.seeded_by(seed)

    with ExitStack() as turns:
        # In order of their keys, since two runs may each be seeded by the other's.
        for held in sorted({cache, seed or cache}, key=lambda it: it.key):
            turns.enter_context(held.in_turn())
        seed = seed if seed and seed.exists() else None
        reused = cache.exists() and (resumed is not None or not request.reindex)
        if request.reindex and not request.resume:
            cache.unfinished().discard()
        continued = not reused and cache.unfinished().exists()
        if continued:
            progress.log.info(
                "%s: going on with an earlier embedding; --reindex starts anew", sandboxes.arm.name
            )
        if not reused:
            _prepare(sandboxes, cache, cache.unfinished() if continued else seed)
        cache.link_into(own)
        if seed and seed.seeded_from and seed != cache:
            seed.discard()  # otherwise each edit would leave gigabytes behind
    cache.mark_as_latest()
    if cache.seeded_from:
        sandboxes.journal.warn(
            f"--reuse-cache: its index began as one of binary {cache.seeded_from[:12]}, "
            "so a change to indexing or embedding may not show"
        )
    return CacheReady(
        key=cache.key,
        reused=reused,
        seeded_from=cache.seeded_from,
        continued=continued,
        size_bytes=size_of_index(own),
    )


def _cache_of(sandboxes: Sandboxes) -> PreparedCache:
    arm, is_local = sandboxes.arm, sandboxes.plan.backend.kind == "local"
    # An index holds its root's path, which only a container keeps the same.
    corpora = {
        name: (str(it.root) if is_local else None, it.snapshot, it.fingerprint.digest)
        for name, it in arm.corpora.items()
    }
    return PreparedCache.of(arm.record, corpora)


def _prepare(sandboxes: Sandboxes, cache: PreparedCache, start: PreparedCache | None) -> None:
    arm, unfinished = sandboxes.arm, cache.unfinished()
    is_whole = start != unfinished  # figures for the rest of the work would pass for all of it
    is_embedding = False
    with sandboxes.layout(start.directory if start else None) as layout:
        try:
            with sandboxes.start(layout) as live:
                with live.sampler.phase("index" if is_whole else None):
                    indexing.index_members(live.client, arm.name)
                    indexing.check_published(live.client, arm.fingerprints, "--no-daemon")
                if is_embedding := arm.setup.lanes.semantic:
                    _embed(live, arm.name, "prepare" if is_whole else None)
                proof.check_daemons(live.client, "after indexing")
                live.client.sandbox.end_all()
                sandboxes.check_inputs()
                cache.store(layout.cache_on_host)
        except VoidArmError:
            unfinished.discard()
            raise
        except (ArmError, OSError, KeyboardInterrupt):
            # The sandbox has ended, so nothing writes to the cache while it is copied.
            if is_embedding and not sandboxes.changed_input():
                with suppress(OSError), progress.step(f"{arm.name}: keeping its embedding so far"):
                    unfinished.store(layout.cache_on_host)
            raise
    unfinished.discard()


def _embed(live: Pass, arm: str, phase: Phase | None) -> None:
    with live.sampler.phase(phase):
        needed_the_worker = embed_members(live.client, arm)
    if needed_the_worker:  # vectors are kept, so it must be known now which provider made them
        proof.check_worker(live.client, "after embedding", Lanes(semantic=True))
