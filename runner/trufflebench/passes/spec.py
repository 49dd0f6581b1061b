"""All that a pass is told. It is plain JSON, so any process that has its folders can run it."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue

from trufflebench.passes.prepared import PreparedCache
from trufflebench.record.events import Record
from trufflebench.record.gpu import Card
from trufflebench.record.run import Hardware
from trufflebench.sandbox.interface import ContainerConfig
from trufflebench.sources.contents import Fingerprint, cache_stamp, checkout_stamp, fingerprint
from trufflebench.sources.walk import IndexRules
from trufflebench.subjects.setup import Setup
from trufflebench.support.errors import InputError
from trufflebench.tasks.task import Limits, Task


class Watch(Record):
    """Tells whether a directory that a pass reads is still what was hashed."""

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
        """Takes a new stamp if the files were changed, but restored before the pass began."""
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


class MountedCorpus(Record):
    name: str  # the snapshot's. It is mounted under its corpus's.
    root: Path
    fingerprint: Fingerprint
    snapshot: str | None  # its digest; None for a directory that is mounted in place
    watch: Watch


class CardCheck(Record):
    """A pass of its own, so that the models that it loads count in no figure."""

    kind: Literal["card_check"] = "card_check"


class Indexing(Record):
    kind: Literal["indexing"] = "indexing"
    cache: PreparedCache  # where the index is kept


class Work(Record):
    """A workload's pass. Its tasks stay with the controller, so no label enters the sandbox."""

    kind: Literal["work"] = "work"
    workload: str
    round: int
    snapshot: str | None = None  # if the round takes the snapshots one at a time
    part: str | None  # which of the round's passes it is, if there are several
    seed: int | None
    title: str
    tasks: list[Task]
    must_answer: bool = True  # whether the arm fails if none of these tasks' searches gives a page
    limits: Limits | None
    home: str | None  # the corpus that calls start from, if the tasks name none
    vocabulary: Path | None
    options: JsonValue  # the workload's own


class PassSpec(Record):
    number: int
    host: str
    hardware: Hardware | None = None  # only on a cluster, where `run.json` cannot say it
    job: Annotated[CardCheck | Indexing | Work, Field(discriminator="kind")]
    setup: Setup
    container: ContainerConfig
    cards: list[Card]
    corpora: dict[str, MountedCorpus]
    index: Path | None  # its cache starts as a copy of this
    watches: list[Watch]  # of its models and its index
    keeps_going: bool = False  # whether a workload's pass goes on once its arm is void
    presence: Path | None = None  # the file in which other runs of the host announce themselves
    is_alone: bool = True  # false if others of its run may be under way beside it
