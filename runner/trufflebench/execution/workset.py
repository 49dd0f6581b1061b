"""The tasks of a run, and the corpora that they are about."""

from dataclasses import replace
from pathlib import Path

from trufflebench.execution.chosen_tasks import ChosenTasks
from trufflebench.execution.config import Config
from trufflebench.execution.frozen import FrozenCorpus, Hidden, in_place, snapshot_of
from trufflebench.execution.selection import Selection
from trufflebench.runs.directory import default_parent
from trufflebench.sources.contents import Fingerprint
from trufflebench.sources.corpora import Corpus, obtain_corpus, pending_work
from trufflebench.sources.snapshots import SnapshotStore
from trufflebench.subjects.registry import DEFAULT_ADAPTER, FINGERPRINTED
from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.support.fields import resolve_path
from trufflebench.support.locations import cache_root
from trufflebench.tasks.labelled import LabelledFiles, unstated_hashes
from trufflebench.tasks.task import Task
from trufflebench.workloads.workload import Capacity


class Workset:
    """It starts with the corpora that are on disk, and their tasks. `fetch` adds the others."""

    def __init__(self, selection: Selection, chosen: ChosenTasks) -> None:
        self._selection, self._chosen = selection, chosen
        self.manifest_path, self.manifest_content = chosen.path, chosen.content
        self.corpora: dict[str, Corpus] = {}
        self.mounted: dict[str, FrozenCorpus] = {}
        # A corpus that is mounted in place has one only if a workload needs it.
        self.snapshots: dict[str, FrozenCorpus] = {}
        self.pending: dict[str, str] = {}  # by corpus, what fetching it would take
        self._add_corpora(list(chosen.entries), fetch=False)

    def fetch(self) -> None:
        if names := list(self.pending):
            self.pending = {}
            self._add_corpora(names, fetch=True)

    @property
    def fingerprints(self) -> dict[str, Fingerprint]:
        return {name: corpus.fingerprint for name, corpus in self.mounted.items()}

    @property
    def snapshot_digests(self) -> dict[str, str]:
        return {name: it.snapshot for name, it in self.snapshots.items() if it.snapshot}

    @property
    def in_place(self) -> dict[str, FrozenCorpus]:
        return {name: it for name, it in self.mounted.items() if it.snapshot is None}

    @property
    def absent(self) -> list[str]:
        """The corpora that would have been searched too, had they been available."""
        return [name for name in self._chosen.entries if name not in self.corpora]

    @property
    def home(self) -> str | None:
        """Where version-1 calls start. Choosing it by a task's labels would leak the answer."""
        home = self._selection.config.home or next(iter(self.corpora), None)
        return home if self.manifest.version == 1 else None

    @property
    def valid_tasks(self) -> list[Task]:
        return [task for task in self.tasks if task.id not in self.labelled.stale]

    @property
    def can_run(self) -> bool:
        """A changed labelled file voids its own tasks, and stops a run only if none is left."""
        return bool(self.valid_tasks or self.pending)

    def stale_problems(self) -> list[str]:
        return [
            f"{self._chosen.files[task.id]}: {task.field}: {self.labelled.stale[task.id]}."
            + f" Use {_as_labelled(task)}, or label the task again."
            * (task.id not in self._left_out)
            for task in self.tasks
            if task.id in self.labelled.stale
        ]

    def warn_of_unindexed_labels(self) -> None:
        indexed = {name: set(state.files) for name, state in self.fingerprints.items()}
        labelled = {(it.corpus, it.path) for task in self.valid_tasks for it in task.labels}
        for corpus, path in sorted(labelled):
            if path not in indexed[corpus]:
                progress.log.warning(
                    "%s/%s is labelled, but no arm can find it: it is ignored, pruned or a link",
                    *(corpus, path),
                )

    def fitted_config(self) -> tuple[Config, list[str]]:
        """The config as the workloads would run it on these tasks, and their warnings."""
        config, capacity, warnings = self._selection.config, self._capacity(), []
        for workload in self._selection.workloads:
            config, warning = workload.fitted(config, capacity)
            warnings += [warning] if warning else []
        return config, warnings

    def _add_corpora(self, names: list[str], *, fetch: bool) -> None:
        selection, entries = self._selection, self._chosen.entries
        obtained = {}
        for name in names:
            with selection.problems.blaming(entries[name].file, entries[name].field):
                if corpus := self._obtain(name, fetch):
                    obtained[name] = corpus
        adapter = min(selection.adapters, key=lambda it: it.most_corpora)
        if len(self.corpora) + len(obtained) > (most := adapter.most_corpora):
            message = f"{adapter.name} takes {most} at most. Choose fewer with --task."
            selection.add_problem("corpora", message)
        for name, corpus in obtained.items():
            with (
                selection.problems.blaming(entries[name].file, entries[name].field),
                progress.step(f"Reading {name}"),
            ):
                self._freeze(name, corpus.root)
                self.corpora[name] = corpus
        # Keep the config's order, whichever came first: the first corpus is the default home.
        self.corpora = {name: self.corpora[name] for name in entries if name in self.corpora}
        self.mounted = {name: self.mounted[name] for name in self.corpora}
        self._read_labels()

    def _obtain(self, name: str, fetch: bool) -> Corpus | None:
        entry = self._chosen.entries[name]
        config, file, revision = entry.config, entry.file, entry.revision
        # A resumed run goes back to its commit, although the branch or checkout may have moved on.
        began_at = self._selection.request.corpus_commits.get(name)
        if config.source and began_at:
            config = config.model_copy(update={"revision": began_at})
        try:
            if not fetch and (work := pending_work(config, file, revision)):
                self.pending[name] = work
                return None
            corpus = self._resumed(name) or obtain_corpus(config, file, revision, entry.subfolder)
        except InputError as error:
            if name in self._chosen.needed:
                raise
            progress.log.warning("%s is left out of the searches: %s", name, error)
            return None
        return replace(corpus, commit=began_at) if began_at else corpus

    def _resumed(self, name: str) -> Corpus | None:
        """While the cache has a run's snapshot, the directory that it was taken of may be gone."""
        (config, file, *_), request = self._chosen.entries[name], self._selection.request
        wanted = request.corpus_snapshots.get(name)
        if wanted and config.path and not config.in_place:
            root = request.corpus_roots.get(name) or resolve_path(config.path, file)
            if SnapshotStore(root, name).find(wanted):
                return Corpus(root)
        return None

    def _freeze(self, name: str, root: Path) -> None:
        request, indexed = self._selection.request, FINGERPRINTED
        tasks, files = self._chosen.manifest.tasks, set(self._chosen.files.values())
        if request.out:
            hidden = Hidden(tasks, files, {cache_root(), request.out.resolve()})
        else:
            hidden = Hidden(tasks, files, {cache_root()}, default_parent().resolve())
        config = self._chosen.entries[name].config
        needs_snapshots = [it.needs_snapshots for it in self._selection.workloads]
        is_in_place = config.in_place and not all(needs_snapshots)
        if any(needs_snapshots) or not is_in_place:
            wanted = request.corpus_snapshots.get(name)
            self.snapshots[name] = snapshot_of(name, root, config, hidden, indexed, wanted)
        self.mounted[name] = (
            in_place(name, root, hidden, indexed) if is_in_place else self.snapshots[name]
        )

    def _read_labels(self) -> None:
        roots = {name: corpus.root for name, corpus in self.mounted.items()}
        tasks = [task for task in self._chosen.tasks if roots.keys() >= set(task.corpora)]
        self.label_hashes = unstated_hashes(tasks, roots)
        self.manifest = self._chosen.manifest.pinned(self.label_hashes)
        self.tasks = [task.pinned(self.label_hashes) for task in tasks]
        self.labelled = LabelledFiles(self.tasks, roots)
        self._left_out = {}  # by task, which labelled file a snapshot lacks, and what to do
        for task in self.tasks:
            for name, path, _ in task.frozen_files:
                if not (roots[name] / path).exists() and (self.corpora[name].root / path).exists():
                    why = self.mounted[name].why_it_lacks(path)
                    self._left_out[task.id] = f"{name}/{path} {why}"
        self.labelled.stale |= self._left_out

    def _capacity(self) -> Capacity:
        """Arms that are not selected count too, so that separate runs of a config have one load."""
        selection = self._selection
        config = selection.config
        limits = {
            name: it
            for name, arm in config.arms.items()
            if (it := selection.adapter_of(arm).searches_at_once(arm))
        }
        # In any other scope, or from one home, each search takes a place in the same corpus.
        is_spread = config.scope == "member" and not self.home
        searched = {*(task.corpus for task in self.valid_tasks), *self.pending} if is_spread else ()
        searches = min(limits.values()) * max(1, len(searched)) if limits else None
        built_in = {name for name, build in selection.builds.items() if build.baseline}
        limited = [
            it for it, arm in selection.arms.items() if it in limits and arm.build not in built_in
        ]
        return Capacity(searches, limited, DEFAULT_ADAPTER.name)


def _as_labelled(task: Task) -> str:
    return f"{task.corpus} at {task.revision}" if task.revision else "the files that were labelled"
