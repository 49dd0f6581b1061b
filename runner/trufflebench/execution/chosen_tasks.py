"""The tasks that a run selects, and where their corpora are to be had. No corpus is read."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from trufflebench.execution.config import MANIFEST_VERSIONS
from trufflebench.execution.selection import Selection
from trufflebench.sources.corpora import CorpusConfig
from trufflebench.subjects.trufflepig.queries import selectors, stray_filters
from trufflebench.subjects.trufflepig.workspace import load_workspace
from trufflebench.support.documents import read_bytes, suggest
from trufflebench.support.fields import resolve_path
from trufflebench.tasks.any_manifest import (
    AnyManifest,
    AnyTask,
    load_any_manifest,
    member_of,
    task_field,
)
from trufflebench.tasks.manifest import Manifest, Task
from trufflebench.tasks.navigation_manifest import SINGLE_ROOT


class CorpusEntry(NamedTuple):
    """How to get a corpus, and where that is written."""

    config: CorpusConfig
    file: Path
    field: str


@dataclass(frozen=True)
class ChosenTasks:
    manifest: AnyManifest
    path: Path
    content: bytes
    tasks: list[AnyTask]
    entries: dict[str, CorpusEntry]  # the corpora that are searched
    needed: set[str]  # those of them that the run cannot do without


def choose_tasks(selection: Selection) -> ChosenTasks | None:
    """None if the manifest cannot be read. The selection's problems then say why."""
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
    chosen = ChosenTasks(manifest, path, content, tasks, entries, needed)
    _check_queries(selection, chosen)
    return chosen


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


def _entries(
    selection: Selection, manifest: AnyManifest, manifest_path: Path, needed: set[str]
) -> dict[str, CorpusEntry]:
    config, problems = selection.config, selection.problems
    if config.workspace:
        workspace, noted = None, len(problems.found)
        with problems.blaming(selection.path, "workspace"):
            file = resolve_path(config.workspace, selection.path)
            workspace = load_workspace(file, problems)
        if workspace is None:
            return {}
        entries = {
            name: CorpusEntry(CorpusConfig(path=member.path), file, f"members.{name}.path")
            for name, member in workspace.members.items()
        }
        table, declared = "members", needed if len(problems.found) > noted else set(entries)
    elif declared := set(selection.file.declared("corpora")):
        file, table = selection.path, "corpora"
        entries = {
            name: CorpusEntry(it, file, f"corpora.{name}") for name, it in config.corpora.items()
        }
    elif selection.file.lost("workspace") or selection.file.lost("corpora"):
        return {}
    elif isinstance(manifest, Manifest):
        return {
            name: CorpusEntry(CorpusConfig(path=corpus.root), manifest_path, f"corpora.{name}.root")
            for name, corpus in manifest.corpora.items()
        }
    elif manifest.root:
        return {SINGLE_ROOT: CorpusEntry(CorpusConfig(path=manifest.root), manifest_path, "root")}
    else:  # a workspace manifest names its members, but not where they are
        file, table, entries = selection.path, "corpora", {}
    for name in sorted(needed - declared):
        message = "is missing, and selected tasks need it. Add it, or choose others with --task."
        problems.add(file, f"{table}.{name}", message)
    return entries


def _check_queries(selection: Selection, chosen: ChosenTasks) -> None:
    """A query that trufflepig would misread scores 0, and no arm is to blame."""
    scope = selection.config.scope
    corpora = chosen.entries.keys() | chosen.needed
    home = selection.config.home or next(iter(chosen.entries), None)
    for task in chosen.tasks:
        searched = task.corpus if isinstance(task, Task) else home
        labels = [(member_of(task, label), label.path) for label in task.labels]
        own_selector = {"member": f"in:{searched}", "all": "ws:all"}.get(scope)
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
            selection.problems.add(chosen.path, f"{task_field(task)}.query", message)
