"""Taking out of an answer what tells which tools its author had.

Both solver arms' traces become the same plain words. A mark such as [redacted] would itself point
to the arm whose answers need more of them.
"""

import re
from collections.abc import Callable, Iterable, Set
from urllib.parse import unquote

from trufflebench.subjects.registry import DEFAULT_ADAPTER

_ANY_TOOL = "a search"
_ECHO_WORDS = 6

_TOOL = DEFAULT_ADAPTER.giveaways
_NAMES = rf"(?:/subject/[\w./-]*\w|(?:ordinarytools\+)?{_TOOL.name}|ordinarytools|ripgrep|rg|[ef]?grep|sed|awk)"  # noqa: E501
# Ordinary words too, so they count only before a flag or a path.
_PLAIN_COMMAND = r"(?:cat|find|head|tail|ls|nl|wc)[ ]+(?:-\w|\.[ /]|[\w.-]*/|[\w-]+\.\w)"
_COMMAND = rf"(?:{_NAMES}[ ]+(?![=(:])|{_PLAIN_COMMAND})"
_COMMAND_LINE = rf"(?:\$[ ]+{_COMMAND}|{_NAMES}[ ]+(?:-\w|--\w|['\"]|{_TOOL.arguments}))"
_AFTER_USING = r"(?:(?<=\busing )|(?<=\bused )|(?<=\bvia )|(?<=\bran ))"
_USED_TOOL = re.compile(
    rf"{_AFTER_USING}(?:`{_TOOL.name}`|{_TOOL.name})(?=[,.:]?(?:\s*$| to | and )|, )", re.I | re.M
)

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
            (
                r"^[ \t]*(\d+)[\t:](?!\d)",
                lambda it: f"{it[1]}:",
            ),  # each tool numbers in its own way
            (r"\bgrepp(?=ed|ing)", "search"),
            (rf"[ ]?\S*{_TOOL.name}\S*", ""),  # in a path, a variable's name or the like
        ]
    )
]


def echoes_of(texts: Iterable[str]) -> set[tuple[str, ...]]:
    """Every run of words in them that is too long to be written again by chance."""
    return {run for text in texts for run, _ in _runs(text)}


def without_echoes(answer: str, echoes: Set[tuple[str, ...]]) -> str:
    """Removes what was copied from a prompt, with the punctuation that clings to it."""
    spans: list[list[int]] = []
    for start, end in (span for run, span in _runs(answer) if run in echoes):
        if spans and not re.search(r"\w", answer[spans[-1][1] : start]):
            spans[-1][1] = end
        else:
            spans.append([start, end])
    for start, end in reversed(spans):
        before = re.sub(r"(?m:^)[^\w\n]+\Z|[^\w\s]+\Z", "", answer[:start])
        answer = before + re.sub(r"\A(?:[^\w\n]*(?:\n|\Z)|[^\w\s]* ?)", "", answer[end:])
    return answer


def _runs(text: str) -> Iterable[tuple[tuple[str, ...], tuple[int, int]]]:
    # A prompt may be echoed inside a JSON string, where a line ends in a backslash and an n.
    words = list(re.finditer(r"\w+", re.sub(r"\\[nt]", "  ", text)))
    lower = [it[0].lower() for it in words]
    for first in range(len(words) - _ECHO_WORDS + 1):
        after = first + _ECHO_WORDS
        yield tuple(lower[first:after]), (words[first].start(), words[after - 1].end())


def without_corpus_name(answer: str, corpus: str, labelled: Iterable[str]) -> str:
    """A tool may put the corpus before each path. The corpus may have a folder of that name."""
    name = re.escape(corpus)
    rest = f"{name}/" if any(it.startswith(f"{corpus}/") for it in labelled) else r"[\w.]"
    return re.sub(rf"(?<![\w./-]){name}/(?={rest})", "", answer)


def blind(answer: str, subject_matter: str) -> str:
    """What also stands in `subject_matter` stays: a task may well be about grep."""
    known = subject_matter.lower()
    # Even a task about the tool itself does not excuse saying that it was used.
    text = _USED_TOOL.sub(_ANY_TOOL, _TOOL.without_replies(answer))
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
