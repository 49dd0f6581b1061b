"""A run: every pass in order, then the summary."""

import hashlib
import itertools
import os
import shlex
from collections.abc import Callable, Set
from contextlib import ExitStack
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from trufflebench.execution.arm_runner import ArmRunner
from trufflebench.execution.cluster.units import Units
from trufflebench.execution.config import Config
from trufflebench.execution.executor import ARM_FAILURES
from trufflebench.execution.joint_round import JointRound
from trufflebench.execution.preflight import Plan, plan_run
from trufflebench.execution.rehearsal.before_runs import rehearse_new_arms
from trufflebench.execution.resume import Progress, aimed_at_its_run, check_unchanged, read_progress
from trufflebench.execution.schedule import Schedule, Turn
from trufflebench.execution.selection import Request
from trufflebench.record.events import Resumed
from trufflebench.record.journal import Journal
from trufflebench.record.run import (
    MANIFEST_FILE,
    REPORT_FILE,
    RUN_FILE,
    SUMMARY_FILE,
    RunRecord,
    write_record,
)
from trufflebench.record.seals import is_cut_short, open_seals, seal, seal_leftovers
from trufflebench.record.source import store_file_hashes, store_source, store_vocabulary
from trufflebench.record.staged import adopt_leftovers
from trufflebench.record.summary import Summary
from trufflebench.report.html.timeline import Timelines
from trufflebench.runs.derived import write_derived
from trufflebench.runs.directory import claim
from trufflebench.runs.grading import summarize_run, void_tasks
from trufflebench.runs.losses import check_journals
from trufflebench.sources.cache_limit import trim_cache
from trufflebench.sources.downloads import without_credentials
from trufflebench.sources.snapshots import pin
from trufflebench.support import progress
from trufflebench.support.documents import map_strings
from trufflebench.support.tokens import TOKENIZER, Tokenizer
from trufflebench.tasks.manifest import load_run
from trufflebench.telemetry.presence import Presence, present
from trufflebench.workloads.registry import WORKLOADS

# Called with each arm's journal before a resumed run goes on. True if it added work for the arm.
AddWork = Callable[[Journal], bool]


def conduct(request: Request, add_work: AddWork | None = None) -> tuple[Path, Summary]:
    """A whole run, from its checks to its summary."""
    if request.resume:
        request = aimed_at_its_run(request)
    with present(request.config.name) as presence:
        plan = plan_run(request)
        rehearse_new_arms(plan)
        return execute(plan, presence, add_work, advise_resuming=True)


def execute(
    plan: Plan,
    presence: Presence | None = None,
    add_work: AddWork | None = None,
    *,
    advise_resuming: bool = False,
) -> tuple[Path, Summary]:
    request, started = plan.request, datetime.now(UTC)
    with claim(request.out, request.config, started, resume=request.resume) as place:
        record, journals = _open_run(place, plan, started)
        pins = [pin(it, place) for it in plan.workset.irreplaceable]
        reruns = {name for name, journal in journals.items() if add_work and add_work(journal)}
        try:
            with ExitStack() as until_run_ends:
                _run_passes(plan, record, journals, presence, reruns, until_run_ends)
            trim_cache()
            with progress.step("Grading"):
                void, labelled = void_tasks(place, record), plan.workset.labelled.by_sha256
                manifest, timelines = plan.workset.manifest, Timelines()
                tokenizer = Tokenizer(plan.vocabulary) if plan.vocabulary else None
                summary = summarize_run(
                    place, record, manifest, void, labelled, tokenizer, timelines
                )
            if tokenizer:
                tokenizer.close()  # the report needs the room
            write_derived(place, record, manifest, summary, timelines)
        except (KeyboardInterrupt, OSError):
            if advise_resuming:
                advice = _resuming(record, place)
                progress.log.warning("What was measured is kept. To go on: %s", advice)
            raise
    if all(arm.status != "failed" for arm in summary.arms.values()):
        for marker in pins:
            marker.unlink(missing_ok=True)
    elif advise_resuming:
        progress.log.info("Once the cause of a failure is mended: %s", _resuming(record, place))
    return place, summary


def _open_run(place: Path, plan: Plan, started: datetime) -> tuple[RunRecord, dict[str, Journal]]:
    record, workset = _run_record(plan, started), plan.workset
    if resumed := (place / RUN_FILE).is_file():
        earlier, _ = load_run(place)
        check_unchanged(place, earlier, record)
        check_journals(place, earlier)
        record = earlier
    journals = {name: Journal(place / name) for name in record.arms}
    for journal in journals.values():
        if resumed:
            seal_leftovers(journal.directory)
            adopt_leftovers(journal.directory)
        else:
            open_seals(journal.directory, record)
    if not resumed:
        (place / MANIFEST_FILE).write_bytes(workset.manifest_content)
        write_record(place / RUN_FILE, record)
    for it in {label.sha256 for task in workset.valid_tasks for label in task.labels}:
        store_source(place, {it: workset.labelled.by_sha256[it]})
    store_file_hashes(place, ((it, workset.frozen[it].fingerprint.files) for it in record.corpora))
    if plan.vocabulary:
        store_vocabulary(place, plan.vocabulary)
    return record, journals


