"""What a solver may know of a task: the question and the limits, and nothing of the answer."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from trufflebench.subjects.registry import DEFAULT_ADAPTER
from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.tasks.task import Limits, Manifest, Task
from trufflebench.tasks.version_2 import VERSIONS

# Named one by one, so that a field that tasks gain later stays private.
_PUBLIC_FIELDS = ("id", "corpus", "language", "intent", "prompt")


def solver_view(manifest: Manifest, task: Task) -> dict[str, Any]:
    return {
        **VERSIONS,
        **{field: getattr(task, field) for field in _PUBLIC_FIELDS},
        "query": DEFAULT_ADAPTER.queries(task)[0],
        "limits": limits_view(manifest.limits),
    }


def solver_bundle(manifest: Manifest) -> dict[str, Any]:
    """The content of `solver_prompts.json`."""
    return {
        **VERSIONS,
        "split": manifest.split,
        "held_out_claim": manifest.held_out_claim,
        "tasks": [solver_view(manifest, task) for task in manifest.tasks],
    }


def limits_view(limits: Limits) -> dict[str, float]:
    """The limits as manifests write them: 600 seconds, not 600.0."""
    return {name: int(value) if value == int(value) else value for name, value in limits}


def prompt_bundle(manifest: Manifest, path: Path, *, skip_leaks: bool) -> dict[str, Any]:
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
