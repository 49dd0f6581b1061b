"""One commit of a git source, resolved and exported without touching the source's own files."""

import codecs
import functools
import hashlib
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil

from trufflebench.sources.cache_entries import kept_directory
from trufflebench.sources.downloads import without_credentials
from trufflebench.sources.no_proxy import no_proxy_variables
from trufflebench.sources.tree import make_world_readable
from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.support.locations import cache_directory, taking_turns

# Set by git around hooks and aliases, these would point every command at another repository.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
_OVERRIDING_VARIABLES = (*_REPOSITORY_VARIABLES, "GIT_DIFF_OPTS")  # the last overrides --unified

_EVERY_REF = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")

_NO_MONITOR = ("-c", "core.fsmonitor=false")  # it would start a daemon in the checkout

# What a fetch would otherwise start in the repository afterwards.
_NO_HOUSEKEEPING = (
    *("-c", "gc.auto=0", "-c", "maintenance.auto=false"),
    *("-c", "fetch.writeCommitGraph=false"),
)

# The bytes of a plain Linux checkout, whatever the user's own settings are.
_PLAIN_CHECKOUT = (
    *("-c", "core.autocrlf=false", "-c", "core.eol=lf", "-c", "core.symlinks=true"),
    *("-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false"),
    *("-c", "submodule.recurse=false"),
    *("-c", "core.attributesFile=/dev/null", "-c", "core.hooksPath=/dev/null"),
)

_NO_GIT = "git is not on PATH. Install it."

LFS_POINTER = (
    "is a Git LFS pointer, and not the file itself (run `git lfs pull` in a checkout, and give "
    "that as the corpus's path)"
)


class NoSuchRevisionError(InputError):
    """The repository could be read, but the revision names no commit of it, or more than one."""


@dataclass(frozen=True)
class Commit:
    repository: Path
    id: str


def resolve_commit(source: Path | str, revision: str) -> Commit:
    """The commit that `revision` names now, in a local repository or at a URL."""
    if not shutil.which("git"):
        raise InputError(_NO_GIT)
    if isinstance(source, str):
        return _fetch_commit(source, revision)
    if git(source, "rev-parse", "--show-prefix", check=False) != "":
        raise InputError(f"{source} is not a git repository. Name the root of a checkout.")
    refs = {it: _find_commit(source, it) for it in _refs_named(revision)}
    if _may_also_be_an_id(revision, refs):
        refs |= _commits_abbreviated_by(source, revision)
    _refuse_two_meanings(revision, refs)
    commit = _find_commit(source, revision)
    if commit is None:
        if _find_commit(source, f"origin/{revision}"):  # as in a CI job, or a fresh clone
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


def is_commit_id(revision: str | None) -> bool:
    return re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", revision or "") is not None


def is_lfs_pointer(content: bytes) -> bool:
    return len(content) < 1024 and content.startswith(b"version https://git-lfs.github.com/spec/")


def is_shallow(repository: Path) -> bool:
    return git(repository, "rev-parse", "--is-shallow-repository") == "true"


def checked_out_commit(root: Path) -> str | None:
    return _find_commit(root, "HEAD") if (root / ".git").exists() else None


def enclosing_checkout(directory: Path) -> Path | None:
    """The nearest checkout, a submodule's included, that is or holds `directory`."""
    return next((it for it in (directory, *directory.parents) if (it / ".git").exists()), None)


def export_directory(commit: Commit) -> Path:
    return cache_directory("exports") / commit.id


def export_commit(commit: Commit) -> Path:
    """A cached directory of the commit's files, with no history and no submodule contents."""
    return kept_directory(export_directory(commit), partial(_export, commit), "export a commit")


def _export(commit: Commit, tree: Path) -> None:
    with progress.step(f"Exporting commit {commit.id[:12]}"):
        # This fetches all that a partial clone lacks at once, where checkout-index goes by file.
        _check_out(commit, tree, ("read-tree", "--reset", "-u", commit.id))
        make_world_readable(tree)


def export_paths(commit: Commit, paths: Sequence[str], tree: Path) -> None:
    """Only these files, with the bytes that they have in the commit's export."""
    _check_out(commit, tree, ("read-tree", commit.id), ("checkout-index", "--", *paths))


def _check_out(commit: Commit, tree: Path, *commands: Sequence[str]) -> None:
    # Not `git archive`: export-ignore and export-subst would drop or rewrite labelled files.
    with tempfile.TemporaryDirectory() as scratch:
        private = {
            "GIT_INDEX_FILE": str(Path(scratch, "index")),
            "GIT_WORK_TREE": str(tree),
        }
        settings = (*_PLAIN_CHECKOUT, *_without_filters(commit.repository))
        for command in commands:
            git(commit.repository, *settings, *command, variables=private)


def _without_filters(repository: Path) -> Iterator[str]:
    """A filter, such as LFS's, may be absent, and would make the bytes depend on the host."""
    keys = git(repository, "config", "--name-only", "--get-regexp", r"^filter\.", check=False)
    for name in {key.rpartition(".")[0] for key in (keys or "").splitlines()}:
        for setting in ("smudge=", "process=", "required=false"):
            yield from ("-c", f"{name}.{setting}")


