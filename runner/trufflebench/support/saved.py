"""Files as people save them: their encodings, and the limits on their size and nesting.

`trial-tool` imports this on each of an agent's calls, so it must do without pydantic.
"""

import io
import json
import os
import re
import stat
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

import webencodings

from trufflebench.support.errors import InputError

MOST_BYTES = 256 << 20
MOST_STREAMED_BYTES = 16 << 30
MOST_LEVELS = 100
MOST_ENTRIES = 1_000_000

_CHUNK_BYTES = 1 << 20
_UP_TO_A_VALUE = re.compile(rb'(?s)(?:[^"\[{,=]++|"(?:[^"\\]++|\\.)*+"?)*+.?')


class UnfitFileError(InputError):
    def __init__(self, path: Path, fault: str, fix: str) -> None:
        super().__init__(f"{path}: {fault}. {fix}")
        self.fault = fault


def read_bytes(path: Path, most_bytes: int = MOST_BYTES) -> bytes:
    content = bytearray()
    with open_file(path, most_bytes) as file:
        while chunk := file.read(_CHUNK_BYTES):
            content += chunk
            check_size(path, len(content), most_bytes)  # a pipe has no size to ask for
    return bytes(content)


class TextDecoder:
    """Turns a file's bytes into text, piece by piece.

    It reads UTF-8, and whatever a byte order mark names: Windows PowerShell's `>` writes UTF-16.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._bytes_seen = path, 0
        self._decoder = webencodings.IncrementalDecoder(webencodings.UTF8, errors="strict")

    def decode(self, piece: bytes, *, final: bool) -> str:
        self._bytes_seen += len(piece)
        try:
            text: str = self._decoder.decode(piece, final)
        except UnicodeDecodeError as error:
            place = self._bytes_seen - len(error.object) + error.start
            fault = f"is not {error.encoding.upper()} (byte {place})"
            raise UnfitFileError(self._path, fault, "Save it as UTF-8.") from error
        if "\0" in text:
            fault = "holds a NUL, so it is binary, is UTF-32, or is UTF-16 with no byte order mark"
            raise UnfitFileError(self._path, fault, "Save it as UTF-8.")
        return text


def decode(path: Path, content: bytes) -> str:
    return TextDecoder(path).decode(content, final=True)


def read_text(path: Path) -> str:
    """Prose for a prompt. It is the same whatever its encoding and line ends, and never blank."""
    text = decode(path, read_bytes(path)).replace("\r\n", "\n").replace("\r", "\n").strip()
    if not text:
        raise UnfitFileError(path, "is empty", "Write its text, or name another file.")
    return text


def check_values(path: Path, content: bytes, most: int) -> None:
    """Counts JSON's or TOML's values before it is parsed, since each takes time and memory."""
    may_pass = sum(map(content.count, b"[{,=")) > most
    if may_pass and next(islice(_UP_TO_A_VALUE.finditer(content), most + 2, None), None):
        raise UnfitFileError(path, f"has more than the limit of {most:,} values", "Split the file.")


def parse_json(path: Path, content: bytes) -> Any:
    try:
        data = json.loads(decode(path, content), object_pairs_hook=without_repeated_keys)
    except RecursionError as error:
        raise too_deep(path) from error
    except ValueError as error:
        raise UnfitFileError(path, f"is not valid JSON: {error}", "Correct it there.") from error
    check_shape(path, data)
    return data


def without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(table := dict(pairs)) == len(pairs):
        return table
    [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
    raise ValueError(f"the key {key!r:.80} is given twice")


def check_size(path: Path, size: int, most_bytes: int) -> None:
    if size > most_bytes:
        fault = f"is larger than the limit of {most_bytes >> 20:,} MiB"
        raise UnfitFileError(path, fault, "Check that it is the right file, or split it.")


def check_shape(path: Path, data: Any) -> None:
    """It walks level by level, because the limit exists to prevent deep recursion."""
    level = [data] if isinstance(data, dict | list) else []
    for _ in range(MOST_LEVELS):
        if not level:
            return
        if max(map(len, level)) > MOST_ENTRIES:
            fault = f"has a list or table beyond the limit of {MOST_ENTRIES:,} entries"
            raise UnfitFileError(path, fault, "Split the file.")
        level = [
            inner
            for outer in level
            for inner in (outer.values() if type(outer) is dict else outer)
            if type(inner) is dict or type(inner) is list
        ]
    if level:
        raise too_deep(path)


def too_deep(path: Path) -> UnfitFileError:
    fault = f"is nested too deeply, beyond the limit of {MOST_LEVELS} levels"
    return UnfitFileError(path, fault, "Flatten it.")


def open_file(path: Path, most_bytes: int = MOST_STREAMED_BYTES) -> io.BufferedReader:
    """A plain file, or a pipe that is being written, as by the shell's `<(...)`."""
    try:
        status = path.stat()
        if stat.S_ISCHR(status.st_mode) or stat.S_ISBLK(status.st_mode):
            raise UnfitFileError(path, "is a device", "Name a file.")
        check_size(path, status.st_size, most_bytes)
        # Opening a pipe would otherwise wait for a writer, for ever if there is none.
        file = open(path, "rb", opener=lambda it, flags: os.open(it, flags | os.O_NONBLOCK))  # noqa: SIM115
    except OSError as error:
        fault = f"cannot be read ({error.strerror})"
        raise UnfitFileError(path, fault, "Check the path.") from error
    os.set_blocking(file.fileno(), True)
    if stat.S_ISFIFO(status.st_mode) and not file.peek():
        file.close()
        raise UnfitFileError(path, "is a pipe that nothing writes to", "Name a file.")
    return file
