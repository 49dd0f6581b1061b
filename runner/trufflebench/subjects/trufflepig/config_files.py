"""trufflepig's workspace and inference files: read from the user, and written for each sandbox."""

from collections.abc import Mapping
from pathlib import Path

import tomli_w
from pydantic import Field, PositiveInt

from trufflebench.record.run import Provider
from trufflebench.support.documents import parse_toml, read_bytes, salvage, validate
from trufflebench.support.errors import Problems
from trufflebench.support.fields import Name, Table, Text


class _Header(Table):
    name: Text = "bench"
    members: list[str] | None = None


class _Member(Table):
    path: Text


class _Semantic(Table):
    enabled: bool = False
    rerank: bool = False


class _Output(Table):
    budget: int = 600


class _WorkspaceFile(Table):
    workspace: _Header = _Header()
    members: dict[Name, _Member] = Field(min_length=1)
    # These are accepted but ignored, since an arm's lanes and budgets come from the config.
    semantic: _Semantic = _Semantic()
    output: _Output = _Output()


def load_members(path: Path, problems: Problems) -> dict[str, tuple[str, str]] | None:
    data = parse_toml(path, read_bytes(path))
    workspace = salvage(_WorkspaceFile, data, path, problems)
    listed = workspace.workspace.members if workspace else None
    if listed is not None and sorted(listed) != sorted(data["members"]):
        message = "differs from the [members.NAME] tables. List each exactly once."
        problems.add(path, "workspace.members", message)
    if workspace is None:
        return None
    return {name: (it.path, f"members.{name}.path") for name, it in workspace.members.items()}


def render_workspace(roots: Mapping[str, str]) -> str:
    """Only the keys that every generation of trufflepig accepts."""
    members = {name: {"path": root} for name, root in roots.items()}
    return tomli_w.dumps({"workspace": {"name": "bench"}, "members": members})


class InferenceSettings(Table):
    provider: Provider = "cpu"
    gpu_uuid: Text | None = None
    model_dir: Text | None = None
    runtime_library: Text | None = None
    cuda_preload_library: Text | None = None
    arena_bytes: PositiveInt | None = None
    rerank_model_dir: Text | None = None
    rerank_gpu_uuid: Text | None = None
    idle_unload_seconds: PositiveInt | None = None

    @property
    def gpus(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (self.gpu_uuid, self.rerank_gpu_uuid))))


def load_inference(path: Path) -> InferenceSettings:
    return validate(InferenceSettings, parse_toml(path, read_bytes(path)), path)


def render_inference(settings: InferenceSettings) -> str:
    """Only the keys that are set, since an older build refuses those that it does not know."""
    return tomli_w.dumps(settings.model_dump(exclude_none=True))
