"""A run's summary, from its directory, its labelled files and nothing else."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from trufflebench.record import events
from trufflebench.record.journal import read_events, read_samples
from trufflebench.record.run import ArmRecord, RunRecord
from trufflebench.record.samples import Sample
from trufflebench.record.seals import dropped_passes, is_cut_short, read_seals
from trufflebench.record.source import stored_file_hashes
from trufflebench.record.summary import ArmStatus, ArmSummary, CheckRow, Summary
from trufflebench.report.html.timeline import Timeline, Timelines
from trufflebench.runs.index_tally import IndexTally
from trufflebench.runs.many_hosts import with_hosts
from trufflebench.runs.rejudging import Rejudging
from trufflebench.sources.contents import indexed_paths
from trufflebench.subjects.registry import adapter_of
from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.support.tokens import TOKENIZER, Tokenizer
from trufflebench.tasks.task import Manifest, Task
from trufflebench.telemetry.pauses import Pauses
from trufflebench.telemetry.resources import summarize_resources
from trufflebench.workloads.registry import WORKLOADS, event_kinds, summary_model
from trufflebench.workloads.workload import GradingInputs

_UNFINISHED = "the run was stopped before this arm had finished"


def void_tasks(directory: Path, run: RunRecord) -> dict[str, str]:
    """A task that went stale in one arm is void in all, so that their means stay comparable."""
    reasons = dict(run.stale_tasks)
    for arm in run.arms:
        stale = [
            (stamp, event.snapshot_error)
            for stamp, event in read_events(directory / arm, events.AttemptEnd)
            if event.snapshot_error
        ]
        dropped = dropped_passes(directory / arm) if stale else set()
        for stamp, reason in stale:
            if stamp.task and stamp.pass_number not in dropped:
                reasons.setdefault(stamp.task, reason)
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
    timelines: Timelines | None = None,
) -> Summary:
    """Fills `timelines` on the way, so that the report need not read the samples again."""
    arms, indexed = {}, _indexed_paths(directory, run, manifest)
    valid = set(run.task_ids) - void.keys()
    shared: dict[str, Any] = {}
    for workload in run.workloads:
        shared |= WORKLOADS[workload].summarize_tasks(manifest, valid)
    for name, arm in run.arms.items():
        its_files = indexed if adapter_of(arm).indexed else {}
        inputs = GradingInputs(
            directory / name, run, arm, manifest, void, labelled, tokenizer, its_files
        )
        tally = _ArmTally(inputs, dropped_passes(directory / name))
        for stamp, event in read_events(directory / name, *event_kinds(), are_all=True):
            tally.add(stamp, event)
        samples = read_samples(directory / name)
        if timelines is not None:
            samples = timelines.setdefault(name, Timeline()).following(samples)
        arms[name] = tally.summarize(directory / name, samples)
    return summary_model()(
        format=run.format,
        label=manifest.label,
        split=manifest.split,
        held_out_claim=manifest.held_out_claim,
        manifest_sha256=run.manifest_sha256,
        task_sets=manifest.sets_of(set(run.task_ids)),
        scope=run.scope,
        corpora=list(dict.fromkeys(it.corpus or name for name, it in run.corpora.items())),
        absent_corpora=run.absent_corpora,
        sandbox=run.sandbox,
        rounds=run.rounds,
        workloads=run.workloads,
        selected_tasks=len(run.task_ids),
        tokenizer=TOKENIZER if tokenizer else None,
        void_tasks=void,
        arms=arms,
        **shared,
    )


def _indexed_paths(directory: Path, run: RunRecord, manifest: Manifest) -> dict[str, set[str]]:
    """No score rests on these. Without them, only the kind of some misses is unknown."""
    labelled: dict[str, set[str]] = defaultdict(set)
    for task in manifest.tasks:
        labelled[task.snapshot].update(label.path for label in task.labels)
    hashes = stored_file_hashes(directory, run)
    try:
        return {name: labelled[name] & indexed_paths(files) for name, files in hashes}
    except InputError as error:
        progress.log.warning("The kind of some misses is unknown: %s", error)
        return {}


def _sharing_warning(others: list[str]) -> list[str]:
    more = f" and {len(others) - 1} more" if len(others) > 1 else ""
    return [f"times may read high: {others[0]}{more} shared this host"] if others else []


def _stand_in_warnings(arm: ArmRecord) -> list[str]:
    return [
        f"its {name} is a stand-in, {model}, so these are not {arm.build.tool}'s own results"
        for name, model in arm.stand_ins.items()
    ]


class _ArmTally:
    """Reads an arm's events in order, and hands each workload its own."""

    def __init__(self, inputs: GradingInputs, dropped: set[int]) -> None:
        self._dropped, self._run, self._arm = dropped, inputs.run, inputs.arm
        self._graders = {name: WORKLOADS[name].grader(inputs) for name in inputs.run.workloads}
        self._in_rounds = {name for name in self._graders if WORKLOADS[name].has_rounds}
        self._call_peaks: dict[events.Phase, int] = defaultdict(int)
        self._measured_searches = 0
        self._witnessed: set[events.Phase] = set()
        self._pauses = Pauses()
        self._unfinished_measures: set[int | None] = set()  # by pass number
        self._other_runs: list[str] = []
        self._finished_passes: set[tuple[int, str | None]] = set()
        self._checks: dict[str, CheckRow] = {}
        self._warnings: list[str] = []
        self._indexes = IndexTally()
        tasks = tasks_of(inputs.run, inputs.manifest)
        self._snapshots = {it.snapshot for it in tasks if it.id not in inputs.run.stale_tasks}
        self._abort: events.Abort | None = None
        self._rejudging = Rejudging(inputs)

    def add(self, stamp: events.Stamp, event: events.Event) -> None:
        if self._run.options.keep_going:
            self._rejudging.add(stamp, event)
        if stamp.pass_number in self._dropped and not isinstance(event, events.Resumed):
            return
        if grader := self._graders.get(stamp.workload or ""):
            grader.add(stamp, event)
        match event:
            case events.PassEnd() if stamp.round and stamp.workload in self._in_rounds:
                self._finished_passes.add((stamp.round, stamp.workload))
                self._unfinished_measures.discard(stamp.pass_number)
            case events.Call() if stamp.phase:
                if stamp.phase == "measure":
                    self._unfinished_measures.add(stamp.pass_number)
                if event.witness:
                    self._witnessed.add(stamp.phase)
                peak = max(self._call_peaks[stamp.phase], event.max_rss_bytes or 0)
                self._call_peaks[stamp.phase] = peak
                self._pauses.add(stamp.phase, event)
                self._measured_searches += (stamp.phase, event.operation) == ("measure", "search")
            case events.Relayed() if stamp.phase:
                peaks = (it.max_rss_bytes or 0 for it in event.subject_calls)
                self._call_peaks[stamp.phase] = max([self._call_peaks[stamp.phase], *peaks])
                self._witnessed |= {stamp.phase for it in event.subject_calls if it.witness}
            case _:
                self._note(event)

    def _note(self, event: events.Event) -> None:
        match event:
            case events.Resumed():
                self._abort = None
                self._checks = {name: it for name, it in self._checks.items() if it.passed}
                self._warnings.append(f"it was resumed after: {event.after}")
            case events.OtherRun():
                self._other_runs.append(event.run)
            case events.Check(kept_going=False):  # made in every pass; a failed one is the last
                self._checks[event.name] = CheckRow(**dict(event))
                self._abort = event.abort or self._abort
            case events.Caution():
                self._warnings.append(event.message)
            case events.CacheReady():
                self._indexes.add(event)
            case events.Abort():
                self._abort = event

    def summarize(
        self, directory: Path, samples: Iterable[tuple[events.Stamp, Sample]]
    ) -> dict[str, Any]:
        status, reason = self._outcome(directory)
        self._checks |= {name: CheckRow(**dict(it)) for name, it in self._rejudging.failed.items()}
        parts = {name: grader.summarize(status) for name, grader in self._graders.items()}
        resources, resource_warnings = summarize_resources(
            (it for it in samples if it[0].pass_number not in self._dropped),
            self._call_peaks,
            self._measured_searches,
            arm_is_ok=status == "ok",
            was_cut_short=bool(self._unfinished_measures),
            witnessed=self._witnessed,
        )
        summary = ArmSummary(
            status=status,
            reason=reason,
            build=self._arm.build,
            semantic=self._arm.semantic,
            rerank=self._arm.rerank,
            provider=self._arm.provider,
            stand_ins=self._arm.stand_ins,
            **self._indexes.summarize(is_whole=status == "ok" or len(self._run.corpora) == 1),
            seals=len(seals := read_seals(directory)),
            checks=list(self._checks.values()),
            warnings=[
                *_stand_in_warnings(self._arm),
                *dict.fromkeys(self._warnings),
                *self._rejudging.warnings,
                *_sharing_warning(list(dict.fromkeys(self._other_runs))),
                *(warning for _, warnings in parts.values() for warning in warnings),
                *resource_warnings,
            ],
            other_runs=list(dict.fromkeys(self._other_runs)),
            resources=self._indexes.with_whole_phases(self._pauses.taken_from(resources)),
        )
        fields = dict(summary) | {name: part for name, (part, _) in parts.items()}
        return with_hosts(fields, seals, self._dropped)

    def _outcome(self, directory: Path) -> tuple[ArmStatus, str | None]:
        if reason := self._rejudging.reason:
            return "void", reason
        if self._abort:
            return self._abort.status, self._abort.reason
        expected = self._run.rounds * len(self._in_rounds)
        is_short = len(self._finished_passes) < expected or self._lacks_a_snapshot(directory)
        if is_short or is_cut_short(directory):
            return "failed", _UNFINISHED
        # Otherwise a lost line would quietly take a miss out of the denominator.
        for grader in self._graders.values():
            if lacking := grader.lacking():
                return "failed", f"its events hold no {lacking}"
        return "ok", None

    def _lacks_a_snapshot(self, directory: Path) -> bool:
        """Whether a round that takes the snapshots one at a time stopped between two of them."""
        done = defaultdict(set)
        for it in read_seals(directory):
            if it.kind == "finished" and it.snapshot:
                done[it.round, it.workload].add(it.snapshot)
        return any(self._snapshots - it for it in done.values())
