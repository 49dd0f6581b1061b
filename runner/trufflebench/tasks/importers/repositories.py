"""Pinning a public set's labels to the bytes of its repositories. No commit is exported whole."""

import tempfile
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from trufflebench.sources import git
from trufflebench.sources.corpora import CorpusConfig, locate_source
from trufflebench.sources.git_revisions import NoSuchRevisionError, resolve_commit
from trufflebench.support import progress
from trufflebench.support.documents import suggest
from trufflebench.support.errors import InputError, Problems
from trufflebench.support.fields import as_written, composed
from trufflebench.tasks.importers.imported import (
    ImportedSnapshot,
    ImportedTask,
    LeftOut,
    Question,
    as_name,
)
from trufflebench.tasks.origins import COMMAND_LINE, CorpusOrigin
from trufflebench.tasks.spans import Place, SourceFile, read_source_file


class Checkout(NamedTuple):
    """A repository at one revision, as the set names it."""

    repository: str
    url: str
    revision: str
    subfolder: str | None = None


class Target(NamedTuple):
    path: str  # from the repository's root, or the end of such a path
    lines: tuple[int, int] | None = None
    amid: tuple[int, Sequence[str]] | None = None  # a line's number, and the text from there on
    may_be_new: bool = False  # if so, a file that is absent or empty gives no label and no error


@dataclass(frozen=True)
class Wanted:
    question: Question
    checkout: Checkout
    targets: Sequence[Target]


@dataclass(frozen=True)
class Choice:
    """`--only` and `--source`."""

    only: Sequence[str] = ()
    sources: Mapping[str, str] = field(default_factory=dict)

    def check(self, known: Collection[str]) -> None:
        problems = Problems()
        for option, names in (("--only", self.only), ("--source", self.sources)):
            problems.found += [
                f"{option}: the set has no repository {name!r}. {suggest(name, known)}"
                for name in names
                if name not in known
            ]
        problems.raise_if_any()

    def takes(self, repository: str) -> bool:
        return not self.only or repository in self.only


NOT_CHOSEN = "its repository is not named by --only."
NO_OLD_LINE = "its patch changes no line of an existing file."


def pinned(
    rows: Sequence[Wanted | LeftOut], choice: Choice, written_in: Path, *, has_many_commits: bool
) -> list[ImportedTask | LeftOut]:
    """One result for each row, in order.

    A task with a label that cannot be placed is left out whole, since it would otherwise be easier.
    """
    found: dict[int, ImportedTask | LeftOut] = {
        index: row for index, row in enumerate(rows) if isinstance(row, LeftOut)
    }
    by_checkout: dict[Checkout, dict[int, Wanted]] = defaultdict(dict)
    ids = set()
    for index, row in enumerate(rows):
        if isinstance(row, Wanted):
            if row.question.id in ids:
                found[index] = LeftOut(row.question.id, "an earlier row has the same id.")
            else:
                by_checkout[row.checkout][index] = row
            ids.add(row.question.id)
    pinner = _Pinner(choice, written_in, has_many_commits)
    with progress.step("Reading the labelled files") as step:
        for done, (checkout, wanted) in enumerate(by_checkout.items()):
            step.detail = f"{done} of {len(by_checkout)} commits"
            found |= zip(wanted, pinner.pin(checkout, list(wanted.values())), strict=True)
    return [found[index] for index in range(len(rows))]


class _Pinner:
    def __init__(self, choice: Choice, written_in: Path, has_many_commits: bool) -> None:
        self._choice, self._written_in = choice, written_in
        self._has_many_commits = has_many_commits
        self._lost: dict[str, str] = {}  # by repository, so that it is not tried for each commit
        self._repositories: dict[str, str] = {}  # by corpus

    def pin(self, checkout: Checkout, wanted: Sequence[Wanted]) -> list[ImportedTask | LeftOut]:
        name = checkout.repository
        try:
            if not self._choice.takes(name):
                raise InputError(NOT_CHOSEN)
            snapshot, commit = self._snapshot(checkout)
            tree = _Tree(checkout, commit, wanted)
        except InputError as error:
            return [LeftOut(it.question.id, str(error)) for it in wanted]
        return [_task(it, snapshot, tree) for it in wanted]

    def _snapshot(self, checkout: Checkout) -> tuple[ImportedSnapshot, git.Commit]:
        name, corpus = checkout.repository, as_name(checkout.repository)
        if (other := self._repositories.setdefault(corpus, name)) != name:
            raise InputError(f"{name} and {other} would both be the corpus {corpus}.")
        if name in self._lost:
            raise InputError(self._lost[name])
        source = as_written(self._choice.sources.get(name, checkout.url))
        written_in = COMMAND_LINE if name in self._choice.sources else self._written_in
        try:
            with progress.needed_for(f"the labelled files of {name}"):
                commit = resolve_commit(locate_source(source, written_in), checkout.revision)
        except NoSuchRevisionError:
            raise
        except InputError as error:
            self._lost[name] = f"{name} cannot be had: {error} Or pass --source {name}=DIR_OR_URL."
            progress.log.warning("the tasks of %s are left out, since it cannot be had", name)
            raise InputError(self._lost[name]) from error
        origin = CorpusOrigin(
            commit.id, CorpusConfig(source=source, revision="manifest"), written_in
        )
        own_name = f"{corpus}-{commit.id[:12]}" if self._has_many_commits else corpus
        return ImportedSnapshot(own_name, corpus, origin, checkout.subfolder), commit


