"""Any tool as the rest of the runner sees it."""

import hashlib
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import docker
from pydantic import JsonValue

from trufflebench.builds.binaries import pin_binary
from trufflebench.builds.commands import build_artifact
from trufflebench.builds.compiler import Compiled
from trufflebench.builds.revisions import SourceRevision
from trufflebench.record.run import ArmRecord, Scope
from trufflebench.scoring.replies import Parser
from trufflebench.subjects.adapter import Adapter, BuildParts, Requirements
from trufflebench.subjects.command import driver
from trufflebench.subjects.command.definition import PER_PASS, PER_SEARCH, Definition, Tool
from trufflebench.subjects.command.needs import Needs
from trufflebench.subjects.command.options import Output, ToolOptions
from trufflebench.subjects.command.parser import OutputParser
from trufflebench.subjects.command.placeholders import names_in
from trufflebench.subjects.options import ArmConfig, BuildConfig
from trufflebench.support.fields import resolve_path
from trufflebench.tasks.task import Task


class AnyTool(Adapter):
    name = "command"
    verbs = frozenset({"search", "show"})  # the runner does the showing
    options = ToolOptions
    indexed = None
    most_corpora = sys.maxsize
    searches_many_corpora = False
    daemon_suffix = None
    decline_rules: Mapping[str, str] = {}
    refusal = "were refused"
    unproven = (
        "that the index holds every file, that no search fell back to a simpler method, and which "
        "program a daemon runs"
    )

    install = staticmethod(driver.install)

    def arm_problems(self, arm: ArmConfig, build: BuildConfig, config_path: Path) -> Iterable[str]:
        tool = Tool.of(build, config_path)
        tool.check()
        return tool.arm_problems(arm)

    def parts(self, build: BuildConfig, config_path: Path) -> BuildParts:
        tool, binary = Tool.of(build, config_path), None
        definition, packages, script = tool.definition, tool.packages(), tool.script()
        if build.binary:
            path = resolve_path(build.binary, config_path)
            binary = pin_binary(path, path.name)

        def compiled(client: docker.DockerClient, revision: SourceRevision, base: str) -> Compiled:
            command, artifact = definition.build or [], definition.artifact or ""
            return build_artifact(client, revision, command, artifact, packages, base)

        # Files are recorded by their hashes, since their paths say nothing of what was measured.
        paths: dict[str, Any] = {"script": True, "install": {"lock"}, "models": True}
        recorded = {
            "definition": definition.model_dump(mode="json", exclude=paths, exclude_none=True),
            "script_sha256": script and hashlib.sha256(script).hexdigest(),
            "lock_sha256": packages.lock and hashlib.sha256(packages.lock).hexdigest(),
        }
        return BuildParts(binary, compiled, packages, recorded)

    def requirements(
        self, arm: ArmConfig, build: BuildConfig | None, config_path: Path
    ) -> Requirements:
        return Needs(arm, Tool.of(build, config_path) if build else None)

    def searches_at_once(self, arm: ArmConfig) -> int | None:
        return None

    def queries(self, task: Task) -> list[str]:
        return [task.query, *task.followup_queries]

    def query_key(self, query: str) -> str:
        return query

    def query_problems(
        self, task: Task, corpora: Collection[str], scope: Scope, home: str | None
    ) -> Iterator[str]:
        if others := sorted(set(task.corpora) - {home or task.corpus}):
            yield (
                f"has a label in {others[0]}, but only trufflepig can search several corpora at "
                "once. Leave the task out, or the other tools' arms."
            )

    def index_key(self, arm: ArmRecord) -> JsonValue:
        """A tool with no `index` command indexes in its first search, so `search` counts too."""
        build, definition = arm.build, Definition.model_validate(arm.build.definition)
        params = {**(definition.params or {}), **arm.search.params}
        keys: dict[str, Any] = definition.model_dump(mode="json", exclude={"output", "params"})
        if definition.index:
            used = definition.uses(PER_PASS) | set(names_in(arm.search.env))
            params = {name: it for name, it in params.items() if name in used}
            keys = {key: it for key, it in keys.items() if key not in PER_SEARCH}
        else:
            keys["args"] = arm.search.args
        keys |= {"params": params, "arm_env": arm.search.env, "provider": arm.provider}
        keys |= {"models": arm.models, "made_of": [build.script_sha256, build.packages]}
        on_host = {name: it for name, it in arm.settings.items() if name.startswith("host.")}
        return keys | on_host

    def parser(
        self, arm: ArmRecord, roots: Mapping[str, str], *, must_name_root: bool = False
    ) -> Parser:
        definition = Definition.model_validate(arm.build.definition)
        return OutputParser(definition.output or Output(), roots)
