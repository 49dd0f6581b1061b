"""Taking up a run where it stopped, if all that it rests on is unchanged."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path

from trufflebench.execution.differences import record_differences
from trufflebench.execution.selection import Request
from trufflebench.record.events import Abort, CacheReady, Check, Resumed
from trufflebench.record.journal import read_events
from trufflebench.record.run import FORMAT, RUN_FILE, RunRecord, read_run_record
from trufflebench.record.seals import read_seals
from trufflebench.runs.directory import default_parent
from trufflebench.runs.losses import check_journals
from trufflebench.runs.naming import LATEST, run_directory
from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.tasks.manifest import load_run
from trufflebench.workloads.registry import WORKLOADS

_MOST_LISTED = 8


@dataclass
class Progress:
    """What an arm's journals show to be done."""

    # By round, workload and any one snapshot that was mounted.
    passes: dict[tuple[int, str, str | None], int] = field(default_factory=dict)
    resumed_after_passes: list[int] = field(default_factory=list)
    last_pass_number: int = 0
    caches: list[CacheReady] = field(default_factory=list)
    abort: Abort | None = None

    @property
    def is_void(self) -> bool:
        return self.abort is not None and self.abort.status == "void"


def read_progress(arm_directory: Path) -> Progress:
    done = Progress()
    for seal in read_seals(arm_directory):
        number = seal.pass_number or 0
        done.last_pass_number = max(done.last_pass_number, number)
        if seal.kind == "resumed":
            done.resumed_after_passes.append(number)
        elif seal.kind == "finished" and seal.round and seal.workload:
            done.passes[seal.round, seal.workload, seal.snapshot] = number
    begun = {workload for _, workload, _ in done.passes}
    unfinished = {it for it in begun if WORKLOADS[it].has_passes_left(arm_directory)}
    done.passes = {place: it for place, it in done.passes.items() if place[1] not in unfinished}
    for _, event in read_events(arm_directory, Abort, Resumed, Check, CacheReady):
        if isinstance(event, CacheReady):
            done.caches.append(event)
        elif isinstance(event, Check):
            done.abort = event.abort or done.abort
        else:
            done.abort = event if isinstance(event, Abort) else None
    return done


def aimed_at_its_run(request: Request) -> Request:
    """With the run's directory, and with its own selection wherever the request makes none."""
    directory = request.out or _newest_run_of(request.config, request.arms)
    directory = run_directory(LATEST) if directory == Path(LATEST) else directory
    if not (directory / RUN_FILE).is_file():  # it was stopped before it had begun
        return replace(request, out=directory)
    run, _ = load_run(directory)
    if (run.format, run.trufflebench) != (FORMAT, version("trufflebench")):
        raise InputError(
            f"--resume: {directory} was begun by another release ({run.trufflebench}, format "
            f"{run.format}), which may measure differently. Use that one, or start a new run."
        )
    check_journals(directory, run)
    if not _are_its_arms(request.arms, run):
        raise InputError(
            f"--resume: {directory} is a run of {', '.join(run.arms)}. Leave out --arm, "
            "or name another run with --out."
        )
    if request.keep_going and not run.options.keep_going:
        raise InputError(
            f"--resume: {directory} began without --keep-going. Leave it out, or start a new run."
        )
    if request.sandbox != run.sandbox:
        if run.sandbox == "docker":
            raise InputError(f"--resume: {directory} was run in containers. Leave out --sandbox.")
        progress.log.info("Going on with --sandbox %s, as the run began", run.sandbox)
    if request.executor != run.options.executor:
        if run.options.executor == "local":
            raise InputError(f"--resume: {directory} was run on one host. Leave out --executor.")
        progress.log.info("Going on with --executor %s, as the run began", run.options.executor)
    builds, options = (arm.build for arm in run.arms.values()), run.options
    return replace(
        with_corpora_of(run, request),
        out=directory,
        arms=list(run.arms),
        added_arms=request.added_arms or options.added_arms,
        sandbox=run.sandbox,
        executor=options.executor,
        reindex=request.reindex or options.reindex,
        reuse_cache=request.reuse_cache or options.reuse_cache,
        keep_going=options.keep_going,
        manifest=request.manifest or options.manifest,
        build_commits={it.name: it.commit for it in builds if it.commit and not it.worktree_sha256},
        tasks=request.tasks or options.tasks,
        excluded_tasks=request.excluded_tasks or options.excluded_tasks,
        binaries=request.binaries or options.binaries,
    )


def with_corpora_of(run: RunRecord, request: Request) -> Request:
    return replace(
        request,
        corpus_commits={name: it.commit for name, it in run.corpora.items() if it.commit},
        corpus_snapshots={name: it.snapshot for name, it in run.corpora.items() if it.snapshot},
        corpus_roots={name: Path(it.root) for name, it in run.corpora.items()},
    )


def check_unchanged(directory: Path, then: RunRecord, now: RunRecord) -> None:
    if changes := record_differences(then, now):
        more = len(changes) - _MOST_LISTED
        raise InputError(
            *(f"--resume: {change}" for change in changes[:_MOST_LISTED]),
            *([f"--resume: and {more} more differences"] if more > 0 else []),
            f"{directory}: its parts would not be comparable. Restore what changed, "
            "or start a new run without --resume.",
        )


def _newest_run_of(config: Path, arms: Sequence[str]) -> Path:
    runs = []
    for record in default_parent().glob(f"*/{RUN_FILE}"):
        with suppress(OSError, InputError):
            run = read_run_record(record.parent)
            if config.samefile(run.config_path) and _are_its_arms(arms, run):
                runs.append((run.started_at, record.stat().st_mtime_ns, record.parent))
    if not runs:
        wanted = f"{config} with just {', '.join(arms)}" if arms else config
        raise InputError(
            f"--resume: {default_parent()}/ holds no run of {wanted}. Name the run with --out."
        )
    return max(runs)[-1]


def _are_its_arms(names: Sequence[str], run: RunRecord) -> bool:
    """No name at all means every arm."""
    meant = {sweep if (sweep := run.sweep_of(it)) in names else it for it in run.arms}
    return not names or meant == {it for it in names if run.sweep_of(it) not in names}
