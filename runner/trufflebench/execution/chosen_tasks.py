"""The tasks that a run selects, and where their corpora are to be had. No corpus is read."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from trufflebench.execution.selection import Selection
from trufflebench.sources.corpora import CorpusConfig
from trufflebench.sources.git import is_commit_id
from trufflebench.subjects.registry import DEFAULT_ADAPTER
from trufflebench.support.documents import repeated, suggest
from trufflebench.support.errors import InputError
from trufflebench.support.fields import resolve_path
from trufflebench.tasks.joining import Parts, join_manifests
from trufflebench.tasks.manifest import load_manifest, read_manifest_bytes, whole_manifest
from trufflebench.tasks.task import (
    LabelledSnapshot,
    Manifest,
    Task,
    held_out_path,
    matched_ids,
    matching_ids,
)
from trufflebench.workloads.registry import WORKLOADS


class CorpusEntry(NamedTuple):
    """How to get a snapshot of a corpus, and where that is written."""

    config: CorpusConfig
    file: Path
    field: str
    corpus: str
    revision: str | None = None  # what the config's `revision = "manifest"` stands for
    subfolder: str | None = None  # the part of what `config` gives that is the snapshot


@dataclass(frozen=True)
class ChosenTasks:
    manifest: Manifest
    path: Path  # of several manifests, the first: `content` joins them, with paths from there
    content: bytes
    files: dict[str, Path]  # by task, the manifest that has it
    tasks: list[Task]
    entries: dict[str, CorpusEntry]  # the snapshots that are searched, by name
    needed: set[str]  # those of them that the run cannot do without

    def held_out(self) -> Path | None:
        """The held-out split that lies beside the manifest, unless the run reads that too."""
        path = held_out_path(self.path)
        return path if path.is_file() and path not in self.files.values() else None


def choose_tasks(selection: Selection) -> ChosenTasks | None:
    """None if the manifest cannot be read. The selection's problems then say why."""
    if selection.file.lost("manifest"):
        return None
    noted = len(selection.problems.found)
    if not (parts := _read_manifests(selection)):
        return None
    is_whole = len(selection.problems.found) == noted
    path, (manifest, content) = next(iter(parts.items()))
    if len(parts) > 1:
        if not is_whole or (joined := _joined(selection, parts)) is None:
            return None
        manifest, content = whole_manifest(path, joined), joined
    files = {task.id: file for file, (it, _) in parts.items() for task in it.tasks}
    tasks = _select_tasks(selection, manifest, is_whole=is_whole)
    _check_version(selection, manifest)
    needed = {member for task in tasks for member in task.snapshots}
    if manifest.version == 2:
        needed &= manifest.snapshots.keys()
    elif selection.config.home:
        needed.add(selection.config.home)
    # In any scope but "member", a search covers the corpora that no task needs too.
    entries = {
        name: entry
        for name, entry in _entries(selection, manifest, path, needed).items()
        if name in needed or selection.config.scope != "member"
    }
    chosen = ChosenTasks(manifest, path, content, files, tasks, entries, needed)
    _check_queries(selection, chosen)
    _check_commits_stay_apart(selection, chosen)
    return chosen


def _read_manifests(selection: Selection) -> Parts:
    written, problems = selection.config.manifest, selection.problems
    parts: dict[Path, tuple[Manifest, bytes]] = {}
    for text in [written] if isinstance(written, str) else written:
        content = None
        with selection.blaming("--manifest" if selection.request.manifest else "manifest"):
            if (path := resolve_path(text, selection.path)) in parts:
                raise InputError(f"{path} is listed twice. Remove one.")
            content = read_manifest_bytes(path)
        with problems.collecting():
            if content is not None and (manifest := load_manifest(path, content, problems)):
                parts[path] = (manifest, content)
    return parts if isinstance(written, str) or len(parts) == len(written) else {}


def _joined(selection: Selection, parts: Parts) -> bytes | None:
    with selection.blaming("manifest"):
        return join_manifests(parts)
    return None


def _check_commits_stay_apart(selection: Selection, chosen: ChosenTasks) -> None:
    """A later commit of a corpus holds the answers to the tasks of an earlier one."""
    scope = selection.config.scope
    if scope != "member" and (twice := repeated(it.corpus for it in chosen.entries.values())):
        message = (
            f"{scope!r} searches all snapshots at once, but {twice[0]} has several, and a later "
            'one may hold the answers. Use scope = "member".'
        )
        selection.add_problem("scope", message)


def _check_version(selection: Selection, manifest: Manifest) -> None:
    version = manifest.version
    for workload in selection.workloads:
        wanted = workload.manifest_version or version
        if wanted != version and not selection.file.lost("workloads"):
            fitting = next(name for name, it in WORKLOADS.items() if it.manifest_version == version)
            message = (
                f"{workload.name} needs a version-{wanted} manifest, but this one is "
                f'version {version}. Use workloads = ["{fitting}"], or another manifest.'
            )
            selection.add_problem("workloads", message)
    if version == 2 and selection.config.home:
        message = "has no effect, since each task of this manifest names its corpus. Remove it."
        selection.add_problem("home", message)


