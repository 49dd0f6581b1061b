"""From arms to a comparison, over the tasks that they share and only if their sources are alike."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from itertools import combinations

from trufflebench.support.documents import some
from trufflebench.support.errors import InputError
from trufflebench.verdicts.arms import ArmResults, SourceFacts, labels_among, metrics_among
from trufflebench.verdicts.comparison import Comparison
from trufflebench.verdicts.groups import groups_of
from trufflebench.verdicts.metrics import DEFAULT_DETECTABLE, DEFAULT_HEADLINE
from trufflebench.verdicts.query_blind import against_query_blind
from trufflebench.verdicts.ranking import FEW_ARMS
from trufflebench.verdicts.task_changes import task_changes
from trufflebench.verdicts.verdicts import judge, with_quality

# The sandbox is among them, since its paths are in the replies whose tokens are counted.
_BEARS_ON_SCORES = ("sandbox", "search scope", "agent", "grader")


def compare_arms(
    arms: Sequence[ArmResults],
    baseline_name: str | None = None,
    *,
    allow_drift: bool = False,
    detectable: float = DEFAULT_DETECTABLE,
    asked: Collection[str] = (),
) -> Comparison:
    """The arms' names are unique. The default baseline is the first arm that is ok.

    `asked` names metrics to test besides the usual ones.
    """
    origins = list({arm.origin.source: arm.origin for arm in arms}.values())
    drift = drift_between(origins)
    if drift and not allow_drift:
        raise InputError(
            *drift,
            "These are not like with like. Run both with the same manifest, corpora and settings, "
            "or pass --allow-drift to compare the tasks that are valid in all.",
        )
    shared = shared_tasks(arms)
    left_out = sorted({task for arm in arms for task in arm.task_ids} - shared)
    if left_out and not shared:
        sources = ", ".join(origin.source for origin in origins)
        raise InputError(f"{sources}: have no valid task in common. Run them on the same tasks.")

    had = {arm.name: arm.task_ids for arm in arms}
    arms = [arm.restricted_to(shared) for arm in arms]
    sound = [arm for arm in arms if arm.shown.status == "ok"]
    baseline = next((arm for arm in arms if arm.name == baseline_name), (sound or arms)[0])
    others = [arm for arm in arms if arm is not baseline]
    ranked = [arm for arm in sound if arm is not baseline] if baseline.shown.status == "ok" else []
    named = [it.origin.headline for it in (baseline, *others) if it.origin.headline]
    headline = named[0] if named else DEFAULT_HEADLINE
    arm_pairs = [(baseline, arm) for arm in ranked]
    tested = {
        metric: workload
        for metric, workload in metrics_among(arms).items()
        if metric.by_default == "tested" or metric.name in (headline, *asked)
    }
    judged = [judge(*declared, arm_pairs, detectable) for declared in tested.items()]
    for metric, workload in metrics_among(arms).items():
        if metric.by_default == "shown" and metric not in tested:  # its means need the caveat too
            own = baseline.results(workload)
            unlike = [it for it in arm_pairs if own.is_unlike(it[1].results(workload), metric.name)]
            judged.append(judge(metric, workload, unlike, detectable))
    blind = list(against_query_blind(sound, headline))
    blind_warnings = [warning for _, warning in blind if warning]

    return Comparison(
        split=" + ".join(dict.fromkeys(origin.split for origin in origins)),
        held_out_claim=all(origin.held_out_claim for origin in origins),
        tasks=len(shared),
        task_sets=list(dict.fromkeys(it for origin in origins for it in origin.task_sets)),
        baseline=baseline.name,
        headline=headline,
        tested=[metric.name for metric in tested],
        drift=drift,
        # Over the shared tasks, so that the table's means differ by the differences tested.
        arms=[arm.with_means() for arm in (baseline, *others)],
        comparisons=with_quality([row for rows, _ in judged for row in rows.values()], headline),
        withheld=[row for _, rows in judged for row in rows.values()],
        groups=groups_of([baseline, *others]),
        query_blind=[row for row, _ in blind],
        query_blind_warnings=blind_warnings,
        task_changes=[it for arm in ranked for it in task_changes(baseline, arm, headline, asked)],
        unjudged_tasks=sorted(
            (had[baseline.name] - shared).union(*(it.void_tasks for it in origins))
        ),
        metric_labels=labels_among(arms),
        warnings=[
            *_setting_warnings(origins),
            *dict.fromkeys(warning for origin in origins for warning in origin.warnings),
            *blind_warnings,
            *_warnings(baseline, others, left_out),
        ],
        notes=list(dict.fromkeys(note for origin in origins for note in origin.notes)),
    )


def without_tasks(arm: ArmResults, excluded: Set[str]) -> ArmResults:
    """As if its run had never had those tasks."""
    void = [task for task in arm.origin.void_tasks if task not in excluded]
    arm = replace(arm, origin=replace(arm.origin, void_tasks=void))
    return arm.restricted_to(arm.task_ids - excluded)


def _warnings(baseline: ArmResults, others: list[ArmResults], left_out: list[str]) -> Iterator[str]:
    if left_out:
        yield f"left out, as not the same valid task in every arm: {some(left_out)}"
    if others and baseline.shown.status != "ok":
        yield f"nothing is compared, since the baseline {baseline.name} is not ok"
    summaries = ((it.name, it.shown.summary) for it in (baseline, *others))
    yield from by_arms({name: it.warnings for name, it in summaries if it})


def by_arms(remarks: Mapping[str, Iterable[str]]) -> Iterator[str]:
    """Each arm's remarks after its name. One that many arms share stands once."""
    arms = defaultdict(list)
    for name, own in remarks.items():
        for remark in own:
            arms[remark].append(name)
    for remark, names in arms.items():
        shown = [some(names)] if len(names) > FEW_ARMS else names
        yield from (f"{it}: {remark}" for it in shown)


