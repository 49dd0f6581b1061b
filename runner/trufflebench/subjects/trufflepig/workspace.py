"""trufflepig's workspace file: read for its members, and written afresh for each sandbox."""

from collections.abc import Mapping
from pathlib import Path

import tomli_w
from pydantic import Field

from trufflebench.support.documents import parse_toml, read_bytes, salvage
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
