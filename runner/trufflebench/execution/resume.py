"""Taking up a run where it stopped, if all that it rests on is unchanged."""

import itertools
import json
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from trufflebench.execution.selection import Request
from trufflebench.record import events
from trufflebench.record.journal import read_events
from trufflebench.record.redone import spoils_its_pass
from trufflebench.record.run import RUN_FILE, RunRecord
from trufflebench.runs.directory import default_parent
from trufflebench.support import progress
from trufflebench.support.documents import quoted
from trufflebench.support.errors import InputError
from trufflebench.tasks.manifest import load_run
from trufflebench.workloads.registry import WORKLOADS, event_kinds

# These say when and how the run was asked for, and not what it measures.
_INCIDENTAL = {"started_at", "command", "config_path", "manifest_path", "trufflebench"}
_MOST_LISTED = 8
_MEMORY_TOLERANCE = 0.01  # the kernel reserves a little more or less at each boot


@dataclass
class Progress:
    """What an arm's events show to be done. Its keys are (round, workload)."""

    passes: dict[tuple[int, str], int] = field(default_factory=dict)  # the last one's number
    tasks: dict[tuple[int, str], set[str]] = field(default_factory=lambda: defaultdict(set))
    caches: list[events.CacheReady] = field(default_factory=list)
    resumed_after_passes: list[int] = field(default_factory=list)
    last_pass_number: int = 0
    has_begun: bool = False
    abort: events.Abort | None = None
    _tasks_by_pass: dict[int, set[str]] = field(default_factory=lambda: defaultdict(set))

    def add(self, stamp: events.Stamp, event: events.Event) -> None:
        self.has_begun = True
        number, place = stamp.pass_number or 0, (stamp.round or 0, stamp.workload or "")
        self.last_pass_number = max(self.last_pass_number, number)
        match event:
            case events.Abort():
                self.abort = event
            case events.Resumed():
                self.abort = None
                self.resumed_after_passes.append(number)
            case events.Check():
                self.abort = event.abort or self.abort
                if spoils_its_pass(event):
                    self.tasks[place] -= self._tasks_by_pass[number]
            case events.CacheReady():
                self.caches.append(event)
            case events.PassEnd() if stamp.round:
                self.passes[place] = number
            case events.AttemptEnd() if stamp.task and event.is_final:
                self.tasks[place].add(stamp.task)
                self._tasks_by_pass[number].add(stamp.task)


def read_progress(arm_directory: Path) -> Progress:
    done = Progress()
    for stamp, event in read_events(arm_directory, *event_kinds(), are_all=True):
        done.add(stamp, event)
    for place in list(done.passes):
        if WORKLOADS[place[1]].has_passes_left(arm_directory, done.tasks[place]):
            del done.passes[place]
    return done


def aimed_at_its_run(request: Request) -> Request:
    """With the run's directory, and with its own selection wherever the request makes none."""
    directory = request.out or _newest_run_of(request.config, request.arms)
    if not (directory / RUN_FILE).is_file():  # it was stopped before it had begun
        return replace(request, out=directory)
    run, _ = load_run(directory)
    if request.arms and set(request.arms) != set(run.arms):
        raise InputError(
            f"--resume: {directory} is a run of {', '.join(run.arms)}. Leave out --arm, "
            "or name another run with --out."
        )
    if request.sandbox != run.sandbox:
        if run.sandbox == "docker":
            raise InputError(f"--resume: {directory} was run in containers. Leave out --sandbox.")
        progress.log.info("Going on with --sandbox %s, as the run began", run.sandbox)
    is_semantic_demo = run.command[1:3] == ["demo", "--semantic"]
    builds = (arm.build for arm in run.arms.values())
    return replace(
        request,
        out=directory,
        arms=list(run.arms),
        added_arms=request.added_arms or (run.config["arms"] if is_semantic_demo else {}),
        sandbox=run.sandbox,
        reindex=request.reindex or "--reindex" in run.command,
        reuse_cache=request.reuse_cache or "--reuse-cache" in run.command,
        build_commits={it.name: it.commit for it in builds if it.commit and not it.worktree_sha256},
        corpus_commits={name: it.commit for name, it in run.corpora.items() if it.commit},
        corpus_snapshots={name: it.snapshot for name, it in run.corpora.items() if it.snapshot},
        tasks=request.tasks or _values_of("--task", run.command),
        binaries=request.binaries
        or {
            name: Path(path)
            for name, _, path in (it.partition("=") for it in _values_of("--binary", run.command))
        },
    )


def check_unchanged(directory: Path, then: RunRecord, now: RunRecord) -> None:
    before, after = (it.model_dump(mode="json", exclude=_INCIDENTAL) for it in (then, now))
    if math.isclose(then.host.memory_bytes, now.host.memory_bytes, rel_tol=_MEMORY_TOLERANCE):
        after["host"]["memory_bytes"] = then.host.memory_bytes
    if then.stale_tasks.keys() == now.stale_tasks.keys():  # the reasons speak of the live checkout
        after["stale_tasks"] = then.stale_tasks
    if changes := list(_differences("", before, after)):
        more = len(changes) - _MOST_LISTED
        raise InputError(
            *(f"--resume: {change}" for change in changes[:_MOST_LISTED]),
            *([f"--resume: and {more} more differences"] if more > 0 else []),
            f"{directory}: its parts would not be comparable. Restore what changed, "
            "or start a new run without --resume.",
        )


def _differences(place: str, before: Any, after: Any) -> Iterator[str]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in {**before, **after}:
            yield from _differences(f"{place}.{key}", before.get(key), after.get(key))
    elif place.endswith(".cards") and len(before) == len(after):
        for number, (then, now) in enumerate(zip(before, after, strict=True)):
            yield from _differences(f"{place}[{number}]", then, now)
    elif before != after:
        yield f"{place.removeprefix('.')} was {quoted(before)}, and is now {quoted(after)}"


def _values_of(option: str, command: list[str]) -> list[str]:
    return [value for word, value in itertools.pairwise(command) if word == option]


def _newest_run_of(config: Path, arms: Sequence[str]) -> Path:
    runs = []
    for record in default_parent().glob(f"*/{RUN_FILE}"):
        with suppress(OSError, ValueError, LookupError, TypeError):
            run = json.loads(record.read_bytes())
            if config.samefile(run["config_path"]) and (not arms or set(arms) == set(run["arms"])):
                runs.append((run["started_at"], record.stat().st_mtime_ns, record.parent))
    if not runs:
        wanted = f"{config} with just {', '.join(arms)}" if arms else config
        raise InputError(
            f"--resume: {default_parent()}/ holds no run of {wanted}. Name the run with --out."
        )
    return max(runs)[-1]
