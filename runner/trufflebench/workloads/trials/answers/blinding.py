"""Taking out of an answer what tells which tools its author had.

Both solver arms' traces become the same plain words. A mark such as [redacted] would itself point
to the arm whose answers need more of them.
"""

import re
from collections.abc import Callable
from urllib.parse import unquote

from trufflebench.subjects.registry import DEFAULT_ADAPTER

_ANY_TOOL = "a search"

_TOOL = DEFAULT_ADAPTER.giveaways
_NAMES = rf"(?:/subject/[\w./-]*\w|(?:ordinarytools\+)?{_TOOL.name}|ordinarytools|ripgrep|rg|[ef]?grep|sed|awk)"  # noqa: E501
# Ordinary words too, so they count only before a flag or a path.
_PLAIN_COMMAND = r"(?:cat|find|head|tail|ls|nl|wc)[ ]+(?:-\w|\.[ /]|[\w.-]*/|[\w-]+\.\w)"
_COMMAND = rf"(?:{_NAMES}[ ]+(?![=(:])|{_PLAIN_COMMAND})"
_COMMAND_LINE = rf"(?:\$[ ]+{_COMMAND}|{_NAMES}[ ]+(?:-\w|--\w|['\"]|{_TOOL.arguments}))"
_AFTER_USING = r"(?:(?<=\busing )|(?<=\bused )|(?<=\bvia )|(?<=\bran ))"

_Replacement = str | Callable[[re.Match[str]], str]
_RULES: list[tuple[re.Pattern[str], _Replacement]] = [
    (re.compile(pattern, re.IGNORECASE | re.MULTILINE), replacement)
    for pattern, replacement in list[tuple[str, _Replacement]](
        [
            (r"file://(/[^\s`\"')\]>]*)", lambda it: re.sub("#L?(?=\\d)", ":", unquote(it[1]))),
            (r"(?<![\w./%:-])[\w.-]+/[\w./-]*%[0-9a-f]{2}[\w./%-]*", lambda it: unquote(it[0])),
            (r"(?<![\w.])/corpus/[\w-]+/|(?<![\w./])\./(?=\w)", ""),
            (r"(?<![\w.])/corpus(?:/[\w-]+)?/?(?![\w/])", "the repository"),
            (rf"^[ \t]*{_COMMAND_LINE}.*\n?", ""),
            (rf"`(?:\$ )?{_COMMAND}[^`\n]*`", _ANY_TOOL),
            *((marker, "") for marker in _TOOL.markers),
            (
                rf"(?:\b(?:the|an?) )?(?:`{_NAMES}`|(?<![\w./-]){_NAMES}(?![\w/-]|\.\w))"
                rf"(?:['\u2019]s)?(?: (?:`{_TOOL.verbs}`|{_TOOL.verbs}\b))?"
                r"(?: (?:tool|command|CLI|index)\b)?",
                _ANY_TOOL,
            ),
            (_TOOL.quoted_verbs, _ANY_TOOL),
            (rf"{_AFTER_USING}(?:`cat`|cat(?![\w(/-]|\.\w))", _ANY_TOOL),
            (r"\bgrepp(?=ed|ing)", "search"),
            (rf"[ ]?\S*{_TOOL.name}\S*", ""),  # in a path, a variable's name or the like
        ]
    )
]


def blind(answer: str, subject_matter: str) -> str:
    """What also stands in `subject_matter` stays: a task may well be about grep."""
    known = subject_matter.lower()
    text = _TOOL.without_replies(answer)
    for pattern, replacement in _RULES:
        text = pattern.sub(_unless_known(replacement, known), text)
    return re.sub(r"^```\w*\n```$\n?", "", text, flags=re.MULTILINE).strip()


def _unless_known(replacement: _Replacement, known: str) -> Callable[[re.Match[str]], str]:
    def replace(match: re.Match[str]) -> str:
        core = re.sub(r"^(?:the|an?) |['\u2019]s$", "", match[0].lower()).strip("`,\n ")
        if (
            core[:1].isalnum()
            and core[-1] != ":"
            and re.search(rf"(?<![^\W_]){re.escape(core)}(?![^\W_])", known)
        ):
            return match[0]
        if not isinstance(replacement, str):
            return replacement(match)
        # A capital that only one tool's name is written with must not survive.
        before = match.string[max(0, match.start() - 2) : match.start()]
        opens_sentence = before in ("", ". ") or before.endswith("\n")
        return replacement.capitalize() if opens_sentence and " " in replacement else replacement

    return replace
