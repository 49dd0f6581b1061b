"""Moving a manifest to a newer revision of its corpora."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from trufflebench.sources.corpora import CorpusConfig
from trufflebench.sources.walk import IndexRules
from trufflebench.support import progress
from trufflebench.support.errors import InputError, Problems
from trufflebench.support.fields import as_written
from trufflebench.tasks.origins import (
    COMMAND_LINE,
    ObtainedOrigin,
    check_committed,
    commits_in,
    obtain_origin,
    origin_at,
)
from trufflebench.tasks.relocation import Tree, relocate
from trufflebench.tasks.source import WrittenLabel, parse_label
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
    """A task with an undecided label is left out, since it would be easier without that label."""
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
        with progress.needed_for("checking which mined tasks it already answers"):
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
    files = {(it.place.corpus, it.place.file.path) for it in outcomes if it.place}
    for corpus, path in sorted(files):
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


def targets(
    stored: StoredManifest, revisions: Sequence[str], directories: Mapping[str, Path]
) -> dict[str, ObtainedOrigin]:
    """Where each corpus is to go, from `--to [NAME=]REV` and `--to-root NAME=DIR`."""
    if stored.document["schema_version"] == 1 and "snapshot" in stored.document:
        raise InputError(
            f"{stored.path} freezes every file of a single root, and cannot be refreshed. "
            "Write its tasks in TOML, with the lines that `tasks show` prints, and freeze them."
        )
    if stored.snapshots:
        raise InputError(
            f"{stored.path} pins its tasks to snapshots of their own, as a public set does, and "
            "cannot be refreshed. Import a newer release of the set."
        )
    if not revisions and not directories:
        raise InputError("no newer revision is named. Pass --to REV, or --to-root NAME=DIR.")
    wanted: dict[str, str] = {}
    for name, _, revision in sorted(text.rpartition("=") for text in revisions):
        if not revision:
            raise InputError("--to: the revision is blank. Write REV or NAME=REV.")
        wanted |= dict.fromkeys([name] if name else stored.corpora, revision)
    found = {}
    for name in dict.fromkeys([*wanted, *directories]):
        stored.check_corpus("--to-root" if name in directories else "--to", name)
        try:
            if name in directories:
                found[name] = obtain_origin(
                    CorpusConfig(path=as_written(directories[name])), COMMAND_LINE
                )
            else:
                with progress.needed_for(f"the newer files of {name}"):
                    found[name] = origin_at(stored.origin(name), wanted[name])
        except InputError as error:
            hint = "" if name in directories else f" For a directory, pass --to-root {name}=DIR."
            raise InputError(f"{name}: {error}{hint}") from error
    return found


def parse_decisions(texts: Sequence[str]) -> dict[str, WrittenLabel | None]:
    """From `TASK#N=LABEL` and `TASK#N=drop`, by `TASK#N`."""
    decisions = {}
    for text in texts:
        parts = re.fullmatch(r"(?s)(.*?#\d+)=(.+)", text)  # an id may hold "=" too
        if not parts or parts[1] in decisions:
            raise InputError(
                f"--decide: cannot use {text!r}. Write TASK#N=PATH:FIRST-LAST or TASK#N=drop, "
                "once a label."
            )
        key, choice = parts.groups()
        try:
            decisions[key] = None if choice == "drop" else parse_label(choice)
        except ValueError as error:
            raise InputError(f"--decide: {error}") from error
    return decisions
