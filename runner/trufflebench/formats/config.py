"""The TOML config. Paths stay as written until they are needed, so unused ones may be absent."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    ByteSize,
    Field,
    PositiveInt,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)

from trufflebench.errors import Problems
from trufflebench.formats.agent_config import AgentConfig, TrialsConfig
from trufflebench.formats.documents import (
    closest,
    parse_toml,
    quoted,
    read_bytes,
    repeated,
    salvage,
    suggest,
)
from trufflebench.formats.fields import Name, Sha256, Table, Text, TextOrBlank

Workload = Literal["retrieval", "navigation", "latency", "trials"]
Scope = Literal["member", "all", "native"]
Provider = Literal["cpu", "cuda"]
Ranker = Literal["grep", "bm25"]
Seconds = Annotated[float, Field(gt=0, le=7 * 24 * 3600)]

MANIFEST_VERSIONS = {"retrieval": 2, "navigation": 1, "trials": 2}  # latency takes either

_NO_MANIFEST = "(none)"


def _check_kind(
    table: Table, companions: dict[str, tuple[str, ...]], optional: Sequence[str] = ()
) -> None:
    """Require exactly one of the keys of `companions`, with the keys that it needs and no other."""
    kinds = [kind for kind in companions if getattr(table, kind) is not None]
    if len(kinds) != 1:
        raise ValueError(f"needs exactly one of: {', '.join(companions)}.")
    [kind] = kinds
    for key in companions[kind]:
        if getattr(table, key) is None:
            raise ValueError(f"{kind} needs {key}. Add it.")
    for key in sorted(table.model_fields_set - {kind, *companions[kind], *optional}):
        raise ValueError(f"{key} has no meaning beside {kind}. Remove it.")


class CorpusConfig(Table):
    path: Text | None = None
    archive: Text | None = None
    package: Text | None = None
    sha256: Sha256 | None = None
    source: Text | None = None
    revision: Text | None = None
    in_place: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _a_string_is_a_path(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str) else value

    @field_validator("package")
    @classmethod
    def _names_one_release(cls, package: str) -> str:
        if not re.fullmatch(r"[\w.-]+==[\w.+!-]+", package):
            raise ValueError(f"{quoted(package)} is not one release. Write it as 'psutil==7.0.0'.")
        return package

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        _check_kind(
            self,
            {"path": (), "archive": ("sha256",), "package": ("sha256",), "source": ("revision",)},
            ["in_place"] if self.path else [],
        )
        return self


class BuildConfig(Table):
    baseline: Ranker | None = None
    binary: Text | None = None
    source: Text | None = None
    revision: Text | None = None
    features: list[Text] = []

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        _check_kind(self, {"baseline": (), "binary": (), "source": ("revision", "features")})
        return self


class ArmConfig(Table):
    build: Text
    semantic: bool = False
    rerank: bool = False
    provider: Provider | None = None
    gpu: Text | None = None
    rerank_gpu: Text | None = None
    inference: Text | None = None
    warmup_seconds: Seconds = 120

    @field_validator("gpu", "rerank_gpu", mode="before")
    @classmethod
    def _an_index_is_text_too(cls, card: Any) -> Any:
        return str(card) if type(card) is int else card

    @model_validator(mode="after")
    def _says_how_its_lanes_run(self) -> Self:
        given = self.model_fields_set & {"provider", "gpu", "rerank_gpu", "inference"}
        if given and not self.has_lanes:
            raise ValueError(
                f"{min(given)} has no effect on a lexical arm. Add semantic = true, or remove it."
            )
        if self.has_lanes and not (self.provider or self.inference):
            raise ValueError('does not say where inference runs. Add provider = "cuda" or "cpu".')
        if self.provider == "cpu" and (self.gpu or self.rerank_gpu):
            raise ValueError('names a GPU, but its provider is "cpu". Keep one of the two.')
        if self.rerank_gpu and not self.rerank:
            raise ValueError("rerank_gpu has no effect here. Add rerank = true, or remove it.")
        return self

    @property
    def has_lanes(self) -> bool:
        return self.semantic or self.rerank


class ModelFolders(Table):
    """Where the pinned models already are. One that is not named is downloaded."""

    embedder: TextOrBlank = ""
    reranker: TextOrBlank = ""
    baseline: TextOrBlank = ""


class Timeouts(Table):
    call_seconds: Seconds = 60
    index_seconds: Seconds = 6 * 3600


class LatencyConfig(Table):
    serial: PositiveInt = 100
    clients: int = Field(default=6, ge=1, le=32)  # unless stated, a run may lower it
    waves: PositiveInt = 20
    serial_p95_seconds: Seconds = 2.0
    concurrent_p95_seconds: Seconds = 5.0


class ContainerConfig(Table):
    base_image: Text | None = None  # else one that fits the binaries
    memory: int = 16 << 30
    cpus: float | None = Field(default=None, ge=0.01)
    pids: int = Field(default=4096, ge=16)

    @field_validator("memory", mode="before")
    @classmethod
    def _in_bytes(cls, written: Any) -> int:
        with suppress(ValidationError, OverflowError):
            if (size := TypeAdapter(ByteSize).validate_python(written)) >= 32 << 20:
                return int(size)
        raise ValueError(f"{written!r} is no size of 32 MiB or more. Write it as '16GiB'.")


class Config(Table):
    manifest: Text
    tasks: list[Text] = Field(default=["*"], min_length=1)
    workloads: list[Workload] = Field(default=["retrieval"], min_length=1)
    rounds: PositiveInt = 1
    scope: Scope = "member"
    home: Text | None = None
    workspace: Text | None = None
    corpora: dict[Name, CorpusConfig] = {}
    builds: dict[Name, BuildConfig] = {}
    arms: dict[Name, ArmConfig] = {}
    models: ModelFolders = ModelFolders()
    timeouts: Timeouts = Timeouts()
    latency: LatencyConfig = LatencyConfig()
    container: ContainerConfig = ContainerConfig()
    agent: AgentConfig | None = None
    trials: TrialsConfig = TrialsConfig()

    @model_validator(mode="before")
    @classmethod
    def _navigation_crosses_members(cls, data: Any) -> Any:
        workloads = data.get("workloads") if isinstance(data, dict) else None
        navigates = isinstance(workloads, list) and "navigation" in workloads
        return {"scope": "all", **data} if navigates else data


class ConfigFile:
    """A config's valid part. It is the whole only if `problems` gained nothing."""

    def __init__(self, path: Path, problems: Problems) -> None:
        self.path = path
        self._data = parse_toml(path, read_bytes(path))
        config = salvage(Config, self._data, path, problems, {"manifest": _NO_MANIFEST})
        if config is None:
            raise problems.as_error()
        self.config = config
        self._check_references(problems)

    def declared(self, table: str) -> list[str]:
        """The names in a table, with those whose own faults are already noted."""
        entries = self._data.get(table)
        return list(entries) if isinstance(entries, dict) else []

    def lost(self, key: str) -> bool:
        """Whether a top-level key is faulty or misspelt, so that nothing can be judged by it."""
        if key in self.config.model_fields_set:
            return bool(getattr(self.config, key) == _NO_MANIFEST)
        return any(closest(written, Config.model_fields) == key for written in self._data)

    def _check_references(self, problems: Problems) -> None:
        if not self.declared("arms") and not self.lost("arms"):
            problems.add(self.path, "arms", 'is missing. Add [arms.NAME] with build = "BUILD".')
        if self.config.workspace and self.declared("corpora"):
            problems.add(self.path, "workspace", "cannot stand beside [corpora]. Keep one of them.")
        for workload in repeated(self.config.workloads):
            problems.add(self.path, "workloads", f"{workload!r} is listed twice. Remove one.")
        if "trials" in self.config.workloads and not (self.config.agent or self.lost("agent")):
            advice = 'Add [agent] with kind = "chat", "command" or "scripted".'
            problems.add(self.path, "agent", f"is missing, and trials need one. {advice}")
        builds = self.declared("builds")
        for name, arm in self.config.arms.items():
            if arm.build not in builds and not self.lost("builds"):
                message = f"there is no [builds.{arm.build}]. {suggest(arm.build, builds)}"
                problems.add(self.path, f"arms.{name}.build", message)