def drift_between(origins: Sequence[SourceFacts]) -> list[str]:
    """The differences that could change a score, whatever the arms are."""
    return [
        f"{one.source} and {other.source}: {difference}"
        for one, other in combinations(origins, 2)
        for difference in (
            *_manifest_drift(one, other),
            *_corpus_drift(one, other),
            *_setting_drift(one, other),
        )
    ]


def _setting_warnings(origins: Sequence[SourceFacts]) -> Iterator[str]:
    for aspect in dict.fromkeys(aspect for origin in origins for aspect in origin.setting):
        known = {it.source: it.setting[aspect] for it in origins if aspect in it.setting}
        if len(set(known.values())) > 1 and aspect not in _BEARS_ON_SCORES:
            listed = ", ".join(f"{value} in {source}" for source, value in known.items())
            yield (
                f"the {aspect} differs ({listed}). Quality is compared, but a difference may come "
                "from that, and times get no verdict."
            )


def shared_tasks(arms: Sequence[ArmResults]) -> set[str]:
    """Those valid in every arm that has tasks. An id whose question changed is another task."""
    graded = [arm for arm in arms if arm.task_ids]
    if not graded:
        return set()
    shared = set.intersection(*(arm.task_ids for arm in graded))
    known = [arm.origin.definitions for arm in graded if arm.origin.definitions]
    return {task for task in shared if len({it.get(task) for it in known}) <= 1}


def _manifest_drift(one: SourceFacts, other: SourceFacts) -> Iterator[str]:
    if one.manifest_sha256 is None or other.manifest_sha256 is None:
        yield "the manifests are not both recorded, so they may differ"
    elif one.manifest_sha256 != other.manifest_sha256:
        details = [f"SHA-256 {one.manifest_sha256[:8]} and {other.manifest_sha256[:8]}"]
        if one.split != other.split:
            details.append(f"split {one.split} and {other.split}")
        if (ours := one.definitions) and (theirs := other.definitions):
            if lone := sorted(ours.keys() ^ theirs.keys()):
                details.append(f"tasks in only one: {some(lone)}")
            if changed := [task for task in ours if theirs.get(task, ours[task]) != ours[task]]:
                details.append(f"tasks changed: {some(changed)}")
        yield f"the manifests differ ({'; '.join(details)})"


def _setting_drift(one: SourceFacts, other: SourceFacts) -> Iterator[str]:
    for aspect in _BEARS_ON_SCORES:
        ours, theirs = one.setting.get(aspect), other.setting.get(aspect)
        if ours and theirs and ours != theirs:
            yield f"the {aspect} differs ({ours} and {theirs})"


def _corpus_drift(one: SourceFacts, other: SourceFacts) -> Iterator[str]:
    if one.corpora is None or other.corpora is None:
        yield "the corpora's states are not both recorded, so they may differ"
        return
    for name in sorted(one.corpora.keys() | other.corpora.keys()):
        ours, theirs = one.corpora.get(name), other.corpora.get(name)
        if ours and theirs:
            if ours != theirs:
                yield f"the corpus {name} differs (fingerprints {ours[:8]} and {theirs[:8]})"
            elif len({it.snapshots.get(name) for it in (one, other)} - {None}) > 1:
                yield f"the corpus {name} differs in files that agents see, but no index holds"
        elif "member" not in (one.scope, other.scope):  # then its files could appear on any page
            yield f"the corpus {name} was searched in only one"