def paths_in(commit: Commit) -> list[str]:
    listing = git(commit.repository, "ls-tree", "-r", "-z", "--name-only", commit.id) or ""
    return listing.split("\0")[:-1]


def unquoted_path(written: bytes) -> str:
    """Git ends a name that has a space with a tab, and quotes odd names as C does."""
    name = written.rstrip(b"\t\r\n")
    if name.startswith(b'"'):
        name = codecs.decode(name[1:-1], "unicode_escape").encode("latin-1")
    return os.fsdecode(name)


def git(
    repository: Path, *arguments: str, check: bool = True, variables: dict[str, str] | None = None
) -> str | None:
    """Git's output. If it fails: an InputError, or None when not checked."""
    try:
        command, environment = _invocation(repository, arguments, variables or {})
        done = subprocess.run(
            command, env=environment, stdin=subprocess.DEVNULL, capture_output=True
        )
    except FileNotFoundError as error:
        if check:
            raise InputError(_NO_GIT) from error
        return None  # a corpus that is a checkout needs no git; its commit is then unknown
    if done.returncode == 0:
        return os.fsdecode(done.stdout).rstrip("\n")
    if check:
        raise _failure(done.stderr)
    return None


def git_lines(repository: Path, *arguments: str) -> Iterator[bytes]:
    """Git's output as it comes, for more than memory should hold."""
    command, environment = _invocation(repository, arguments, {})
    with tempfile.TemporaryFile() as stderr:
        with subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
        ) as process:
            yield from process.stdout or ()
        if process.returncode:
            stderr.seek(0)
            raise _failure(stderr.read())


def _invocation(
    repository: Path, arguments: Sequence[str], variables: dict[str, str]
) -> tuple[list[str], dict[str, str]]:
    """A partial clone fetches what it lacks on demand. We send those objects to our cache."""
    variables = no_proxy_variables(os.environ, arguments) | variables
    if objects := _partial_clones_objects(repository):
        fetched = _mirror_directory(str(objects)) / "objects"
        fetched.mkdir(parents=True, exist_ok=True)
        arguments = (*_NO_HOUSEKEEPING, *arguments)
        variables = variables | {
            "GIT_OBJECT_DIRECTORY": str(fetched),
            # Quoted, since git would split the path at a colon.
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": json.dumps(str(objects), ensure_ascii=False),
        }
    return _plain_invocation(repository, arguments, variables)


@functools.cache
def _partial_clones_objects(repository: Path) -> Path | None:
    command, environment = _plain_invocation(repository, ("rev-parse", "--git-path", "objects"), {})
    done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
    objects = (repository / os.fsdecode(done.stdout).rstrip("\n")).resolve()
    return objects if done.returncode == 0 and any(objects.glob("pack/*.promisor")) else None


def _plain_invocation(
    repository: Path, arguments: Sequence[str], variables: dict[str, str]
) -> tuple[list[str], dict[str, str]]:
    environment = {k: v for k, v in os.environ.items() if k not in _OVERRIDING_VARIABLES} | {
        # Otherwise a plain directory would pass for the repository that it lies in.
        "GIT_CEILING_DIRECTORIES": str(repository.parent),
        "GIT_NO_REPLACE_OBJECTS": "1",  # a commit's id must mean the same files everywhere
        "GIT_OPTIONAL_LOCKS": "0",
        "GIT_TERMINAL_PROMPT": "0",
        **variables,
    }
    settings = ("-c", f"safe.directory={repository}", *_NO_MONITOR)
    return ["git", "-C", str(repository), *settings, *arguments], environment


def _failure(stderr: bytes) -> InputError:
    said = " ".join(map(without_credentials, stderr.decode(errors="replace").split()))
    return InputError(f"git failed: {said}")


def _find_commit(repository: Path, revision: str) -> str | None:
    arguments = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    return git(repository, *arguments, check=False)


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
    return {it: _find_commit(repository, it) for it in ids.split()}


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


def _mirror_directory(origin: str) -> Path:
    return cache_directory("git") / hashlib.sha256(os.fsencode(origin)).hexdigest()[:24]


@contextmanager
def _mirror_of(url: str) -> Iterator[Path]:
    shown = without_credentials(url)
    mirror = _mirror_directory(shown)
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
        commit = _find_commit(mirror, revision) if is_commit_id(revision) else None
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
        return _find_commit(mirror, "FETCH_HEAD")
    # An abbreviated id, or a form such as main~2, needs the history.
    if revision.startswith(("HEAD~", "HEAD^")):  # the mirror's own HEAD may be another branch
        _fetch_history(mirror, url, ["HEAD"])
        return _find_commit(mirror, f"FETCH_{revision}")
    _fetch_history(mirror, url, _EVERY_REF)
    return _find_commit(mirror, revision)


def _fetch_history(mirror: Path, url: str, refs: Sequence[str]) -> None:
    deepen = ["--unshallow"] if is_shallow(mirror) else []
    try:
        git(mirror, "fetch", "--quiet", "--prune", *deepen, "--", url, *refs)
    except InputError as error:
        advice = "Check the address and the network, and that git needs no password typed."
        raise InputError(f"{str(error).rstrip('.')}. {advice}") from error
