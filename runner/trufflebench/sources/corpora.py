"""Turning a corpus's entry in the config into a directory."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import field_validator, model_validator

from trufflebench.sources import git
from trufflebench.sources.archives import unpacked_archive
from trufflebench.sources.downloads import (
    check_sha256,
    download,
    download_release,
    without_credentials,
)
from trufflebench.sources.seals import is_intact
from trufflebench.support.documents import quoted
from trufflebench.support.errors import InputError
from trufflebench.support.fields import (
    Sha256,
    Table,
    Text,
    check_kind,
    expand_variables,
    is_url,
    resolve_path,
)
from trufflebench.support.locations import cache_directory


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
        check_kind(
            self,
            {"path": (), "archive": ("sha256",), "package": ("sha256",), "source": ("revision",)},
            ["in_place"] if self.path else [],
        )
        return self


@dataclass(frozen=True)
class Corpus:
    root: Path
    commit: str | None = None


def obtain_corpus(entry: CorpusConfig, written_in: Path, manifest_revision: str | None) -> Corpus:
    if entry.source:
        source = locate_source(entry.source, written_in)
        commit = git.resolve_commit(source, _revision(entry, manifest_revision))
        return Corpus(git.export_commit(commit), commit.id)
    if sha256 := entry.sha256:
        return Corpus(unpacked_archive(sha256, lambda: _checked_archive(entry, sha256, written_in)))
    root = resolve_path(entry.path or "", written_in)
    if not os.path.isdir(root):
        raise InputError(
            f"{root} is not a directory. Correct the path, or choose other tasks with --task."
        )
    return Corpus(root, git.checked_out_commit(root))


def pending_work(
    entry: CorpusConfig, written_in: Path, manifest_revision: str | None
) -> str | None:
    """What `obtain_corpus` would have to fetch or write. Local inputs are checked now."""
    if entry.source:
        source = locate_source(entry.source, written_in)
        revision = _revision(entry, manifest_revision)
        if isinstance(source, str):
            return f"look up {revision} at {without_credentials(source)}"
        commit = git.resolve_commit(source, revision)
        return None if is_intact(git.export_directory(commit)) else f"export {commit.id[:12]}"
    if not entry.sha256 or is_intact(cache_directory("archives") / entry.sha256):
        return None
    origin = entry.package or locate_source(entry.archive or "", written_in)
    if isinstance(origin, str):
        return f"download {without_credentials(origin)}"
    return f"unpack {_checked_archive(entry, entry.sha256, written_in)}"


def locate_source(text: str, written_in: Path) -> Path | str:
    """A URL as a string, or else a local path."""
    expanded = expand_variables(text)
    return expanded if is_url(expanded) else resolve_path(text, written_in)


def _revision(entry: CorpusConfig, manifest_revision: str | None) -> str:
    written = expand_variables(entry.revision or "")
    revision = manifest_revision if written == "manifest" else written
    if not revision:
        raise InputError("neither the manifest nor this entry gives a revision. Name one here.")
    return revision


def _checked_archive(entry: CorpusConfig, sha256: str, written_in: Path) -> Path:
    if entry.package:
        project, version = entry.package.split("==")
        return download_release(project, version, "sdist", sha256)
    archive = locate_source(entry.archive or "", written_in)
    if isinstance(archive, str):
        return download(archive, sha256)
    if not os.path.isfile(archive):
        raise InputError(f"{archive} is not a file. Correct the path.")
    check_sha256(archive, sha256, str(archive))
    return archive
