"""Moving a manifest to a newer revision of its corpora."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from trufflebench.sources.walk import IndexRules
from trufflebench.support.errors import InputError, Problems
from trufflebench.tasks.origins import ObtainedOrigin, check_committed, commits_in
from trufflebench.tasks.relocation import Tree, relocate
from trufflebench.tasks.source import WrittenLabel
from trufflebench.tasks.spans import Place, place_label
from trufflebench.tasks.stored import StoredManifest, frozen_place
from trufflebench.tasks.task import Label
from trufflebench.tasks.writing import (
    Document,
    corpus_revisions,
    corpus_sources,
    label_fields,
    snapshot,
)

Fate = Literal["kept", "moved", "decided", "dropped", "undecided"]


class Outcome(NamedTuple):
    task: str
    number: int  # of the label in its task, from 1
    was: str
    fate: Fate
    place: Place | None = None
    reason: str | None = None


class Refreshed(NamedTuple):
    document: Document
    outcomes: list[Outcome]


def refresh(
    stored: StoredManifest,
    new: Mapping[str, ObtainedOrigin],
    decisions: Mapping[str, WrittenLabel | None],
    out: Path,
    rules: IndexRules,
) -> Refreshed:
    """A task with an undecided label is left out: without that label it would be an easier one."""
    outcomes = list(_outcomes(stored, new, decisions, rules))
    _check_committed(outcomes, new)
    by_label = {(it.task, it.number): it for it in outcomes}
    undecided = {it.task for it in outcomes if it.fate == "undecided"}
    key = "labels" if stored.document["schema_version"] == 2 else "expected"
    decided = (task for task in stored.document["tasks"] if task["id"] not in undecided)
    tasks = (_task(task, key, by_label, new) for task in decided)
    origins = {**stored.origins, **new}
    document: Document = stored.document | {
        "corpus_sources": corpus_sources(origins, out),
        "tasks": [task for task in tasks if task],
    }
    if document["schema_version"] == 2:
        document["corpora"] = {
            name: corpus
            | {"root": origins[name].manifest_root(out), "parent_revision": origins[name].revision}
            for name, corpus in document["corpora"].items()
        }
    else:
        document.pop("corpus_revisions", None)
        document |= corpus_revisions(origins)
    return Refreshed(document, outcomes)


def _outcomes(
    stored: StoredManifest,
    new: Mapping[str, ObtainedOrigin],
    decisions: Mapping[str, WrittenLabel | None],
    rules: IndexRules,
) -> Iterator[Outcome]:
    old_roots = {name: stored.labelled_root(name) for name in new}
    trees = {name: (Tree(old_roots[name], rules), Tree(new[name].root, rules)) for name in new}
    answered = _answered_tasks(stored, new)
    unused = dict(decisions)
    for task, labels in stored.labels.items():
        for number, label in enumerate(labels, 1):
            if label.corpus not in new:
                continue
            old = frozen_place(label, old_roots[label.corpus])
            outcome = Outcome(task, number, _name(label, old), "dropped")
            if task in answered:
                yield outcome._replace(reason="the commit that it was mined from is in the corpus")
            elif f"{task}#{number}" not in unused:
                yield _relocated(outcome, label, old, *trees[label.corpus])
            elif chosen := unused.pop(f"{task}#{number}"):
                place = place_label(label.corpus, new[label.corpus].root, chosen)
                yield outcome._replace(fate="decided", place=place)
            else:
                yield outcome
    for key in unused:
        raise InputError(f"--decide: {key!r} is no label to move. Write TASK#N as it is listed.")


def _answered_tasks(stored: StoredManifest, new: Mapping[str, ObtainedOrigin]) -> set[str]:
    answered = set()
    for name, origin in new.items():
        mined = {
            task["id"]: str(task["mined"].get("commit"))
            for task in stored.document["tasks"]
            if isinstance(task.get("mined"), dict) and task.get("corpus") == name
        }
        commits = commits_in(origin, stored.origin(name).revision) if mined else set()
        if commits is None:
            raise InputError(
                f"{name}: its newer files come without their history, so they may hold the "
                "answers of mined tasks. Pass --to REV, and --root NAME=DIR for a full clone."
            )
        answered |= {task for task, commit in mined.items() if commit in commits}
    return answered


def _name(label: Label, old: Place | str) -> str:
    return label.path if isinstance(old, str) else str(old.written)


def _relocated(
    outcome: Outcome, label: Label, old: Place | str, old_tree: Tree, new_tree: Tree
) -> Outcome:
    successor = new_tree.file(label.path)
    found: Place | str
    if successor and (label.sha256 == successor.sha256 or not (label.sha256 or label.span)):
        found = Place(label.corpus, successor, label.span)
    elif isinstance(old, str):
        found = f"its old bytes are unknown, since the file {old}"
    elif not label.sha256:
        found = "its old bytes are unknown, since it has no sha256"
    else:
        found = relocate(old, old_tree, new_tree)
    if isinstance(found, str):
        return outcome._replace(fate="undecided", reason=found)
    stayed = (found.file.path, found.span) == (label.path, label.span)
    return outcome._replace(fate="kept" if stayed else "moved", place=found)


def _check_committed(outcomes: Sequence[Outcome], new: Mapping[str, ObtainedOrigin]) -> None:
    problems = Problems()
    for corpus, path in sorted(
        {(it.place.corpus, it.place.file.path) for it in outcomes if it.place}
    ):
        with problems.collecting():
            check_committed(new[corpus], path)
    problems.raise_if_any()


def _task(
    task: Document,
    key: str,
    outcomes: Mapping[tuple[str, int], Outcome],
    new: Mapping[str, ObtainedOrigin],
) -> Document | None:
    labels, places = [], []
    for number, label in enumerate(task[key], 1):
        outcome = outcomes.get((task["id"], number))
        if outcome is None:  # its corpus stays where it is
            labels.append(label)
        elif (place := outcome.place) and place not in places:
            places.append(place)
            others = {name: it for name, it in label.items() if name not in ("start", "end")}
            fields = label_fields(place, place.extent if key == "labels" else place.span)
            labels.append((label if "start" in fields else others) | fields)
    refreshed = task | {key: labels}
    if key == "labels" and places:
        refreshed["snapshot"] = snapshot(places, new[task["corpus"]].revision)
    return refreshed if labels else None
