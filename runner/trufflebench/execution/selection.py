"""A config, narrowed and overridden by the command line."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trufflebench.execution.config import ConfigFile
from trufflebench.record.events import SandboxKind
from trufflebench.record.run import Executor, Instructions, RunOptions
from trufflebench.sources.models import Model
from trufflebench.subjects.adapter import Adapter, Requirements
from trufflebench.subjects.instructions import read_instructions
from trufflebench.subjects.options import ArmConfig, BuildConfig
from trufflebench.subjects.registry import DEFAULT_ADAPTER, adapter_for
from trufflebench.support.documents import suggest
from trufflebench.support.errors import Problems
from trufflebench.support.fields import as_written, expand_variables, resolve_path
from trufflebench.workloads.registry import WORKLOADS


@dataclass(frozen=True)
class Request:
    config: Path
    arms: Sequence[str] = ()
    tasks: Sequence[str] = ()
    binaries: Mapping[str, Path] = field(default_factory=dict)
    revisions: Mapping[str, str] = field(default_factory=dict)  # by build, in place of its own
    # What a resumed run's revisions meant when it began, since a branch may have moved.
    build_commits: Mapping[str, str] = field(default_factory=dict)
    corpus_commits: Mapping[str, str] = field(default_factory=dict)
    corpus_snapshots: Mapping[str, str] = field(default_factory=dict)
    corpus_roots: Mapping[str, Path] = field(default_factory=dict)  # where those were taken
    instructions: Mapping[str, Instructions] = field(default_factory=dict)  # in place of the files
    absent_corpora: Sequence[str] = ()  # those that a reproduced run lacked
    added_arms: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    sandbox: SandboxKind = "docker"
    executor: Executor = "local"
    out: Path | None = None
    excluded_tasks: Sequence[str] = ()
    reindex: bool = False
    reuse_cache: bool = False
    resume: bool = False
    keep_going: bool = False
    manifest: Path | None = None  # in place of the config's, and of its `tasks`
    verb: Sequence[str] = ()  # what stands for `run CONFIG`, if another command made this
    config_data: Mapping[str, Any] | None = None  # in place of the content of `config`

    def options(self) -> RunOptions:
        return RunOptions(
            tasks=list(self.tasks),
            excluded_tasks=list(self.excluded_tasks),
            binaries={name: path.absolute() for name, path in self.binaries.items()},
            added_arms={name: dict(arm) for name, arm in self.added_arms.items()},
            reindex=self.reindex,
            reuse_cache=self.reuse_cache,
            keep_going=self.keep_going,
            manifest=self.manifest and self.manifest.absolute(),
            executor=self.executor,
        )

    def command(self) -> list[str]:
        """The arguments that make this request again, in a new directory."""
        if self.config_data:  # it holds all that the options would say
            return ["trufflebench", *self.verb]
        binaries = (f"{name}={path.absolute()}" for name, path in self.binaries.items())
        options = {"--arm": self.arms, "--task": self.tasks, "--binary": binaries}
        options["--exclude-task"] = self.excluded_tasks
        options["--manifest"] = [str(self.manifest.absolute())] if self.manifest else []
        switches = {"--reindex": self.reindex, "--reuse-cache": self.reuse_cache}
        switches["--keep-going"] = self.keep_going
        return [
            "trufflebench",
            *(self.verb or ("run", str(self.config.absolute()))),
            *(word for name, values in options.items() for it in values for word in (name, it)),
            *(("--sandbox", self.sandbox) if self.sandbox != "docker" else ()),
            *(("--executor", self.executor) if self.executor != "local" else ()),
            *(name for name, given in switches.items() if given),
        ]


class Selection:
    """Faults go to `problems`, and the rest is still selected so that it can be checked too."""

    def __init__(self, request: Request, problems: Problems) -> None:
        self.request, self.path, self.problems = request, request.config, problems
        self.file = ConfigFile(request.config, problems, request.config_data)
        config = self.file.config
        self.workloads = [WORKLOADS[name] for name in dict.fromkeys(config.workloads)]
        added = {name: DEFAULT_ADAPTER.arm_options(**it) for name, it in request.added_arms.items()}
        overrides = {
            name: config.builds.get(name, BuildConfig(binary="-")).with_binary(
                as_written(path.absolute())
            )
            for name, path in request.binaries.items()
        }
        overrides |= {
            name: config.builds[name].model_copy(update={"revision": revision})
            for name, revision in request.revisions.items()
        }
        self.config = config.model_copy(
            update={"arms": {**config.arms, **added}, "builds": config.builds | overrides}
        )
        if request.manifest:
            other = {"manifest": as_written(request.manifest.absolute()), "tasks": ["*"]}
            self.config = self.config.model_copy(update=other)
        named = self.file.arms_meant(request.arms)
        self._check_names("--arm", named, "arms", list(request.added_arms))
        self._check_names("--binary", list(overrides), "builds", [])

        self.arms = {
            name: self.config.arms[name]
            for name in named or self.config.arms
            if name in self.config.arms
        }
        used = {arm.build for arm in self.arms.values()}
        self.builds = {name: build for name, build in self.config.builds.items() if name in used}
        for name, build in self.builds.items():
            if build.source and (commit := request.build_commits.get(name)):
                self.builds[name] = build.model_copy(update={"revision": commit})
        self.requirements: dict[str, Requirements] = {}
        for name, arm in self.arms.items():
            with self.blaming(f"arms.{name}"):
                self.requirements[name] = self.adapter_of(arm).requirements(
                    arm, self.builds.get(arm.build), self.path
                )
        self.instructions = dict(request.instructions)
        for name, arm in self.arms.items():
            if arm.instructions and name not in self.instructions:
                with self.blaming(f"arms.{name}.instructions"):
                    file = resolve_path(arm.instructions, self.path)
                    self.instructions[name] = read_instructions(file)
        self._check_abilities()

    def adapter_of(self, arm: ArmConfig) -> Adapter:
        return adapter_for(self.config.builds.get(arm.build))

    @property
    def adapters(self) -> list[Adapter]:
        """Those of the selected arms."""
        return list(dict.fromkeys(map(self.adapter_of, self.arms.values()))) or [DEFAULT_ADAPTER]

    @property
    def cuda_arms(self) -> dict[str, Requirements]:
        return {name: it for name, it in self.requirements.items() if it.provider == "cuda"}

    @property
    def models(self) -> dict[str, Model]:
        """The pinned models that the selected arms need."""
        names = {name for it in self.requirements.values() for name in it.pinned_models}
        return {name: DEFAULT_ADAPTER.models[name] for name in sorted(names)}

    def model_folder(self, name: str) -> Path | None:
        written = getattr(self.config.models, name)
        return resolve_path(written, self.path) if expand_variables(written) else None

    def blaming(self, field: str) -> AbstractContextManager[None]:
        return self.problems.blaming(self.path, field)

    def add_problem(self, field: str, message: str) -> None:
        self.problems.add(self.path, field, message)

    def _check_abilities(self) -> None:
        for name, build in self.builds.items():
            adapter, advice = adapter_for(build), "or choose other arms with --arm"
            for workload in self.workloads:
                if lacking := ", ".join(sorted(workload.verbs - adapter.verbs)):
                    message = f"{workload.name} needs the verbs {lacking}, which {build.tool}"
                    message += f" (builds.{name}) lacks. Remove that workload, {advice}."
                    self.add_problem("workloads", message)
            if self.config.scope != "member" and not adapter.searches_many_corpora:
                message = f"the tool of builds.{name} searches one corpus at a time."
                self.add_problem("scope", f'{message} Set scope = "member", {advice}.')

    def _check_names(self, option: str, given: Sequence[str], table: str, added: list[str]) -> None:
        known = self.file.declared(table) + added
        for name in given:
            if name not in known and not self.file.lost(table):
                message = f"{name!r} is not in this config. {suggest(name, known)}"
                self.add_problem(option, message)
