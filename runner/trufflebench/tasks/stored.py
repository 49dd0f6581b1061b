"""A manifest of either version, and the files that its labels were made on."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from trufflebench.sources.corpora import CorpusConfig, locate_source, obtain_corpus
from trufflebench.sources.git import is_commit_id
from trufflebench.support import progress
from trufflebench.support.documents import parse_json, suggest, validate
from trufflebench.support.errors import InputError
from trufflebench.support.fields import Name, OpenTable, Text, as_written
from trufflebench.tasks.manifest import read_manifest_bytes, whole_manifest
from trufflebench.tasks.origins import COMMAND_LINE, UNVERSIONED, CorpusOrigin, origin_at
from trufflebench.tasks.spans import Place, read_source_file
from trufflebench.tasks.task import Label, LabelledSnapshot
from trufflebench.tasks.writing import Document


class _Sources(OpenTable):
    corpus_sources: dict[Name, CorpusConfig] = {}
    corpus_revisions: dict[Name, Text] = {}


@dataclass(frozen=True)
class StoredManifest:
    path: Path
    document: Document
    labels: dict[str, Sequence[Label]]  # by task id
    origins: dict[str, CorpusOrigin]
    snapshots: dict[str, LabelledSnapshot]  # by task id, for the tasks that name one

    @property
    def corpora(self) -> list[str]:
        return list(dict.fromkeys(it.corpus for task in self.labels.values() for it in task))

    def check_corpus(self, option: str, name: str) -> None:
        if name not in self.corpora:
            raise InputError(f"{option}: no task is about {name!r}. {suggest(name, self.corpora)}")

    def origin(self, name: str) -> CorpusOrigin:
        if name not in self.origins:
            raise InputError(f"{self.path} does not say where {name} is. Pass --root {name}=DIR.")
        return self.origins[name]

    def labelled_root(self, name: str, snapshot: LabelledSnapshot | None = None) -> Path:
        """The corpus as it was labelled: its directory, or its revision if that has moved on."""
        with progress.needed_for(f"the labelled files of {name}"):
            return self._labelled_root(name, snapshot)

    def _labelled_root(self, name: str, snapshot: LabelledSnapshot | None) -> Path:
        origin = self.origin(name)
        location = origin.entry.path or origin.entry.source
        try:
            if snapshot:
                return self._root_of(snapshot, origin)
            directory = location and locate_source(location, origin.written_in)
            if not isinstance(directory, Path):
                return obtain_corpus(origin.entry, origin.written_in, origin.revision).root
            if not directory.is_dir():
                raise InputError(f"{directory} is not a directory.")
        except InputError as error:
            raise InputError(
                f"{name}: {error} To say where it is, pass --root {name}=DIR."
            ) from error
        if stale := self._stale_files(name, directory):
            with suppress(InputError):  # each stale label is reported where it is used
                export = origin_at(origin, origin.revision).root
                if self._stale_files(name, export) <= stale:
                    return export
        return directory

    def _root_of(self, snapshot: LabelledSnapshot, origin: CorpusOrigin) -> Path:
        entry, written_in = snapshot.source or origin.entry, self.path
        if origin.written_in == COMMAND_LINE:
            entry, written_in = origin.entry, COMMAND_LINE
        if entry.path and is_commit_id(snapshot.revision):
            entry = CorpusConfig(source=entry.path, revision="manifest")
        return obtain_corpus(entry, written_in, snapshot.revision, snapshot.subfolder).root

    def _stale_files(self, name: str, root: Path) -> int:
        labels = {it for task in self.labels.values() for it in task if it.corpus == name}
        files = {Label(*label.file) for label in labels}
        return sum(isinstance(frozen_place(file, root), str) for file in files)


def load_stored(path: Path, roots: Mapping[str, Path]) -> StoredManifest:
    content = read_manifest_bytes(path)
    manifest, document = whole_manifest(path, content), parse_json(path, content)
    labels = {task.id: task.labels for task in manifest.tasks}
    origins = {
        name: CorpusOrigin(it.revision or UNVERSIONED, CorpusConfig(path=it.root), path)
        for name, it in manifest.corpora.items()
    }
    sources = validate(_Sources, document, path)
    for name, entry in sources.corpus_sources.items():
        written = entry.revision or sources.corpus_revisions.get(name, UNVERSIONED)
        revision = origins[name].revision if name in origins else written
        origins[name] = CorpusOrigin(revision, entry, path)
    named = document.get("snapshots", {}) if manifest.version == 2 else {}
    snapshots = {
        it.id: manifest.snapshots[it.snapshot] for it in manifest.tasks if it.snapshot in named
    }
    stored = StoredManifest(path, document, labels, origins, snapshots)
    for name, root in roots.items():
        stored.check_corpus("--root", name)
        revision = origins[name].revision if name in origins else UNVERSIONED
        origins[name] = CorpusOrigin(revision, CorpusConfig(path=as_written(root)), COMMAND_LINE)
    return stored


def frozen_place(label: Label, root: Path) -> Place | str:
    """What the label points at, or why those bytes are not at hand."""
    try:
        file = read_source_file(root, label.path)
    except InputError:
        return f"is not a readable file of {root}"
    if label.sha256 not in ("", file.sha256):
        return f"is not as it was labelled in {root}"
    if label.span and label.span[1] > len(file.content):
        return f"has {len(file.content)} bytes, but the label ends at {label.span[1]}"
    return Place(label.corpus, file, label.span)
