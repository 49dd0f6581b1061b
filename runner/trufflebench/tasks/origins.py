"""Where a corpus came from, as a manifest records it."""

import os
from dataclasses import dataclass
from pathlib import Path

from trufflebench.sources import git
from trufflebench.sources.corpora import CorpusConfig, locate_source, obtain_corpus
from trufflebench.sources.downloads import without_credentials
from trufflebench.sources.git_revisions import resolve_commit, resolve_with_history
from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.support.fields import as_written, is_url, resolve_path

UNVERSIONED = "unversioned"
COMMAND_LINE = Path("(command line)")  # paths written in it are relative to the working directory


@dataclass(frozen=True)
class CorpusOrigin:
    """A corpus's revision, and the entry that gives its files."""

    revision: str
    entry: CorpusConfig
    written_in: Path

    def source_entry(self, manifest: Path) -> dict[str, str]:
        """The entry as `manifest` must spell it, since paths are relative to their file."""
        entry: dict[str, str] = self.entry.model_dump(exclude_none=True)
        for key in entry.keys() & {"path", "source", "archive"}:
            if is_url(entry[key]):
                entry[key] = without_credentials(entry[key])
            elif not entry[key].startswith(("/", "~", "${")):
                path = resolve_path(entry[key], self.written_in)
                way = as_written(os.path.relpath(path, manifest.parent.resolve()))
                entry[key] = f"./{way}" if is_url(way) or way.startswith("~") else way
        return entry

    def manifest_root(self, manifest: Path) -> str:
        """The checkout, or else the directory that unpacking or cloning would make."""
        if self.entry.package:
            project, version = self.entry.package.split("==")
            return f"{project.replace('-', '_')}-{version}"
        entry = self.source_entry(manifest)
        location = entry.get("path") or entry.get("source") or entry["archive"]
        if not (self.entry.archive or is_url(location)):
            return location
        name = location.rstrip("/").rpartition("/")[2]
        return name.partition(".tar")[0].removesuffix(".zip").removesuffix(".git") or name


@dataclass(frozen=True)
class ObtainedOrigin(CorpusOrigin):
    root: Path


def obtain_origin(entry: CorpusConfig, written_in: Path) -> ObtainedOrigin:
    corpus = obtain_corpus(entry, written_in, None)
    if corpus.commit:
        pinned = CorpusConfig(source=entry.source or entry.path, revision=corpus.commit)
        return ObtainedOrigin(corpus.commit, pinned, written_in, corpus.root)
    if entry.package:
        revision = entry.package.replace("==", "-")
    elif entry.sha256:
        revision = f"sha256:{entry.sha256}"
    else:
        checkout = _tracking_checkout(corpus.root)
        revision = (checkout and git.checked_out_commit(checkout)) or UNVERSIONED
    return ObtainedOrigin(revision, entry, written_in, corpus.root)


def origin_at(origin: CorpusOrigin, revision: str) -> ObtainedOrigin:
    """An export of the same corpus at some revision of its repository."""
    location = origin.entry.source or origin.entry.path
    if location is None:
        raise InputError("it comes from an archive, which has no other revision.")
    root = locate_source(location, origin.written_in)
    if isinstance(root, Path) and (checkout := _tracking_checkout(root)) and checkout != root:
        commit = resolve_commit(checkout, revision)
        export = git.export_commit(commit) / root.relative_to(checkout)
        if not export.is_dir():
            raise InputError(f"{revision} has no {root.relative_to(checkout)}. Name another.")
        return ObtainedOrigin(commit.id, origin.entry, origin.written_in, export)
    return obtain_origin(CorpusConfig(source=location, revision=revision), origin.written_in)


def commits_in(origin: ObtainedOrigin, base: str) -> set[str] | None:
    """The origin's commit and its ancestors. None if any that came after `base` may be missing."""
    location = origin.entry.source or origin.entry.path
    if location is None or origin.revision == UNVERSIONED:
        return None
    source = locate_source(location, origin.written_in)
    if isinstance(source, Path):
        source = _tracking_checkout(source) or source
    repository = resolve_with_history(source, origin.revision).repository
    if git.is_shallow(repository):  # there, the oldest commit looks like a root commit
        later = ("--max-parents=0", "--end-of-options", f"{base}..{origin.revision}")
        if git.git(repository, "rev-list", *later, check=False) != "":
            return None
    return set((git.git(repository, "rev-list", origin.revision, "--") or "").split())


def check_committed(origin: ObtainedOrigin, path: str) -> None:
    """A manifest names a commit, so a labelled file must be as that commit has it."""
    checkout = _tracking_checkout(origin.root)
    if checkout is None:
        return
    file = origin.root / path
    if (inner := git.enclosing_checkout(file.parent)) != checkout:
        raise InputError(
            f"{path} lies in the submodule {inner}, whose files the commit does not hold. "
            "Give the submodule a corpus of its own."
        )
    name = str(file.relative_to(checkout))
    committed = git.git(checkout, "rev-parse", "--verify", "--quiet", f"HEAD:{name}", check=False)
    if committed == git.git(checkout, "hash-object", "--no-filters", "--", name):
        return
    if committed != git.git(checkout, "hash-object", "--", name):
        raise InputError(
            f"{path} has uncommitted changes. Commit or stash them, "
            "or give the corpus as a source and a revision."
        )
    progress.log.warning(
        "git converted %s on checkout (to CRLF, most likely), so its labels fit only checkouts "
        "with the same settings",
        path,
    )


def _tracking_checkout(root: Path) -> Path | None:
    """A directory that merely lies in a checkout, ignored or untracked, has no revision."""
    checkout = git.enclosing_checkout(root)
    if checkout is None or checkout == root:
        return checkout
    inside = f"HEAD:{root.relative_to(checkout)}"
    tracked = git.git(checkout, "rev-parse", "--verify", "--quiet", inside, check=False)
    return checkout if tracked else None
