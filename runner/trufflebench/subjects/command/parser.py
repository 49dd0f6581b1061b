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

UNREADABLE = "unreadable"  # the status of output that we cannot parse, which fails the arm

_LINE = re.compile(r"([^:]+)(?::(\d{1,15})(?:-(\d{1,15}))?(?=:|$))?", re.ASCII)
_SPACED_LINE = re.compile(r"([^:]+):(\d{1,15})(?:-(\d{1,15}))?(?=\s|$)", re.ASCII)
_NOT_BLANK = re.compile(r"\S")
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
        if call.ending != "exited":
            return _failure(call, call.ending)
        if call.return_code in (0, 1) and self._says_no_hits(call):
            return Page([], None, Readiness())
        if call.return_code:
            return _failure(call, "error")
        try:
            hits = self._hits(call)
        except _UnreadableError as error:
            cause = f"{error}. The output began: {excerpt_for_people(call.stdout)}"
            return Failure(UNREADABLE, cause, Readiness(problem=cause))
        # A pipeline exits with 0 although its first command crashed.
        is_doubtful = call.stderr.strip() and not call.stdout.strip()
        remark = f"no hit, but on stderr: {excerpt_for_people(call.stderr)}"
        return Page(hits, None, Readiness(), remark=remark if is_doubtful else None)

    def _says_no_hits(self, call: Call) -> bool:
        """The output must start with the `no_hits` text, since a hit's source may hold it too."""
        said = (call.stdout.strip() or call.stderr.strip()).decode(errors="replace")
        if not said:
            return call.return_code == 1
        return bool(self.output.no_hits and said.startswith(self.output.no_hits.strip()))

    def _hits(self, call: Call) -> list[Hit]:
        corpus, text = call.corpus or "", os.fsdecode(call.stdout)
        root = self.roots.get(corpus, "")
        if self.output.json_document:
            found = _selected(self.output.json_document, _parsed(text))
        elif self.output.json_lines:
            found = _selected(self.output.json_lines, _documents(text))
        else:
            # The root itself may hold a colon.
            found = _from_lines([it.removeprefix(f"{root}/") for it in _lines(text)])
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


def _from_lines(lines: list[str]) -> Iterator[_Found]:
    """A number before a space is a line's number if every hit has one, and otherwise text."""
    pattern = _SPACED_LINE if all(map(_SPACED_LINE.match, lines)) else _LINE
    for line in lines:
        if (found := pattern.match(line)) is None:
            raise _UnreadableError(f"the line {quoted(line)} does not start with a path")
        path, first, last = found.groups()
        yield _Found(path, first and int(first), last and int(last))  # type: ignore[arg-type]


def _documents(text: str) -> list[Any]:
    """Each may take several lines, as where an MCP server gives one indented text for each hit."""
    documents, decoder, at = [], json.JSONDecoder(), 0
    try:
        while start := _NOT_BLANK.search(text, at):
            document, at = decoder.raw_decode(text, start.start())
            documents.append(document)
    except (ValueError, RecursionError) as error:
        raise _UnreadableError(f"the output is not JSON ({error})") from error
    return documents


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
