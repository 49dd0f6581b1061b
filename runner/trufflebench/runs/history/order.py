"""The order of a history's runs: that of their commits, or else that of their starts."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from trufflebench.record.run import RunRecord
from trufflebench.sources import git
from trufflebench.sources.corpora import locate_source
from trufflebench.sources.git_revisions import resolve_with_history
from trufflebench.support import progress
from trufflebench.support.errors import InputError


class Order(NamedTuple):
    places: list[int]  # of the runs as they were given, from the oldest
    commits: list[str | None]  # as they were given, of the build that moves
    is_by_commit: bool = False
    note: str | None = None


def start_of(run: RunRecord) -> datetime:
    try:
        return datetime.fromisoformat(run.started_at).astimezone(UTC)
    except (ValueError, OverflowError) as error:
        raise InputError(f"{run.started_at!r} is not a time. Restore the file.") from error


def order_of(runs: Sequence[RunRecord]) -> Order:
    by_time = sorted(range(len(runs)), key=lambda it: start_of(runs[it]))
    builds = [{it.build.name: it.build.commit for it in run.arms.values()} for run in runs]
    # A pinned build may be moved to a new release now and then, so follow the one that moves most.
    counts = {name: len({it.get(name) for it in builds} - {None}) for name in builds[by_time[-1]]}
    if counts[name := max(counts, key=counts.__getitem__)] < 2:
        return Order(by_time, [None] * len(runs))
    commits = [it.get(name) for it in builds]
    try:
        if None in commits:
            raise InputError(f"some have no commit of the build {name}")
        line = _oldest_first(runs[by_time[-1]], name, [it for it in commits if it])
    except InputError as error:
        return Order(by_time, commits, note=f"The runs are in order of time, since {error}")
    return Order(sorted(by_time, key=lambda it: line[commits[it] or ""]), commits, True)


@progress.needed_for("putting the runs in the order of their commits")
def _oldest_first(newest: RunRecord, build: str, commits: list[str]) -> dict[str, int]:
    """A commit's date will not do, since a rebase or a wrong clock can put it before its parent."""
    try:
        source = locate_source(newest.config["builds"][build]["source"], Path(newest.config_path))
        *_, found = (resolve_with_history(source, it) for it in dict.fromkeys(commits))
        listed = git.git(found.repository, "rev-list", "--date-order", "--reverse", *set(commits))
    except (InputError, KeyError) as error:
        raise InputError(f"the commits of the build {build} cannot be read: {error}") from error
    return {commit: place for place, commit in enumerate((listed or "").split())}
