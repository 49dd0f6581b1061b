"""The tasks of a run, and the corpora that they are about."""

from dataclasses import dataclass, replace
from pathlib import Path

from trufflebench.execution.chosen_tasks import ChosenTasks, CorpusEntry
from trufflebench.execution.frozen import FrozenCorpus, Hidden, in_place, snapshot_of
from trufflebench.execution.selection import Selection
from trufflebench.runs.directory import default_parent
from trufflebench.sources.corpora import Corpus, obtain_corpus, pending_work
from trufflebench.sources.fingerprints import Fingerprint
from trufflebench.sources.snapshots import SnapshotStore
from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.support.fields import resolve_path
from trufflebench.support.locations import cache_root
from trufflebench.tasks.labelled import LabelledFiles, unstated_hashes
from trufflebench.tasks.task import Manifest, Task


@dataclass(frozen=True)
class Workset:
    manifest: Manifest
    manifest_path: Path
    manifest_content: bytes
    tasks: list[Task]
    corpora: dict[str, Corpus]
    mounted: dict[str, FrozenCorpus]
    snapshots: dict[str, FrozenCorpus]  # the same, and also of those mounted in place if needed
    labelled: LabelledFiles
    left_out: dict[str, str]  # by task, which labelled file a snapshot lacks, and what to do
    pending: dict[str, str]  # by corpus, the fetching that was left undone on request
    absent: list[str]  # the corpora that would have competed for the page
    label_hashes: dict[str, str]  # by MEMBER/PATH, for the labels that state none
    home: str | None  # the member that a version-1 manifest's calls start from

    @property
    def roots(self) -> dict[str, Path]:
        return {name: corpus.root for name, corpus in self.mounted.items()}

    @property
    def fingerprints(self) -> dict[str, Fingerprint]:
        return {name: corpus.fingerprint for name, corpus in self.mounted.items()}

    @property
    def snapshot_digests(self) -> dict[str, str]:
        return {name: it.snapshot for name, it in self.snapshots.items() if it.snapshot}

    @property
    def valid_tasks(self) -> list[Task]:
        return [task for task in self.tasks if task.id not in self.labelled.stale]

    def stale_problems(self) -> list[str]:
        return [
            f"{self.manifest_path}: {task.field}: {self.labelled.stale[task.id]}."
            + f" Use {_as_labelled(task)}, or label the task again."
            * (task.id not in self.left_out)
            for task in self.tasks
            if task.id in self.labelled.stale
        ]


def _as_labelled(task: Task) -> str:
    return f"{task.corpus} at {task.revision}" if task.revision else "the files that were labelled"


def load_workset(selection: Selection, chosen: ChosenTasks, *, fetch: bool = True) -> Workset:
    """Without `fetch`, a corpus that is not on disk yet is left out, and so are its tasks."""
    manifest, path, tasks, entries = chosen.manifest, chosen.path, chosen.tasks, chosen.entries
    corpora, pending = _obtain_corpora(selection, manifest, entries, chosen.needed, fetch)
    if out := selection.request.out:
        hidden = Hidden(manifest.tasks, [path], {cache_root(), out.resolve()})
    else:
        hidden = Hidden(manifest.tasks, [path], {cache_root()}, default_parent().resolve())
    mounted, snapshots = _freeze(selection, corpora, entries, hidden)
    corpora = {name: corpora[name] for name in mounted}
    roots = {name: corpus.root for name, corpus in mounted.items()}
    tasks = [task for task in tasks if roots.keys() >= set(task.corpora)]
    hashes = unstated_hashes(tasks, roots)
    tasks = [task.pinned(hashes) for task in tasks]
    # The home member is never chosen by a task's labels, which would give its answer away.
    home = selection.config.home or next(iter(corpora), None)
    labelled = LabelledFiles(tasks, roots)
    left_out = _left_out_labels(tasks, corpora, mounted)
    labelled.stale |= left_out
    workset = Workset(
        manifest=manifest.pinned(hashes),
        manifest_path=path,
        manifest_content=chosen.content,
        tasks=tasks,
        corpora=corpora,
        mounted=mounted,
        snapshots=snapshots,
        labelled=labelled,
        left_out=left_out,
        pending=pending,
        absent=[name for name in entries if name not in corpora],
        label_hashes=hashes,
        home=home if manifest.version == 1 else None,
    )
    _warn_of_unindexed_labels(workset)
    return workset


