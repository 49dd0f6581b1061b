"""Turning a corpus's entry in the config into a directory."""

from dataclasses import dataclass
from pathlib import Path

from trufflebench.errors import InputError
from trufflebench.formats.config import CorpusConfig
from trufflebench.formats.fields import expand_variables, resolve_path
from trufflebench.sources import git
from trufflebench.sources.archives import unpacked_archive
from trufflebench.sources.downloads import check_sha256, download, download_release


@dataclass(frozen=True)
class Corpus:
    root: Path
    commit: str | None = None


def obtain_corpus(entry: CorpusConfig, written_in: Path, manifest_revision: str | None) -> Corpus:
    if entry.source and entry.revision:
        revision = manifest_revision if entry.revision == "manifest" else entry.revision
        if revision is None:
            raise InputError("the manifest has no revision for this corpus. Name one here.")
        commit = git.resolve_commit(
            locate_source(entry.source, written_in), expand_variables(revision)
        )
        return Corpus(git.export_commit(commit), commit.id)
    if sha256 := entry.sha256:
        return Corpus(unpacked_archive(sha256, lambda: _checked_archive(entry, sha256, written_in)))
    root = resolve_path(entry.path or "", written_in)
    if not root.is_dir():
        raise InputError(
            f"{root} is not a directory. Correct the path, or choose other tasks with --task."
        )
    return Corpus(root, git.checked_out_commit(root))


def locate_source(text: str, written_in: Path) -> Path | str:
    """A URL as a string, or else a local path."""
    expanded = expand_variables(text)
    return expanded if git.is_url(expanded) else resolve_path(text, written_in)


def _checked_archive(entry: CorpusConfig, sha256: str, written_in: Path) -> Path:
    if entry.package:
        project, version = entry.package.split("==")
        return download_release(project, version, "sdist", sha256)
    archive = locate_source(entry.archive or "", written_in)
    if isinstance(archive, str):
        return download(archive, sha256)
    if not archive.is_file():
        raise InputError(f"{archive} is not a file. Correct the path.")
    check_sha256(archive, sha256, str(archive))
    return archive
