"""The tasks of a run, and the corpora that they are about."""

from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from trufflebench import progress
from trufflebench.errors import InputError
from trufflebench.experiment.frozen import FrozenCorpus, Hidden, in_place, snapshot_of
from trufflebench.experiment.run_directory import default_parent
from trufflebench.experiment.selection import Selection
from trufflebench.formats.any_manifest import (
    AnyManifest,
    AnyTask,
    load_any_manifest,
    member_of,
    pinned,
    task_field,
)
from trufflebench.formats.config import MANIFEST_VERSIONS, CorpusConfig
from trufflebench.formats.documents import read_bytes, suggest
from trufflebench.formats.fields import resolve_path
from trufflebench.formats.manifest import Manifest, Task
from trufflebench.formats.navigation_manifest import SINGLE_ROOT
from trufflebench.formats.queries import selectors, stray_filters
from trufflebench.formats.workspace import MOST_MEMBERS, load_workspace
from trufflebench.locations import cache_root
from trufflebench.sources.corpora import Corpus, obtain_corpus, pending_work
from trufflebench.sources.fingerprints import Fingerprint
from trufflebench.sources.labelled import LabelledFiles, unstated_hashes
from trufflebench.sources.snapshots import Origin


@dataclass(frozen=True)
class Workset:
    manifest: AnyManifest
    manifest_path: Path
    manifest_content: bytes
    tasks: list[AnyTask]
    corpora: dict[str, Corpus]
    mounted: dict[str, FrozenCorpus]
    snapshots: dict[str, FrozenCorpus]  # the same, but that trials mount nothing in place
    labelled: LabelledFiles
    left_out: dict[str, str]  # by task, which labelled file a snapshot lacks, and what to do
    pending: dict[str, str]  # by corpus, the fetching that was left undone on request
    absent: list[str]  # the corpora that would have competed for the page
    label_hashes: dict[str, str]  # by MEMBER/PATH, for the labels that state none
    home: str | None  # the member that a version-1 manifest's calls start from

    def home_of(self, task: AnyTask) -> str:
        return self.home or task.members[0]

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
    def valid_tasks(self) -> list[AnyTask]:
        return [task for task in self.tasks if task.id not in self.labelled.stale]

    def stale_problems(self) -> list[str]:
        return [
            f"{self.manifest_path}: {task_field(task)}: {self.labelled.stale[task.id]}."
            + f" Use {_as_labelled(task)}, or label the task again."
            * (task.id not in self.left_out)
            for task in self.tasks
            if task.id in self.labelled.stale
        ]


def _as_labelled(task: AnyTask) -> str:
    if isinstance(task, Task):
        return f"{task.corpus} at {task.snapshot.parent_revision}"
    return "the files that were labelled"


class _Entry(NamedTuple):
    """How to get a corpus, and where that is written."""

    config: CorpusConfig
    file: Path
    field: str


def load_workset(selection: Selection, *, fetch: bool = True) -> Workset | None:
    """Without `fetch`, a corpus that is not on disk yet is left out, and so are its tasks."""
    if selection.file.lost("manifest"):
        return None
    problems = selection.problems
    content = manifest = None
    with problems.blaming(selection.path, "manifest"):
        path = resolve_path(selection.config.manifest, selection.path)
        content = read_bytes(path)
    noted = len(problems.found)
    if content is not None:
        with problems.collecting():
            manifest = load_any_manifest(path, content, problems)
    if content is None or manifest is None:
        return None
    tasks = _select_tasks(selection, manifest, is_whole=len(problems.found) == noted)
    _check_version(selection, manifest)
    needed = {member for task in tasks for member in task.members}
    if isinstance(manifest, Manifest):
        needed &= manifest.corpora.keys()
    elif selection.config.home:
        needed.add(selection.config.home)
    # Beyond the member's own scope, every corpus competes for the page.
    entries = {
        name: entry
        for name, entry in _entries(selection, manifest, path, needed).items()
        if name in needed or selection.config.scope != "member"
    }
    corpora, pending = _obtain_corpora(selection, manifest, entries, needed, fetch)
    if out := selection.request.out:
        hidden = Hidden(manifest.tasks, [path], {cache_root(), out.resolve()})
    else:
        hidden = Hidden(manifest.tasks, [path], {cache_root()}, default_parent().resolve())
    mounted, snapshots = _freeze(selection, corpora, entries, hidden)
    corpora = {name: corpora[name] for name in mounted}
    roots = {name: corpus.root for name, corpus in mounted.items()}
    selected, tasks = tasks, [task for task in tasks if roots.keys() >= set(task.members)]
    hashes = unstated_hashes(tasks, roots)
    tasks = [task if isinstance(task, Task) else task.pinned(hashes) for task in tasks]
    # The home member is never chosen by a task's labels, which would give its answer away.
    home = selection.config.home or next(iter(corpora), None)
    labelled = LabelledFiles(tasks, roots)
    left_out = _left_out_labels(tasks, corpora, mounted)
    labelled.stale |= left_out
    workset = Workset(
        manifest=pinned(manifest, hashes),
        manifest_path=path,
        manifest_content=content,
        tasks=tasks,
        corpora=corpora,
        mounted=mounted,
        snapshots=snapshots,
        labelled=labelled,
        left_out=left_out,
        pending=pending,
        absent=[name for name in entries if name not in corpora],
        label_hashes=hashes,
        home=None if isinstance(manifest, Manifest) else home,
    )
    _warn_of_unindexed_labels(workset)
    _check_queries(selection, workset, selected)
    return workset


