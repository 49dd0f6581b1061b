"""The TOML config. Paths stay as written until they are needed, so unused ones may be absent."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, cast

from pydantic import Field, PositiveInt, TypeAdapter, WrapValidator, create_model
from pydantic.json_schema import GenerateJsonSchema

from trufflebench.execution.sweeps import with_sweeps_expanded
from trufflebench.record.run import Scope
from trufflebench.sandbox.interface import ContainerConfig
from trufflebench.sources.corpora import CorpusConfig
from trufflebench.subjects.options import ArmConfig, BuildConfig, Timeouts
from trufflebench.subjects.registry import ADAPTERS, DEFAULT_ADAPTER, adapter_for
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
from trufflebench.verdicts.metrics import metric_meant
from trufflebench.workloads.registry import WORKLOADS
from trufflebench.workloads.workload import Workload

_NO_MANIFEST = "(none)"


def _one_or_several(value: Any, _: object) -> Any:
    """A union would report a fault once for each of its members."""
    kind: Any = Annotated[list[Text], Field(min_length=1)] if isinstance(value, list) else Text
    return TypeAdapter(kind).validate_python(value, strict=True)


class Config(Table):
    """The keys of every config. The adapter and the workloads add their own."""

    manifest: Annotated[str | list[str], WrapValidator(_one_or_several)]
    tasks: list[Text] = Field(default=["*"], min_length=1)
    exclude_tasks: list[Text] = []
    workloads: list[str] = Field(default=["retrieval"], min_length=1)
    headline: Text | None = None
    rounds: PositiveInt = 1
    scope: Scope = "member"
    home: Text | None = None
    workspace: Text | None = None
    corpora: dict[Name, CorpusConfig] = {}
    builds: dict[Name, BuildConfig] = {}
    arms: dict[Name, ArmConfig] = {}
    models: Table = Table()
    timeouts: Timeouts = Timeouts()
    container: ContainerConfig = ContainerConfig()


@cache
def _whole_config(*workloads: Workload[Any]) -> type[Config]:
    added = [it.options for it in workloads if it.options is not Table]
    names: Any = list[Literal[tuple(WORKLOADS)]]  # type: ignore[misc]
    bases: tuple[Any, ...] = (*(it.options for it in ADAPTERS), *added, Config)
    listed = (names, Config.model_fields["workloads"])
    return cast(type[Config], create_model("Config", __base__=bases, workloads=listed))


def config_schema() -> dict[str, Any]:
    """Of a config as it is written, so with its sweeps not yet expanded."""
    schema = _whole_config(*WORKLOADS.values()).model_json_schema()
    arm = schema["$defs"][DEFAULT_ADAPTER.arm_options.__name__]["properties"]
    arm["sweep"] = {"type": "object", "additionalProperties": {"type": ["array", "object"]}}
    del arm["from_sweep"]
    return {"$schema": GenerateJsonSchema.schema_dialect, **schema}


class ConfigFile:
    """The valid part of a config. Each key that is left out adds to `problems`."""

    def __init__(
        self, path: Path, problems: Problems, data: Mapping[str, Any] | None = None
    ) -> None:
        self.path = path
        written = dict(data) if data else parse_toml(path, read_bytes(path))
        self._data = with_sweeps_expanded(written, DEFAULT_ADAPTER.arm_options, path, problems)
        model = _whole_config(*WORKLOADS.values())
        config = salvage(model, self._data, path, problems, {"manifest": _NO_MANIFEST})
        if config is None:
            raise problems.as_error()
        self.config = config
        self._check_references(problems)
        self._check_arms(problems)
        self._check_headline(problems)

    def declared(self, table: str) -> list[str]:
        """The names in a table, with those whose own faults are already noted."""
        entries = self._data.get(table)
        return list(entries) if isinstance(entries, dict) else []

    def arms_meant(self, names: Iterable[str]) -> list[str]:
        """The name of an arm with a `sweep` stands for all the arms that it makes."""
        swept = defaultdict(list)
        for name in self.declared("arms"):
            if isinstance(arm := self._data["arms"][name], dict) and "from_sweep" in arm:
                swept[str(arm["from_sweep"])].append(name)
        return [it for name in names for it in swept.get(name, [name])]

    def lost(self, key: str) -> bool:
        """Whether a top-level key is faulty or misspelt, so that nothing can be judged by it."""
        if key in self.config.model_fields_set:
            return bool(getattr(self.config, key) == _NO_MANIFEST)
        return any(
            closest(written, type(self.config).model_fields) == key for written in self._data
        )

    def _check_headline(self, problems: Problems) -> None:
        if self.config.headline is None or self.lost("workloads"):
            return
        owners = {
            it.name: name for name in WORKLOADS for it in WORKLOADS[name].presentation.metrics
        }
        metric = metric_meant(self.config.headline, owners)
        if metric not in owners:
            message = f"there is no metric {metric!r}. {suggest(metric, owners)}"
            problems.add(self.path, "headline", message)
        elif owners[metric] not in self.config.workloads:
            message = f"{metric} needs the {owners[metric]} workload. Add it to `workloads`."
            problems.add(self.path, "headline", message)
        self.config = self.config.model_copy(update={"headline": metric})

    def _check_references(self, problems: Problems) -> None:
        if not self.declared("arms") and not self.lost("arms"):
            problems.add(self.path, "arms", 'is missing. Add [arms.NAME] with build = "BUILD".')
        if self.config.workspace and self.declared("corpora"):
            problems.add(self.path, "workspace", "cannot stand beside [corpora]. Keep one of them.")
        for workload in repeated(self.config.workloads):
            problems.add(self.path, "workloads", f"{workload!r} is listed twice. Remove one.")
        for name in self.config.workloads:
            for table, advice in WORKLOADS[name].required_tables.items():
                if not (getattr(self.config, table) or self.lost(table)):
                    problems.add(self.path, table, f"is missing, and {name} need one. {advice}")

    def _check_arms(self, problems: Problems) -> None:
        builds = self.declared("builds")
        for name, arm in self.config.arms.items():
            if arm.build not in builds and not self.lost("builds"):
                message = f"there is no [builds.{arm.build}]. {suggest(arm.build, builds)}"
                problems.add(self.path, f"arms.{name}.build", message)
            elif build := self.config.builds.get(arm.build):
                with problems.blaming(self.path, f"builds.{arm.build}"):
                    for problem in adapter_for(build).arm_problems(arm, build, self.path):
                        problems.add(self.path, f"arms.{name}", problem)
                    continue
                sound = {key: it for key, it in self.config.builds.items() if it is not build}
                self.config = self.config.model_copy(update={"builds": sound})
