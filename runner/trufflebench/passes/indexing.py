"""The pass that indexes and embeds, and keeps the result for the passes after it."""

from contextlib import suppress

from trufflebench.passes import proof
from trufflebench.passes.prepared import PreparedCache
from trufflebench.passes.running import Pass
from trufflebench.support import progress
from trufflebench.support.errors import ArmError, VoidArmError


def make_index(current: Pass, cache: PreparedCache) -> None:
    unfinished = cache.unfinished()
    # Figures for the rest of an earlier try's work would pass for those of the whole.
    is_whole = current.spec.index != unfinished.directory
    is_embedding = False
    with current.layout() as layout:
        try:
            with current.subject_in(layout) as subject:
                with subject.phase("index" if is_whole else None):
                    subject.driver.index(current.fingerprints)
                if is_embedding := subject.driver.embeds:
                    subject.driver.embed(subject.phase("prepare" if is_whole else None))
                proof.check_daemons(subject.client, current.spec.setup.arm, "after indexing")
                subject.client.sandbox.end_all()
                current.check_inputs()
                cache.store(layout.cache_on_host)
        except VoidArmError:
            unfinished.discard()
            raise
        except (ArmError, OSError, KeyboardInterrupt):
            # The sandbox has ended, so nothing writes to the cache while it is copied.
            if is_embedding and not current.changed_input():
                title = f"{current.journal.name}: keeping its embedding so far"
                with suppress(OSError), progress.step(title):
                    unfinished.store(layout.cache_on_host)
            raise
    unfinished.discard()
