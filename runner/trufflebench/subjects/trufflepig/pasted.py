"""What an agent may have copied from trufflepig into its answer: replies, commands and handles."""

import json
import re
from collections.abc import Iterator
from typing import Any

from trufflebench.subjects.adapter import Giveaways

_REPLY_KEYS = {"hits", "handle", "verified", "coverage", "start_line", "tokenizer", "relationships"}
_VERBS = r"(?:search|show|more|ctx|refs|map|status|hist|since|blame)"
_SET = r"(?:[0-9a-f]{32}|(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{6,31}(?:…|\.\.\.)?[0-9a-f]*(?=[:@]\d))"
_HANDLE = rf"(?<![\w./-])(?:read:)?{_SET}(?:[:@]\d+)*(?!\w)"
_NAMED_HANDLE = (
    rf"(?:(?:via|from|at|with) )?(?:(?:the )?(?:handle|hit|cursor|result|show|ctx)s?[:= ]+)?"
    rf"[`\"']?{_HANDLE}(?:[`\"'](?!\w))?"
)
_VERIFIED = r"`?\"?verified\"?: ?(?:true|false|current file)`?"  # a field of `show`'s reply

# The parts of `--format lines`: a hit, the header of a `show`, and the footers of both.
_HIT_LINE = re.compile(rf"^[ ]*{_HANDLE}[ \t]+(\S+:\d+-\d+)(?:\t.*| +\w+)?$", re.M)
_SHOW_HEADER = re.compile(r"^(\S+)(?: \([\w-]+\))? lines (\d+-\d+)(?=\n\d+\s)", re.M)
_FOOTER = re.compile(
    r"^(?:coverage: (?:indexed \d|[\w@.-]+ (?:complete|partial|warming|unavailable)\b).*"
    r"|next: (?:more |show )?\S+@\d.*|hint: -[nb] .*|truncated: true|freshness: \w+"
    r"|encoding: byte-escaped|verified: (?:true|false|current file)\b.*)$\n?",
    re.M,
)
_FILTER = r"(?:re|refs|-?file|lang|kind|in):(?!line\b)[^\s`:][^`\n]*"
_FLAGS = r"--format[ =](?:lines|json)|--budget[ =]\d+|-[bn] \d+"


def _without_replies(answer: str) -> str:
    """Replaces each pasted reply with the file names and source lines that it holds."""
    answer = _FOOTER.sub("", _SHOW_HEADER.sub(r"\1:\2", _HIT_LINE.sub(r"\1", answer)))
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
        yield from _contents([reply.get("hits"), reply.get("lines"), reply.get("relationships")])


GIVEAWAYS = Giveaways(
    name="truffle[ _-]?pig(?:-agent)?",
    verbs=_VERBS,
    arguments=rf"{_VERBS}[ ]+['\"-]|{_VERBS}[ ]+\S+(?:[ ]+-.*)?$",
    quoted_verbs=(
        rf"(?:\bthe )?`{_VERBS}`(?: (?:command|verb|subcommand|output)\b)|`(?:show|refs)`"
        rf"|`(?:search|show|refs|map|ctx) (?![=({{|:])[^`\n]+`|`(?:{_FILTER}|{_FLAGS})`"
    ),
    markers=[
        r"(?<![\w:])(?:path:(?=[\w./%-]+:\d)|sym:(?=\w))",
        rf"[ ]?[(\[]{_NAMED_HANDLE}[)\]]|,?[ ]?{_NAMED_HANDLE}",
        r"[ ]?`?(?<![\w:])ws:(?:all|home)\b`?",
        rf"[ ]?\({_VERIFIED}\)|,?[ ]?(?<![\w.]){_VERIFIED}",
    ],
    without_replies=_without_replies,
    remains=(
        r'"(?:hits|handle|coverage|start_line|relationships|snippet)\\?": ?'
        r"|\b(?:o200k_base|(?:semantic|rerank)_status|stale_(?:source|result)|expired_result"
        r"|budget_too_small)\b"
    ),
)
