"""From arms to a comparison."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import replace

from trufflebench.support.errors import InputError
from trufflebench.verdicts import likeness
from trufflebench.verdicts.arms import ArmResults, labels_among, metrics_among
from trufflebench.verdicts.comparison import Comparison, Figures
from trufflebench.verdicts.metrics import DEFAULT_DETECTABLE
from trufflebench.verdicts.task_changes import task_changes
from trufflebench.verdicts.verdicts import judge


def compare_arms(
    arms: Sequence[ArmResults],
    baseline_name: str | None = None,
    *,
    allow_drift: bool = False,
    detectable: float = DEFAULT_DETECTABLE,
) -> Comparison:
    """The arms' names are unique. The default baseline is the first arm that is ok."""
    origins = list({arm.origin.source: arm.origin for arm in arms}.values())
    drift = likeness.drift(origins)
    if drift and not allow_drift:
        raise InputError(
            *drift,
            "These are not like with like. Run both on one manifest and the same corpora, or pass "
            "--allow-drift to compare the tasks that are valid in all.",
        )
    shared = likeness.shared_tasks(arms)
    left_out = sorted({task for arm in arms for task in arm.task_ids} - shared)
    if left_out and not shared:
        sources = ", ".join(origin.source for origin in origins)
        raise InputError(f"{sources}: have no valid task in common. Run them on the same tasks.")

    arms = [_restricted(arm, shared) for arm in arms]
    sound = [arm for arm in arms if arm.shown.status == "ok"]
    baseline = next((arm for arm in arms if arm.name == baseline_name), (sound or arms)[0])
    others = [arm for arm in arms if arm is not baseline]
    ranked = [arm for arm in sound if arm is not baseline] if baseline.shown.status == "ok" else []
    contests = [(baseline, arm) for arm in ranked]
    judged = [judge(*declared, contests, detectable) for declared in metrics_among(arms).items()]

    return Comparison(
        split=" + ".join(dict.fromkeys(origin.split for origin in origins)),
        held_out_claim=all(origin.held_out_claim for origin in origins),
        tasks=len(shared),
        baseline=baseline.name,
        drift=drift,
        # Over the shared tasks, so that the table's means differ by the differences tested.
        arms=[arm.with_means() for arm in (baseline, *others)],
        comparisons=[row for rows, _ in judged for row in rows.values()],
        withheld=[row for _, rows in judged for row in rows.values()],
        task_changes=[change for arm in ranked for change in task_changes(baseline, arm)],
        metric_labels=labels_among(arms),
        warnings=[
            *likeness.setting_warnings(origins),
            *dict.fromkeys(warning for origin in origins for warning in origin.warnings),
            *_warnings(baseline, others, left_out),
        ],
        notes=[note for origin in origins for note in origin.notes],
    )


def _restricted(arm: ArmResults, shared: Set[str]) -> ArmResults:
    if arm.task_ids <= shared:
        return arm
    workloads = {
        name: replace(it, tasks={task: it.tasks[task] for task in it.tasks if task in shared})
        for name, it in arm.workloads.items()
    }
    # A mean that came without its tasks' values would still take in those left out.
    shown = arm.shown.model_copy(update={"figures": Figures(), "has_tasks_left_out": True})
    return replace(arm, workloads=workloads, shown=shown)


def _warnings(baseline: ArmResults, others: list[ArmResults], left_out: list[str]) -> Iterator[str]:
    if left_out:
        yield f"left out, as not the same valid task in every arm: {likeness.some(left_out)}"
    if others and baseline.shown.status != "ok":
        yield f"nothing is compared, since the baseline {baseline.name} is not ok"
    for arm in (baseline, *others):
        if arm.shown.summary:
            yield from (f"{arm.name}: {warning}" for warning in arm.shown.summary.warnings)
