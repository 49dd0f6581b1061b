"""What a source build compiles: one commit, or a snapshot of a checkout with its edits."""

import hashlib
import os
import shutil
import stat
from dataclasses import dataclass
from pathlib import Path

from trufflebench import progress
from trufflebench.errors import InputError
from trufflebench.locations import cache_directory, staged_directory
from trufflebench.sources.downloads import sha256_of, without_credentials
from trufflebench.sources.git import Commit, export_commit, git, resolve_commit
from trufflebench.sources.tree import make_world_readable

WORKTREE = "worktree"

_NO_MONITOR = ("-c", "core.fsmonitor=false")  # it would start a daemon in the checkout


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
            return _snapshot_directory(self.worktree_sha256)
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
    return bool(git(checkout, *_NO_MONITOR, *status, check=False))  # a bare repository has none


def _resolve_worktree(source: Path | str) -> SourceRevision:
    if isinstance(source, str) or not (source / ".git").exists():
        raise InputError(
            f'revision = "{WORKTREE}" needs the root of a local checkout, which '
            f"{without_credentials(str(source))} is not. Name one, or a branch, tag or commit."
        )
    head = resolve_commit(source, "HEAD")
    try:
        return SourceRevision(source, head.id, _take_snapshot(source))
    except OSError as error:
        raise InputError(
            f"cannot copy the files of {source} ({error}). Make them readable, or ignore them."
        ) from error


def _take_snapshot(checkout: Path) -> str:
    names = _file_names(checkout)
    sha256 = _hash_files(checkout, names)
    if not _snapshot_directory(sha256).is_dir():
        with staged_directory(_snapshot_directory(sha256)) as snapshot:
            for name in names:
                (snapshot / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(checkout / name, snapshot / name, follow_symlinks=False)
            make_world_readable(snapshot)
            if _hash_files(snapshot, names) != sha256:
                raise InputError(f"{checkout} changed while it was being copied. Try again.")
    return sha256


def _snapshot_directory(sha256: str) -> Path:
    return cache_directory("worktrees") / sha256


def _file_names(checkout: Path) -> list[str]:
    """Tracked and unignored files and links, less deleted ones and submodules."""
    listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    names = set((git(checkout, *_NO_MONITOR, *listing) or "").split("\0"))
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
