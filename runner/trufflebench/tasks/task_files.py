"""The files of a corpus that hold its tasks. An arm would rank them, and an agent read them.

Only the fields of a data file count, and one query alone does not. So source code, prose and test
data that mention a query stay.
"""

import csv
import json
import re
import tomllib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from trufflebench.record.run import MANIFEST_FILE, RUN_FILE
from trufflebench.tasks.task import Task

# The last known suffix counts wherever it stands, so that a copy such as tasks.toml.bak is found.
_KIND = re.compile(r".*\.(json|jsonl|ndjson|html|toml|csv|tsv|txt|log|run|qrels|md)\b", re.I)
_JSON_FIELD = re.compile(rb'"(query|argument|task_id|task|id)"\s*:\s*("(?:[^"\\]|\\.)*+")')
_TREC_LINE = re.compile(r"(\S+) (?:0 \S+ \d|Q0 \S+ \d+ \S+ \S+)\r?\n")
_OUR_TEXT = re.compile(r"### trufflebench: |# Answers to score\n|Split: .+\. Tasks: \d+\.\r?\n")
_HEAD_BYTES = 4096


def task_files(root: Path, paths: Collection[str], tasks: Sequence[Task]) -> list[str]:
    """The folders of earlier runs, each ending in a slash, and then single files."""
    runs = tuple(
        path.removesuffix(RUN_FILE)
        for path in paths
        if path.endswith(f"/{RUN_FILE}") and _is_run(root / path)
    )
    finder, found = _Finder(tasks), list(runs)
    for path in paths:
        name = path.rpartition("/")[2]
        if ((kind := _KIND.match(name)) or "." not in name) and not path.startswith(runs):
            file = root / path
            with suppress(OSError, ValueError, csv.Error, RecursionError):
                if file.is_file() and finder.holds_tasks(file, kind[1].lower() if kind else ""):
                    found.append(path)
    return found


def _is_run(record: Path) -> bool:
    return record.with_name(MANIFEST_FILE).is_file() and '"trufflebench"' in _head(record)


def _head(file: Path) -> str:
    with suppress(OSError), file.open("rb") as stream:
        return stream.read(_HEAD_BYTES).decode("utf-8-sig", errors="replace")
    return ""


class _Finder:
    def __init__(self, tasks: Sequence[Task]) -> None:
        self._asked_by = {
            _without_colons(it): task.id
            for task in tasks
            for it in (task.query, *task.followup_queries)
        }
        self._labelled = {task.id: {label.path for label in task.labels} for task in tasks}
        self._trec_ids = {quote(task.id, safe="") for task in tasks}

    def holds_tasks(self, file: Path, kind: str) -> bool:
        if kind in ("csv", "tsv"):
            cells = list(_columns_of(file))
            return bool(cells) and self._are_tasks(cells, file.read_bytes())
        if kind == "toml":
            content = file.read_bytes()
            return b"query" in content and self._are_tasks(_toml_fields(content), content)
        if kind in ("json", "jsonl", "ndjson", "html") or (not kind and _head(file)[:1] == "{"):
            content = file.read_bytes()
            fields = _JSON_FIELD.findall(content)
            return self._are_tasks(((key.decode(), json.loads(it)) for key, it in fields), content)
        head = _head(file)
        line = _TREC_LINE.match(head)
        return bool(_OUR_TEXT.match(head)) or (line is not None and line[1] in self._trec_ids)

    def _are_tasks(self, fields: Iterable[tuple[str, str]], content: bytes) -> bool:
        """Whether it holds two tasks' queries, or two of a task's id, query and labelled path."""
        values = defaultdict(set)
        for key, value in fields:
            values[key].add(value)
        queries = set(map(_without_colons, values["query"] | values["argument"]))
        asked = {self._asked_by[it] for it in queries if it in self._asked_by}
        # In a file without queries, an `id` could be anything's.
        ids = values["task_id"] | (values["id"] | values["task"] if queries else set())
        named = ids & self._labelled.keys()
        paths = (path for task in asked | named for path in self._labelled[task])
        is_answered = any(json.dumps(it)[1:-1].encode() in content for it in paths)
        return len(asked) > 1 or bool(asked & named) or is_answered


def _without_colons(query: str) -> str:
    """An adapter may send prose with a space for a colon, so that no word reads as a filter."""
    return query.replace(":", " ")


def _columns_of(file: Path) -> Iterator[tuple[str, str]]:
    header = _head(file).split("\n")[0]
    if re.search(r"\b(query|task_id)\b", header) and (delimiter := re.search("[,;\t]", header)):
        with file.open(encoding="utf-8-sig", errors="replace", newline="") as stream:
            yield from _fields_of(csv.DictReader(stream, delimiter=delimiter[0]))


def _toml_fields(content: bytes) -> Iterator[tuple[str, str]]:
    tasks = tomllib.loads(content.decode("utf-8-sig")).get("tasks")
    return _fields_of(tasks if isinstance(tasks, list) else ())


def _fields_of(rows: Iterable[object]) -> Iterator[tuple[str, str]]:
    for row in rows:
        for key in ("query", "task_id", "task", "id"):
            if isinstance(row, dict) and isinstance(row.get(key), str):
                yield key, row[key]
