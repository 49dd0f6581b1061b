"""Getting an arm's index: a kept one, or else a pass that indexes and embeds."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from trufflebench.execution.selection import Request
from trufflebench.passes.prepared import PreparedCache, size_of_index
from trufflebench.record.events import CacheReady
from trufflebench.record.journal import Journal
from trufflebench.support import progress
from trufflebench.support.errors import ArmError


def obtain_index(
    cache: PreparedCache,
    request: Request,
    earlier: Sequence[CacheReady],
    journal: Journal,
    own: Path,
    make: Callable[[PreparedCache, Path | None], None],
) -> CacheReady:
    """Puts it in `own`, which no other run can replace or remove.

    `earlier` has the indexes that the arm used before an interruption. `make` runs the pass that
    fills a cache, starting from a copy of the given one.
    """
    seed = None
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
                "%s: going on with an earlier embedding; --reindex starts anew", journal.name
            )
        if not reused:
            start = cache.unfinished() if continued else seed
            make(cache, start.directory if start else None)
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
        size_bytes=size_of_index(own),
    )
