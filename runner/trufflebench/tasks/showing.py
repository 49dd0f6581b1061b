"""Tasks with their labelled source, for a person to read."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from trufflebench.support import progress
from trufflebench.support.documents import in_one_line
from trufflebench.support.errors import InputError
from trufflebench.tasks.freezing import place_tasks
from trufflebench.tasks.source import DEVELOPMENT, UNSPECIFIED
from trufflebench.tasks.spans import Place
from trufflebench.tasks.stored import frozen_place, load_stored
from trufflebench.tasks.task import Label, matched_ids
from trufflebench.tasks.writing import Document

_SHOWN_FIELDS = ("query", "query_is_prose", "followup_queries", "prompt", "intent", "requires_ctx")


class ShownTask(NamedTuple):
    words: Document
    labels: Sequence[Place | str]  # a string says why the source cannot be shown


def shown_tasks(
    path: Path, patterns: Sequence[str], roots: Mapping[str, Path]
) -> tuple[str, list[ShownTask]]:
    """The split and the chosen tasks of a manifest, or of the TOML that would be frozen."""
    if path.suffix.lower() == ".toml":
        if roots:
            raise InputError(f"--root is for manifests. Correct [corpora] in {path} instead.")
        source, draft = place_tasks(path, must_be_committed=False)
        chosen = _chosen([task.id for task in source.tasks], patterns)
        return source.split, [ShownTask(*it) for it in draft.tasks if it[0]["id"] in chosen]
    stored = load_stored(path, roots)
    root_of = cache(stored.labelled_root)

    def place(task: str, label: Label) -> Place | str:
        found = frozen_place(label, root_of(label.corpus, stored.snapshots.get(task)))
        return f"{label.corpus}/{label.path} {found}" if isinstance(found, str) else found

    chosen = _chosen(list(stored.labels), patterns)
    written = (task for task in stored.document["tasks"] if task["id"] in chosen)
    tasks = [
        ShownTask(it, [place(it["id"], label) for label in stored.labels[it["id"]]])
        for it in written
    ]
    return stored.document.get("split", DEVELOPMENT), tasks


def task_lines(task: ShownTask, context: int) -> Iterator[str]:
    yield task.words["id"]
    defaults = {"prompt": task.words["query"], "intent": UNSPECIFIED}
    for name in _SHOWN_FIELDS:
        if (value := task.words.get(name)) and value != defaults.get(name):
            text = "; ".join(value) if isinstance(value, list) else str(value)
            yield f"  {name}: {in_one_line(text)}"
    if isinstance(mined := task.words.get("mined"), dict):
        flag = ", and the query names its file" if mined.get("names_its_file") else ""
        yield f"  mined from {mined.get('commit')}{flag}"
    for label in task.labels:
        if isinstance(label, str):
            yield f"  {label}"
        else:
            yield f"  {label.corpus}/{label.written}{'' if label.span else ' (the whole file)'}"
            if label.span or not task.words.get("task_set"):  # a public set labels many files whole
                yield from _source_lines(label, context)


def _source_lines(place: Place, context: int) -> Iterator[str]:
    first, last = place.file.lines_of(place.extent)
    for number in range(max(1, first - context), min(len(place.file.lines), last + context) + 1):
        text = place.file.lines[number - 1].rstrip(b"\r\n").decode(errors="backslashreplace")
        mark = "|" if first <= number <= last else " "
        yield f"  {number:6} {mark} {progress.printable(text.expandtabs(4))}".rstrip()


def _chosen(ids: list[str], patterns: Sequence[str]) -> set[str]:
    try:
        return matched_ids(patterns or ["*"], ids)
    except InputError as error:
        raise InputError(f"--task: {error}") from error
