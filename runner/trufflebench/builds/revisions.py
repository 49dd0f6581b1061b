"""What a source build compiles: one commit, or a snapshot of a checkout with its edits."""

from dataclasses import dataclass
from pathlib import Path

from trufflebench.sources.cache_entries import is_intact
from trufflebench.sources.downloads import without_credentials
from trufflebench.sources.git import Commit, export_commit, git
from trufflebench.sources.git_revisions import resolve_commit
from trufflebench.sources.snapshots import Snapshot, SnapshotStore
from trufflebench.support import progress
from trufflebench.support.errors import InputError

WORKTREE = "worktree"


@dataclass(frozen=True)
class SourceRevision:
    repository: Path
    commit: str  # for a worktree, the commit that is checked out
    worktree: Snapshot | None

    @property
    def worktree_sha256(self) -> str | None:
        return self.worktree.digest if self.worktree else None

    def __str__(self) -> str:
        if self.worktree:
            return f"worktree {self.worktree.digest[:12]}"
        return f"commit {self.commit[:12]}"

    def export(self) -> Path:
        """A directory of the cache that holds exactly these files."""
        if self.worktree is None:
            return export_commit(Commit(self.repository, self.commit))
        if not is_intact(self.worktree.root):
            raise InputError(f"the cache's copy of {self.repository} was changed. Try again.")
        return self.worktree.root


def resolve_source(source: Path | str, revision: str) -> SourceRevision:
    """Fix what `revision` means now, so that later commits and edits do not reach this run."""
    if isinstance(source, Path):
        source = source.resolve()
    if revision == WORKTREE:
        return _resolve_worktree(source)
    commit = resolve_commit(source, revision)
    return SourceRevision(commit.repository, commit.id, None)


def warn_of_edits(source: Path | str, revision: str) -> None:
    status = ("status", "--porcelain", "--untracked-files=normal")
    # A bare repository has no status.
    if revision != WORKTREE and isinstance(source, Path) and git(source, *status, check=False):
        progress.log.warning(
            '%s has uncommitted changes, which the build of %s ignores. Set revision = "%s" to '
            "build them.",
            *(source, revision, WORKTREE),
        )


def _resolve_worktree(source: Path | str) -> SourceRevision:
    if isinstance(source, str) or not (source / ".git").exists():
        raise InputError(
            f'revision = "{WORKTREE}" needs the root of a local checkout, which '
            f"{without_credentials(str(source))} is not. Name one, or a branch, tag or commit."
        )
    head = resolve_commit(source, "HEAD")
    tracked_or_unignored = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    paths = set((git(source, *tracked_or_unignored) or "").split("\0"))
    # No corpus can have this name, so the build's snapshots never push out those of a corpus.
    snapshot = SnapshotStore(source, "a build").take(sorted(paths - {""}))
    return SourceRevision(source, head.id, snapshot)
