"""Finding the commit that a revision names, in a local repository or in the mirror of a URL."""

import re
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import psutil

from trufflebench.sources.downloads import without_credentials
from trufflebench.sources.git import (
    NO_GIT,
    Commit,
    find_commit,
    git,
    is_commit_id,
    is_shallow,
    mirror_directory,
)
from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.support.locations import taking_turns

_EVERY_REF = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")


class NoSuchRevisionError(InputError):
    """The repository could be read, but the revision names no commit of it, or more than one."""


def resolve_commit(source: Path | str, revision: str) -> Commit:
    """The commit that `revision` names now, in a local repository or at a URL."""
    if not shutil.which("git"):
        raise InputError(NO_GIT)
    if isinstance(source, str):
        return _fetch_commit(source, revision)
    if git(source, "rev-parse", "--show-prefix", check=False) != "":
        raise InputError(f"{source} is not a git repository. Name the root of a checkout.")
    refs = {it: find_commit(source, it) for it in _refs_named(revision)}
    if _may_also_be_an_id(revision, refs):
        refs |= _commits_abbreviated_by(source, revision)
    _refuse_two_meanings(revision, refs)
    commit = find_commit(source, revision)
    if commit is None:
        if find_commit(source, f"origin/{revision}"):  # as in a CI job, or a fresh clone
            raise NoSuchRevisionError(
                f"{source} has no branch {revision!r} of its own. Write 'origin/{revision}'."
            )
        fetch = "git fetch --unshallow" if is_shallow(source) else "git fetch"
        raise NoSuchRevisionError(
            f"{source} has no revision {revision!r}. Correct it, or run `{fetch}` there."
        )
    return Commit(source, commit)


def resolve_with_history(source: Path | str, revision: str) -> Commit:
    """Like `resolve_commit`, but from a URL it also fetches the commit's ancestors."""
    commit = resolve_commit(source, revision)
    if isinstance(source, str):
        with _mirror_of(source) as mirror:
            if is_shallow(mirror):
                with progress.download(f"Fetching the history of {without_credentials(source)}"):
                    _fetch_history(mirror, source, _EVERY_REF)
    return commit


def _name_in(revision: str) -> str:
    """The `main` of `main~2`."""
    return re.split("[~^]", revision)[0]


def _refs_named(revision: str) -> list[str]:
    name = _name_in(revision)
    kinds = () if is_commit_id(name) else ("heads", "tags", "remotes")  # a full id means itself
    return [f"refs/{kind}/{name}" for kind in kinds]


def _may_also_be_an_id(revision: str, refs: Mapping[str, str | None]) -> bool:
    """Whether a branch or tag has this name, and the name also looks like an abbreviated id."""
    return any(refs.values()) and re.fullmatch("[0-9a-fA-F]{4,}", _name_in(revision)) is not None


def _commits_abbreviated_by(repository: Path, revision: str) -> dict[str, str | None]:
    """Each object whose id starts with the revision's name, and its commit if it leads to one."""
    ids = git(repository, "rev-parse", f"--disambiguate={_name_in(revision)}") or ""
    return {it: find_commit(repository, it) for it in ids.split()}


def _refuse_two_meanings(revision: str, commits: Mapping[str, str | None]) -> None:
    """Git would silently prefer a tag to a branch, and either of them to an abbreviated id."""
    found = {ref: commit for ref, commit in commits.items() if commit}
    if len(set(found.values())) > 1:
        raise NoSuchRevisionError(
            f"{revision!r} is ambiguous, since {' and '.join(found)} are different commits. "
            "Write the full name of the one that you mean."
        )


def _commits_at(url: str, mirror: Path, refs: Sequence[str]) -> dict[str, str | None]:
    patterns = (it for ref in refs for it in (ref, f"{ref}^{{}}"))
    listing = git(mirror, "ls-remote", "--", url, *patterns, check=False) or ""
    # An annotated tag is followed by its commit, under its name and `^{}`.
    rows = (line.split("\t") for line in listing.splitlines())
    commits = {ref.removesuffix("^{}"): commit for commit, ref in rows}
    return {ref: commits.get(ref) for ref in refs}


@contextmanager
def _mirror_of(url: str) -> Iterator[Path]:
    shown = without_credentials(url)
    mirror = mirror_directory(shown)
    with taking_turns(f"git-{mirror.name}", f"fetch {shown}"):
        mirror.mkdir(exist_ok=True)
        _remove_dead_locks(mirror)
        git(mirror, "init", "--quiet", "--bare")
        yield mirror


def _remove_dead_locks(mirror: Path) -> None:
    """Remove the locks of a killed git, after waiting for any git that outlived its run."""
    if locks := [*mirror.glob("*.lock"), *mirror.glob("refs/**/*.lock")]:
        with progress.step(f"Waiting for any git that an earlier run left in {mirror}"):
            while _is_git_working_in(mirror):
                time.sleep(0.1)
        for lock in locks:
            lock.unlink(missing_ok=True)


def _is_git_working_in(directory: Path) -> bool:
    processes = (it.info for it in psutil.process_iter(["name", "cwd"]))
    return any(it["name"] == "git" and it["cwd"] == str(directory) for it in processes)


def _fetch_commit(url: str, revision: str) -> Commit:
    shown = without_credentials(url)
    with _mirror_of(url) as mirror:
        # Only a full commit id cannot have moved since the last fetch.
        commit = find_commit(mirror, revision) if is_commit_id(revision) else None
        if commit is None:
            with progress.download(f"Fetching {revision} from {shown}"):
                if not is_commit_id(revision):
                    refs = _commits_at(url, mirror, _refs_named(revision))
                    if _may_also_be_an_id(revision, refs):  # a server cannot look up part of an id
                        _fetch_history(mirror, url, _EVERY_REF)
                        refs |= _commits_abbreviated_by(mirror, revision)
                    _refuse_two_meanings(revision, refs)
                commit = _fetch(mirror, url, revision)
        if commit is None:
            raise NoSuchRevisionError(
                f"{shown} has no revision {revision!r}. Name a branch, tag or commit."
            )
        git(mirror, "update-ref", f"refs/pinned/{commit}", commit)
    return Commit(mirror, commit)


def _fetch(mirror: Path, url: str, revision: str) -> str | None:
    if git(mirror, "fetch", "--quiet", "--depth=1", "--", url, revision, check=False) is not None:
        return find_commit(mirror, "FETCH_HEAD")
    # An abbreviated id, or a form such as main~2, needs the history.
    if revision.startswith(("HEAD~", "HEAD^")):  # the mirror's own HEAD may be another branch
        _fetch_history(mirror, url, ["HEAD"])
        return find_commit(mirror, f"FETCH_{revision}")
    _fetch_history(mirror, url, _EVERY_REF)
    return find_commit(mirror, revision)


def _fetch_history(mirror: Path, url: str, refs: Sequence[str]) -> None:
    deepen = ["--unshallow"] if is_shallow(mirror) else []
    try:
        git(mirror, "fetch", "--quiet", "--prune", *deepen, "--", url, *refs)
    except InputError as error:
        advice = "Check the address and the network, and that git needs no password typed."
        raise InputError(f"{str(error).rstrip('.')}. {advice}") from error
