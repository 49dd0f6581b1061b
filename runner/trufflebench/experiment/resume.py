"""Taking up a run where it stopped, if all that it rests on is unchanged."""

import itertools
import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from trufflebench.errors import InputError
from trufflebench.experiment.run_directory import default_parent
from trufflebench.experiment.selection import Request
from trufflebench.formats import events
from trufflebench.formats.documents import quoted
from trufflebench.formats.journal import read_events
from trufflebench.formats.run import RUN_FILE, RunRecord, load_run
from trufflebench.formats.transcripts import Transcript, add_event
from trufflebench.workloads.pairing import still_to_run

# These say when and how the run was asked for, and not what it measures.
_INCIDENTAL = {"started_at", "command", "config_path", "manifest_path", "trufflebench"}
_MOST_LISTED = 8


@dataclass
class Progress:
    """What an arm's events show to be done. Its keys are (round, workload)."""

    passes: set[tuple[int, str]] = field(default_factory=set)
    tasks: dict[tuple[int, str], set[str]] = field(default_factory=lambda: defaultdict(set))
    trials: dict[str, Transcript] = field(default_factory=dict)
    last_pass_number: int = 0
    has_begun: bool = False
    abort: events.Abort | None = None


def read_progress(arm_directory: Path) -> Progress:
    done = Progress()
    for stamp, event in read_events(arm_directory):
        done.has_begun = True
        add_event(done.trials, event)
        done.last_pass_number = max(done.last_pass_number, stamp.pass_number or 0)
        if isinstance(event, events.Abort | events.Resumed):
            done.abort = event if isinstance(event, events.Abort) else None
        elif isinstance(event, events.Check):
            done.abort = event.abort or done.abort
        elif stamp.round and stamp.workload:
            if isinstance(event, events.PassEnd):
                done.passes.add((stamp.round, stamp.workload))
            elif isinstance(event, events.AttemptEnd) and stamp.task and event.is_final:
                done.tasks[stamp.round, stamp.workload].add(stamp.task)
    # Each trial is a pass of its own, so the end of one does not finish the workload.
    void = done.tasks[1, "trials"]
    if not done.trials or any(it.task_id not in void for it in still_to_run(done.trials)):
        done.passes.discard((1, "trials"))
    return done


def aimed_at_its_run(request: Request) -> Request:
    """With the run's directory, and with its own selection wherever the request makes none."""
    directory = request.out or _newest_run_of(request.config)
    if not (directory / RUN_FILE).is_file():  # it was stopped before it had begun
        return replace(request, out=directory)
    run, _ = load_run(directory)
    return replace(
        request,
        out=directory,
        arms=request.arms or list(run.arms),
        tasks=request.tasks or _values_of("--task", run.command),
        binaries=request.binaries
        or {
            name: Path(path)
            for name, _, path in (it.partition("=") for it in _values_of("--binary", run.command))
        },
    )


def check_unchanged(directory: Path, then: RunRecord, now: RunRecord) -> None:
    before, after = (it.model_dump(mode="json", exclude=_INCIDENTAL) for it in (then, now))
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
    elif before != after:
        yield f"{place.removeprefix('.')} was {quoted(before)}, and is now {quoted(after)}"


def _values_of(option: str, command: list[str]) -> list[str]:
    return [value for word, value in itertools.pairwise(command) if word == option]


def _newest_run_of(config: Path) -> Path:
    runs = []
    for record in default_parent().glob(f"*/{RUN_FILE}"):
        with suppress(OSError, ValueError, LookupError, TypeError):
            run = json.loads(record.read_bytes())
            if config.samefile(run["config_path"]):
                runs.append((run["started_at"], record.stat().st_mtime_ns, record.parent))
    if not runs:
        raise InputError(
            f"--resume: {default_parent()}/ holds no run of {config}. Name the run with --out."
        )
    return max(runs)[-1]
