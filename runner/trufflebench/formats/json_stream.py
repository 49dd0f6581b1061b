"""Walking a JSON document that is too large to hold, one value at a time."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from trufflebench.errors import InputError
from trufflebench.formats.documents import repeated

_CHUNK_CHARACTERS = 1 << 18
_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_LOOKAHEAD = len("1e+")  # a number that ends sooner than this before the buffer does may go on


class JsonStream:
    """After each of `keys()` or `entries()`, the caller reads that value before the next."""

    def __init__(self, path: Path, file: TextIO) -> None:
        self._path, self._file = path, file
        self._decoder = json.JSONDecoder(object_pairs_hook=self._table)
        self._text, self._at, self._lines_dropped = "", 0, 0

    def peek(self) -> str:
        """The next value's first character, or nothing at the end."""
        while not (found := _NOT_SPACE.search(self._text, self._at)):
            if not self._read_more():
                self._at = len(self._text)
                return ""
        self._at = found.start()
        return found[0]

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = self._decoder.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if not self._read_more():
                    raise self._invalid(error.msg.removesuffix(" at"), error.pos) from error
            except (ValueError, RecursionError) as error:
                raise self._invalid(str(error), self._at) from error
            else:
                if end + _LOOKAHEAD <= len(self._text) or not self._read_more():
                    self._at = end
                    return value

    def keys(self) -> Iterator[str]:
        seen = set()
        for _ in self._members("{", "}"):
            if self.peek() != '"':
                raise self._invalid("Expecting a key in double quotes", self._at)
            if (key := self.value()) in seen:
                raise self._invalid(f"the key {key!r} is given twice", self._at)
            seen.add(key)
            self._take(":")
            yield key

    def entries(self) -> Iterator[int]:
        return (index for index, _ in enumerate(self._members("[", "]")))

    def expect_end(self) -> None:
        if self.peek():
            raise self._invalid("Extra data", self._at)

    def _members(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        if self.peek() == closing:
            self._take(closing)
            return
        yield
        while self._take(",", closing) == ",":
            yield

    def _take(self, *expected: str) -> str:
        if (found := self.peek()) not in expected:
            raise self._invalid(f"Expecting {' or '.join(map(repr, expected))}", self._at)
        self._at += 1
        return found

    def _read_more(self) -> bool:
        """At least double what is unread, so that retrying a long value stays linear."""
        try:
            more = self._file.read(max(_CHUNK_CHARACTERS, len(self._text) - self._at))
        except UnicodeDecodeError as error:
            raise InputError(f"{self._path}: is not UTF-8. Save it as UTF-8.") from error
        if more:
            self._lines_dropped += self._text.count("\n", 0, self._at)
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _invalid(self, fault: str, at: int) -> InputError:
        line = self._lines_dropped + self._text.count("\n", 0, at) + 1
        return InputError(
            f"{self._path}: is not valid JSON: {fault}: line {line}. Correct it there."
        )

    @staticmethod
    def _table(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(table := dict(pairs)) == len(pairs):
            return table
        raise ValueError(f"the key {repeated(key for key, _ in pairs)[0]!r} is given twice")
