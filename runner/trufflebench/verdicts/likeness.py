"""Whether sources can be compared: what differs between them, and which tasks they share."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from trufflebench.verdicts.arms import ArmResults, SourceFacts


def drift(origins: Sequence[SourceFacts]) -> list[str]:
    """The differences that could change a score, whatever the arms are."""
    return [
        f"{one.source} and {other.source}: {difference}"
        for one, other in combinations(origins, 2)
        for difference in (*_manifest_drift(one, other), *_corpus_drift(one, other))
    ]


def setting_warnings(origins: Sequence[SourceFacts]) -> Iterator[str]:
    for aspect in dict.fromkeys(aspect for origin in origins for aspect in origin.setting):
        known = {it.source: it.setting[aspect] for it in origins if aspect in it.setting}
        if len(set(known.values())) > 1:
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


def some(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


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