def _check_version(selection: Selection, manifest: AnyManifest) -> None:
    version = 2 if isinstance(manifest, Manifest) else 1
    for workload in selection.config.workloads:
        wanted = MANIFEST_VERSIONS.get(workload, version)
        if wanted != version and not selection.file.lost("workloads"):
            fitting = next(name for name, it in MANIFEST_VERSIONS.items() if it == version)
            message = (
                f"{workload} needs a version-{wanted} manifest, but this one is version {version}. "
                f'Use workloads = ["{fitting}"], or another manifest.'
            )
            selection.problems.add(selection.path, "workloads", message)
    if version == 2 and selection.config.home:
        message = "has no effect, since each task of this manifest names its corpus. Remove it."
        selection.problems.add(selection.path, "home", message)


def _select_tasks(selection: Selection, manifest: AnyManifest, *, is_whole: bool) -> list[AnyTask]:
    tasks: list[AnyTask] = [] if selection.file.lost("tasks") else [*manifest.tasks]
    for field, patterns in (("tasks", selection.config.tasks), ("--task", selection.request.tasks)):
        ids = [task.id for task in tasks]
        chosen: set[str] = set()
        for pattern in patterns or ["*"]:
            matches = [id for id in ids if id == pattern or fnmatchcase(id, pattern)]
            if not matches and is_whole and ids:
                message = f"{pattern!r} matches no task. {suggest(pattern, ids)}"
                selection.problems.add(selection.path, field, message)
            chosen.update(matches)
        tasks = [task for task in tasks if task.id in chosen]
    return tasks


def _obtain_corpora(
    selection: Selection,
    manifest: AnyManifest,
    entries: dict[str, _Entry],
    needed: set[str],
    fetch: bool,
) -> tuple[dict[str, Corpus], dict[str, str]]:
    corpora, pending = {}, {}
    stated = manifest.corpora if isinstance(manifest, Manifest) else {}
    for name, entry in entries.items():
        revision = stated[name].parent_revision if name in stated else None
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
    if len(corpora) > MOST_MEMBERS:
        message = f"trufflepig takes {MOST_MEMBERS} at most. Choose fewer with --task."
        selection.problems.add(selection.path, "corpora", message)
    return corpora, pending


def _resumed(selection: Selection, name: str, entry: _Entry) -> Corpus | None:
    """While the cache has a run's snapshot, the directory that it was taken of may be gone."""
    wanted = selection.request.corpus_snapshots.get(name)
    if wanted and entry.config.path and not entry.config.in_place:
        root = resolve_path(entry.config.path, entry.file)
        if Origin(root, name).find(wanted):
            return Corpus(root)
    return None


