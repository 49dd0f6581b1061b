"""Showing a hit for a tool that cannot. The runner reads its lines, and records that as a call."""

import os
import re
import time
from itertools import accumulate
from pathlib import Path
from urllib.parse import unquote_to_bytes

from trufflebench.record.events import Call
from trufflebench.scoring.replies import Excerpt, Location, SourceLine
from trufflebench.subjects.client import Request
from trufflebench.support.paths import encode_path
from trufflebench.support.tokens import Tokenizer

_LINE = re.compile(rb"[^\n]*\n|[^\n]+")
_MOST_BYTES = 64 << 20
_MOST_BYTES_IN_A_TOKEN = 32  # only to bound the work, so a rare longer token does no harm


def handle_of(path: bytes, lines: tuple[int, int] | None) -> str:
    """A hit with no lines is read from the top of its file."""
    return f"{encode_path(path)}:{lines[0]}-{lines[1]}" if lines else f"{encode_path(path)}:1-"


def read_hit(request: Request, root: Path, tokenizer: Tokenizer | None) -> Call:
    """As many of the hit's lines as fit in the budget, with nothing added to them."""
    spelt, _, lines = request.argument.rpartition(":")
    first, _, last = lines.partition("-")
    every_line = _LINE.findall(_content(root, unquote_to_bytes(spelt)))
    start = sum(map(len, every_line[: int(first) - 1]))
    wanted = every_line[int(first) - 1 : int(last) if last else None]
    content = b"".join(wanted)
    # Tokens are counted in text. Latin-1 gives each byte a character, and can be undone.
    encoding = "utf-8" if content.decode(errors="ignore").encode() == content else "latin-1"
    text = content.decode(encoding).encode()
    shown = _within(text, request.budget, tokenizer) if tokenizer else text
    return Call(
        argv=["read", spelt, first, str(start), encoding, "whole" if shown == text else "cut"],
        ending="exited",
        return_code=0,
        stdout=shown,
        stderr=b"",
        started_ns=time.monotonic_ns(),
        elapsed_ns=0,
        max_rss_bytes=None,
        operation=request.verb,
        argument=request.argument,
        budget=request.budget,
        corpus=request.corpus,
    )


def excerpt_of(call: Call) -> Excerpt:
    _, spelt, first, start, encoding, extent = call.argv
    contents = _LINE.findall(call.stdout.decode().encode(encoding))
    starts = accumulate(map(len, contents), initial=int(start))
    lines = [
        SourceLine(at, at + len(content), content, number)
        for number, (content, at) in enumerate(zip(contents, starts, strict=False), int(first))
    ]
    location = Location(call.corpus or "", unquote_to_bytes(spelt))
    return Excerpt(location, lines, next=call.argument if extent == "cut" else None)


def starts_past_the_end(root: Path, path: bytes, line: int) -> bool:
    """Whether the line is past the file's end, even if a CR or a form feed also ends a line."""
    content = _content(root, path)
    if line <= content.count(b"\n") + 1 or not 0 < len(content) < _MOST_BYTES:
        return False
    return line > len(content.decode(errors="replace").splitlines()) + 1


def _content(root: Path, path: bytes) -> bytes:
    """Nothing for a link that leaves the corpus, since this runs outside the sandbox."""
    file = (root / os.fsdecode(path)).resolve()
    if not (file.is_relative_to(root.resolve()) and file.is_file()):
        return b""
    with file.open("rb") as opened:
        return opened.read(_MOST_BYTES)


def _within(text: bytes, budget: int, tokenizer: Tokenizer) -> bytes:
    """The leading whole lines."""
    fitting, _ = tokenizer.clip(text[: budget * _MOST_BYTES_IN_A_TOKEN], budget)
    if fitting == text:
        return text
    # A shorter text can take more tokens, so the cut is counted again.
    shown = fitting[: fitting.rfind(b"\n") + 1]
    return shown if shown == fitting else _within(shown, budget, tokenizer)