def _select_tasks(selection: Selection, manifest: Manifest, *, is_whole: bool) -> list[Task]:
    tasks: list[Task] = [] if selection.file.lost("tasks") else [*manifest.tasks]
    for field, patterns in (("tasks", selection.config.tasks), ("--task", selection.request.tasks)):
        ids = [task.id for task in tasks]
        chosen: set[str] = set()
        for pattern in patterns or ["*"]:
            matches = matching_ids(pattern, ids)
            if not matches and is_whole and ids:
                message = f"{pattern!r} matches no task. {suggest(pattern, ids)}"
                selection.add_problem(field, message)
            chosen.update(matches)
        tasks = [task for task in tasks if task.id in chosen]
    known, configured = [task.id for task in manifest.tasks], selection.config.exclude_tasks
    if selection.request.manifest:  # the config's patterns were written for another one
        configured = [it for it in configured if matching_ids(it, known)]
    for field, patterns in (
        ("exclude_tasks", configured),
        ("--exclude-task", selection.request.excluded_tasks),
    ):
        with selection.blaming(field):
            excluded = matched_ids(patterns if is_whole else (), known)
            if tasks and all(task.id in excluded for task in tasks):
                raise InputError("leaves no task. Exclude fewer.")
            tasks = [task for task in tasks if task.id not in excluded]
    return tasks


def _entries(
    selection: Selection, manifest: Manifest, manifest_path: Path, needed: set[str]
) -> dict[str, CorpusEntry]:
    """The config's corpora come first. The manifest says where any other is."""
    noted = len(selection.problems.found)
    configured = _configured(selection)
    if configured is None:
        return {}
    entries = _by_snapshot(configured, manifest)
    if selection.config.workspace and len(selection.problems.found) > noted:
        return entries
    declared = {*configured, *selection.file.declared("corpora")}
    missing = set()
    for name in dict.fromkeys((*manifest.snapshots, *sorted(needed))):
        snapshot = manifest.snapshots.get(name, LabelledSnapshot(name))
        if declared & {name, snapshot.corpus} or (declared and name not in needed):
            continue
        if stated := _stated(manifest, manifest_path, snapshot, takes_root=not declared):
            entries[name] = _for_snapshot(stated, name, snapshot)
        elif name in needed:
            missing.add(snapshot.corpus)
    _say_what_is_missing(selection, missing)
    return entries


def _by_snapshot(configured: dict[str, CorpusEntry], manifest: Manifest) -> dict[str, CorpusEntry]:
    entries: dict[str, CorpusEntry] = {}
    for corpus, entry in configured.items():
        own = {name: it for name, it in manifest.snapshots.items() if it.corpus == corpus}
        entries |= {name: _for_snapshot(entry, name, it) for name, it in own.items()}
        if not own:
            entries.setdefault(corpus, entry)
    for name in configured.keys() & manifest.snapshots.keys():  # a key may name one snapshot
        if (it := manifest.snapshots[name]).corpus != name:
            entries[name] = CorpusEntry(*configured[name][:3], it.corpus, it.revision, it.subfolder)
    return entries


def _say_what_is_missing(selection: Selection, missing: set[str]) -> None:
    file, table = selection.path, "corpora"
    if selection.config.workspace:
        file, table = resolve_path(selection.config.workspace, file), "members"
    for corpus in sorted(missing):
        message = "is missing, and selected tasks need it. Add it, or choose others with --task."
        selection.problems.add(file, f"{table}.{corpus}", message)


def _configured(selection: Selection) -> dict[str, CorpusEntry] | None:
    """By corpus. None if the config's own faults leave that unknown."""
    config = selection.config
    if config.workspace:
        workspace = None
        with selection.blaming("workspace"):
            file = resolve_path(config.workspace, selection.path)
            workspace = DEFAULT_ADAPTER.corpora_in(file, selection.problems)
        if workspace is None:
            return None
        return {
            name: CorpusEntry(CorpusConfig(path=path), file, field, name)
            for name, (path, field) in workspace.items()
        }
    if not selection.file.declared("corpora") and any(
        map(selection.file.lost, ("workspace", "corpora"))
    ):
        return None
    return {
        name: CorpusEntry(it, selection.path, f"corpora.{name}", name)
        for name, it in config.corpora.items()
    }


def _stated(
    manifest: Manifest, path: Path, snapshot: LabelledSnapshot, *, takes_root: bool
) -> CorpusEntry | None:
    corpus = snapshot.corpus
    if snapshot.source:
        return CorpusEntry(snapshot.source, path, f"corpus_sources.{corpus}", corpus)
    if takes_root and corpus in manifest.corpora:
        field = f"corpora.{corpus}.root" if manifest.version == 2 else "root"
        return CorpusEntry(CorpusConfig(path=manifest.corpora[corpus].root), path, field, corpus)
    return None


def _for_snapshot(entry: CorpusEntry, name: str, snapshot: LabelledSnapshot) -> CorpusEntry:
    """A checkout is at one commit, so a corpus's further snapshots come from its history."""
    config = entry.config
    if name != snapshot.corpus and config.path and is_commit_id(snapshot.revision):
        config = CorpusConfig(source=config.path, revision="manifest")
    return entry._replace(config=config, revision=snapshot.revision, subfolder=snapshot.subfolder)


def _check_queries(selection: Selection, chosen: ChosenTasks) -> None:
    corpora = {it.corpus for it in chosen.entries.values()} | chosen.needed
    scope = selection.config.scope
    home = selection.config.home or next(iter(chosen.entries), None)
    for task in chosen.tasks:
        searched = task.corpus if chosen.manifest.version == 2 else home
        for adapter in selection.adapters:
            for problem in adapter.query_problems(task, corpora, scope, searched):
                selection.problems.add(chosen.files[task.id], f"{task.field}.query", problem)
