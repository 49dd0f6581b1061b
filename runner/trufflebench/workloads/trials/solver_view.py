"""What a solver may know of a task: the question and the limits, and nothing of the answer."""

from typing import Any

from trufflebench.subjects.registry import DEFAULT_ADAPTER
from trufflebench.support.documents import suggest
from trufflebench.support.errors import InputError
from trufflebench.tasks.task import Limits, Manifest, Task
from trufflebench.tasks.version_2 import VERSIONS

# Named one by one, so that a field that tasks gain later stays private.
_PUBLIC_FIELDS = ("id", "corpus", "language", "intent", "prompt")


def solver_view(manifest: Manifest, task: Task, retrieval_arm: str | None = None) -> dict[str, Any]:
    view = {
        **VERSIONS,
        **{field: getattr(task, field) for field in _PUBLIC_FIELDS},
        "query": DEFAULT_ADAPTER.queries(task)[0],
        "limits": limits_view(manifest.limits),
    }
    if retrieval_arm is None:
        return view
    arms = manifest.arms
    if retrieval_arm not in arms:
        raise InputError(
            f"{retrieval_arm!r} is not among the manifest's arms. {suggest(retrieval_arm, arms)}"
        )
    return view | {"retrieval_arm": retrieval_arm}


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
