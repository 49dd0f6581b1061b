"""`init`: a config and tasks for one repository, from its history."""

import json
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import tomli_w

from trufflebench.builds.engine import connect
from trufflebench.sources import git
from trufflebench.sources.git_revisions import NoSuchRevisionError, resolve_commit
from trufflebench.subjects.registry import DEFAULT_ADAPTER, FINGERPRINTED
from trufflebench.support.errors import InputError
from trufflebench.support.fields import as_written, is_url
from trufflebench.support.outputs import Outputs
from trufflebench.tasks.freezing import freeze
from trufflebench.tasks.mining import miner
from trufflebench.tasks.mining.code import is_code, is_test
from trufflebench.tasks.mining.outputs import manifests_of
from trufflebench.tasks.task import held_out_path
from trufflebench.tasks.writing import Document

CONFIG, MANIFEST, OWN_TASKS = Path("bench.toml"), Path("tasks.json"), Path("tasks.toml")
ENOUGH_TASKS = 150  # about as many as it takes to detect a difference of 0.1

# An older base has more commits after it, but fewer of their lines. So several are tried.
_DEPTHS = (100, 300, 900, 2700)
_FEWEST_TO_SPLIT = 40
_HELD_OUT_SHARE = 0.3


@dataclass(frozen=True)
class Start:
    repository: Path
    tasks: int  # that were mined for the development split
    held_out: int
    arms: list[str]
    has_docker: bool
    is_shallow: bool
    base: str | None


def write_start(written: str, *, force: bool) -> Start:
    repository = _repository(written)
    outputs = Outputs("init", force)
    outputs.check(CONFIG, MANIFEST, held_out_path(MANIFEST))
    mined = _mine(repository)
    manifests = manifests_of(mined, MANIFEST, claim_held_out=False) if mined else {}
    if not mined:
        outputs.write({OWN_TASKS: _example(repository).encode()})
        manifests = {MANIFEST: freeze(OWN_TASKS, MANIFEST, FINGERPRINTED)}
    has_docker = _has_docker()
    arms = dict(_arms(has_docker))
    files = {path: f"{json.dumps(it, indent=2)}\n" for path, it in manifests.items()}
    files[CONFIG] = _config(arms)
    outputs.write({path: text.encode() for path, text in files.items()})
    tasks, held_out = (_count(manifests.get(it)) for it in (MANIFEST, held_out_path(MANIFEST)))
    return Start(
        *(repository, tasks if mined else 0, held_out, list(arms), has_docker),
        is_shallow=git.is_shallow(repository),
        base=mined.origin.revision if mined else None,
    )


def _count(manifest: Document | None) -> int:
    return len(manifest["tasks"]) if manifest else 0


def _repository(written: str) -> Path:
    if is_url(written):
        raise InputError("REPOSITORY is a URL, but mining reads a local history. Clone it first.")
    path = Path(written).expanduser()
    if not path.is_dir():
        raise InputError(f"{path} is no directory. Name a clone of a git repository.")
    root = git.enclosing_checkout(path.resolve()) or path
    try:
        resolve_commit(root, "HEAD")
    except NoSuchRevisionError as error:
        raise InputError(f"{root} has no commit yet. Commit its code first.") from error
    return path if root == path.resolve() else Path(os.path.relpath(root))


def _mine(repository: Path) -> miner.MiningResult | None:
    """From the base that gives the most tasks. None if there is no task."""
    listed = git.git(repository, "rev-list", "--first-parent", f"-{_DEPTHS[-1] + 1}", "HEAD")
    older = (listed or "").split()[1:]
    # The first commits of a project seldom hold much of its code.
    depths = {*(it for it in _DEPTHS if it < len(older)), len(older) // 2, len(older)} - {0}

    def mined(base: str, share: float) -> miner.MiningResult:
        splits = miner.SplitAssigner(0, share)
        return miner.mine(repository, (base, "HEAD"), None, splits, FINGERPRINTED, drop_named=False)

    best = None
    for depth in sorted(depths):
        found = mined(older[depth - 1], _HELD_OUT_SHARE)
        best = found if len(found.tasks) > len(best.tasks if best else ()) else best
        if best and len(best.tasks) * (1 - _HELD_OUT_SHARE) >= ENOUGH_TASKS:
            break
    if best and best.origin.revision and len(best.tasks) < _FEWEST_TO_SPLIT:
        return mined(best.origin.revision, 0)
    return best


def _example(repository: Path) -> str:
    """One task to copy. It only asks for a file by its name."""
    head = resolve_commit(repository, "HEAD")
    root, paths = git.export_commit(head), git.paths_in(head)
    files = [it for it in paths if (root / it).is_file() and not (root / it).is_symlink()]
    files = [it for it in files if (root / it).stat().st_size and it.isprintable()]
    if not files:
        raise InputError(f"{repository} has no file to search at HEAD. Commit its code first.")
    path = min(files, key=lambda it: (not is_code(it), is_test(it), it.startswith("."), it))
    example = {
        "label": "an example task, which measures nothing",
        "provenance": "made from a file's name",
        "corpora": {"repository": {"source": as_written(repository), "revision": head.id}},
        "tasks": [
            {"id": "example", "query": Path(path).stem, "query_is_prose": True, "labels": [path]}
        ],
    }
    advice = (
        "# Replace this task with your own, and remove `label` and `provenance`.\n"
        '# A label may also name lines, as in "src/net.rs:40-62".\n'
    )
    return advice + tomli_w.dumps(example)


def _has_docker() -> bool:
    try:
        connect()
    except InputError:
        return False
    return True


def _arms(has_docker: bool) -> Iterator[tuple[str, tuple[dict[str, str], str]]]:
    """Each with its build and a comment. The baseline comes first."""
    name = DEFAULT_ADAPTER.name
    binary = shutil.which(name) or shutil.which(name, path=os.path.expanduser("~/.cargo/bin"))
    has_ripgrep = has_docker or shutil.which("rg")
    if has_ripgrep:
        yield "ripgrep", ({"tool": "ripgrep"}, "ranks files by what rg finds in them")
    if not (binary and has_ripgrep):
        yield "bm25", ({"baseline": "bm25"}, "the built-in engine")
    if binary:
        yield name, ({"binary": as_written(Path(binary).absolute())}, "or source and revision")


def _config(arms: dict[str, tuple[dict[str, str], str]]) -> str:
    builds = (f"{name}.{tomli_w.dumps(it).strip()}  # {why}" for name, (it, why) in arms.items())
    return "\n".join(
        [
            "# The tasks, and the repository and commit that they are about.",
            f'manifest = "{MANIFEST}"',
            '# workloads = ["retrieval", "latency"]  # with the next line, for a verdict on speed',
            "# rounds = 10",
            "",
            "# A build is a program.",
            "[builds]",
            *builds,
            "",
            "# An arm is a build with its settings. Each is compared with the first.",
            "[arms]",
            *(f'{name} = {{ build = "{name}" }}' for name in arms),
            f'# pages = {{ build = "{[*arms][-1]}", sweep = {{ limit = [3, 5] }} }}  # two arms',
            "",
        ]
    )
