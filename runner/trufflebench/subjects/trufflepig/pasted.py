"""Finding trufflepig replies that an agent pasted into its answer."""

import json
import re
from collections.abc import Iterator
from typing import Any

_REPLY_KEYS = {"hits", "handle", "verified", "coverage", "start_line"}


def without_replies(answer: str) -> str:
    """Replaces each pasted reply with the file names and source lines that it holds."""
    parts, copied = [], 0
    for opening in re.finditer(r'\{\s*"', answer):
        if opening.start() < copied:
            continue
        try:
            reply, end = json.JSONDecoder().raw_decode(answer, opening.start())
        except (ValueError, RecursionError):
            continue
        if reply.keys() & _REPLY_KEYS or {"line", "text"} <= reply.keys():
            parts += [answer[copied : opening.start()], "\n".join(_contents(reply))]
            copied = end
    return "".join(parts) + answer[copied:]


def _contents(reply: Any) -> Iterator[str]:
    if isinstance(reply, list):
        for item in reply:
            yield from _contents(item)
    elif isinstance(reply, dict):
        if isinstance(file := reply.get("path") or reply.get("file"), str):
            yield f"{file}:{reply['start_line']}" if "start_line" in reply else file
        if isinstance(text := reply.get("text"), str):
            yield text.rstrip("\r\n")
        yield from _contents([reply.get("hits"), reply.get("lines")])
