"""Walking a JSON document that is too large to hold, one value at a time."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from trufflebench.support import saved
from trufflebench.support.errors import InputError

MOST_VALUE_CHARACTERS = 64 << 20

_CHUNK_BYTES = 1 << 18
_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_LOOKAHEAD = len("1e+")  # a number that ends this near the buffer's end may continue beyond it
# Outside a string, only a fault this near the buffer's end can come from a value being cut there.
_LONGEST_TOKEN = len(r"\ud83e\udd80")


class JsonStream:
    """Each time `keys()` or `entries()` yields, the caller must read that item's value."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self._path, self._file = path, file
        self._text_decoder = saved.TextDecoder(path)
        self._decoder = json.JSONDecoder(object_pairs_hook=saved.without_repeated_keys)
        self._text, self._at, self._lines_dropped = "", 0, 0

    def peek(self) -> str:
        """The next value's first character, or nothing at the end."""
        while not (found := _NOT_SPACE.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._read_more():
                return ""
        self._at = found.start()
        return found[0]

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = self._decoder.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if not (self._may_be_cut(error) and self._read_more()):
                    raise self._invalid(error.msg.removesuffix(" at"), error.pos) from error
            except RecursionError as error:
                raise saved.too_deep(self._path) from error
            except ValueError as error:
                raise self._invalid(str(error), self._at) from error
            else:
                if end + _LOOKAHEAD <= len(self._text) or not self._read_more():
                    if self._brackets_before(end) > saved.MOST_LEVELS:
                        saved.check_shape(self._path, value)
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

    def _may_be_cut(self, error: json.JSONDecodeError) -> bool:
        """Whether the error may only mean that the buffer ends in the middle of a value."""
        near_the_end = error.pos + _LONGEST_TOKEN >= len(self._text)
        return near_the_end or error.msg.startswith("Unterminated string")

    def _brackets_before(self, end: int) -> int:
        return self._text.count("[", self._at, end) + self._text.count("{", self._at, end)

    def _read_more(self) -> bool:
        """At least double what is unread, so that retrying a long value stays linear."""
        unread = len(self._text) - self._at
        if unread >= MOST_VALUE_CHARACTERS:
            raise InputError(
                f"{self._path}: line {self._line(self._at)}: starts a value beyond the limit of "
                f"{MOST_VALUE_CHARACTERS >> 20} MiB. Close its quote or bracket, or shorten it."
            )
        piece = self._file.read(max(_CHUNK_BYTES, unread))
        more = self._text_decoder.decode(piece, final=not piece)
        if more:
            self._lines_dropped += self._text.count("\n", 0, self._at)
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(piece or more)

    def _line(self, at: int) -> int:
        return self._lines_dropped + self._text.count("\n", 0, at) + 1

    def _invalid(self, fault: str, at: int) -> InputError:
        return InputError(
            f"{self._path}: is not valid JSON: {fault}: line {self._line(at)}. Correct it there."
        )
