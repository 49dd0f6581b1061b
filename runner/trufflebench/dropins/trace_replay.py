"""Grading a trace against the corpora as they are now."""

import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from trufflebench.dropins.trace_grading import RecordedRoots, grade_trial
from trufflebench.subjects.trufflepig.trace import Trace, Trial
from trufflebench.support import progress
from trufflebench.support.documents import suggest
from trufflebench.support.errors import InputError
from trufflebench.tasks.labelled import LabelledFiles
from trufflebench.tasks.task import Manifest, Task
from trufflebench.tasks.version_2 import VERSIONS
from trufflebench.workloads.trials.solver_view import limits_view, solver_view


def replay_trace(trace: Trace, manifest: Manifest, moved: Mapping[str, Path]) -> dict[str, Any]:
    """The report. `moved` says where corpora are now, if not where the manifest has them."""
    tasks = {task.id: task for task in manifest.tasks}
    manifest = replace(
        manifest,
        solver_arms=[*manifest.solver_arms, *trace.header.solver_arms],
        arms=[*manifest.arms, *trace.header.retrieval_arms],
    )
    _check_names(trace, manifest, tasks)
    now = {
        name: Path(os.path.realpath(moved.get(name) or os.path.expanduser(corpus.root)))
        for name, corpus in manifest.corpora.items()
    }
    usual = {name: _usual_roots(name, manifest, now[name], name in moved) for name in now}
    tried = dict.fromkeys(trial.header.task_id for trial in trace.trials)
    labelled = LabelledFiles((tasks[task_id] for task_id in tried), now)
    view = cache(
        lambda task_id, arm: solver_view(manifest, tasks[task_id]) | {"retrieval_arm": arm}
    )

    def record(trial: Trial) -> dict[str, Any]:
        header, task = trial.header, tasks[trial.header.task_id]
        stated = (trace.header.roots | header.roots).get(task.corpus)
        recorded = usual[task.corpus] if stated is None else RecordedRoots([stated])
        frozen = None if task.id in labelled.stale else labelled.by_sha256
        return {
            "record_type": "gpu_navigation_trial",
            **VERSIONS,
            "task_id": task.id,
            "corpus": task.corpus,
            "solver_arm": header.solver_arm,
            "retrieval_arm": header.retrieval_arm,
            "task": view(task.id, header.retrieval_arm),
            **grade_trial(manifest, task, trial.events, recorded, frozen),
            "snapshot_error": labelled.stale.get(task.id),
        }

    records = [record(trial) for trial in trace.trials]
    _warn_of_lost_credit(records, now)
    return {
        **VERSIONS,
        "label": "development paired navigation replay",
        "split": manifest.split,
        "held_out_claim": manifest.held_out_claim,
        "limits": limits_view(manifest.limits),
        "grade_scope": "Only `show` earns evidence, so do not compare solver arms on this grade.",
        "records": records,
    }


def _usual_roots(name: str, manifest: Manifest, now: Path, was_moved: bool) -> RecordedRoots:
    """Where a subject saw the corpus, for a trace that does not say."""
    written = os.path.abspath(os.path.expanduser(manifest.corpora[name].root))
    paths = {written, os.path.realpath(written), str(now), f"/corpus/{name}"}
    return RecordedRoots(paths, {name, os.path.basename(written), now.name} if was_moved else ())


def _check_names(trace: Trace, manifest: Manifest, tasks: Mapping[str, Task]) -> None:
    def check(place: str, name: str, known: Collection[str]) -> None:
        if name not in known:
            fix = suggest(name, dict.fromkeys(known))
            raise InputError(f"{trace.path}: {place}: {name!r} is not in the manifest. {fix}")

    for corpus in trace.header.roots:
        check("roots", corpus, manifest.corpora)
    for trial in trace.trials:
        check(f"{trial.place}.task_id", trial.header.task_id, tasks)
        check(f"{trial.place}.solver_arm", trial.header.solver_arm, manifest.solver_arms)
        check(f"{trial.place}.retrieval_arm", trial.header.retrieval_arm, manifest.arms)
        for corpus in trial.header.roots:
            check(f"{trial.place}.roots", corpus, manifest.corpora)


def _warn_of_lost_credit(records: list[dict[str, Any]], now: Mapping[str, Path]) -> None:
    warnings: dict[tuple[str, str], str] = {}  # the first of each kind, for each task or corpus
    for record in records:
        corpus, task_id = record["corpus"], record["task_id"]
        advice = f"pass --root {corpus}=DIR"
        if record["snapshot_error"]:
            warnings["stale", task_id] = (
                f"task {task_id!r} earns nothing: {record['snapshot_error']}. "
                f"Restore the file in {now[corpus]}, or {advice}."
            )
        for root in record["unrecognized_roots"][:1]:
            warnings.setdefault(
                ("root", corpus),
                f"replies that name {root} earn nothing, as it is no known root of {corpus}. "
                f"If it was one, name it in the trace's `roots`, or {advice} with a directory "
                "of the same name.",
            )
    for warning in warnings.values():
        progress.log.warning("%s", warning)
