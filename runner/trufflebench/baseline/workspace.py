"""The roots that a call can reach: a workspace's members, or a single root."""

import os
import tomllib
from pathlib import Path
from typing import NamedTuple

from trufflebench.baseline.arguments import ParsedCall
from trufflebench.baseline.errors import CallError
from trufflebench.support.paths import encode_path


class Member(NamedTuple):
    name: str
    root: Path


class OpenWorkspace(NamedTuple):
    """A single root is a workspace with no name and one member."""

    name: str | None
    members: list[Member]  # home first, the rest by name
    home: Member | None

    def member(self, name: str) -> Member:
        for member in self.members:
            if member.name == name:
                return member
        known = ", ".join(member.name for member in self.members)
        raise CallError("invalid_member", f"no member is named {name}; there are {known}")

    def member_or_home(self, name: str | None) -> Member:
        if name is not None:
            return self.member(name)
        if self.home is None:
            raise CallError("invalid_member", "--root lies in no member; pass --member")
        return self.home

    def origin(self, member: Member) -> dict[str, str]:
        """The keys by which a reply names its member. A single root's replies have none."""
        if self.name is None:
            return {}
        repository = encode_path(os.fsencode(member.root))
        return {"workspace": self.name, "member": member.name, "repository": repository}


def open_workspace(call: ParsedCall) -> OpenWorkspace:
    if call.workspace_file is None:
        name, members = None, [Member("root", call.root)]
    else:
        name, members = _read_workspace_file(call.workspace_file)
    for member in members:
        if call.cache.is_relative_to(member.root):
            raise CallError("invalid_cache", f"--cache lies inside {member.root}; move it out")
    home = next((member for member in members if call.root.is_relative_to(member.root)), None)
    return OpenWorkspace(
        name, sorted(members, key=lambda member: (member != home, member.name)), home
    )


def _read_workspace_file(file: Path) -> tuple[str, list[Member]]:
    try:
        document = tomllib.loads(file.read_text("utf-8"))
        members = [
            Member(name, (file.parent / os.path.expanduser(table["path"])).resolve())
            for name, table in document["members"].items()
        ]
        return str(document["workspace"]["name"]), members
    except (OSError, ValueError) as error:
        raise CallError("invalid_workspace", f"{file}: {error}") from error
    except (AttributeError, KeyError, TypeError) as error:
        text = f"{file} needs a name in [workspace] and a path in each [members.NAME]"
        raise CallError("invalid_workspace", text) from error
