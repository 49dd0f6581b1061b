"""The JSON of both manifest versions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from trufflebench.tasks.origins import UNVERSIONED, CorpusOrigin, ObtainedOrigin
from trufflebench.tasks.spans import Place
from trufflebench.tasks.version_2 import VERSIONS

Document = dict[str, Any]

# Upstream's scripts refuse a manifest with other limits or solver arms.
_LIMITS = {
    "maximum_tool_calls": 12,
    "maximum_emitted_tokens": 12000,
    "maximum_output_tokens_per_call": 900,
    "task_timeout_seconds": 600,
}
_SOLVER_ARMS = ("ordinarytools", "ordinarytools+trufflepig")

# Any other suffix, such as `go`, `luau` or `dm`, is its language's name.
_SUFFIXES = {
    "c": "h",
    "cpp": "cc cxx hh hpp",
    "csharp": "cs",
    "javascript": "js jsx cjs mjs",
    "kotlin": "kt",
    "python": "py pyi",
    "ruby": "rb",
    "rust": "rs",
    "typescript": "ts tsx",
}
_BY_SUFFIX = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}


@dataclass(frozen=True)
class Draft:
    """What a manifest of either version is written from."""

    about: Document  # its label and split
    tasks: Sequence[tuple[Document, Sequence[Place]]]  # each task's own fields, and its labels
    origins: Mapping[str, ObtainedOrigin]
    provenance: str

    def for_retrieval(
        self, out: Path, arms: Sequence[str] = (), languages: Mapping[str, str] = {}
    ) -> Document:
        """Version 2."""
        places = [place for _, labelled in self.tasks for place in labelled]
        corpora = {
            name: {
                "root": origin.manifest_root(out),
                "parent_revision": origin.revision,
                "language": languages.get(name)
                or language_of(place.file.path for place in places if place.corpus == name),
            }
            for name, origin in self.origins.items()
        }
        return version_2_head(self.about, arms) | {
            "corpora": corpora,
            "corpus_sources": corpus_sources(self.origins, out),
            "tasks": [_retrieval_task(*task, corpora, self.provenance) for task in self.tasks],
        }

    def for_navigation(self, out: Path) -> Document:
        """Version 1, over a workspace whose members are the corpora."""
        return {
            "schema_version": 1,
            "workflow_version": "workspace-navigation-v1",
            **self.about,
            "corpus_sources": corpus_sources(self.origins, out),
            **corpus_revisions(self.origins),
            "tasks": [_navigation_task(*task, self.provenance) for task in self.tasks],
        }


def version_2_head(about: Document, arms: Sequence[str] = ()) -> Document:
    return {
        **VERSIONS,
        **about,
        "limits": dict(_LIMITS),
        "solver_arms": list(_SOLVER_ARMS),
        "arms": [{"id": arm} for arm in arms],
    }


def corpus_sources(origins: Mapping[str, CorpusOrigin], out: Path) -> Document:
    return {name: origin.source_entry(out) for name, origin in origins.items()}


def corpus_revisions(origins: Mapping[str, CorpusOrigin]) -> Document:
    """For version 1: the commits of corpora whose entry is a path, and so does not name one."""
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


def _navigation_task(words: Document, places: Sequence[Place], provenance: str) -> Document:
    expected = [{"member": it.corpus} | label_fields(it, it.span) for it in places]
    return words | {"expected": expected, "label_provenance": provenance}


def language_of(paths: Iterable[str]) -> str:
    """The `language` of a corpus, from the files that its tasks label."""
    suffixes = {PurePosixPath(path).suffix[1:].lower() for path in paths} - {""}
    names = sorted({_BY_SUFFIX.get(suffix, suffix) for suffix in suffixes})
    return "mixed" if len(names) > 3 else "+".join(names) or "unknown"