def _obtain_corpora(
    selection: Selection,
    manifest: Manifest,
    entries: dict[str, CorpusEntry],
    needed: set[str],
    fetch: bool,
) -> tuple[dict[str, Corpus], dict[str, str]]:
    corpora, pending = {}, {}
    for name, entry in entries.items():
        revision = manifest.corpora[name].revision if name in manifest.corpora else None
        config = entry.config
        if config.source and (commit := selection.request.corpus_commits.get(name)):
            config = config.model_copy(update={"revision": commit})
        with selection.problems.blaming(entry.file, entry.field):
            try:
                if not fetch and (work := pending_work(config, entry.file, revision)):
                    pending[name] = work
                    continue
                corpus = _resumed(selection, name, entry) or obtain_corpus(
                    config, entry.file, revision
                )
            except InputError as error:
                if name in needed:
                    raise
                progress.log.warning("%s is left out of the searches: %s", name, error)
                continue
            # A resumed run goes back to its snapshot, although the checkout may have moved on.
            began_at = selection.request.corpus_commits.get(name)
            corpora[name] = replace(corpus, commit=began_at) if began_at else corpus
    if len(corpora) > (most := selection.adapter.most_corpora):
        message = f"{selection.adapter.name} takes {most} at most. Choose fewer with --task."
        selection.problems.add(selection.path, "corpora", message)
    return corpora, pending


def _resumed(selection: Selection, name: str, entry: CorpusEntry) -> Corpus | None:
    """While the cache has a run's snapshot, the directory that it was taken of may be gone."""
    wanted = selection.request.corpus_snapshots.get(name)
    if wanted and entry.config.path and not entry.config.in_place:
        root = selection.request.corpus_roots.get(name) or resolve_path(
            entry.config.path, entry.file
        )
        if SnapshotStore(root, name).find(wanted):
            return Corpus(root)
    return None


def _freeze(
    selection: Selection,
    corpora: dict[str, Corpus],
    entries: dict[str, CorpusEntry],
    hidden: Hidden,
) -> tuple[dict[str, FrozenCorpus], dict[str, FrozenCorpus]]:
    mounted, snapshots = {}, {}
    indexed, needs_snapshots = (
        selection.adapter.indexed,
        [it.needs_snapshots for it in selection.workloads],
    )
    for name, corpus in corpora.items():
        config, file, field = entries[name]
        is_in_place = config.in_place and not all(needs_snapshots)
        with selection.problems.blaming(file, field), progress.step(f"Reading {name}"):
            if any(needs_snapshots) or not is_in_place:
                wanted = selection.request.corpus_snapshots.get(name)
                snapshots[name] = snapshot_of(name, corpus.root, config, hidden, indexed, wanted)
            mounted[name] = (
                in_place(name, corpus.root, hidden, indexed) if is_in_place else snapshots[name]
            )
    return mounted, snapshots


def _left_out_labels(
    tasks: list[Task], corpora: dict[str, Corpus], mounted: dict[str, FrozenCorpus]
) -> dict[str, str]:
    reasons = {}
    for task in tasks:
        for member, path, _ in task.frozen_files:
            frozen = mounted[member]
            if not (frozen.root / path).exists() and (corpora[member].root / path).exists():
                reasons[task.id] = f"{member}/{path} {frozen.why_it_lacks(path)}"
    return reasons


def _warn_of_unindexed_labels(workset: Workset) -> None:
    indexed = {name: set(state.files) for name, state in workset.fingerprints.items()}
    labelled = {(label.corpus, label.path) for task in workset.valid_tasks for label in task.labels}
    for corpus, path in sorted(labelled):
        if path not in indexed[corpus]:
            progress.log.warning(
                "%s/%s is labelled, but no arm can find it: it is ignored, pruned or a link",
                *(corpus, path),
            )
