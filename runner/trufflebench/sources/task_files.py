"""The files of a corpus that hold its tasks. An arm would rank them, and an agent read them.

Only a field of a data file counts, so source code or prose that mentions a query is never taken.
"""

import csv
import json
import re
import tomllib
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from trufflebench.formats.any_manifest import AnyTask
from trufflebench.formats.run import MANIFEST_FILE, RUN_FILE

# Anywhere in the name, for copies such as tasks.toml.bak.
_KIND = re.compile(r"\.(json|jsonl|ndjson|html|toml|csv|tsv|txt|run|qrels|md)\b[^/]*$", re.I)
_JSON_FIELD = re.compile(rb'"(query|task_id)"\s*:\s*("(?:[^"\\]|\\.)*+")')
_TREC_LINE = re.compile(r"(\S+) (?:0 \S+ \d|Q0 \S+ \d+ \S+ \S+)\r?\n")
_OUR_MARKDOWN = ("### trufflebench: ", "# Answers to score\n")
_HEAD_BYTES = 4096


def task_files(root: Path, paths: Collection[str], tasks: Sequence[AnyTask]) -> list[str]:
    """The folders of earlier runs, each ending in a slash, and then single files."""
    runs = tuple(
        path.removesuffix(RUN_FILE)
        for path in paths
        if path.endswith(f"/{RUN_FILE}") and _is_run(root / path)
    )
    finder, found = _Finder(tasks), list(runs)
    for path in paths:
        if (kind := _KIND.search(path)) and not path.startswith(runs):
            file = root / path
            with suppress(OSError, ValueError, csv.Error, RecursionError):
                if file.is_file() and finder.holds_tasks(file, kind[1].lower()):
                    found.append(path)
    return found


def _is_run(record: Path) -> bool:
    return record.with_name(MANIFEST_FILE).is_file() and '"trufflebench"' in _head(record)


def _head(file: Path) -> str:
    with suppress(OSError), file.open("rb") as stream:
        return stream.read(_HEAD_BYTES).decode("utf-8-sig", errors="replace")
    return ""


class _Finder:
    def __init__(self, tasks: Sequence[AnyTask]) -> None:
        self._queries = {it for task in tasks for it in (task.query, *task.sent_queries)}
        self._labelled = {task.id: {label.path for label in task.labels} for task in tasks}
        self._trec_ids = {quote(task.id, safe="") for task in tasks}

    def holds_tasks(self, file: Path, kind: str) -> bool:
        if kind == "md":
            return _head(file).startswith(_OUR_MARKDOWN)
        if kind in ("txt", "run", "qrels"):
            line = _TREC_LINE.match(_head(file))
            return line is not None and line[1] in self._trec_ids
        if kind in ("csv", "tsv"):
            return self._is_table_of_tasks(file)
        content = file.read_bytes()
        if kind == "toml":
            tasks = tomllib.loads(content.decode("utf-8-sig")) if b"query" in content else {}
            return any(query in self._queries for query in _queries_in(tasks))
        for key, written in _JSON_FIELD.findall(content):
            value = json.loads(written)
            if key == b"query" and value in self._queries:
                return True
            # An id alone could be anything's. With one of its answers it is a result of ours.
            labelled = self._labelled.get(value, ()) if key == b"task_id" else ()
            if any(json.dumps(path)[1:].encode() in content for path in labelled):
                return True
        return False

    def _is_table_of_tasks(self, file: Path) -> bool:
        delimiter = re.search(r'[,;\t](?="?query\b)|(?<=query)[,;\t]', _head(file).split("\n")[0])
        if delimiter is None:
            return False
        with file.open(encoding="utf-8-sig", errors="replace", newline="") as stream:
            rows = csv.DictReader(stream, delimiter=delimiter[0])
            return any(row.get("query") in self._queries for row in rows)


def _queries_in(data: dict[str, Any]) -> Iterator[str]:
    tasks = data.get("tasks")
    for task in tasks if isinstance(tasks, list) else ():
        if isinstance(task, dict) and isinstance(task.get("query"), str):
            yield task["query"]
