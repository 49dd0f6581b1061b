"""The bundle that solvers are given."""

import re
from dataclasses import replace
from pathlib import Path

from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.tasks.task import Manifest, Task
from trufflebench.tasks.writing import Document
from trufflebench.workloads.trials.solver_view import solver_bundle, solver_view


def prompt_bundle(manifest: Manifest, path: Path, *, skip_leaks: bool) -> Document:
    """A view has no private field, but a task's own words can still give its answer away."""
    leaks = {
        task.id: f"{path}: {task.field}.{leak}"
        for task in manifest.tasks
        if (leak := _leak(manifest, task))
    }
    tasks = [task for task in manifest.tasks if task.id not in leaks]
    if leaks and not (skip_leaks and tasks):
        fix = "Reword it, or pass --skip-leaks." if tasks else "Reword it."
        raise InputError(*(f"{leak}. {fix}" for leak in leaks.values()))
    for leak in leaks.values():
        progress.log.warning("%s, so the task is left out", leak)
    return solver_bundle(replace(manifest, tasks=tasks))


def _leak(manifest: Manifest, task: Task) -> str | None:
    # A name such as `configure`, or a revision such as `main`, is an ordinary word too.
    paths = [file.path for file in task.frozen_files if re.search("[./]", file.path)]
    hashes = [file.sha256 for file in task.frozen_files]
    revision = task.revision or ""
    if re.fullmatch("[0-9a-f]{7,}", revision):
        hashes.append(revision)
    secrets = [rf"(?<![\w-]){re.escape(path)}(?!\w)" for path in paths]
    secrets += [f"(?i:{digest[:7]})" for digest in hashes]
    for field, value in solver_view(manifest, task).items():
        if isinstance(value, str) and (found := re.search("|".join(secrets), value)):
            return f"{field}: shows solvers {found[0]!r}, which is part of the answer"
    return None
