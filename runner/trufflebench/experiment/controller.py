"""A run: every pass in order, then the summary."""

import hashlib
import itertools
from collections.abc import Iterator
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from trufflebench import progress
from trufflebench.errors import ArmError, InputError, VoidArmError
from trufflebench.experiment import run_directory
from trufflebench.experiment.passes import ArmRunner
from trufflebench.experiment.preflight import Plan
from trufflebench.formats.config import Workload
from trufflebench.formats.events import Abort
from trufflebench.formats.journal import Journal
from trufflebench.formats.run import RUN_FILE, SUMMARY_FILE, CorpusRecord, RunRecord, write_record
from trufflebench.formats.summary import Summary
from trufflebench.grading.run import summarize_run, void_tasks
from trufflebench.sources.downloads import without_credentials
from trufflebench.tokens import TOKENIZER


def execute(plan: Plan) -> tuple[Path, Summary]:
    started, workset = datetime.now(UTC), plan.workset
    record = _run_record(plan, started)
    directory = run_directory.claim(
        plan.request.out, plan.request.config, started, workset.manifest_content
    )
    pass_numbers = itertools.count(1)
    runners = {
        arm.name: ArmRunner(plan, arm, Journal(directory / arm.name), pass_numbers)
        for arm in plan.arms
    }
    write_record(directory / RUN_FILE, record)
    try:
        for round_number, workload, name in _order_of_passes(plan):
            if name in runners and not _run_pass(name, runners[name], round_number, workload):
                del runners[name]
        with progress.step("Grading"):
            void, labelled = void_tasks(directory, record), workset.labelled.by_sha256
            summary = summarize_run(
                directory, record, workset.manifest, void, labelled, plan.tokenizer
            )
    except KeyboardInterrupt:
        progress.log.warning("What was measured is kept: `trufflebench grade %s`", directory)
        raise
    write_record(directory / SUMMARY_FILE, summary)
    return directory, summary


def _order_of_passes(plan: Plan) -> Iterator[tuple[int, Workload, str]]:
    """The arms rotate from round to round, so that a drift of the host favours none."""
    names = [arm.name for arm in plan.arms]
    for round_index in range(plan.config.rounds):
        shift = round_index % len(names)
        for name in names[shift:] + names[:shift]:
            for workload in plan.config.workloads:
                yield round_index + 1, workload, name


def _run_pass(name: str, runner: ArmRunner, round_number: int, workload: Workload) -> bool:
    try:
        runner.run(round_number, workload)
    except (ArmError, InputError, OSError) as error:
        abort = Abort(
            status="void" if isinstance(error, VoidArmError) else "failed", reason=str(error)
        )
        progress.log.warning("%s: %s: %s", name, abort.status, abort.reason)
        runner.journal.event(abort)
        return False
    return True


def _run_record(plan: Plan, started: datetime) -> RunRecord:
    workset = plan.workset
    return RunRecord(
        trufflebench=version("trufflebench"),
        started_at=started.isoformat(timespec="seconds"),
        command=plan.request.command(),
        config_path=str(plan.request.config.absolute()),
        config=_scrubbed(plan.config.model_dump(mode="json", exclude_none=True)),
        manifest_path=str(workset.manifest_path),
        manifest_sha256=hashlib.sha256(workset.manifest_content).hexdigest(),
        task_ids=[task.id for task in workset.tasks],
        stale_tasks=workset.labelled.stale,
        label_hashes=workset.label_hashes,
        workloads=plan.config.workloads,
        latency=plan.config.latency,
        home=workset.home,
        rounds=plan.config.rounds,
        scope=plan.config.scope,
        sandbox=plan.backend.kind,
        tokenizer=TOKENIZER if plan.vocabulary else None,
        host=plan.host,
        corpora={
            name: CorpusRecord(
                root=str(corpus.root),
                commit=corpus.commit,
                fingerprint=workset.fingerprints[name].digest,
                files=len(workset.fingerprints[name].files),
            )
            for name, corpus in workset.corpora.items()
        },
        absent_corpora=workset.absent,
        arms={arm.name: arm.record for arm in plan.arms},
    )


def _scrubbed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _scrubbed(inner) for key, inner in value.items()}
    return without_credentials(value) if isinstance(value, str) else value
