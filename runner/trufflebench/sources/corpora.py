"""Turning a corpus's entry in the config into a directory: its own, an export or an archive's."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import field_validator, model_validator

from trufflebench.sources import git
from trufflebench.sources.archives import unpacked_archive, unpacked_directory
from trufflebench.sources.cache_entries import is_intact
from trufflebench.sources.downloads import (
    check_sha256,
    download,
    download_release,
    without_credentials,
)
from trufflebench.sources.git_revisions import resolve_commit
from trufflebench.support.documents import quoted
from trufflebench.support.errors import InputError
from trufflebench.support.fields import (
    Sha256,
    TableOrText,
    Text,
    check_kind,
    expand_variables,
    is_url,
    resolve_path,
)


class CorpusConfig(TableOrText):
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


def obtain_corpus(
    entry: CorpusConfig,
    written_in: Path,
    manifest_revision: str | None,
    subfolder: str | None = None,
) -> Corpus:
    whole = _obtain_whole(entry, written_in, manifest_revision)
    if subfolder is None:
        return whole
    root = whole.root / subfolder
    if not os.path.isdir(root) or Path(os.path.realpath(root)) != whole.root.resolve() / subfolder:
        raise InputError(
            f"{whole.root} has no folder {subfolder}, which the manifest searches. "
            "Name the repository's root, at the manifest's revision."
        )
    return Corpus(root, whole.commit)


def _obtain_whole(entry: CorpusConfig, written_in: Path, manifest_revision: str | None) -> Corpus:
    if entry.source:
        source = locate_source(entry.source, written_in)
        commit = resolve_commit(source, _revision(entry, manifest_revision))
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
        commit = resolve_commit(source, revision)
        return None if is_intact(git.export_directory(commit)) else f"export {commit.id[:12]}"
    if not entry.sha256 or is_intact(unpacked_directory(entry.sha256)):
        return None
    origin = entry.package or locate_source(entry.archive or "", written_in)
    if isinstance(origin, str):
        return f"download {without_credentials(origin)}"
    return f"unpack {_checked_archive(entry, entry.sha256, written_in)}"


def locate_source(text: str, written_in: Path) -> Path | str:
    """A URL as a string, or else a local path."""
    expanded = expand_variables(text)
    return expanded if is_url(expanded) else resolve_path(text, written_in)


def located(entry: CorpusConfig, written_in: Path) -> dict[str, Any]:
    """The entry as a record keeps it: each path in full, and no URL with its credentials."""
    written = entry.model_dump(exclude_none=True)
    places = written.keys() & {"path", "archive", "source"}
    return written | {
        key: without_credentials(str(locate_source(written[key], written_in))) for key in places
    }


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
