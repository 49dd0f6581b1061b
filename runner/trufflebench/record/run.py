"""`run.json`: what was run, on what, with what. It is written once, before the first pass."""

import io
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Final, Literal, Self

from pydantic import ConfigDict, JsonValue

from trufflebench.record.events import Record, SandboxKind
from trufflebench.record.gpu import Card, GpuHost
from trufflebench.support.documents import Model, parse_json, read_bytes, validate
from trufflebench.support.errors import InputError
from trufflebench.support.sizes import GIB
from trufflebench.support.staging import write_whole

FORMAT: Final = 2
RUN_FILE = "run.json"
MANIFEST_FILE = "manifest.json"
SUMMARY_FILE = "summary.json"
REPORT_FILE = "report.html"

Scope = Literal["member", "all", "native"]
Executor = Literal["local", "ray"]
Provider = Literal["cpu", "cuda"]
Ranker = Literal["grep", "bm25"]
ReplyFormat = Literal["json", "lines"]

_ENCODER = json.JSONEncoder(indent=2, allow_nan=False)


class HostRecord(Record):
    name: str
    kernel: str
    cpu: str
    cpu_count: int | None
    usable_cores: float | None = None  # the controller's; an arm's own are among its resources
    memory_bytes: int
    python: str
    docker: str | None
    gpus: GpuHost | None  # looked up only for a run with a CUDA arm


class Hardware(Record):
    """What a pass ran on. Times are pooled only over hosts that agree in all of this."""

    cpu: str
    cpu_count: int | None
    memory_gib: int  # rounded, since the kernel reserves a little more or less at each boot
    gpus: list[str] = []  # the model and the power limit of each card that it used

    @classmethod
    def of(cls, host: HostRecord, cards: Iterable[Card]) -> Self:
        gpus = [
            (it.name or it.uuid)
            + (f" at {it.power_limit_watts:g} W" if it.power_limit_watts else "")
            for it in cards
        ]
        memory = round(host.memory_bytes / GIB)
        return cls(cpu=host.cpu, cpu_count=host.cpu_count, memory_gib=memory, gpus=gpus)

    def __str__(self) -> str:
        return ", ".join(
            [self.cpu, f"{self.cpu_count} cores", f"{self.memory_gib} GiB", *self.gpus]
        )


class RuntimeRecord(Record):
    """The image that an arm's binary was baked into."""

    image_id: str
    base: str
    base_id: str
    bootstrapped: bool
    libraries: dict[str, str]


class BuildRecord(Record):
    name: str
    tool: str = "trufflepig"
    baseline: Ranker | None = None
    binary_sha256: str | None  # null for a tool that only its packages or its script make
    commit: str | None = None
    worktree_sha256: str | None = None
    features: list[str] | None = None  # null for a binary that we did not compile
    toolchain: dict[str, str] | None = None
    image_id: str | None = None
    # For any tool but trufflepig: how it is called and read, with any recipe's keys filled in.
    definition: dict[str, JsonValue] | None = None
    script_sha256: str | None = None
    lock_sha256: str | None = None
    packages: dict[str, str] = {}  # the versions, by names such as "pip:semble"


Param = str | int | float | bool


class SearchSettings(Record):
    """What an arm adds to its build's searches."""

    args: list[str] = []
    env: dict[str, str] = {}
    params: dict[str, Param] = {}
    budget: int | None = None
    limit: int | None = None


class Instructions(Record):
    """An arm's own description of its tool, as agents are given it."""

    sha256: str
    text: str


class ArmRecord(Record):
    build: BuildRecord
    runtime: RuntimeRecord | None
    semantic: bool
    rerank: bool
    format: ReplyFormat = "json"
    provider: Provider | None
    gpu_uuid: str | None
    rerank_gpu_uuid: str | None
    models: dict[str, str]  # for each model folder, one SHA-256 over its files
    settings: dict[str, int | str] = {}  # whatever else of its inference reaches the subject
    instructions: Instructions | None = None
    search: SearchSettings = SearchSettings()
    stand_ins: dict[str, str] = {}  # by a recipe's name for a model, the one that took its place


class CorpusRecord(Record):
    """One snapshot of a corpus."""

    corpus: str | None = None  # its corpus's name, if that is not its own
    root: str
    origin: dict[str, Any] | None = None  # where it came from, as [corpora] would say it
    commit: str | None
    fingerprint: str
    files: int
    snapshot: str | None = None  # one SHA-256 over every file of it
    in_place: bool = True  # whether passes other than trials mounted `root` itself


class RunOptions(Record):
    """What the command line added to the config."""

    tasks: list[str] = []
    excluded_tasks: list[str] = []
    binaries: dict[str, Path] = {}
    added_arms: dict[str, dict[str, Any]] = {}
    reindex: bool = False
    reuse_cache: bool = False
    keep_going: bool = False
    manifest: Path | None = None
    executor: Executor = "local"


class RunRecord(Record):
    """Workloads add keys of their own."""

    model_config = ConfigDict(extra="allow")

    format: Literal[1, 2] = FORMAT
    trufflebench: str
    started_at: str
    command: list[str] = []  # the arguments that repeat the run
    options: RunOptions = RunOptions()
    config_path: str
    config: dict[str, Any]
    manifest_path: str
    held_out_path: str | None = None  # the manifest's held-out split, if one lay beside it unused
    manifest_sha256: str
    task_ids: list[str]
    stale_tasks: dict[str, str]  # those whose labelled files differed at the start, and how
    label_hashes: dict[str, str] = {}  # by MEMBER/PATH, for the labels that state none
    # By task and MEMBER/PATH, the path on disk where that has its accents in another Unicode form.
    label_spellings: dict[str, dict[str, str]] = {}
    workloads: list[str]
    home: str | None = None  # the member that a version-1 manifest's calls start from
    rounds: int
    scope: Scope
    sandbox: SandboxKind
    tokenizer: str | None
    host: HostRecord
    corpora: dict[str, CorpusRecord]  # by snapshot
    absent_corpora: list[str]  # which the scope would have searched too
    arms: dict[str, ArmRecord]

    def sweep_of(self, arm: str) -> str | None:
        """The arm of the config whose `sweep` made this one."""
        sweep: str | None = self.config.get("arms", {}).get(arm, {}).get("from_sweep")
        return sweep

    def own_part(self, model: type[Model]) -> Model:
        """The keys that a workload added."""
        added = {
            key: it for key, it in (self.model_extra or {}).items() if key in model.model_fields
        }
        return validate(model, added, Path(RUN_FILE))


def render_record(record: Record) -> str:
    # Not `dumps`, which holds every comma and indent as a string of its own until it joins them.
    text = io.StringIO()
    text.writelines(_ENCODER.iterencode(record.model_dump(mode="json")))
    return text.getvalue() + "\n"


def write_record(path: Path, record: Record) -> None:
    write_whole(path, render_record(record).encode("ascii"))


def read_run_record(directory: Path) -> RunRecord:
    path = directory / RUN_FILE
    if not path.is_file():
        raise InputError(f"{directory}: has no {RUN_FILE}. Name a run's own directory.")
    data = parse_json(path, read_bytes(path))
    written_as = data.get("format") if isinstance(data, dict) else None
    if isinstance(written_as, int) and written_as > FORMAT:
        raise InputError(
            f"{path}: format: {written_as} is newer than {FORMAT}. Upgrade trufflebench."
        )
    return validate(RunRecord, data, path)