def _freeze(
    selection: Selection, corpora: dict[str, Corpus], entries: dict[str, _Entry], hidden: Hidden
) -> tuple[dict[str, FrozenCorpus], dict[str, FrozenCorpus]]:
    mounted, snapshots = {}, {}
    workloads = selection.config.workloads
    for name, corpus in corpora.items():
        config, file, field = entries[name]
        is_in_place = config.in_place and workloads != ["trials"]
        with selection.problems.blaming(file, field), progress.step(f"Reading {name}"):
            if "trials" in workloads or not is_in_place:
                wanted = selection.request.corpus_snapshots.get(name)
                snapshots[name] = snapshot_of(name, corpus.root, config, hidden, wanted)
            mounted[name] = in_place(name, corpus.root, hidden) if is_in_place else snapshots[name]
    return mounted, snapshots


def _left_out_labels(
    tasks: list[AnyTask], corpora: dict[str, Corpus], mounted: dict[str, FrozenCorpus]
) -> dict[str, str]:
    reasons = {}
    for task in tasks:
        for member, path, _ in task.frozen_files:
            frozen = mounted[member]
            if not (frozen.root / path).exists() and (corpora[member].root / path).exists():
                reasons[task.id] = f"{member}/{path} {frozen.why_it_lacks(path)}"
    return reasons


def _entries(
    selection: Selection, manifest: AnyManifest, manifest_path: Path, needed: set[str]
) -> dict[str, _Entry]:
    config, problems = selection.config, selection.problems
    if config.workspace:
        workspace, noted = None, len(problems.found)
        with problems.blaming(selection.path, "workspace"):
            file = resolve_path(config.workspace, selection.path)
            workspace = load_workspace(file, problems)
        if workspace is None:
            return {}
        entries = {
            name: _Entry(CorpusConfig(path=member.path), file, f"members.{name}.path")
            for name, member in workspace.members.items()
        }
        table, declared = "members", needed if len(problems.found) > noted else set(entries)
    elif declared := set(selection.file.declared("corpora")):
        file, table = selection.path, "corpora"
        entries = {name: _Entry(it, file, f"corpora.{name}") for name, it in config.corpora.items()}
    elif selection.file.lost("workspace") or selection.file.lost("corpora"):
        return {}
    elif isinstance(manifest, Manifest):
        return {
            name: _Entry(CorpusConfig(path=corpus.root), manifest_path, f"corpora.{name}.root")
            for name, corpus in manifest.corpora.items()
        }
    elif manifest.root:
        return {SINGLE_ROOT: _Entry(CorpusConfig(path=manifest.root), manifest_path, "root")}
    else:  # a workspace manifest names its members, but not where they are
        file, table, entries = selection.path, "corpora", {}
    for name in sorted(needed - declared):
        message = "is missing, and selected tasks need it. Add it, or choose others with --task."
        problems.add(file, f"{table}.{name}", message)
    return entries


def _check_queries(selection: Selection, workset: Workset, tasks: list[AnyTask]) -> None:
    """A query that trufflepig would misread scores 0, and no arm is to blame."""
    scope = selection.config.scope
    corpora = {*workset.corpora, *workset.absent}
    for task in tasks:
        labels = [(member_of(task, label), label.path) for label in task.labels]
        own_selector = {"member": f"in:{workset.home_of(task)}", "all": "ws:all"}.get(scope)
        for query in task.sent_queries:
            stray = [] if task.query_is_prose is False else [*stray_filters(query, corpora, labels)]
            clashing = [it for it in selectors(query) if own_selector not in (None, it)]
            if stray:
                message = (
                    f"{stray[0]}. If the query is prose, set query_is_prose to true in the task. "
                    "If it is meant as written, set it to false."
                )
            elif clashing:
                message = (
                    f"{clashing[0]!r} chooses corpora, and so does the config's scope, {scope!r}. "
                    'Remove the word, or set scope = "native".'
                )
            else:
                continue
            selection.problems.add(workset.manifest_path, f"{task_field(task)}.query", message)


def _warn_of_unindexed_labels(workset: Workset) -> None:
    indexed = {name: set(state.files) for name, state in workset.fingerprints.items()}
    labelled = {
        (member_of(task, label), label.path)
        for task in workset.valid_tasks
        for label in task.labels
    }
    for corpus, path in sorted(labelled):
        if path not in indexed[corpus]:
            progress.log.warning(
                "%s/%s is labelled, but no arm can find it: it is ignored, pruned or a link",
                *(corpus, path),
            )
