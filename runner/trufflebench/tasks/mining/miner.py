"""One pass over the commits after a base."""

import hashlib
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from trufflebench.sources import git
from trufflebench.sources.corpora import CorpusConfig
from trufflebench.sources.walk import IndexRules
from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.tasks.mining.history import Change, blobs_at, changes_between
from trufflebench.tasks.mining.labels import Labeller
from trufflebench.tasks.mining.lineage import Lineage
from trufflebench.tasks.mining.queries import names_a_file, query_of
from trufflebench.tasks.mining.reasons import DroppedError, Reason
from trufflebench.tasks.mining.splits import Dealer
from trufflebench.tasks.origins import COMMAND_LINE, ObtainedOrigin
from trufflebench.tasks.spans import Place


@dataclass(frozen=True)
class Request:
    repository: Path
    base: str
    until: str = "HEAD"
    corpus: str | None = None
    seed: int = 0
    held_out_share: float = 0.3
    drop_named: bool = False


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


@dataclass
class Harvest:
    request: Request
    corpus: str
    origin: ObtainedOrigin
    until: str
    tasks: list[MinedTask] = field(default_factory=list)
    dropped: list[Dropped] = field(default_factory=list)

    @property
    def commits(self) -> int:
        return len(self.tasks) + len(self.dropped)

    @property
    def drop_counts(self) -> dict[Reason, int]:
        counts = Counter(it.reason for it in self.dropped)
        return {reason: counts[reason] for reason in Reason if counts[reason]}


def mine(request: Request, rules: IndexRules) -> Harvest:
    repository = request.repository.resolve()
    corpus = _corpus_name(request.corpus, repository)
    base, until = _ends(repository, request)
    entry = CorpusConfig(source=str(request.repository), revision=base.id)
    origin = ObtainedOrigin(base.id, entry, COMMAND_LINE, git.export_commit(base))
    harvest = Harvest(request, corpus, origin, until.id)
    judge = _Judge(harvest, Lineage(blobs_at(repository, base.id)), rules)
    with progress.step("Reading history") as step:
        for change in changes_between(repository, base.id, until.id):
            try:
                harvest.tasks.append(judge.task_of(change))
            except DroppedError as error:
                harvest.dropped.append(Dropped(change.commit, change.subject, error.reason))
            step.detail = f"{harvest.commits} commits, {len(harvest.tasks)} tasks"
    return harvest


class _Judge:
    def __init__(self, harvest: Harvest, lineage: Lineage, rules: IndexRules) -> None:
        self._corpus = harvest.corpus
        self._drop_named = harvest.request.drop_named
        self._lineage = lineage
        self._labeller = Labeller(harvest.corpus, harvest.origin.root, rules)
        self._dealer = Dealer(harvest.request.seed, harvest.request.held_out_share)

    def task_of(self, change: Change) -> MinedTask:
        # First of all, since a commit that gives no task still moves lines.
        patches = [(patch, self._lineage.follow(patch)) for patch in change.patches]
        if change.is_merge:
            raise DroppedError(Reason.MERGE)
        query = query_of(change.subject)
        places = self._labeller.places(patches)
        # Before named tasks go, so that the option moves no other task to the other split.
        split = self._dealer.deal(change.commit, query, places)
        is_named = names_a_file(query, (place.file.path for place in places))
        if is_named and self._drop_named:
            raise DroppedError(Reason.NAMES_FILE)
        # Solvers see the id, and could look the answer up by its commit.
        task_id = f"{self._corpus}-{hashlib.sha256(change.commit.encode()).hexdigest()[:10]}"
        return MinedTask(task_id, change.commit, query, places, is_named, split)


def _corpus_name(given: str | None, repository: Path) -> str:
    directory = repository.parent if repository.name == ".git" else repository
    written = directory.name.removesuffix(".git") if given is None else given
    name = re.sub(r"[^A-Za-z0-9_-]+", "-", written).strip("-")[:64] or "corpus"
    if given not in (None, name):
        raise InputError(f"--corpus: {given!r} cannot be a name. Use {name!r}.")
    return name


def _ends(repository: Path, request: Request) -> tuple[git.Commit, git.Commit]:
    base = git.resolve_commit(repository, request.base)
    until = git.resolve_commit(repository, request.until)
    shared = git.git(repository, "merge-base", base.id, until.id, check=False)
    is_shallow = git.is_shallow(repository)
    unshallow = f"{repository} is a shallow clone. Run `git fetch --unshallow` there"
    if shared == until.id:
        fix = f"{unshallow}, and name" if is_shallow else "Name"
        raise InputError(
            f"{request.until} has no commit after {request.base}. {fix} an older --base."
        )
    if shared != base.id:
        fix = unshallow if is_shallow else "Name one of its ancestors as --base"
        raise InputError(
            f"{request.base} is not an ancestor of {request.until}, so it may hold the answers. "
            + (f"Use --base {shared[:12]}, where they part." if shared else f"{fix}.")
        )
    return base, until
