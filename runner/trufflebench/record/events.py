"""The lines of `events.jsonl`. Each line is a Stamp and one event, merged into one object."""

import base64
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer

Phase = Literal["index", "prepare", "warmup", "measure", "trial"]
SandboxKind = Literal["docker", "local"]


class Record(BaseModel):
    """Part of a run directory. Unknown keys are passed over, so that a format can gain some."""

    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)


class Stamp(Record):
    """Where in the run something happened. Samples carry the same stamp, on the same clock."""

    monotonic_ns: int = 0
    pass_number: int | None = Field(default=None, alias="pass")
    round: int | None = None
    workload: str | None = None
    phase: Phase | None = None
    task: str | None = None
    attempt: int | None = None
    series: str | None = None  # a workload's own name for a group of its calls
    wave: int | None = None


class Event(Record):
    """A workload may add kinds of its own."""

    type: str


def _store_output(output: bytes) -> str | dict[str, str]:
    try:
        return output.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(output).decode()}


def _load_output(stored: Any) -> Any:
    if isinstance(stored, dict) and isinstance(stored.get("base64"), str):
        return base64.b64decode(stored["base64"], validate=True)
    return stored


Output = Annotated[bytes, BeforeValidator(_load_output), PlainSerializer(_store_output)]


class Execution(Record):
    """One command, or one message to a server, as the probe saw it."""

    argv: list[str]
    ending: Literal["exited", "timeout", "output_limit", "not_started", "server_ended"]
    return_code: int | None  # negative for a signal; null unless it ended by itself
    stdout: Output
    stderr: Output
    started_ns: int
    elapsed_ns: int
    paused_ns: int = 0  # the part of that in which the whole sandbox was suspended
    max_rss_bytes: int | None  # null when it cannot be told from the probe's own

    @property
    def seconds(self) -> float:
        return self.elapsed_ns / 1e9


class Call(Execution, Event):
    type: Literal["call"] = "call"
    operation: str
    argument: str | None = None
    budget: int | None  # null for a tool that is not told of one
    corpus: str | None = None  # where it was made, if its reply does not say
    # An untimed and uncounted call, which says of a search what its own reply leaves out.
    witness: Execution | None = None


class Relayed(Event):
    """The base of an event during which the subject ran an agent's calls."""

    subject_calls: list[Call] = []  # whether or not their output reached the agent


# How a container got its cards: by their CDI names, as by `--gpus`, or by NVIDIA's hook alone.
GpuRoute = Literal["cdi", "gpus", "hook"]


class SandboxRecord(Record):
    kind: SandboxKind
    isolation_enforced: bool  # read-only mounts, no network and the limits below
    user: str
    container_id: str | None = None
    memory_limit_bytes: int | None = None
    cpu_limit: float | None = None
    pid_limit: int | None = None
    open_files_limit: int | None = None
    groups: list[int] | None = None  # besides the one in `user`
    gpu_route: GpuRoute | None = None


class PassStart(Event):
    type: Literal["pass_start"] = "pass_start"
    started_at: str
    sandbox: SandboxRecord
    roots: dict[str, str]  # each corpus's path as the subject sees it


class PassEnd(Event):
    type: Literal["pass_end"] = "pass_end"


class CorpusState(Event):
    type: Literal["corpus_state"] = "corpus_state"
    fingerprints: dict[str, str]


class CacheReady(Event):
    type: Literal["cache_ready"] = "cache_ready"
    key: str
    reused: bool
    seeded_from: str | None = None  # with --reuse-cache, the binary whose index it started from
    continued: bool = False  # whether it went on from an embedding that was cut short
    snapshot: str | None = None  # the name of the one that it indexes
    size_bytes: int | None = None  # null for a second index of it, which a workload needed


class Check(Event):
    type: Literal["check"] = "check"
    name: str
    passed: bool
    detail: str
    voids: bool = False  # so that the arm is void even if the run is killed before its `abort`
    kept_going: bool = False  # it would have ended the arm as void, but for --keep-going
    of_last_search: bool = False  # then whether it failed rests on that search's readiness alone

    @property
    def abort(self) -> "Abort | None":
        return Abort(status="void", reason=f"{self.name}: {self.detail}") if self.voids else None


class Caution(Event):
    """A reason to doubt the arm's figures that does not void them."""

    type: Literal["warning"] = "warning"
    message: str


class AttemptEnd(Event):
    type: Literal["attempt_end"] = "attempt_end"
    snapshot_error: str | None = None
    unready: str | None = None  # why its search did not count, and was tried again
    paused: bool = False  # then that was the host's doing, and the attempt is in no figure

    @property
    def is_final(self) -> bool:
        return bool(self.snapshot_error or not self.unready)


class Abort(Event):
    type: Literal["abort"] = "abort"
    status: Literal["void", "failed"]
    reason: str


class Resumed(Event):
    """The run was taken up again. An earlier failure of this arm no longer stands."""

    type: Literal["resumed"] = "resumed"
    started_at: str
    after: str


class OtherRun(Event):
    """Another run was on this host during a pass."""

    type: Literal["other_run"] = "other_run"
    run: str


CORE_EVENTS = (
    Call,
    PassStart,
    PassEnd,
    CorpusState,
    CacheReady,
    Check,
    Caution,
    AttemptEnd,
    Abort,
    Resumed,
    OtherRun,
)
