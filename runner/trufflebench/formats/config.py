"""The TOML config. Paths stay as written until they are needed, so unused ones may be absent."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import ByteSize, Field, PositiveInt, field_validator, model_validator

from trufflebench.errors import Problems
from trufflebench.formats.documents import parse_toml, read_bytes, repeated, salvage, suggest
from trufflebench.formats.fields import Name, Sha256, Table, Text

Workload = Literal["retrieval"]
Scope = Literal["member", "all", "native"]
Ranker = Literal["grep", "bm25"]
Seconds = Annotated[float, Field(gt=0, le=7 * 24 * 3600)]


def _check_kind(table: Table, companions: dict[str, tuple[str, ...]]) -> None:
    """Require exactly one of the keys of `companions`, with the keys that it needs and no other."""
    kinds = [kind for kind in companions if getattr(table, kind) is not None]
    if len(kinds) != 1:
        raise ValueError(f"needs exactly one of: {', '.join(companions)}.")
    [kind] = kinds
    for key in companions[kind]:
        if getattr(table, key) is None:
            raise ValueError(f"{kind} needs {key}. Add it.")
    for key in sorted(table.model_fields_set - {kind, *companions[kind]}):
        raise ValueError(f"{key} has no meaning beside {kind}. Remove it.")


class CorpusConfig(Table):
    path: Text | None = None
    archive: Text | None = None
    package: Text | None = None
    sha256: Sha256 | None = None
    source: Text | None = None
    revision: Text | None = None

    @model_validator(mode="before")
    @classmethod
    def _a_string_is_a_path(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str) else value

    @field_validator("package")
    @classmethod
    def _names_one_release(cls, package: str) -> str:
        if not re.fullmatch(r"[\w.-]+==[\w.+!-]+", package):
            raise ValueError(f"{package!r} is not one release. Write it as 'psutil==7.0.0'.")
        return package

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        _check_kind(
            self,
            {"path": (), "archive": ("sha256",), "package": ("sha256",), "source": ("revision",)},
        )
        return self


class BuildConfig(Table):
    baseline: Ranker | None = None
    binary: Text | None = None

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        _check_kind(self, {"baseline": (), "binary": ()})
        return self


class ArmConfig(Table):
    build: Text
    warmup_seconds: Seconds = 120


class Timeouts(Table):
    call_seconds: Seconds = 60
    index_seconds: Seconds = 3600


class ContainerConfig(Table):
    base_image: Text = "debian:bookworm-slim"
    memory: ByteSize = Field(default=ByteSize(16 << 30), strict=False)
    cpus: float | None = Field(default=None, ge=0.01)
    pids: int = Field(default=4096, ge=16)

    @field_validator("memory")
    @classmethod
    def _is_enough_to_start(cls, memory: ByteSize) -> ByteSize:
        if memory < 32 << 20:
            raise ValueError(f"{memory} bytes is too little. Give a unit, as in '16GiB'.")
        return memory


class Config(Table):
    manifest: Text
    tasks: list[Text] = Field(default=["*"], min_length=1)
    workloads: list[Workload] = Field(default=["retrieval"], min_length=1)
    rounds: PositiveInt = 1
    scope: Scope = "member"
    workspace: Text | None = None
    corpora: dict[Name, CorpusConfig] = {}
    builds: dict[Name, BuildConfig] = {}
    arms: dict[Name, ArmConfig] = {}
    timeouts: Timeouts = Timeouts()
    container: ContainerConfig = ContainerConfig()


class ConfigFile:
    """A config's valid part. It is the whole only if `problems` gained nothing."""

    def __init__(self, path: Path, problems: Problems) -> None:
        self.path = path
        self._data = parse_toml(path, read_bytes(path))
        config = salvage(Config, self._data, path, problems)
        if config is None:
            raise problems.as_error()
        self.config = config
        self._check_references(problems)

    def declared(self, table: str) -> list[str]:
        """The names in a table, with those whose own faults are already noted."""
        entries = self._data.get(table)
        return list(entries) if isinstance(entries, dict) else []

    def _check_references(self, problems: Problems) -> None:
        if not self.declared("arms"):
            problems.add(self.path, "arms", 'is missing. Add [arms.NAME] with build = "BUILD".')
        if self.config.workspace and self.declared("corpora"):
            problems.add(self.path, "workspace", "cannot stand beside [corpora]. Keep one of them.")
        for workload in repeated(self.config.workloads):
            problems.add(self.path, "workloads", f"{workload!r} is listed twice. Remove one.")
        builds = self.declared("builds")
        for name, arm in self.config.arms.items():
            if arm.build not in builds:
                message = f"there is no [builds.{arm.build}]. {suggest(arm.build, builds)}"
                problems.add(self.path, f"arms.{name}.build", message)
