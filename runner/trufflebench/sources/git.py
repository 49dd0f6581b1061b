"""Running git, and exporting a commit, without touching the repository's own files."""

import codecs
import functools
import hashlib
import json
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from trufflebench.sources.cache_entries import kept_directory
from trufflebench.sources.downloads import without_credentials
from trufflebench.sources.no_proxy import no_proxy_variables
from trufflebench.sources.tree import make_world_readable
from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.support.locations import cache_directory

# Set by git around hooks and aliases, these would point every command at another repository.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
_OVERRIDING_VARIABLES = (*_REPOSITORY_VARIABLES, "GIT_DIFF_OPTS")  # the last overrides --unified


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

NO_GIT = "git is not on PATH. Install it."

LFS_POINTER = (
    "is a Git LFS pointer, and not the file itself (run `git lfs pull` in a checkout, and give "
    "that as the corpus's path)"
)


@dataclass(frozen=True)
class Commit:
    repository: Path
    id: str


def is_commit_id(revision: str | None) -> bool:
    return re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", revision or "") is not None


def is_lfs_pointer(content: bytes) -> bool:
    return len(content) < 1024 and content.startswith(b"version https://git-lfs.github.com/spec/")


def is_shallow(repository: Path) -> bool:
    return git(repository, "rev-parse", "--is-shallow-repository") == "true"


def checked_out_commit(root: Path) -> str | None:
    return find_commit(root, "HEAD") if (root / ".git").exists() else None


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
            raise InputError(NO_GIT) from error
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
        fetched = mirror_directory(str(objects)) / "objects"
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


def find_commit(repository: Path, revision: str) -> str | None:
    arguments = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    return git(repository, *arguments, check=False)


def mirror_directory(origin: str) -> Path:
    return cache_directory("git") / hashlib.sha256(os.fsencode(origin)).hexdigest()[:24]
