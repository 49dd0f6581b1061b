"""An arm's figures about its indexes, of which it has one for each snapshot."""

from typing import Any

from trufflebench.record.events import CacheReady
from trufflebench.record.summary import Resources

_INDEXING = ("index", "prepare")


class IndexTally:
    def __init__(self) -> None:
        # By snapshot, and whether it is a second index of that. Release 0.1.0 names no snapshot.
        self._used: dict[tuple[str | None, bool], CacheReady] = {}
        self._sizes: dict[str | None, int] = {}  # by snapshot

    def add(self, event: CacheReady) -> None:
        if event.size_bytes is not None:
            self._sizes[event.snapshot] = event.size_bytes
        slot = event.snapshot, bool(event.snapshot) and event.size_bytes is None
        earlier = self._used.get(slot)
        if not (event.reused and earlier and earlier.key == event.key):  # else the arm made it
            self._used[slot] = event

    def summarize(self, *, is_whole: bool) -> dict[str, Any]:
        """`is_whole` is false if the arm may have stopped before it reached every snapshot."""
        used = self._used.values()
        has_names = any(it.snapshot for it in used)
        has_size = self._sizes and (is_whole or not has_names)
        return {
            "index_reused": all(it.reused for it in used) if used else None,
            "indexes_made": sum(not it.reused for it in used) if has_names else None,
            "index_seeded_from": next((it.seeded_from for it in used if it.seeded_from), None),
            "index_continued": any(it.continued for it in used),
            "index_bytes": sum(self._sizes.values()) if has_size else None,
        }

    def with_whole_phases(self, resources: Resources) -> Resources:
        """Without the phases of indexing, unless they are of each snapshot exactly once."""
        used = self._used.values()
        if len(used) < 2:
            return resources
        if earlier := sum(it.reused or it.continued for it in used):
            why = f"{earlier} of {len(used)} indexes were kept from an earlier run"
        elif len({it.snapshot for it in used}) < len(used):
            why = "a snapshot was indexed in two ways, for two workloads"
        else:
            return resources
        phases = {name: it for name, it in resources.phases.items() if name not in _INDEXING}
        unknown = {f"phases.{it}": why for it in _INDEXING if it in resources.phases}
        return resources.model_copy(
            update={"phases": phases, "unknown": resources.unknown | unknown}
        )
