"""`run.json`: what was run, on what, with what. It is written once, before the first pass."""

import hashlib
import io
import json
from pathlib import Path
from typing import Any, Final, Literal

from trufflebench.record.events import Record, SandboxKind
from trufflebench.record.gpu import GpuHost
from trufflebench.support.documents import parse_json, read_bytes, validate
from trufflebench.support.errors import InputError, Problems
from trufflebench.support.locations import write_whole
from trufflebench.tasks.any_manifest import AnyManifest, load_any_manifest, pinned
from trufflebench.workloads.latency.options import LatencyConfig
from trufflebench.workloads.trials.options import TrialsConfig
from trufflebench.workloads.trials.summary import AgentRecord

FORMAT: Final = 1
RUN_FILE = "run.json"
MANIFEST_FILE = "manifest.json"
SUMMARY_FILE = "summary.json"
REPORT_FILE = "report.html"

Workload = Literal["retrieval", "navigation", "latency", "trials"]
Scope = Literal["member", "all", "native"]
Provider = Literal["cpu", "cuda"]
Ranker = Literal["grep", "bm25"]

_ENCODER = json.JSONEncoder(indent=2, allow_nan=False)


class HostRecord(Record):
    name: str
    kernel: str
    cpu: str
    cpu_count: int | None
    memory_bytes: int
    python: str
    docker: str | None
    gpus: GpuHost | None  # looked up only for a run with a CUDA arm


class RuntimeRecord(Record):
    """The image that an arm's binary was baked into."""

    image_id: str
    base: str
    base_id: str
    bootstrapped: bool
    libraries: dict[str, str]


class BuildRecord(Record):
    name: str
    baseline: Ranker | None = None
    binary_sha256: str
    commit: str | None = None
    worktree_sha256: str | None = None
    features: list[str] | None = None  # null for a binary that we did not compile
    toolchain: dict[str, str] | None = None
    image_id: str | None = None


class ArmRecord(Record):
    build: BuildRecord
    runtime: RuntimeRecord | None
    semantic: bool
    rerank: bool
    provider: Provider | None
    gpu_uuid: str | None
    rerank_gpu_uuid: str | None
    models: dict[str, str]  # for each model folder, one SHA-256 over its files
    settings: dict[str, int | str] = {}  # whatever else of its inference reaches the subject


class CorpusRecord(Record):
    root: str
    commit: str | None
    fingerprint: str
    files: int
    snapshot: str | None = None  # one SHA-256 over every file of it
    in_place: bool = True  # whether passes other than trials mounted `root` itself


class RunRecord(Record):
    format: Literal[1] = FORMAT
    trufflebench: str
    started_at: str
    command: list[str] = []  # the arguments that repeat the run
    config_path: str
    config: dict[str, Any]
    manifest_path: str
    manifest_sha256: str
    task_ids: list[str]
    stale_tasks: dict[str, str]  # those whose labelled files differed at the start, and how
    label_hashes: dict[str, str] = {}  # by MEMBER/PATH, for the labels that state none
    workloads: list[Workload]
    latency: LatencyConfig = LatencyConfig()
    trials: TrialsConfig = TrialsConfig()
    agent: AgentRecord | None = None
    home: str | None = None  # the member that a version-1 manifest's calls start from
    rounds: int
    scope: Scope
    sandbox: SandboxKind
    tokenizer: str | None
    host: HostRecord
    corpora: dict[str, CorpusRecord]
    absent_corpora: list[str]  # which the scope would have searched too
    arms: dict[str, ArmRecord]


def render_record(record: Record) -> str:
    # Not `dumps`, which holds every comma and indent as a string of its own until it joins them.
    text = io.StringIO()
    text.writelines(_ENCODER.iterencode(record.model_dump(mode="json")))
    return text.getvalue() + "\n"


def write_record(path: Path, record: Record) -> None:
    write_whole(path, render_record(record).encode("ascii"))


def load_run(directory: Path) -> tuple[RunRecord, AnyManifest]:
    path = directory / RUN_FILE
    if not path.is_file():
        raise InputError(f"{directory}: has no {RUN_FILE}. Name a run's own directory.")
    data = parse_json(path, read_bytes(path))
    written_as = data.get("format") if isinstance(data, dict) else None
    if isinstance(written_as, int) and written_as > FORMAT:
        raise InputError(
            f"{path}: format: {written_as} is newer than {FORMAT}. Upgrade trufflebench."
        )
    run = validate(RunRecord, data, path)

    manifest_path = directory / MANIFEST_FILE
    content = read_bytes(manifest_path)
    if hashlib.sha256(content).hexdigest() != run.manifest_sha256:
        raise InputError(
            f"{manifest_path}: is not the manifest that was run. "
            f"Restore it from {run.manifest_path}."
        )
    problems = Problems()
    manifest = load_any_manifest(manifest_path, content, problems)
    if manifest is None or problems.found:
        raise problems.as_error()
    return run, pinned(manifest, run.label_hashes)
