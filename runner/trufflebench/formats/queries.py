"""trufflepig's query syntax: the words that it takes out of a query, and the text that is left."""

import re
from collections.abc import Collection, Iterator
from urllib.parse import unquote_to_bytes

# Each matches a keyword and its colon.
_FILTER = re.compile(r"(?<!\S)(-?file|lang|kind|in|ws(?=:(?:home|all)(?!\S))):")
_EXACT_PREFIX = re.compile(r"\A(\s*(?:sym|re|refs)):")

_FILTER_WORD = re.compile(_FILTER.pattern + r"(\S*)\s?")
_LITERAL = re.compile(r'"[^"]*"')
_LANGUAGES = frozenset(
    re.findall(
        r"\S+",
        """rust rs typescript ts tsx javascript js jsx csharp cs c# php phtml luau lua dreammaker dm
        text txt md markdown toml json""",
    )
)


def free_text(query: str) -> str:
    """What the lanes are given."""
    return _FILTER_WORD.sub("", query).strip()


def is_exact(query: str) -> bool:
    """Whether it asks for a symbol, a pattern or references."""
    return _EXACT_PREFIX.match(free_text(query)) is not None


def is_literal(query: str) -> bool:
    return _LITERAL.fullmatch(free_text(query)) is not None


def selectors(query: str) -> list[str]:
    """The words that choose the corpora to search."""
    return [f"{key}:{value}" for key, value in _FILTER_WORD.findall(query) if key in ("in", "ws")]


def as_sent(query: str, is_prose: bool | None) -> str:
    """Prose gets a space in place of each colon that would make a word a filter or a prefix."""
    if not is_prose:
        return query
    while _FILTER.search(query):  # one colon can uncover another, as in `in:file:x`
        query = _FILTER.sub(r"\1 ", query)
    return _EXACT_PREFIX.sub(r"\1 ", query)


def stray_filters(query: str, corpora: Collection[str], paths: Collection[str]) -> Iterator[str]:
    """What is wrong with each word that reads as syntax, but cannot lead to any of these paths."""
    filters = _FILTER_WORD.findall(query)
    included = [value for key, value in filters if key == "file" and value]
    reaches_a_path = any(_matches(value, path) for value in included for path in paths)
    for key, value in filters:
        read_as = f"{key + ':' + value!r} is read as a filter"
        if not value:
            yield f"{read_as} with no value"
        elif key == "in" and value not in corpora:
            yield f"{read_as} for a corpus that the run does not have"
        elif key == "lang" and value.lower() not in _LANGUAGES:
            yield f"{read_as} for a language that trufflepig does not know"
        elif (key == "file" and not reaches_a_path) or (
            key == "-file" and all(_matches(value, path) for path in paths)
        ):
            yield f"{read_as} that leaves out every labelled file"
    first_word = next(iter(free_text(query).split()), "")
    if _EXACT_PREFIX.fullmatch(first_word):
        yield f"{first_word!r} is read as the start of an exact search"


def _matches(value: str, path: str) -> bool:
    """A path filter matches from the start of any component."""
    return b"/" + unquote_to_bytes(re.sub(r"^(\./)+", "", value)) in f"/{path}".encode()