class _Tree:
    """The files of one commit that its tasks name, by their path in the searched folder."""

    def __init__(self, checkout: Checkout, commit: git.Commit, wanted: Sequence[Wanted]) -> None:
        self._checkout, self._paths = checkout, git.paths_in(commit)
        self._prefix = f"{checkout.subfolder}/" if checkout.subfolder else ""
        named = {target.path for it in wanted for target in it.targets}
        self._meanings = {path: self._meanings_of(path) for path in named}
        self._files: dict[str, SourceFile | InputError] = {}
        paths = sorted({it[0] for it in self._meanings.values() if len(it) == 1})
        with tempfile.TemporaryDirectory() as scratch:
            root = Path(scratch).resolve()
            git.export_paths(commit, paths, root)
            for path in paths:
                inside = path.removeprefix(self._prefix)
                if (root / path).is_symlink() or not (root / path).is_file():
                    self._files[path] = InputError(f"{path} is a link or a submodule.")
                else:
                    self._files[path] = read_source_file(root / self._prefix, inside)

    def _meanings_of(self, path: str) -> list[str]:
        searched = (it for it in self._paths if it.startswith(self._prefix))
        whole = composed(path)
        ending_so = [it for it in searched if f"/{composed(it)}".endswith(f"/{whole}")]
        if path in ending_so:
            return [path]
        return [it for it in ending_so if composed(it) == whole] or ending_so

    def has_content(self, path: str) -> bool:
        """Whether a file of that whole path exists and is not empty."""
        is_there = composed(path) in map(composed, self._meanings[path])
        return is_there and bool(self.file(path).content)

    def file(self, path: str) -> SourceFile:
        match self._meanings[path]:
            case [meant]:
                if isinstance(file := self._files[meant], InputError):
                    raise file
                return file
            case [one, other, *_]:
                raise InputError(f"{path} could mean {one} or {other}.")
        if path in self._paths:
            raise InputError(f"{path} lies outside {self._checkout.subfolder}, which is searched.")
        raise InputError(f"{path} is not a file at {self._checkout.revision[:12]}.")


def _task(wanted: Wanted, snapshot: ImportedSnapshot, tree: _Tree) -> ImportedTask | LeftOut:
    try:
        targets = [it for it in wanted.targets if not it.may_be_new or tree.has_content(it.path)]
        places = [_place(snapshot.corpus, tree.file(it.path), it) for it in targets]
    except InputError as error:
        return LeftOut(wanted.question.id, str(error))
    if not places:
        return LeftOut(wanted.question.id, NO_OLD_LINE)
    return ImportedTask(wanted.question, snapshot, [(it, 1) for it in places])


def _place(corpus: str, file: SourceFile, target: Target) -> Place:
    if not file.content:
        raise InputError(f"{file.path} is empty, so it holds no evidence.")
    if git.is_lfs_pointer(file.content):
        raise InputError(f"{file.path} is a Git LFS pointer, and not the file itself.")
    if target.lines is None:
        return Place(corpus, file, None)
    shift = _shift(file, *target.amid) if target.amid else 0
    first, last = (max(1, number + shift) for number in target.lines)
    return Place(corpus, file, file.span_of(first, max(first, min(last, len(file.lines)))))


def _shift(file: SourceFile, first: int, quoted: Sequence[str]) -> int:
    """A published hunk may lie some lines off. Like `git apply`, this takes the nearest fit."""
    wanted = [it.encode().rstrip(b"\r\n") for it in quoted]
    lines = [it.rstrip(b"\r\n") for it in file.lines]
    fits = (n + 1 - first for n in range(len(lines)) if lines[n : n + len(wanted)] == wanted)
    if (nearest := min(fits, key=abs, default=None)) is None:
        raise InputError(f"its patch does not fit {file.path} at line {first}.")
    return nearest
