"""The commits between two revisions, read without writing to their repository."""

from dataclasses import dataclass, replace
from pathlib import Path

from trufflebench.sources.downloads import without_credentials
from trufflebench.sources.git import git, is_shallow
from trufflebench.sources.git_revisions import resolve_commit, resolve_with_history
from trufflebench.support import progress
from trufflebench.support.errors import InputError, Problems


@dataclass(frozen=True)
class History:
    repository: Path
    good: str
    bad: str
    parents: dict[str, list[str]]  # for each commit of good..bad, each after its parents
    skipped: frozenset[str]  # by the operator

    def subject(self, commit: str) -> str:
        plain = ("--no-commit-header", "--encoding=UTF-8", "--format=%s")
        return git(self.repository, "rev-list", "--max-count=1", *plain, commit, "--") or ""


@dataclass(frozen=True)
class Revisions:
    """As the operator wrote them."""

    good: str
    bad: str
    skipped: tuple[str, ...] = ()
    first_parent: bool = False
    either_order: bool = False


@progress.needed_for("the commits to bisect")
def read_history(source: Path | str, revisions: Revisions) -> History:
    named = [("--good", revisions.good), ("--bad", revisions.bad)]
    good, bad, *skipped = _resolve(source, named + [("--skip", it) for it in revisions.skipped])
    if good == bad:
        raise InputError(f"--good and --bad are both commit {good[:12]}. Name two commits.")
    repository = resolve_with_history(source, bad).repository
    parents = _parents(repository, good, bad, revisions.first_parent)
    descends = any(good in own for own in parents.values())
    if not descends and _is_ancestor(repository, bad, good):
        if revisions.either_order:
            progress.log.info("%s is the older end, so it is called the good one", revisions.bad)
            return read_history(source, replace(revisions, good=revisions.bad, bad=revisions.good))
        raise InputError(
            f"--bad {revisions.bad} is older than --good {revisions.good}. Swap them: the older "
            "end is --good, even if its value is the worse one."
        )
    if not descends and _is_ancestor(repository, good, bad):
        raise InputError(
            f"--good {revisions.good} is on a merged branch, which --first-parent leaves out. "
            "Name the merge, or drop --first-parent."
        )
    if is_shallow(repository) and not all(parents.values()):  # its oldest commit has no parents
        raise InputError(
            f"{without_credentials(str(source))} is a shallow clone, cut off between "
            f"{revisions.good} and {revisions.bad}. Run `git fetch --unshallow` there."
        )
    if not descends:
        base = git(repository, "merge-base", good, bad, check=False)
        fix = f"Try --good {base[:12]}, where they part." if base else "They share no history."
        raise InputError(
            f"--good {revisions.good} is not an ancestor of --bad {revisions.bad}. {fix}"
        )
    if {good, bad} & set(skipped):
        raise InputError("--skip: an end cannot be skipped. Choose another --good or --bad.")
    return History(repository, good, bad, parents, frozenset(skipped))


def _resolve(source: Path | str, named: list[tuple[str, str]]) -> list[str]:
    commits, problems = [], Problems()
    for option, revision in named:
        try:
            commits.append(resolve_commit(source, revision).id)
        except InputError as error:
            problems.found.append(f"{option}: {error}")
    problems.raise_if_any()
    return commits


def _parents(repository: Path, good: str, bad: str, first_parent: bool) -> dict[str, list[str]]:
    options = ["--parents", "--topo-order", "--reverse", *(["--first-parent"] * first_parent)]
    listing = git(repository, "rev-list", *options, f"{good}..{bad}", "--") or ""
    lines = map(str.split, listing.splitlines())
    return {commit: parents[:1] if first_parent else parents for commit, *parents in lines}


def _is_ancestor(repository: Path, older: str, newer: str) -> bool:
    return git(repository, "merge-base", "--is-ancestor", older, newer, check=False) is not None
