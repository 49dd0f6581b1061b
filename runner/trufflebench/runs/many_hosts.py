"""The figures of an arm whose passes ran on several hosts. No time is pooled over unlike ones."""

from collections.abc import Iterable, Sequence
from typing import Any

from trufflebench.record.events import Phase
from trufflebench.record.seals import Seal
from trufflebench.record.summary import Resources
from trufflebench.telemetry.energy import ENERGY_FIGURES
from trufflebench.workloads.registry import WORKLOADS

_INDEXING: Sequence[Phase] = ("index", "prepare")
_TOTALS = ("cpu_seconds", "throttled_seconds", *ENERGY_FIGURES)


def with_hosts(arm: dict[str, Any], seals: Iterable[Seal], dropped: set[int]) -> dict[str, Any]:
    """`arm` is its summary's fields."""
    passes = [it for it in seals if it.hardware and it.pass_number not in dropped]
    work = [it for it in passes if it.workload]
    changes: dict[str, Any] = {"hosts": {it.host: it.hardware for it in work}}
    for name in {it.workload for it in work if it.workload and arm.get(it.workload)}:
        if why := _why_unlike(it for it in work if it.workload == name):
            changes[name] = WORKLOADS[name].without_pooled_times(arm[name], why)
    resources: Resources = arm["resources"]
    if why := _why_unlike(it for it in passes if not it.workload):
        resources = _without(resources, _INDEXING, (), why)
    if why := _why_unlike(work):
        measured = [it for it in resources.phases if it not in _INDEXING]
        resources = _without(resources, measured, _TOTALS, why)
        changes["warnings"] = [*arm["warnings"], f"its totals of time and energy are null: {why}"]
    return arm | changes | {"resources": resources}


def _why_unlike(passes: Iterable[Seal]) -> str | None:
    kinds = {str(it.hardware): it.host for it in sorted(passes, key=lambda it: it.host or "")}
    named = " and ".join(f"{host} ({kind})" for kind, host in kinds.items())
    return f"its passes ran on unlike hardware: {named}" if len(kinds) > 1 else None


def _without(
    resources: Resources, phases: Sequence[Phase], totals: Sequence[str], why: str
) -> Resources:
    resources = resources.without(totals, why)
    named = [f"phases.{it}" for it in phases if it in resources.phases]
    return resources.model_copy(
        update={
            "phases": {name: it for name, it in resources.phases.items() if name not in phases},
            "unknown": resources.unknown | dict.fromkeys(named, why),
        }
    )
