"""From written tasks to a manifest with byte spans, hashes and revisions."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from trufflebench.sources.walk import IndexRules, indexable_files
from trufflebench.support import progress
from trufflebench.support.errors import InputError, Problems
from trufflebench.tasks.origins import ObtainedOrigin, check_committed, obtain_origin
from trufflebench.tasks.source import NavigationSource, TaskSource, WrittenTask, load_task_source
from trufflebench.tasks.spans import Place, SourceFile, place_label
from trufflebench.tasks.writing import Document, Draft


def freeze(path: Path, out: Path, rules: IndexRules) -> Document:
    """The manifest of the tasks in `path`, with its paths relative to `out`."""
    source, draft = place_tasks(path, must_be_committed=True)
    _warn_of_unfindable_files(draft, rules)
    if isinstance(source, NavigationSource):
        return draft.for_navigation(out)
    return draft.for_retrieval(out, source.arms, source.languages)


def place_tasks(path: Path, *, must_be_committed: bool) -> tuple[TaskSource, Draft]:
    source = load_task_source(path)
    problems = Problems()
    origins = {}
    for name, entry in source.corpora.items():
        with problems.blaming(path, f"corpora.{name}"), progress.needed_for(f"the corpus {name}"):
            origins[name] = obtain_origin(entry, path)
    about = source.model_dump(include={"label", "split", "held_out_claim"}, exclude_none=True)
    tasks = [(it.words(), [*_places(it, source, origins, path, problems)]) for it in source.tasks]
    draft = Draft(about, tasks, origins, source.provenance)
    for corpus, file in _labelled_files(draft) if must_be_committed else ():
        if source.corpora[corpus].path:  # any other kind is trufflebench's own copy
            with problems.blaming(path, f"corpora.{corpus}"):
                check_committed(origins[corpus], file)
    problems.raise_if_any()
    return source, draft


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


def _labelled_files(draft: Draft) -> dict[tuple[str, str], SourceFile]:
    return {(it.corpus, it.file.path): it.file for _, places in draft.tasks for it in places}


def _warn_of_unfindable_files(draft: Draft, rules: IndexRules) -> None:
    indexed = {name: set(indexable_files(it.root, rules)) for name, it in draft.origins.items()}
    for (corpus, path), file in _labelled_files(draft).items():
        if path not in indexed[corpus]:
            progress.log.warning("no arm can find %s/%s: it is ignored or pruned", corpus, path)
        elif not rules.reads(file.content):
            progress.log.warning(
                "only the name of %s/%s is indexed: it is binary, UTF-16 or over %d MiB",
                *(corpus, path, rules.largest_bytes >> 20),
            )
