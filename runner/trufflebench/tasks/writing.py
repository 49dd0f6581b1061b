"""The JSON of both manifest versions."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from trufflebench.support.errors import InputError
from trufflebench.support.outputs import Outputs
from trufflebench.tasks.languages import language_of
from trufflebench.tasks.origins import UNVERSIONED, Origin
from trufflebench.tasks.spans import Place

Document = dict[str, Any]

# Upstream's: a manifest with others would not load there.
_LIMITS = {
    "maximum_tool_calls": 12,
    "maximum_emitted_tokens": 12000,
    "maximum_output_tokens_per_call": 900,
    "task_timeout_seconds": 600,
}
_SOLVER_ARMS = ("ordinarytools", "ordinarytools+trufflepig")


def retrieval_manifest(
    about: Document,
    tasks: Sequence[tuple[Document, Sequence[Place]]],
    origins: Mapping[str, Origin],
    out: Path,
    *,
    provenance: str,
    arms: Sequence[str] = (),
    languages: Mapping[str, str] = {},
) -> Document:
    """Version 2. `about` holds its label and split, and each task's first part its own words."""
    places = [place for _, labelled in tasks for place in labelled]
    corpora = {
        name: {
            "root": origin.manifest_root(out),
            "parent_revision": origin.revision,
            "language": languages.get(name)
            or language_of(place.file.path for place in places if place.corpus == name),
        }
        for name, origin in origins.items()
    }
    return {
        "schema_version": 2,
        "workflow_version": "gpu-navigation-v1",
        **about,
        "limits": dict(_LIMITS),
        "solver_arms": list(_SOLVER_ARMS),
        "arms": [{"id": arm} for arm in arms],
        "corpora": corpora,
        "corpus_sources": corpus_sources(origins, out),
        "tasks": [_retrieval_task(*task, corpora, provenance) for task in tasks],
    }


def navigation_manifest(
    about: Document,
    tasks: Sequence[tuple[Document, Sequence[Place]]],
    origins: Mapping[str, Origin],
    out: Path,
    *,
    provenance: str,
) -> Document:
    """Version 1, over a workspace whose members are the corpora."""
    return {
        "schema_version": 1,
        "workflow_version": "workspace-navigation-v1",
        **about,
        "corpus_sources": corpus_sources(origins, out),
        **corpus_revisions(origins),
        "tasks": [
            words
            | {
                "expected": [{"member": it.corpus} | label_fields(it, it.span) for it in places],
                "label_provenance": provenance,
            }
            for words, places in tasks
        ],
    }


def corpus_sources(origins: Mapping[str, Origin], out: Path) -> Document:
    return {name: origin.source_entry(out) for name, origin in origins.items()}


def corpus_revisions(origins: Mapping[str, Origin]) -> Document:
    """For version 1. An entry that is a mere path, as to part of a checkout, names no commit."""
    revisions = {
        name: origin.revision
        for name, origin in origins.items()
        if origin.entry.path and origin.revision != UNVERSIONED
    }
    return {"corpus_revisions": revisions} if revisions else {}


def label_fields(place: Place, span: tuple[int, int] | None) -> Document:
    offsets = {"start": span[0], "end": span[1]} if span else {}
    return {"path": place.file.path, **offsets, "sha256": place.file.sha256}


def snapshot(places: Sequence[Place], revision: str) -> Document:
    hashes = {place.file.path: place.file.sha256 for place in places}
    files = [{"path": path, "sha256": sha256} for path, sha256 in hashes.items()]
    return {"parent_revision": revision, "files": files}


def as_json(document: Document) -> str:
    return json.dumps(document, indent=2) + "\n"


def outputs_of(command: str, source: Path, out: Path, *, force: bool) -> Outputs:
    """A manifest of another source is somebody else's, though the same command wrote it."""
    check_destination(out, source)
    way_back = os.path.relpath(os.path.realpath(source), os.path.dirname(os.path.realpath(out)))
    return Outputs(f"tasks {command} {way_back}", force)


def check_destination(out: Path, source: Path) -> None:
    if out.is_dir():
        raise InputError(f"--out: {out} is a directory. Name a file, such as {out / 'tasks.json'}.")
    if os.path.realpath(out) == os.path.realpath(source):
        raise InputError(f"--out: {out} is the file being read. Name another.")


def write_documents(outputs: Outputs, documents: Mapping[Path, Document]) -> None:
    outputs.write({path: as_json(document).encode() for path, document in documents.items()})


def _retrieval_task(
    words: Document, places: Sequence[Place], corpora: Document, provenance: str
) -> Document:
    name = places[0].corpus
    return {
        "id": words["id"],
        "corpus": name,
        "language": corpora[name]["language"],
        **words,
        "labels": [label_fields(it, it.extent) | {"provenance": provenance} for it in places],
        "snapshot": snapshot(places, corpora[name]["parent_revision"]),
    }
