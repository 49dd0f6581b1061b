"""The TOML config. Paths stay as written until they are needed, so unused ones may be absent."""

from pathlib import Path
from typing import Any

from pydantic import (
    Field,
    PositiveInt,
    model_validator,
)

from trufflebench.record.run import Scope, Workload
from trufflebench.sandbox.interface import ContainerConfig
from trufflebench.sources.corpora import CorpusConfig
from trufflebench.subjects.options import ArmConfig, BuildConfig, ModelFolders, Timeouts
from trufflebench.support.documents import (
    closest,
    parse_toml,
    read_bytes,
    repeated,
    salvage,
    suggest,
)
from trufflebench.support.errors import Problems
from trufflebench.support.fields import Name, Table, Text
from trufflebench.workloads.latency.options import LatencyConfig
from trufflebench.workloads.trials.options import AgentConfig, TrialsConfig

MANIFEST_VERSIONS = {"retrieval": 2, "navigation": 1, "trials": 2}  # latency takes either

_NO_MANIFEST = "(none)"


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
