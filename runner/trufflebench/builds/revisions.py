"""What a source build compiles: one commit, or a snapshot of a checkout with its edits."""

import hashlib
import os
import shutil
import stat
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from trufflebench.sources.downloads import sha256_of, without_credentials
from trufflebench.sources.git import Commit, export_commit, git, resolve_commit
from trufflebench.sources.seals import kept_directory
from trufflebench.sources.tree import make_world_readable
from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.support.locations import cache_directory

WORKTREE = "worktree"


@dataclass(frozen=True)
class SourceRevision:
    repository: Path
    commit: str  # for a worktree, the commit that is checked out
    worktree_sha256: str | None

    def __str__(self) -> str:
        if self.worktree_sha256:
            return f"worktree {self.worktree_sha256[:12]}"
        return f"commit {self.commit[:12]}"

    def export(self) -> Path:
        """A directory of the cache that holds exactly these files."""
        if self.worktree_sha256:
            return _snapshot(self.repository, self.worktree_sha256)
        return export_commit(Commit(self.repository, self.commit))


def resolve_source(source: Path | str, revision: str) -> SourceRevision:
    """Fix what `revision` means now, so that later commits and edits do not reach this run."""
    if isinstance(source, Path):
        source = source.resolve()
    if revision == WORKTREE:
        return _resolve_worktree(source)
    commit = resolve_commit(source, revision)
    if isinstance(source, Path) and _has_edits(source):
        progress.log.warning(
            '%s has uncommitted changes, which the build of %s ignores. Set revision = "%s" to '
            "build them.",
            source,
            revision,
            WORKTREE,
        )
    return SourceRevision(commit.repository, commit.id, None)


def _has_edits(checkout: Path) -> bool:
    status = ("status", "--porcelain", "--untracked-files=normal")
    return bool(git(checkout, *status, check=False))  # a bare repository has none


def _resolve_worktree(source: Path | str) -> SourceRevision:
    if isinstance(source, str) or not (source / ".git").exists():
        raise InputError(
            f'revision = "{WORKTREE}" needs the root of a local checkout, which '
            f"{without_credentials(str(source))} is not. Name one, or a branch, tag or commit."
        )
    head = resolve_commit(source, "HEAD")
    try:
        sha256 = _hash_files(source, _file_names(source))
    except OSError as error:
        raise _unreadable(source, error) from error
    _snapshot(source, sha256)
    return SourceRevision(source, head.id, sha256)


def _snapshot(checkout: Path, sha256: str) -> Path:
    entry = cache_directory("worktrees") / sha256
    return kept_directory(entry, partial(_copy, checkout, sha256), f"copy {checkout}")


def _copy(checkout: Path, sha256: str, snapshot: Path) -> None:
    names = _file_names(checkout)
    try:
        for name in names:
            (snapshot / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(checkout / name, snapshot / name, follow_symlinks=False)
    except OSError as error:
        raise _unreadable(checkout, error) from error
    make_world_readable(snapshot)
    if _hash_files(snapshot, names) != sha256:
        raise InputError(f"{checkout} changed while it was being copied. Try again.")


def _unreadable(checkout: Path, error: OSError) -> InputError:
    return InputError(
        f"cannot copy the files of {checkout} ({error}). Make them readable, or ignore them."
    )


def _file_names(checkout: Path) -> list[str]:
    """Tracked and unignored files and links, less deleted ones and submodules."""
    listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    names = set((git(checkout, *listing) or "").split("\0"))
    return sorted(name for name in names if _is_own_file(checkout / name))


def _is_own_file(path: Path) -> bool:
    # Git still lists a tracked file after its directory has been replaced by a link.
    return (path.is_symlink() or path.is_file()) and path.parent.resolve() == path.parent


def _hash_files(root: Path, names: list[str]) -> str:
    entries = [(name, *_describe(root / name)) for name in names]
    return hashlib.sha256(ascii(entries).encode()).hexdigest()


def _describe(path: Path) -> tuple[str, str]:
    if path.is_symlink():
        return "link", os.readlink(path)
    kind = "program" if path.stat().st_mode & stat.S_IXUSR else "file"
    return kind, sha256_of(path)
