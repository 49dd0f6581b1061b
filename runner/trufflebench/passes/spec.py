"""All that a pass is told. It is plain JSON, so any process that has its folders can run it."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, JsonValue

from trufflebench.passes.prepared import PreparedCache
from trufflebench.passes.watch import Watch
from trufflebench.record.events import Record
from trufflebench.record.gpu import Card
from trufflebench.sandbox.interface import ContainerConfig
from trufflebench.sources.fingerprints import Fingerprint
from trufflebench.subjects.setup import Setup
from trufflebench.tasks.task import Limits, Task


class MountedCorpus(Record):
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
    part: str | None  # which of the round's passes it is, if there are several
    seed: int | None
    title: str
    tasks: list[Task]
    limits: Limits | None
    home: str | None  # the corpus that calls start from, if the tasks name none
    vocabulary: Path | None
    options: JsonValue  # the workload's own


class PassSpec(Record):
    number: int
    host: str
    job: Annotated[CardCheck | Indexing | Work, Field(discriminator="kind")]
    setup: Setup
    container: ContainerConfig
    cards: list[Card]
    corpora: dict[str, MountedCorpus]
    index: Path | None  # its cache starts as a copy of this
    watches: list[Watch]  # of its models and its index
