"""The tasks of a run, and the snapshots that they are about."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from trufflebench.execution.chosen_tasks import ChosenTasks
from trufflebench.execution.config import Config
from trufflebench.execution.frozen import FrozenCorpus, Hidden, in_place, snapshot_of, watch_of
from trufflebench.execution.selection import Selection
from trufflebench.passes.spec import MountedCorpus
from trufflebench.record.run import CorpusRecord
from trufflebench.runs.directory import default_parent
from trufflebench.sources.cache_holds import briefly, hold_for_good, holding
from trufflebench.sources.cache_limit import stated_limit, trim_cache
from trufflebench.sources.corpora import Corpus, CorpusConfig, located, obtain_corpus, pending_work
from trufflebench.sources.snapshots import SnapshotStore
from trufflebench.sources.walk import IndexRules
from trufflebench.subjects.registry import DEFAULT_ADAPTER, FINGERPRINTED
from trufflebench.support import progress
from trufflebench.support.errors import ArmError, InputError
from trufflebench.support.fields import resolve_path
from trufflebench.support.locations import cache_root
from trufflebench.support.spool import Spool
from trufflebench.tasks.labelled import LabelledFiles, spellings_on_disk, unstated_hashes
from trufflebench.tasks.task import Task
from trufflebench.workloads.workload import Capacity, Workload


class Member(NamedTuple):
    """A snapshot as a pass mounts it."""

    name: str  # what the subject knows it by
    snapshot: str
    is_copy: bool = False  # of a corpus that is otherwise mounted in place


@dataclass
class Labelled:
    by_sha256: Spool[bytes] = field(default_factory=Spool)
    stale: dict[str, str] = field(default_factory=dict)  # by task, how its files differ


class Workset:
    """It starts with the snapshots that are on disk, and their tasks. `fetch` adds the others.

    All its tables go by snapshot. What grows with a snapshot's files is kept out of memory.
    """

    def __init__(self, selection: Selection, chosen: ChosenTasks) -> None:
        self._selection, self._chosen = selection, chosen
        self.manifest_path, self.manifest_content = chosen.path, chosen.content
        self.held_out_path = chosen.held_out()
        self.corpora: dict[str, CorpusRecord] = {}
        self.frozen = Spool[FrozenCorpus]()
        self.copies: dict[str, FrozenCorpus] = {}  # of corpora in place, if a workload needs them
        self.irreplaceable: list[Path] = []  # the snapshots of directories, which people edit
        self.pending: dict[str, str] = {}  # what fetching each would take
        self.labelled = Labelled()
        self.label_hashes: dict[str, str] = {}
        self.label_spellings: dict[str, dict[str, str]] = {}
        self._left_out: set[str] = set()  # the tasks that label a file which no arm can find
        self._needs_workspace = any(
            it.mounts != "task" and not self.is_split(it) for it in selection.workloads
        )
        stated_limit()  # a mistyped one is refused before anything is copied
        fits = self._fits_workspace(len(chosen.needed))
        self._add_corpora(list(chosen.entries) if fits else [], fetch=False)

    def fetch(self) -> None:
        if names := list(self.pending):
            self.pending = {}
            self._add_corpora(names, fetch=True)

    def is_split(self, workload: Workload[Any]) -> bool:
        """Whether a round of it takes the snapshots one at a time."""
        is_apart = self._selection.config.scope == "member" and self._chosen.manifest.version == 2
        return is_apart and workload.mounts == "snapshot"

    @cached_property
    def tasks_by_snapshot(self) -> dict[str, list[Task]]:
        """The valid ones. Read it only after `fetch`."""
        tasks = defaultdict(list)
        for task in self.valid_tasks:
            tasks[task.snapshot].append(task)
        return dict(tasks)

    @property
    def workspace(self) -> list[Member]:
        """Empty if no pass mounts the snapshots together."""
        if not self._needs_workspace:
            return []
        members = [self.member(it) for it in self.corpora]
        counts = Counter(it.name for it in members)
        return [it if counts[it.name] == 1 else it._replace(name=it.snapshot) for it in members]

    def member(self, snapshot: str, *, needs_snapshot: bool = False) -> Member:
        corpus = self._chosen.entries[snapshot].corpus
        return Member(corpus, snapshot, needs_snapshot and snapshot in self.copies)

    def frozen_of(self, member: Member) -> FrozenCorpus:
        return self.copies[member.snapshot] if member.is_copy else self.frozen[member.snapshot]

    @contextmanager
    def mounting(self, member: Member) -> Iterator[MountedCorpus]:
        """A snapshot that the cache's limit has pushed out is taken again, from its source."""
        name, frozen = member.snapshot, self.frozen_of(member)
        if self._chosen.entries[name].config.path:
            yield frozen
            return
        with holding(frozen.root):
            with briefly():
                self._restore(name)
            yield frozen.model_copy(update={"watch": watch_of(name, frozen.root)})

    @property
    def snapshot_digests(self) -> dict[str, str]:
        return {name: it.snapshot for name, it in self.corpora.items() if it.snapshot}

    @property
    def in_place(self) -> dict[str, FrozenCorpus]:
        return {name: self.frozen[name] for name, it in self.corpora.items() if it.in_place}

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

    def fitted_config(self) -> tuple[Config, list[str]]:
        """The config as the workloads would run it on these tasks, and their warnings."""
        config, capacity, warnings = self._selection.config, self._capacity(), []
        for workload in self._selection.workloads:
            config, warning = workload.fitted(config, capacity)
            warnings += [warning] if warning else []
        return config, warnings

    def _fits_workspace(self, count: int) -> bool:
        """Notes a problem if a pass must mount that many snapshots together, and cannot."""
        selection = self._selection
        tightest = min(selection.adapters, key=lambda it: it.most_corpora)
        if not self._needs_workspace or count <= tightest.most_corpora:
            return True
        whole = [it.name for it in selection.workloads if it.mounts == "workspace"]
        cause = " and ".join(whole) or f'scope = "{selection.config.scope}"'
        selection.add_problem(
            "corpora",
            f"{cause} mounts all {count} together, but {tightest.name} takes "
            f"{tightest.most_corpora} at most. Choose fewer with --task, or do without {cause}.",
        )
        return False

    def _add_corpora(self, names: list[str], *, fetch: bool) -> None:
        chosen, problems = self._chosen, self._selection.problems
        noted = len(problems.found)
        about = defaultdict(list)
        for task in chosen.tasks:
            for name in task.snapshots:
                about[name].append(task)
        for name in names:
            with problems.blaming(chosen.entries[name].file, chosen.entries[name].field), briefly():
                if corpus := self._obtain(name, fetch):
                    with progress.step(f"Reading {name}"):
                        self._freeze(name, corpus)
                    self._read_labels([it for it in about[name] if self._has_all_of(it)])
                    trim_cache()
        # Restore the config's order after fetching, since the first corpus is the default home.
        self.corpora = {it: self.corpora[it] for it in chosen.entries if it in self.corpora}
        if len(problems.found) == noted:
            self._fits_workspace(len(self.corpora))
        self.label_hashes = dict(sorted(self.label_hashes.items()))
        self.manifest = chosen.manifest.pinned(self.label_hashes, self.label_spellings)
        ready = {it.id for it in chosen.tasks if self._has_all_of(it)}
        self.tasks = [it for it in self.manifest.tasks if it.id in ready]
        stale = self.labelled.stale
        self.labelled.stale = {it.id: stale[it.id] for it in self.tasks if it.id in stale}

    def _has_all_of(self, task: Task) -> bool:
        return all(it in self.corpora for it in task.snapshots)

    def _obtain(self, name: str, fetch: bool) -> Corpus | None:
        entry = self._chosen.entries[name]
        # A resumed run goes back to its commit, although the branch or checkout may have moved on.
        began_at = self._selection.request.corpus_commits.get(name)
        config, file, revision = _at_commit(entry.config, began_at), entry.file, entry.revision
        try:
            if not fetch and (work := pending_work(config, file, revision)):
                self.pending[name] = work
                return None
            with progress.needed_for(f"the corpus {entry.corpus}"):
                corpus = self._resumed(name) or obtain_corpus(
                    config, file, revision, entry.subfolder
                )
        except InputError as error:
            if name in self._chosen.needed:
                raise
            progress.log.warning("%s is left out of the searches: %s", name, error)
            return None
        return replace(corpus, commit=began_at) if began_at else corpus

    def _resumed(self, name: str) -> Corpus | None:
        """While the cache has a run's snapshot, the directory that it was taken of may be gone."""
        entry, request = self._chosen.entries[name], self._selection.request
        wanted = request.corpus_snapshots.get(name)
        if wanted and entry.config.path and not entry.config.in_place:
            root = request.corpus_roots.get(name) or resolve_path(entry.config.path, entry.file)
            if SnapshotStore(root, entry.corpus).find(wanted):
                return Corpus(root)
        return None

    def _freeze(self, name: str, corpus: Corpus) -> None:
        entry, selection = self._chosen.entries[name], self._selection
        needs_snapshots = [it.needs_snapshots for it in selection.workloads]
        is_in_place = bool(entry.config.in_place) and not all(needs_snapshots)
        copy = None
        if any(needs_snapshots) or not is_in_place:
            copy = self._snapshot(name, corpus.root, selection.request.corpus_snapshots.get(name))
            if entry.config.path:
                self.irreplaceable.append(copy.root)
            if entry.config.path or self._needs_workspace:
                hold_for_good(copy.root)
        if copy and not is_in_place:
            frozen = copy
        else:
            frozen = in_place(name, corpus.root, self._hidden, FINGERPRINTED)
            self.copies |= {name: copy} if copy else {}
        self.frozen[name] = frozen
        self.corpora[name] = CorpusRecord(
            corpus=entry.corpus if entry.corpus != name else None,
            root=str(corpus.root),
            origin=located(entry.config, entry.file),
            commit=corpus.commit,
            fingerprint=frozen.fingerprint.digest,
            files=len(frozen.fingerprint.files),
            snapshot=copy.snapshot if copy else None,
            in_place=is_in_place,
        )

    def _snapshot(self, name: str, root: Path, wanted: str | None) -> FrozenCorpus:
        entry = self._chosen.entries[name]
        return snapshot_of(
            name, root, entry.config, self._hidden, FINGERPRINTED, wanted, entry.corpus
        )

    @cached_property
    def _hidden(self) -> Hidden:
        tasks, files = self._chosen.manifest.tasks, set(self._chosen.files.values())
        if out := self._selection.request.out:
            return Hidden(tasks, files, {cache_root(), out.resolve()})
        return Hidden(tasks, files, {cache_root()}, default_parent().resolve())

    def _restore(self, name: str) -> None:
        entry, recorded = self._chosen.entries[name], self.corpora[name]
        assert recorded.snapshot
        if SnapshotStore(Path(recorded.root), entry.corpus).find(recorded.snapshot):
            return
        with (
            progress.step(f"Reading {name} again"),
            progress.needed_for(f"the corpus {entry.corpus}"),
        ):
            config = _at_commit(entry.config, recorded.commit)
            root = obtain_corpus(config, entry.file, entry.revision, entry.subfolder).root
            if self._snapshot(name, root, None).snapshot != recorded.snapshot:
                raise ArmError(
                    f"the snapshot of {name} has left the cache, and its source now gives other "
                    "files. Start a new run."
                )

    def _read_labels(self, tasks: list[Task]) -> None:
        """Tasks that span several snapshots have a workspace, so all of those are still held."""
        frozen = {
            name: self.frozen[name] for name in {it for task in tasks for it in task.snapshots}
        }
        roots = {name: it.root for name, it in frozen.items()}
        self.label_spellings |= spellings_on_disk(tasks, roots)
        tasks = [it.respelt(self.label_spellings) for it in tasks]
        self.label_hashes |= unstated_hashes(tasks, roots)
        labelled = LabelledFiles([it.pinned(self.label_hashes) for it in tasks], roots)
        for sha256, content in labelled.by_sha256.items():
            if sha256 not in self.labelled.by_sha256:
                self.labelled.by_sha256[sha256] = content
        self.labelled.stale |= labelled.stale
        for task in tasks:
            self._note_unreachable(task, frozen)

    def _note_unreachable(self, task: Task, frozen: Mapping[str, FrozenCorpus]) -> None:
        snapshot_of_corpus = dict(zip(task.corpora, task.snapshots, strict=True))
        for corpus, path, _ in task.frozen_files if task.id in self.labelled.stale else ():
            name = snapshot_of_corpus[corpus]
            is_in_origin = Path(self.corpora[name].root, path).exists()
            if is_in_origin and not (frozen[name].root / path).exists():
                self.labelled.stale[task.id] = f"{name}/{path} {frozen[name].why_it_lacks(path)}"
                self._left_out.add(task.id)
        for label in () if task.id in self.labelled.stale else task.labels:
            name = snapshot_of_corpus[label.corpus]
            if why := frozen[name].why_unfindable(label.path, self._index_rules):
                self.labelled.stale[task.id] = (
                    f"no arm can find {name}/{label.path}, since {why}. Label another file, or "
                    "list the task in exclude_tasks"
                )
                self._left_out.add(task.id)

    @cached_property
    def _index_rules(self) -> IndexRules | None:
        """None if some arm's tool may index other files."""
        rules = {it.indexed for it in self._selection.adapters}
        return rules.pop() if len(rules) == 1 else None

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
        searched = {*(it.snapshot for it in self.valid_tasks), *self.pending} if is_spread else ()
        searches = min(limits.values()) * max(1, len(searched)) if limits else None
        built_in = {name for name, build in selection.builds.items() if build.baseline}
        limited = [
            it for it, arm in selection.arms.items() if it in limits and arm.build not in built_in
        ]
        return Capacity(searches, limited, DEFAULT_ADAPTER.name)


def _at_commit(config: CorpusConfig, commit: str | None) -> CorpusConfig:
    return config.model_copy(update={"revision": commit}) if config.source and commit else config


def _as_labelled(task: Task) -> str:
    return f"{task.corpus} at {task.revision}" if task.revision else "the files that were labelled"
