"""From written tasks to a manifest with byte spans, hashes and revisions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from trufflebench.sources.walk import IndexRules, indexable_files
from trufflebench.support import progress
from trufflebench.support.errors import InputError, Problems
from trufflebench.tasks.origins import ObtainedOrigin, check_committed, obtain_origin
from trufflebench.tasks.source import NavigationSource, TaskSource, WrittenTask, load_task_source
from trufflebench.tasks.spans import Place, SourceFile, place_label
from trufflebench.tasks.writing import Document, navigation_manifest, retrieval_manifest


@dataclass(frozen=True)
class PlacedTasks:
    source: TaskSource
    origins: dict[str, ObtainedOrigin]
    places: dict[str, list[Place]]  # by task id


def freeze(path: Path, out: Path, rules: IndexRules) -> Document:
    """The manifest of the tasks in `path`, with its paths relative to `out`."""
    placed = place_tasks(path, must_be_committed=True)
    source, origins, places = placed.source, placed.origins, placed.places
    _warn_of_unfindable_files(placed, rules)
    about = source.model_dump(include={"label", "split", "held_out_claim"}, exclude_none=True)
    if isinstance(source, NavigationSource):
        tasks = [
            (task.model_dump(exclude={"corpus", "labels"}, exclude_defaults=True), places[task.id])
            for task in source.tasks
        ]
        return navigation_manifest(about, tasks, origins, out, provenance=source.provenance)
    tasks = [
        (
            {"id": it.id, "intent": it.intent, "query": it.query, "prompt": it.prompt or it.query}
            | it.model_dump(include={"query_is_prose"}, exclude_none=True),
            places[it.id],
        )
        for it in source.tasks
    ]
    return retrieval_manifest(
        about,
        tasks,
        origins,
        out,
        provenance=source.provenance,
        arms=source.arms,
        languages=source.languages,
    )


def place_tasks(path: Path, *, must_be_committed: bool) -> PlacedTasks:
    source = load_task_source(path)
    problems = Problems()
    origins = {}
    for name, entry in source.corpora.items():
        with problems.blaming(path, f"corpora.{name}"):
            origins[name] = obtain_origin(entry, path)
    places = {
        task.id: list(_places(task, source, origins, path, problems)) for task in source.tasks
    }
    for corpus, file in _labelled_files(places) if must_be_committed else ():
        if source.corpora[corpus].path:  # any other kind is trufflebench's own copy
            with problems.blaming(path, f"corpora.{corpus}"):
                check_committed(origins[corpus], file)
    problems.raise_if_any()
    return PlacedTasks(source, origins, places)


def _places(
    task: WrittenTask,
    source: TaskSource,
    origins: Mapping[str, ObtainedOrigin],
    path: Path,
    problems: Problems,
) -> Iterator[Place]:
    seen = set()
    for index, label in enumerate(task.labels):
        corpus, file = source.locate(task, label)
        if corpus not in origins:  # its own fault is already noted
            continue
        with problems.blaming(path, f"tasks[{task.id!r}].labels[{index}]"):
            if label in seen:
                raise InputError(f"{label} is listed twice. Remove one.")
            seen.add(label)
            yield place_label(corpus, origins[corpus].root, replace(label, path=file))


def _labelled_files(places: Mapping[str, list[Place]]) -> dict[tuple[str, str], SourceFile]:
    return {(it.corpus, it.file.path): it.file for task in places.values() for it in task}


def _warn_of_unfindable_files(placed: PlacedTasks, rules: IndexRules) -> None:
    indexed = {
        name: set(indexable_files(origin.root, rules)) for name, origin in placed.origins.items()
    }
    for (corpus, path), file in _labelled_files(placed.places).items():
        if path not in indexed[corpus]:
            progress.log.warning("no arm can find %s/%s: it is ignored or pruned", corpus, path)
        elif not rules.reads(file.content):
            progress.log.warning(
                "only the name of %s/%s is indexed: it is binary, UTF-16 or over %d MiB",
                *(corpus, path, rules.largest_bytes >> 20),
            )
