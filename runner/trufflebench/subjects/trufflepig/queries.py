"""trufflepig's query syntax: the words that it takes out of a query, and the text that is left."""

import re
from collections.abc import Collection, Iterator
from urllib.parse import unquote_to_bytes

from trufflebench.record.run import Scope
from trufflebench.tasks.task import Task

# Each matches a keyword and its colon.
_FILTER = re.compile(r"(?<!\S)(-?file|lang|kind|in|ws(?=:(?:home|all)(?!\S))):")
_EXACT_PREFIX = re.compile(r"\A(\s*(?:sym|re|refs)):")

_FILTER_WORD = re.compile(_FILTER.pattern + r"(\S*)\s?")
_LITERAL = re.compile(r'"[^"]*"')
# The names of each language, and the suffixes that a file of it may have.
_CODE = {
    "rust rs": "rs",
    "typescript ts tsx": "ts tsx mts cts",
    "javascript js jsx": "js jsx mjs cjs",
    "csharp cs c#": "cs csx",
    "php phtml": "php phtml inc",
    "luau lua": "luau lua",
    "dreammaker dm": "dm dme dmf",
}
_SUFFIXES = {
    name: tuple(f".{it}" for it in suffixes.split())
    for names, suffixes in _CODE.items()
    for name in names.split()
} | dict.fromkeys(("text", "txt", "md", "markdown", "toml", "json"), ("",))


def free_text(query: str) -> str:
    """What the lanes are given."""
    return _FILTER_WORD.sub("", query).strip()


def is_exact(query: str) -> bool:
    """Whether it asks for a symbol, a pattern or references."""
    return _EXACT_PREFIX.match(free_text(query)) is not None


def is_literal(query: str) -> bool:
    return _LITERAL.fullmatch(free_text(query)) is not None


def _selectors(query: str) -> list[str]:
    """The distinct words that choose the corpora to search."""
    words = (f"{key}:{value}" for key, value in _FILTER_WORD.findall(query) if key in ("in", "ws"))
    return list(dict.fromkeys(words))


def sent_queries(task: Task) -> list[str]:
    """The first query, then the follow-ups."""
    return [as_sent(it, task.query_is_prose) for it in (task.query, *task.followup_queries)]


def as_sent(query: str, is_prose: bool | None) -> str:
    """Prose gets a space in place of each colon that would make a word a filter or a prefix."""
    if not is_prose:
        return query
    while _FILTER.search(query):  # one colon can uncover another, as in `in:file:x`
        query = _FILTER.sub(r"\1 ", query)
    return _EXACT_PREFIX.sub(r"\1 ", query)


def query_problems(
    task: Task, corpora: Collection[str], scope: Scope, home: str | None
) -> Iterator[str]:
    """A query that trufflepig would misread scores 0, and no arm is to blame."""
    labels = [(label.corpus, label.path) for label in task.labels]
    own_selector = {"member": f"in:{home}", "all": "ws:all"}.get(scope)
    for query in sent_queries(task):
        stray = [] if task.query_is_prose is False else [*_stray_filters(query, corpora, labels)]
        if stray:
            yield (
                f"{stray[0]}. If the query is prose, set query_is_prose to true in the task. "
                "If it is meant as written, set it to false."
            )
        elif clashing := [it for it in _selectors(query) if own_selector not in (None, it)]:
            yield (
                f"{clashing[0]!r} chooses corpora, and so does the config's scope, {scope!r}. "
                'Remove the word, or set scope = "native".'
            )
        elif len(selectors := _selectors(query)) > 1:
            yield f"{selectors[0]!r} and {selectors[1]!r} both choose corpora. Keep one of them."


def _stray_filters(
    query: str, corpora: Collection[str], labels: Collection[tuple[str, str]]
) -> Iterator[str]:
    """What is wrong with each word that reads as syntax, but leads to no (corpus, path) label."""
    filters = _FILTER_WORD.findall(query)
    for key, value in filters:
        read_as = f"{key + ':' + value!r} is read as a filter"
        if not value:
            yield f"{read_as} with no value"
        elif key == "in" and value not in corpora:
            yield f"{read_as} for a corpus that the run does not have"
        elif key == "lang" and value.lower() not in _SUFFIXES:
            yield f"{read_as} for a language that trufflepig does not know"
    yield from _excluding_filters(filters, labels)
    first_word = next(iter(free_text(query).split()), "")
    if _EXACT_PREFIX.fullmatch(first_word):
        yield f"{first_word!r} is read as the start of an exact search"


def _excluding_filters(
    filters: list[tuple[str, str]], labels: Collection[tuple[str, str]]
) -> Iterator[str]:
    """A file must pass the last `lang:`, one `file:`, and every other filter."""
    languages = [it for it in filters if it[0] == "lang"]
    conditions = [languages[-1:], [it for it in filters if it[0] == "file"]]
    conditions += [[it] for it in filters if it[0] in ("in", "-file")]
    left = set(labels)
    for choices in filter(None, conditions):
        kept = {label for label in labels for it in choices if _keeps(*it, *label)}
        left &= kept
        if not left:
            how = ", with the other filters," if kept else ""
            is_last = len(languages) > 1 and choices[0] in languages
            yield (
                f"{':'.join(choices[0])!r} is read as a filter that{how} leaves out every "
                f"labelled file{' (only the last lang: counts)' if is_last else ''}"
            )
            return


def _keeps(key: str, value: str, corpus: str, path: str) -> bool:
    if key == "lang":
        return path.lower().endswith(_SUFFIXES.get(value.lower(), ()))
    return value == corpus if key == "in" else _matches(value, path) == (key == "file")


def _matches(value: str, path: str) -> bool:
    """A path filter matches from the start of any component."""
    return b"/" + unquote_to_bytes(re.sub(r"^(\./)+", "", value)) in f"/{path}".encode()
