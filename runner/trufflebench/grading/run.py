"""A run's summary, from its directory, its labelled files and nothing else."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from trufflebench.formats import events
from trufflebench.formats.journal import read_events, read_samples
from trufflebench.formats.manifest import Manifest, Task
from trufflebench.formats.run import RunRecord
from trufflebench.formats.summary import ArmStatus, ArmSummary, CheckRow, Summary, TaskRow
from trufflebench.grading.latency import SearchTimes
from trufflebench.grading.resources import summarize_resources
from trufflebench.grading.retrieval import (
    TaskGrader,
    retrieval_warnings,
    summarize_retrieval,
    ungraded_row,
)
from trufflebench.tokens import TOKENIZER, Tokenizer

_UNFINISHED = "the run was stopped before this arm had finished"


def void_tasks(directory: Path, run: RunRecord) -> dict[str, str]:
    """A task that went stale in one arm is void in all, so that their means stay comparable."""
    reasons = dict(run.stale_tasks)
    for arm in run.arms:
        for stamp, event in read_events(directory / arm):
            if isinstance(event, events.AttemptEnd) and event.snapshot_error and stamp.task:
                reasons.setdefault(stamp.task, event.snapshot_error)
    return {task: reasons[task] for task in run.task_ids if task in reasons}


def tasks_of(run: RunRecord, manifest: Manifest) -> list[Task]:
    selected = set(run.task_ids)
    return [task for task in manifest.tasks if task.id in selected]


def summarize_run(
    directory: Path,
    run: RunRecord,
    manifest: Manifest,
    void: dict[str, str],
    labelled: Mapping[str, bytes],
    tokenizer: Tokenizer | None,
) -> Summary:
    grader = TaskGrader(manifest.limits, labelled, tokenizer)
    arms = {}
    for name in run.arms:
        tally = _ArmTally(tasks_of(run, manifest), void, grader)
        for stamp, event in read_events(directory / name):
            tally.add(stamp, event)
        arms[name] = tally.summarize(directory, run, name)
    return Summary(
        label=manifest.label,
        split=manifest.split,
        held_out_claim=manifest.held_out_claim,
        manifest_sha256=run.manifest_sha256,
        scope=run.scope,
        corpora=list(run.corpora),
        absent_corpora=run.absent_corpora,
        sandbox=run.sandbox,
        rounds=run.rounds,
        tokenizer=TOKENIZER if tokenizer else None,
        void_tasks=void,
        arms=arms,
    )


class _ArmTally:
    """Reads an arm's events in order, and holds the raw bytes of one attempt at a time."""

    def __init__(self, tasks: list[Task], void: Mapping[str, str], grader: TaskGrader) -> None:
        self._tasks = {task.id: task for task in tasks}
        self._void, self._grader = void, grader
        self._roots: dict[str, str] = {}
        self._calls: list[events.Call] = []
        self._rows: dict[str, TaskRow] = {}
        self._search_times = SearchTimes()
        self._call_peaks: dict[events.Phase, int] = defaultdict(int)
        self._finished_passes: set[tuple[int, str | None]] = set()
        self._checks: dict[str, CheckRow] = {}
        self._warnings: list[str] = []
        self._cache: events.CacheReady | None = None
        self._abort: events.Abort | None = None

    def add(self, stamp: events.Stamp, event: events.Event) -> None:
        match event:
            case events.PassStart():
                self._roots, self._calls = event.roots, []
            case events.PassEnd() if stamp.round:
                self._finished_passes.add((stamp.round, stamp.workload))
            case events.Call():
                self._add_call(stamp, event)
            case events.AttemptEnd():
                self._end_attempt(stamp, event)
            case events.Check():  # made in every pass; a failed one is the last
                self._checks[event.name] = CheckRow(**event.model_dump(exclude={"type"}))
            case events.Caution():
                self._warnings.append(event.message)
            case events.CacheReady():
                self._cache = event
            case events.Abort():
                self._abort = event

    def summarize(self, directory: Path, run: RunRecord, name: str) -> ArmSummary:
        status, reason = self._outcome(run)
        rows = [self._row(task, status) for task in self._tasks.values()]
        retrieval = summarize_retrieval(rows, self._search_times.summarize())
        resources, resource_warnings = summarize_resources(
            read_samples(directory / name), self._call_peaks, arm_is_ok=status == "ok"
        )
        arm = run.arms[name]
        return ArmSummary(
            status=status,
            reason=reason,
            build=arm.build,
            semantic=arm.semantic,
            rerank=arm.rerank,
            provider=arm.provider,
            index_reused=self._cache.reused if self._cache else None,
            index_seeded_from=self._cache.seeded_from if self._cache else None,
            checks=list(self._checks.values()),
            warnings=[
                *dict.fromkeys(self._warnings),
                *retrieval_warnings(retrieval),
                *resource_warnings,
            ],
            retrieval=retrieval,
            resources=resources,
        )

    def _add_call(self, stamp: events.Stamp, call: events.Call) -> None:
        if stamp.phase and call.max_rss_bytes:
            self._call_peaks[stamp.phase] = max(self._call_peaks[stamp.phase], call.max_rss_bytes)
        if stamp.phase == "measure":
            self._calls.append(call)

    def _end_attempt(self, stamp: events.Stamp, end: events.AttemptEnd) -> None:
        calls, self._calls = self._calls, []
        task = self._tasks.get(stamp.task or "")
        if task is None or task.id in self._void or not calls:
            return
        if end.unready:
            self._search_times.add_unready(calls[0])
            return
        self._search_times.add(calls[0], stamp.attempt or 1)
        if stamp.round == 1:
            self._rows[task.id] = self._grader.grade(task, calls, self._roots, stamp.attempt or 1)

    def _outcome(self, run: RunRecord) -> tuple[ArmStatus, str | None]:
        if self._abort:
            return self._abort.status, self._abort.reason
        if len(self._finished_passes) < run.rounds * len(run.workloads):
            return "failed", _UNFINISHED
        # Otherwise a lost line would quietly take a miss out of the denominator.
        if missing := self._tasks.keys() - self._rows.keys() - self._void.keys():
            return "failed", f"its events hold no finished attempt at {min(missing)}"
        return "ok", None

    def _row(self, task: Task, arm_status: ArmStatus) -> TaskRow:
        if task.id in self._void:
            return ungraded_row(task, "invalid_snapshot", self._void[task.id])
        if arm_status != "ok":
            return ungraded_row(task, "unavailable", f"the arm is {arm_status}")
        return self._rows[task.id]
