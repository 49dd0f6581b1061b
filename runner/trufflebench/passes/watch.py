"""Telling whether a directory that a pass reads is still what was hashed."""

from contextlib import suppress
from pathlib import Path
from typing import Self

from trufflebench.record.events import Record
from trufflebench.sources.contents import cache_stamp, checkout_stamp
from trufflebench.sources.fingerprints import fingerprint
from trufflebench.sources.walk import IndexRules
from trufflebench.support.errors import InputError


class Watch(Record):
    root: Path
    stamp: str
    problem: str  # what to say if it has changed
    fingerprint: str | None = None  # only for a directory of the user's, mounted in place

    @classmethod
    def of_cache_entry(cls, root: Path, what: str, stamp: str | None = None) -> Self:
        problem = f"{what} was changed in the cache, at {root}. With --resume it is made again."
        return cls(root=root, stamp=stamp or cache_stamp(root), problem=problem)

    def holds(self, indexed: IndexRules) -> bool:
        return self._stamp_now(indexed) == self.stamp

    def renewed(self, indexed: IndexRules) -> Self:
        """For the start of a pass, since a change that was undone before it harmed nothing."""
        if self.fingerprint and (now := self._stamp_now(indexed)) not in (None, self.stamp):
            with suppress(InputError):
                if fingerprint(self.root, indexed).digest == self.fingerprint:
                    return self.model_copy(update={"stamp": now})
        return self

    def _stamp_now(self, indexed: IndexRules) -> str | None:
        try:
            return (
                checkout_stamp(self.root, indexed.pruned_names)
                if self.fingerprint
                else cache_stamp(self.root)
            )
        except OSError:
            return None
