"""What a pass mounts of a corpus: a snapshot, or on request the directory itself."""

import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field, InstanceOf

from trufflebench.passes.spec import MountedCorpus, Watch
from trufflebench.sources.cache_entries import stamp_of
from trufflebench.sources.contents import checkout_stamp, fingerprint
from trufflebench.sources.corpora import CorpusConfig
from trufflebench.sources.listing import (
    ABSENT,
    IGNORED,
    LEAVING,
    UNTRACKED,
    Listing,
    list_directory,
    list_unpacked,
)
from trufflebench.sources.snapshots import SnapshotStore
from trufflebench.sources.tree import stats_below
from trufflebench.sources.walk import IndexRules
from trufflebench.support import progress
from trufflebench.support.documents import some
from trufflebench.support.errors import InputError
from trufflebench.tasks.task import Task
from trufflebench.tasks.task_files import task_files

_HOLDS_TASKS = "holding the tasks, or earlier results"


class FrozenCorpus(MountedCorpus):
    listing: InstanceOf[Listing] = Field(default_factory=Listing, exclude=True)

    def why_unfindable(self, path: str, rules: IndexRules | None) -> str | None:
        """For a file that is there. Without rules, only what holds for any tool."""
        file = self.root.resolve() / path
        if file.resolve() != file:
            return "its path leads through a link"
        if rules and path not in self.fingerprint.files:
            return "an ignore file lists it, or its folder is never indexed"
        if rules and not rules.reads(file.read_bytes()):
            return f"it is binary, UTF-16 or over {rules.largest_bytes >> 20} MiB"
        return None

    def why_it_lacks(self, path: str) -> str:
        """Why a file of the original directory is not in the snapshot, and what to do."""
        why = self.listing.why_left_out(path)
        if why is None:  # the snapshot is the one that a resumed run began with
            return "was not in the run's snapshot. Start a new run to bring it in"
        if why == LEAVING:
            return "is a link that leaves the corpus. Label the file in a corpus that holds it"
        fix = {
            UNTRACKED: "`git add` it (with -f if it is ignored)",
            IGNORED: "Stop ignoring it",
        }.get(why, "Move or rename it")
        return (
            f"is left out of the snapshot with the files {why}. "
            f"{fix}, or give its corpus in_place = true"
        )


@dataclass(frozen=True)
class Hidden:
    """What no arm may see."""

    tasks: Sequence[Task]
    files: Collection[Path]
    folders: Collection[Path]
    results: Path | None = None  # where the run's own folder is about to be made

    def among(self, root: Path, paths: Collection[str]) -> list[str]:
        named = {str(it.relative_to(root)) for it in self.files if it.is_relative_to(root)}
        return sorted({*named.intersection(paths), *task_files(root, paths, self.tasks)})


def in_place(name: str, root: Path, hidden: Hidden, indexed: IndexRules) -> FrozenCorpus:
    problem = (
        f"{name} changed while it was mounted in place. Restore it and use --resume, "
        "or remove in_place."
    )
    try:
        stamp = checkout_stamp(root, indexed.pruned_names)
        paths = [path for path, _ in stats_below(root, indexed.pruned_names)]
    except OSError as error:
        raise InputError(
            f"{error.filename} cannot be read ({error.strerror}). "
            "Run as its owner or a member of its group."
        ) from error
    state = fingerprint(root, indexed)
    exposed = [
        str(it) for it in (*hidden.folders, hidden.results) if it and it.is_relative_to(root)
    ]
    if exposed := exposed + [str(root / it) for it in hidden.among(root, paths)]:
        raise InputError(
            f"is mounted in place, so every arm would see {some(exposed)}. Remove in_place, or "
            "move that elsewhere: --out and TRUFFLEBENCH_CACHE move the results and the cache."
        )
    watch = Watch(root=root, stamp=stamp, problem=problem, fingerprint=state.digest)
    return FrozenCorpus(name=name, root=root, fingerprint=state, snapshot=None, watch=watch)


def snapshot_of(
    name: str,
    root: Path,
    entry: CorpusConfig,
    hidden: Hidden,
    indexed: IndexRules,
    wanted: str | None,
    corpus: str | None = None,
) -> FrozenCorpus:
    """`wanted` is the snapshot that a run began with. If it is gone, a new one may equal it."""
    origin, listing = SnapshotStore(root, corpus or name), Listing()
    snapshot = origin.find(wanted) if wanted else None
    if snapshot is None:
        listing = _list(root, entry, hidden)
        snapshot = origin.take(listing.paths)
        for path in (it for it in listing.paths if it not in snapshot.contents):
            if os.path.islink(root / path):
                listing.left_out[path] = LEAVING
            elif not os.path.lexists(root / path):
                listing.left_out[path] = ABSENT
        _say_what_is_left_out(name, listing)
    state = fingerprint(snapshot.root, indexed, snapshot.contents)
    return FrozenCorpus(
        name=name,
        root=snapshot.root,
        fingerprint=state,
        snapshot=snapshot.digest,
        watch=watch_of(name, snapshot.root),
        listing=Listing(left_out=listing.left_out),
    )


def watch_of(name: str, snapshot: Path) -> Watch:
    """For a snapshot that has just been found intact."""
    return Watch.of_cache_entry(snapshot, f"the snapshot of {name}", stamp_of(snapshot))


def _list(root: Path, entry: CorpusConfig, hidden: Hidden) -> Listing:
    try:
        if entry.path:
            listing = list_directory(root, hidden.folders)
        else:  # a commit's files are tracked, and a package's are public
            listing = list_unpacked(root, keep_secrets=not entry.archive)
    except OSError as error:
        raise InputError(
            f"{error.filename} cannot be read ({error.strerror}). "
            "Run as its owner or a member of its group, or move it away."
        ) from error
    listing.leave_out(hidden.among(root, listing.paths), _HOLDS_TASKS)
    return listing


def _say_what_is_left_out(name: str, listing: Listing) -> None:
    by_reason = defaultdict(list)
    for path, why in listing.left_out.items():
        by_reason[why].append(path)
    for why, paths in by_reason.items():
        folders = sum(path.endswith("/") for path in paths)
        counts = {"file": len(paths) - folders, "folder": folders}
        how_many = " and ".join(f"{n:,} {kind}{'s' * (n > 1)}" for kind, n in counts.items() if n)
        named = ", ".join(paths) if why == _HOLDS_TASKS and len(paths) <= 20 else some(paths)
        progress.log.info("%s: left out %s %s: %s", name, how_many, why, named)
