"""Finding a task's labelled files in replies that were recorded somewhere else."""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import TypeVar

from trufflebench.subjects.trufflepig.replies import RawHit, RawShow
from trufflebench.subjects.trufflepig.trace import RawHits
from trufflebench.subjects.trufflepig.wire import decode_path
from trufflebench.support.paths import encode_path
from trufflebench.tasks.task import Task

_Located = TypeVar("_Located", RawHit, RawShow)


@dataclass(frozen=True)
class RecordedRoots:
    """Where a subject may have seen one corpus."""

    paths: Collection[str]
    directory_names: Collection[str] = ()  # any directory of such a name, on any machine

    def accepts(self, root: str) -> bool:
        if root in self.paths:
            return True
        nested = any(root.startswith(f"{path}/") for path in self.paths)
        return not nested and os.path.basename(root) in self.directory_names


class Relocator:
    """Restates one trial's replies as if its corpus had been at `ROOT`."""

    ROOT = "/corpus"

    def __init__(self, task: Task, corpora: Collection[str], recorded: RecordedRoots) -> None:
        self._corpus, self._corpora, self._recorded = task.corpus, corpora, recorded
        self._paths = {label.path.encode() for label in task.labels}
        names = (re.escape(os.path.basename(label.path)) for label in task.labels)
        # A labelled file's name, or an escape that could hide one.
        self._clue = re.compile("|".join([r"[%\\]", *names]))
        self.accepted: set[str] = set()
        self.unrecognized: set[str] = set()  # roots under which a labelled path earned nothing

    def labelled_hits(self, hits: RawHits) -> Iterator[RawHit]:
        for raw in hits:
            written = f"{raw.get('path')} {raw.get('file')} {raw.get('uri')}"
            if self._clue.search(written) and (hit := self.relocate(RawHit.model_validate(raw))):
                yield hit

    def relocate(self, reply: _Located) -> _Located | None:
        """None unless it names a labelled file of the task's corpus."""
        if reply.member != self._corpus and reply.member in self._corpora:
            return None
        written = decode_path(reply.path or reply.file or reply.uri or "") or b""
        if written.startswith(b"/"):
            path = self._within_a_root(written)
        else:
            location = reply.locate({self._corpus: self.ROOT})
            path = location.path if location else None
        if path is None or path not in self._paths:
            return None
        update = {"path": f"{self.ROOT}/{encode_path(path)}"}
        if isinstance(reply, RawShow) and reply.repository is not None:
            root = decode_path(reply.repository) if isinstance(reply.repository, str) else None
            if root is None or not self._is_root(root):
                return None
            update["repository"] = self.ROOT
        return reply.model_copy(update=update)

    def _within_a_root(self, absolute: bytes) -> bytes | None:
        # The longest first: `src/lib.rs` is not the labelled `lib.rs` of a root `src`.
        for path in sorted(self._paths, key=len, reverse=True):
            if absolute.endswith(b"/" + path) and self._is_root(absolute[: -len(path) - 1]):
                return path
        return None

    def _is_root(self, encoded: bytes) -> bool:
        root = os.fsdecode(encoded)
        if root.startswith("/") and self._recorded.accepts(root):
            self.accepted.add(root)
            return True
        if not any(root.startswith(f"{path}/") for path in self._recorded.paths):
            self.unrecognized.add(root)
        return False
