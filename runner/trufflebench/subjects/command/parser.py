"""Reading a tool's output into hits, as its build's `output` says."""

import json
import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jmespath

from trufflebench.record.events import Call
from trufflebench.scoring.replies import Failure, Hit, Location, Page, Readiness, Reply
from trufflebench.subjects.client import describe_failure
from trufflebench.subjects.command.options import Output
from trufflebench.subjects.command.reading import excerpt_of, handle_of
from trufflebench.support.documents import quoted

UNREADABLE = "unreadable"  # the status of a reply that says nothing of the tool's quality

_LINE = re.compile(r"([^:]+)(?::(\d{1,15})(?:-(\d{1,15}))?(?=:|$))?", re.ASCII)
_KEYS = ("path", "start_line", "end_line")


class _UnreadableError(Exception):
    """Its text says why."""


class _Found(NamedTuple):
    path: str
    first: int | None
    last: int | None


@dataclass(frozen=True)
class OutputParser:
    output: Output
    roots: Mapping[str, str]  # as the tool sees them

    def __call__(self, call: Call) -> Reply:
        if call.operation == "show":
            return excerpt_of(call)
        found_nothing = call.return_code == 1 and not (call.stdout + call.stderr).strip()
        if call.ending != "exited" or (call.return_code and not found_nothing):
            return _failure(call, call.ending if call.ending != "exited" else "error")
        try:
            hits = [] if found_nothing else self._hits(call)
        except _UnreadableError as error:
            if self.output.no_hits and self.output.no_hits.encode() in call.stdout:
                return Page([], None, Readiness())
            cause = f"{error}. The output began: {excerpt_for_people(call.stdout)}"
            return Failure(UNREADABLE, cause, Readiness(problem=cause))
        return Page(hits, None, Readiness())

    def _hits(self, call: Call) -> list[Hit]:
        corpus, text = call.corpus or "", os.fsdecode(call.stdout)
        root = self.roots.get(corpus, "")
        if self.output.json_document:
            found = _selected(self.output.json_document, _parsed(text))
        elif self.output.json_lines:
            found = _selected(self.output.json_lines, list(map(_parsed, _lines(text))))
        elif self.output.no_hits and text.strip().startswith(self.output.no_hits):
            return []
        else:
            found = (_from_line(line, root) for line in _lines(text))
        return [self._hit(it, corpus, root) for it in found]

    def _hit(self, found: _Found, corpus: str, root: str) -> Hit:
        path = posixpath.normpath(posixpath.join(root or "/", found.path))
        inside = path.removeprefix(f"{root}/")
        if inside == path:
            raise _UnreadableError(f"the hit {quoted(found.path)} is no file inside {root}")
        lines = None
        if found.first is not None:
            shift = 1 - self.output.lines_from
            lines = (
                found.first + shift,
                (found.first if found.last is None else found.last) + shift,
            )
            if not 1 <= lines[0] <= lines[1]:
                raise _UnreadableError(
                    f"the hit {quoted(found.path)} has lines {found.first} to {found.last}. "
                    "If the tool counts them from 0, add lines_from = 0 to `output`"
                )
        try:
            location = Location(corpus, os.fsencode(inside))
        except UnicodeError as error:
            raise _UnreadableError(f"the hit {found.path!a} is no file's name") from error
        return Hit(location, handle_of(location.path, lines), lines)


def excerpt_for_people(output: bytes) -> str:
    return repr(output[:300].decode(errors="replace"))


def _failure(call: Call, status: str) -> Failure:
    cause = describe_failure(call)
    return Failure(status, cause, Readiness(cause, ran_out_of_time=call.ending == "timeout"))


def _lines(text: str) -> list[str]:
    """Only LF ends one, since a matched line's text may hold any other character."""
    return [line.removesuffix("\r") for line in text.split("\n") if line.strip()]


def _from_line(line: str, root: str) -> _Found:
    found = _LINE.match(line.removeprefix(f"{root}/"))  # the root itself may hold a colon
    if found is None:
        raise _UnreadableError(f"the line {quoted(line)} does not start with a path")
    path, first, last = found.groups()
    return _Found(path, first and int(first), last and int(last))  # type: ignore[arg-type]


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise _UnreadableError(f"the output is not JSON ({error})") from error


def _selected(expression: str, document: Any) -> Iterator[_Found]:
    try:
        hits = jmespath.search(expression, document)
    except (ValueError, TypeError) as error:  # JMESPath's own errors are of the first kind
        raise _UnreadableError(f"`{expression}` failed ({error})") from error
    if not isinstance(hits, list):
        raise _UnreadableError(f"`{expression}` gives {quoted(hits)}, and no list of hits")
    hits = [{"path": it} if isinstance(it, str) else it for it in hits]
    for hit in hits:
        if not (isinstance(hit, dict) and isinstance(hit.get("path"), str)):
            raise _UnreadableError(f"`{expression}` gives {quoted(hit)}, a hit with no path")
        if unknown := sorted(hit.keys() - _KEYS):
            raise _UnreadableError(f"a hit has {unknown[0]!r}, but takes only {', '.join(_KEYS)}")
        if any(type(hit.get(key)) not in (int, type(None)) for key in _KEYS[1:]):
            raise _UnreadableError(f"a line of {quoted(hit)} is no whole number")
    # JMESPath gives null for a misspelt field, which would turn hits into whole files unnoticed.
    for key in _KEYS[1:]:
        if hits and all(key in it and it[key] is None for it in hits):
            raise _UnreadableError(f"`{expression}` finds no {key} in any hit")
    return (_Found(*map(it.get, _KEYS)) for it in hits)
