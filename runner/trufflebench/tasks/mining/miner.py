"""One pass over the commits after a base, which makes each a task in a split or drops it."""

import hashlib
import re
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from trufflebench.sources import git
from trufflebench.sources.corpora import CorpusConfig
from trufflebench.sources.git_revisions import resolve_commit
from trufflebench.sources.walk import IndexRules
from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.support.fields import as_written
from trufflebench.tasks.mining.history import Change, Lineage, blobs_at, changes_between
from trufflebench.tasks.mining.labels import Labeller, only_restates
from trufflebench.tasks.mining.queries import (
    names_a_file,
    query_of,
    telling_words,
    tells_of_a_fault,
)
from trufflebench.tasks.mining.reasons import DroppedError, Reason
from trufflebench.tasks.origins import COMMAND_LINE, ObtainedOrigin
from trufflebench.tasks.source import DEVELOPMENT
from trufflebench.tasks.spans import Place
from trufflebench.tasks.task import HELD_OUT

NEARBY_LINES = 5


class SplitAssigner:
    """A task's split depends on earlier tasks alone, so it stays as history grows.

    Tasks are alike if their queries are one word apart, or their labels are near each other.
    Those stay in one split, or tuning on one would be tuning on the other.
    """

    def __init__(self, seed: int, held_out_share: float) -> None:
        self.seed, self.held_out_share = seed, held_out_share
        self._taken: set[Hashable] = set()
        self._splits: dict[Hashable, str] = {}

    def assign(self, commit: str, query: str, places: Sequence[Place]) -> str:
        words = telling_words(query)
        lines = {(it.file.path, line) for it in places for line in _line_numbers(it)}
        shortened = {words, *(words - {word} for word in words)}
        reach = range(-NEARBY_LINES, NEARBY_LINES + 1)
        nearby = {(path, line + offset) for path, line in lines for offset in reach}
        traits: list[Hashable] = [*shortened, *nearby]
        alike = {self._splits[trait] for trait in traits if trait in self._splits}
        if len(alike) > 1 or not self._taken.isdisjoint((words, *lines)):
            raise DroppedError(Reason.NEAR_DUPLICATE)
        split = alike.pop() if alike else self._draw(commit)
        self._taken.update((words, *lines))
        self._splits.update(dict.fromkeys((*shortened, *lines), split))
        return split

    def _draw(self, commit: str) -> str:
        digest = hashlib.sha256(f"{self.seed}:{commit}".encode()).digest()
        is_held_out = int.from_bytes(digest[:6]) / 2**48 < self.held_out_share
        return HELD_OUT if is_held_out else DEVELOPMENT


def _line_numbers(place: Place) -> range:
    first, last = place.file.lines_of(place.extent)
    return range(first, last + 1)


class MinedTask(NamedTuple):
    id: str
    commit: str
    query: str
    places: list[Place]
    names_its_file: bool
    split: str


class Dropped(NamedTuple):
    commit: str
    subject: str
    reason: Reason


@dataclass(frozen=True)
class MiningResult:
    corpus: str
    origin: ObtainedOrigin
    until: str
    splits: SplitAssigner
    tasks: list[MinedTask] = field(default_factory=list)
    dropped: list[Dropped] = field(default_factory=list)

    @property
    def commits(self) -> int:
        return len(self.tasks) + len(self.dropped)

    @property
    def drop_counts(self) -> dict[Reason, int]:
        counts = Counter(it.reason for it in self.dropped)
        return {reason: counts[reason] for reason in Reason if counts[reason]}


def mine(
    clone: Path,
    revisions: tuple[str, str],
    name: str | None,
    splits: SplitAssigner,
    rules: IndexRules,
    *,
    drop_named: bool,
) -> MiningResult:
    """`revisions` are the base and the last commit to read."""
    repository = clone.resolve()
    corpus = _corpus_name(name, repository)
    base, until = _ends(repository, *revisions)
    entry = CorpusConfig(source=as_written(clone), revision=base.id)
    origin = ObtainedOrigin(base.id, entry, COMMAND_LINE, git.export_commit(base))
    lineage, labeller = Lineage(blobs_at(repository, base.id)), Labeller(corpus, origin.root, rules)

    def task_of(change: Change) -> MinedTask:
        # This comes first, since a commit that gives no task still moves lines.
        patches = [(patch, lineage.follow(patch)) for patch in change.patches]
        if change.is_merge:
            raise DroppedError(Reason.MERGE)
        query = query_of(change.subject)
        places = labeller.places(patches)
        if only_restates(change.patches) and not tells_of_a_fault(change.subject):
            raise DroppedError(Reason.RESTATES)
        # Assigned before any is dropped, so that --drop-named changes no other task's split.
        split = splits.assign(change.commit, query, places)
        is_named = names_a_file(query, (place.file.path for place in places))
        if is_named and drop_named:
            raise DroppedError(Reason.NAMES_FILE)
        # The commit is hashed, since solvers see the id and could look the answer up.
        task_id = f"{corpus}-{hashlib.sha256(change.commit.encode()).hexdigest()[:10]}"
        return MinedTask(task_id, change.commit, query, places, is_named, split)

    result = MiningResult(corpus, origin, until.id, splits)
    with progress.step("Reading history") as step:
        for change in changes_between(repository, base.id, until.id):
            try:
                result.tasks.append(task_of(change))
            except DroppedError as error:
                result.dropped.append(Dropped(change.commit, change.subject, error.reason))
            step.detail = f"{result.commits} commits, {len(result.tasks)} tasks"
    return result


def _corpus_name(given: str | None, repository: Path) -> str:
    directory = repository.parent if repository.name == ".git" else repository
    written = directory.name.removesuffix(".git") if given is None else given
    name = re.sub(r"[^A-Za-z0-9_-]+", "-", written).strip("-")[:64] or "corpus"
    if given not in (None, name):
        raise InputError(f"--corpus: {given!r} cannot be a name. Use {name!r}.")
    return name


def _ends(repository: Path, older: str, newer: str) -> tuple[git.Commit, git.Commit]:
    base = resolve_commit(repository, older)
    until = resolve_commit(repository, newer)
    shared = git.git(repository, "merge-base", base.id, until.id, check=False)
    is_shallow = git.is_shallow(repository)
    unshallow = f"{repository} is a shallow clone. Run `git fetch --unshallow` there"
    if shared == until.id:
        fix = f"{unshallow}, and name" if is_shallow else "Name"
        raise InputError(f"{newer} has no commit after {older}. {fix} an older --base.")
    if shared != base.id:
        fix = unshallow if is_shallow else "Name one of its ancestors as --base"
        raise InputError(
            f"{older} is not an ancestor of {newer}, so it may hold the answers. "
            + (f"Use --base {shared[:12]}, where they part." if shared else f"{fix}.")
        )
    return base, until
