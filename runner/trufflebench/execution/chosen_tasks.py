"""The tasks that a run selects, and where their corpora are to be had. No corpus is read."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from trufflebench.execution.selection import Selection
from trufflebench.sources.corpora import CorpusConfig
from trufflebench.support.documents import read_bytes, suggest
from trufflebench.support.fields import resolve_path
from trufflebench.tasks.manifest import load_manifest
from trufflebench.tasks.task import Manifest, Task, matching_ids
from trufflebench.workloads.registry import WORKLOADS


class CorpusEntry(NamedTuple):
    """How to get a corpus, and where that is written."""

    config: CorpusConfig
    file: Path
    field: str


@dataclass(frozen=True)
class ChosenTasks:
    manifest: Manifest
    path: Path
    content: bytes
    tasks: list[Task]
    entries: dict[str, CorpusEntry]  # the corpora that are searched
    needed: set[str]  # those of them that the run cannot do without


def choose_tasks(selection: Selection) -> ChosenTasks | None:
    """None if the manifest cannot be read. The selection's problems then say why."""
    if selection.file.lost("manifest"):
        return None
    problems = selection.problems
    content = manifest = None
    with selection.blaming("manifest"):
        path = resolve_path(selection.config.manifest, selection.path)
        content = read_bytes(path)
    noted = len(problems.found)
    if content is not None:
        with problems.collecting():
            manifest = load_manifest(path, content, problems)
    if content is None or manifest is None:
        return None
    tasks = _select_tasks(selection, manifest, is_whole=len(problems.found) == noted)
    _check_version(selection, manifest)
    needed = {member for task in tasks for member in task.corpora}
    if manifest.version == 2:
        needed &= manifest.corpora.keys()
    elif selection.config.home:
        needed.add(selection.config.home)
    # In any scope but "member", a search covers the corpora that no task needs too.
    entries = {
        name: entry
        for name, entry in _entries(selection, manifest, path, needed).items()
        if name in needed or selection.config.scope != "member"
    }
    chosen = ChosenTasks(manifest, path, content, tasks, entries, needed)
    _check_queries(selection, chosen)
    return chosen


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
    return tasks


def _entries(
    selection: Selection, manifest: Manifest, manifest_path: Path, needed: set[str]
) -> dict[str, CorpusEntry]:
    config, problems = selection.config, selection.problems
    if config.workspace:
        workspace, noted = None, len(problems.found)
        with selection.blaming("workspace"):
            file = resolve_path(config.workspace, selection.path)
            workspace = selection.adapter.corpora_in(file, problems)
        if workspace is None:
            return {}
        entries = {
            name: CorpusEntry(CorpusConfig(path=path), file, field)
            for name, (path, field) in workspace.items()
        }
        table, declared = "members", needed if len(problems.found) > noted else set(entries)
    elif declared := set(selection.file.declared("corpora")):
        file, table = selection.path, "corpora"
        entries = {
            name: CorpusEntry(it, file, f"corpora.{name}") for name, it in config.corpora.items()
        }
    elif selection.file.lost("workspace") or selection.file.lost("corpora"):
        return {}
    elif manifest.corpora:
        field = "corpora.{}.root" if manifest.version == 2 else "root"
        return {
            name: CorpusEntry(CorpusConfig(path=corpus.root), manifest_path, field.format(name))
            for name, corpus in manifest.corpora.items()
        }
    else:  # a workspace manifest names its members, but not where they are
        file, table, entries = selection.path, "corpora", {}
    for name in sorted(needed - declared):
        message = "is missing, and selected tasks need it. Add it, or choose others with --task."
        problems.add(file, f"{table}.{name}", message)
    return entries


def _check_queries(selection: Selection, chosen: ChosenTasks) -> None:
    corpora, scope = chosen.entries.keys() | chosen.needed, selection.config.scope
    home = selection.config.home or next(iter(chosen.entries), None)
    for task in chosen.tasks:
        searched = task.corpus if chosen.manifest.version == 2 else home
        for problem in selection.adapter.query_problems(task, corpora, scope, searched):
            selection.problems.add(chosen.path, f"{task.field}.query", problem)
