"""What an agent may have copied from trufflepig into its answer: replies, commands and handles."""

import json
import re
from collections.abc import Iterator
from typing import Any

from trufflebench.subjects.adapter import Giveaways

_REPLY_KEYS = {"hits", "handle", "verified", "coverage", "start_line"}
_VERBS = r"(?:search|show|more|ctx|refs|map|status)"
_SET = r"(?:[0-9a-f]{32}|(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{6,31}(?:…|\.\.\.)?[0-9a-f]*(?=[:@]\d))"
_HANDLE = rf"(?<![\w./-])(?:read:)?{_SET}(?:[:@]\d+)*(?!\w)"
_NAMED_HANDLE = (
    rf"(?:(?:via|from|at|with) )?(?:(?:the )?(?:handle|hit|cursor|result|show|ctx)s?[:= ]+)?"
    rf"[`\"']?{_HANDLE}(?:[`\"'](?!\w))?"
)
_VERIFIED = r"`?\"?verified\"?: ?(?:true|false)`?"  # a field of `show`'s reply


def _without_replies(answer: str) -> str:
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


GIVEAWAYS = Giveaways(
    name="truffle[ _-]?pig",
    verbs=_VERBS,
    arguments=rf"{_VERBS}[ ]+['\"-]|show[ ]+\S+$",
    quoted_verbs=r"`(?:search|show|ctx|refs)`(?: (?:command|verb)\b)|`show`|`show [^`\n]+`",
    markers=[
        r"(?<![\w:])(?:path:(?=[\w./%-]+:\d)|sym:(?=\w))",
        rf"[ ]?[(\[]{_NAMED_HANDLE}[)\]]|,?[ ]?{_NAMED_HANDLE}",
        r"[ ]?`?(?<![\w:])ws:(?:all|home)\b`?",
        rf"[ ]?\({_VERIFIED}\)|,?[ ]?(?<![\w.]){_VERIFIED}",
    ],
    without_replies=_without_replies,
)