def _run_passes(
    plan: Plan,
    record: RunRecord,
    journals: dict[str, Journal],
    presence: Presence | None,
    reruns: Set[str],
    until_run_ends: ExitStack,
) -> None:
    until_run_ends.enter_context(plan.backend.overlapping())
    done = _take_up(plan, journals, reruns)
    numbers = itertools.count(max(it.last_pass_number for it in done.values()) + 1)
    # A void arm stays void: trying until it passed would keep only its lucky tries.
    runners = {
        arm.name: ArmRunner(
            plan,
            record,
            arm,
            journals[arm.name],
            numbers,
            presence,
            done[arm.name].caches,
            until_run_ends,
        )
        for arm in plan.arms
        if not done[arm.name].is_void
    }
    schedule = Schedule(plan, done)
    if plan.cluster:
        Units(plan.cluster, runners).run(schedule.units_left(runners))
        return
    for turn in schedule.turns_left(runners):
        arms = list(runners) if WORKLOADS[turn.workload].is_joint else [turn.arm]
        _take_turn({arm: runners[arm] for arm in arms}, turn)
        for arm in arms:
            if runners[arm].is_aborted:
                del runners[arm]
            else:
                schedule.note_done(turn._replace(arm=arm))


def _take_up(plan: Plan, journals: dict[str, Journal], reruns: Set[str]) -> dict[str, Progress]:
    """Marks each arm that was interrupted, which drops its unfinished pass. Gives what is done."""
    done = {name: read_progress(journal.directory) for name, journal in journals.items()}
    last_pass = max(it.last_pass_number for it in done.values()) or None
    live = [name for name in journals if not done[name].is_void]
    unfinished = {turn.arm for turn in Schedule(plan, done).turns_left(live)}
    for name in live:
        journal, abort = journals[name], done[name].abort
        was_under_way = done[name].last_pass_number and name in unfinished
        if abort or was_under_way or is_cut_short(journal.directory):
            for derived in (SUMMARY_FILE, REPORT_FILE):  # they would outlive a second interruption
                journal.directory.with_name(derived).unlink(missing_ok=True)
            now = datetime.now(UTC).isoformat(timespec="seconds")
            otherwise = "a request for a rerun" if name in reruns else "an interruption"
            journal.event(Resumed(started_at=now, after=abort.reason if abort else otherwise))
            seal(journal.directory, "resumed", pass_number=last_pass)
            done[name] = read_progress(journal.directory)
    return done


def _resuming(record: RunRecord, place: Path) -> str:
    program, *arguments = record.command
    program = os.environ.get("TRUFFLEBENCH_COMMAND") or program  # Compose's launcher sets it
    return f"{program} {shlex.join([*arguments, '--out', str(place), '--resume'])}"


def _take_turn(runners: dict[str, ArmRunner], turn: Turn) -> None:
    """All of these arms take it together, if the workload is a joint one."""
    workload = WORKLOADS[turn.workload]
    try:
        if workload.is_joint:
            JointRound(runners, workload, turn.round).run()
        else:
            runners[turn.arm].run(workload, turn.round, turn.snapshot)
    except ARM_FAILURES as error:
        for runner in runners.values():
            runner.abort(error)
    finally:
        for runner in runners.values():
            seal_leftovers(runner.journal.directory)


def _run_record(plan: Plan, started: datetime) -> RunRecord:
    workset = plan.workset
    added = {
        key: it
        for workload in WORKLOADS.values()
        for key, it in workload.recorded(plan.config).items()
    }
    added |= {key: it.model_dump(mode="json") for key, it in plan.checked.items()}
    return RunRecord(
        trufflebench=version("trufflebench"),
        started_at=started.isoformat(timespec="seconds"),
        command=plan.request.command(),
        options=plan.request.options(),
        config_path=str(plan.request.config.absolute()),
        config=_recorded_config(plan.config),
        manifest_path=str(workset.manifest_path),
        held_out_path=str(workset.held_out_path) if workset.held_out_path else None,
        manifest_sha256=hashlib.sha256(workset.manifest_content).hexdigest(),
        task_ids=[task.id for task in workset.tasks],
        stale_tasks=workset.labelled.stale,
        label_hashes=workset.label_hashes,
        label_spellings=workset.label_spellings,
        workloads=plan.config.workloads,
        **added,
        home=workset.home,
        rounds=plan.config.rounds,
        scope=plan.config.scope,
        sandbox=plan.backend.kind,
        tokenizer=TOKENIZER if plan.vocabulary else None,
        host=plan.host,
        corpora=workset.corpora,
        absent_corpora=[*workset.absent, *plan.request.absent_corpora],
        arms={arm.name: arm.record for arm in plan.arms},
    )


def _recorded_config(config: Config) -> dict[str, Any]:
    apart = {key for it in WORKLOADS.values() for key in it.options.model_fields}
    written = config.model_dump(mode="json", exclude=apart, exclude_none=True)
    record = dict(map_strings(without_credentials, written))
    for name in config.workloads:
        record |= WORKLOADS[name].recorded_config(config)
    return record
