"""What an arm of any tool needs of the host: its models, and perhaps a card."""

import base64
import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from trufflebench.builds.host_packages import present_debian_packages
from trufflebench.record.events import Record
from trufflebench.record.run import Provider
from trufflebench.sources.downloads import sha256_of
from trufflebench.sources.models import folder_sha256, obtain_hub_model, snapshot_of_model
from trufflebench.subjects.command.definition import Definition, Tool
from trufflebench.subjects.command.options import ToolModel
from trufflebench.subjects.command.placeholders import names_in
from trufflebench.subjects.options import ArmConfig
from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.support.fields import expand_variables, resolve_path


class Supplies(Record):
    """What a pass is given besides the arm's record."""

    script: str | None  # in base64
    models: dict[str, Path]


class Needs:
    """The adapter's Requirements."""

    runtime: Provider | None = None  # it brings its own libraries
    has_own_runtime = True
    checks_card = False
    pinned_models: Sequence[str] = ()

    def __init__(self, arm: ArmConfig, tool: Tool | None) -> None:
        self._arm, self._tool, self.provider = arm, tool, arm.provider
        self._gpu: str | None = None
        self._folders: dict[str, Path] = {}
        self._origins: dict[str, int | str] = {}
        used = {*(tool.definition.uses() if tool else ()), *names_in(arm.args)}
        self.takes_budget = "budget" in used
        for name, model in self._models().items():
            if model.path and not self._own_folder(model.path).is_dir():
                folder = self._own_folder(model.path)
                raise InputError(f"models.{name}: {folder} is not a directory. Correct the path.")

    @property
    def gpus(self) -> list[str]:
        return [self._gpu] if self._gpu else []

    @property
    def model_folders(self) -> list[Path]:
        return list(self._folders.values())

    def choose_cards(self, uuid_of: Callable[[str | None], str]) -> None:
        self._gpu = uuid_of(expand_variables(self._arm.gpu or "") or None)

    def use_bare_host(self) -> None:
        if self._tool:
            present_debian_packages(self._tool.packages().apt)
            self._origins |= _host_programs(self._tool.definition)

    def use_image(self) -> None:
        """Its packages are installed with its build."""

    def use_models(self, pinned: Mapping[str, Path]) -> None:
        for name, model in self._models().items():
            try:
                if model.path:
                    self._folders[name] = snapshot_of_model(self._own_folder(model.path))
                else:
                    with progress.needed_for(f"the {name} of the build {self._arm.build}"):
                        self._folders[name], commit = obtain_hub_model(model.on_hub())
                    self._origins[f"models.{name}"] = f"{model.repository}@{commit}"
            except InputError as error:
                raise InputError(f"builds.{self._arm.build}.models.{name}: {error}") from error

    def recorded(self, *, on_bare_host: bool) -> dict[str, Any]:
        return {
            "semantic": False,
            "rerank": False,
            "provider": self.provider,
            "gpu_uuid": self._gpu,
            "rerank_gpu_uuid": None,
            "models": {name: folder_sha256(it) for name, it in self._folders.items()},
            "settings": self._origins,
            "stand_ins": self._tool.stand_ins() if self._tool else {},
        }

    def settings(self) -> JsonValue:
        script = self._tool and self._tool.script()
        encoded = base64.b64encode(script).decode() if script else None
        return Supplies(script=encoded, models=self._folders).model_dump(mode="json")

    def _models(self) -> dict[str, ToolModel]:
        return (self._tool and self._tool.definition.models) or {}

    def _own_folder(self, written: str) -> Path:
        assert self._tool
        return resolve_path(written, self._tool.config_path)


def _host_programs(definition: Definition) -> dict[str, str]:
    """The hashes of the programs and scripts that its commands name, since no image pins them."""
    install, files = definition.install, []
    for words in filter(None, (definition.index, definition.search, definition.server)):
        if not (install and (install.pip or install.lock)):  # those come first on PATH
            files.append(shutil.which(words[0]) or "")
        files += [it for at, it in enumerate(words) if at < 2 or os.access(it, os.X_OK)]
    readable = (Path(it) for it in files if os.path.isabs(it) and os.access(it, os.R_OK))
    return {f"host.{it.name}": sha256_of(it) for it in readable if it.is_file()}
