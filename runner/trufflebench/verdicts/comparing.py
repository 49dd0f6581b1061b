"""From arms to a comparison."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import replace

from trufflebench.support.errors import InputError
from trufflebench.verdicts import likeness
from trufflebench.verdicts.arms import ArmResults, labels_among
from trufflebench.verdicts.comparison import ComparedArm, Comparison
from trufflebench.verdicts.metrics import DEFAULT_DETECTABLE, METRICS
from trufflebench.verdicts.task_changes import task_changes
from trufflebench.verdicts.verdicts import judge, means_of
from trufflebench.workloads.trials.effects import trial_effects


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
    judged = [judge(metric, baseline, ranked, detectable) for metric in METRICS.values()]

    return Comparison(
        split=" + ".join(dict.fromkeys(origin.split for origin in origins)),
        held_out_claim=all(origin.held_out_claim for origin in origins),
        tasks=len(shared),
        baseline=baseline.name,
        drift=drift,
        arms=[_with_means(arm) for arm in (baseline, *others)],
        comparisons=[row for rows, _ in judged for row in rows],
        withheld=[row for _, rows in judged for row in rows],
        task_changes=[change for arm in ranked for change in task_changes(baseline, arm)],
        metric_labels=labels_among(arms),
        trials=trial_effects([baseline, *others], detectable),
        warnings=[
            *likeness.setting_warnings(origins),
            *_load_warnings(arms),
            *dict.fromkeys(warning for origin in origins for warning in origin.warnings),
            *_warnings(baseline, others, left_out),
        ],
        notes=[*_trial_notes(sound), *(note for origin in origins for note in origin.notes)],
    )


def _load_warnings(arms: Sequence[ArmResults]) -> Iterator[str]:
    clients = {
        arm.origin.source: arm.shown.summary.latency.clients
        for arm in arms
        if arm.shown.summary and arm.shown.summary.latency
    }
    if len(set(clients.values())) > 1:
        listed = ", ".join(f"{count} in {source}" for source, count in clients.items())
        yield (
            f"the number of concurrent clients differs ({listed}), so their concurrent times "
            "cannot be compared. Give both the same latency.clients."
        )


def _trial_notes(sound: Sequence[ArmResults]) -> Iterator[str]:
    if len(sound) > 1 and any(arm.trials for arm in sound):
        yield "Between arms, the figures of trials are those of the assisted ones."


def _restricted(arm: ArmResults, shared: Set[str]) -> ArmResults:
    if arm.task_ids <= shared:
        return arm
    tasks = {
        family: {task: result for task, result in results.items() if task in shared}
        for family, results in arm.tasks.items()
    }
    # A mean that came without its tasks' values would still take in those left out.
    figures = arm.shown.figures.model_copy(update={"means": {}, "navigation_tokens": None})
    return replace(arm, tasks=tasks, shown=arm.shown.model_copy(update={"figures": figures}))


def _with_means(arm: ArmResults) -> ComparedArm:
    """Over the shared tasks, so that the table's means differ by the differences tested."""
    known = arm.shown.figures
    means = known.means | means_of(arm)
    censored = {
        name for tasks in arm.tasks.values() for it in tasks.values() for name in it.censored
    }
    lower_bounds = sorted(censored.union(known.lower_bounds) & means.keys())
    figures = known.model_copy(update={"means": means, "lower_bounds": lower_bounds})
    return arm.shown.model_copy(update={"figures": figures})


def _warnings(baseline: ArmResults, others: list[ArmResults], left_out: list[str]) -> Iterator[str]:
    if left_out:
        yield f"left out, as not the same valid task in every arm: {likeness.some(left_out)}"
    if others and baseline.shown.status != "ok":
        yield f"nothing is compared, since the baseline {baseline.name} is not ok"
    for arm in (baseline, *others):
        if arm.shown.summary:
            yield from (f"{arm.name}: {warning}" for warning in arm.shown.summary.warnings)
