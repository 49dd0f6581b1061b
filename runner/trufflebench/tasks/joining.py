"""Several manifests as one, which is what a run stores. Its paths are relative to the first."""

import json
from collections.abc import Mapping
from pathlib import Path

from trufflebench.sources.corpora import CorpusConfig
from trufflebench.support.documents import parse_json, some
from trufflebench.support.errors import InputError
from trufflebench.tasks.origins import UNVERSIONED, CorpusOrigin
from trufflebench.tasks.task import LabelledSnapshot, Manifest
from trufflebench.tasks.writing import Document, version_2_head

Parts = Mapping[Path, tuple[Manifest, bytes]]


def join_manifests(parts: Parts) -> bytes:
    _check_alike(parts)
    manifests = [manifest for manifest, _ in parts.values()]
    about = {
        "label": " + ".join(
            dict.fromkeys(it.label or path.stem for path, (it, _) in parts.items())
        ),
        "split": " + ".join(dict.fromkeys(it.split for it in manifests)),
        "held_out_claim": all(it.held_out_claim for it in manifests),
    }
    join = _of_version_2 if manifests[0].version == 2 else _of_version_1
    return (json.dumps(join(parts, about), indent=2) + "\n").encode()


def _check_alike(parts: Parts) -> None:
    (first_path, (first, _)), *_ = parts.items()
    owners: dict[str, Path] = {}
    for path, (manifest, _) in parts.items():
        both = f"{first_path} and {path}"
        if manifest.version != first.version:
            raise InputError(f"{both} are of different versions. Run them apart.")
        if manifest.stated_limits != first.stated_limits:
            raise InputError(f"{both} have different limits. Make them agree, or run them apart.")
        if not all(task.allows_new_files for task in manifest.tasks):
            raise InputError(f"{path} freezes every file of a single root. Run it alone.")
        if shared := [it.id for it in manifest.tasks if owners.setdefault(it.id, path) != path]:
            raise InputError(
                f"{owners[shared[0]]} and {path} both have the task {some(shared)}. "
                "Remove one manifest, or rename its tasks."
            )


def _of_version_1(parts: Parts, about: Document) -> Document:
    sources: Document = {}
    revisions: Document = {}
    tasks = []
    for path, (manifest, content) in parts.items():
        tasks += parse_json(path, content)["tasks"]
        for name, it in manifest.snapshots.items():
            source = it.source and _moved(it.source, path, next(iter(parts)))
            for table, value in ((sources, source), (revisions, it.revision)):
                if value and table.setdefault(name, value) != value:
                    raise InputError(
                        f"{path} has another source or revision of {name} than an earlier "
                        "manifest, and a workspace can hold only one. Run them apart."
                    )
    places = {"corpus_sources": sources, "corpus_revisions": revisions}
    return {"schema_version": 1, **about, **places, "tasks": tasks}


def _of_version_2(parts: Parts, about: Document) -> Document:
    first = next(iter(parts))
    manifests = [manifest for manifest, _ in parts.values()]
    corpora: Document = {}
    snapshots: Document = {}
    tasks = []
    for path, (manifest, content) in parts.items():
        names = {}
        for name, it in manifest.snapshots.items():
            source = it.source or CorpusConfig(path=_root(manifest, it))
            entry = {"corpus": it.corpus, "revision": it.revision, "subfolder": it.subfolder}
            names[name] = _add(snapshots, name, entry | {"source": _moved(source, path, first)})
        document = parse_json(path, content)
        corpora = document["corpora"] | corpora
        tasks += [
            written | {"snapshot": written["snapshot"] | {"name": names[task.snapshot]}}
            for written, task in zip(document["tasks"], manifest.tasks, strict=True)
        ]
    sets = dict.fromkeys(it for manifest in manifests for it in manifest.sets)
    arms = dict.fromkeys(arm for it in manifests for arm in it.arms)
    return version_2_head(about, list(arms)) | {
        "limits": manifests[0].limits.model_dump(),
        "solver_arms": list(manifests[0].solver_arms),
        "sets": [it.model_dump() for it in sets],
        "corpora": corpora,
        "snapshots": snapshots,
        "tasks": tasks,
    }


def _root(manifest: Manifest, snapshot: LabelledSnapshot) -> str:
    corpus = manifest.corpora.get(snapshot.corpus)
    return corpus.root if corpus else snapshot.corpus


def _add(snapshots: Document, name: str, entry: Document) -> str:
    """Two manifests may give one name to different files, such as two commits of a corpus."""
    own, number = name, 1
    while snapshots.setdefault(own, entry) != entry:
        number += 1
        own = f"{name[:60]}-{number}"
    return own


def _moved(source: CorpusConfig, written_in: Path, to: Path) -> Document:
    return CorpusOrigin(UNVERSIONED, source, written_in).source_entry(to)
