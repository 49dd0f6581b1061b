"""A commit's subject as a query."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from trufflebench.tasks.mining.reasons import DroppedError, Reason

FEWEST_WORDS = 3

_REFERENCE = re.compile(
    r"https?://\S+|[(\[]?(?:(?:close|fixe|resolve|ref)s?:? )?[\w/-]*#\d[\d/]*[)\]]?"
    r"|\bgh-\d+:?|\b(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{7,64}\b|^\[[A-Z]{2,}-\d+\]"
    r"|\[(?:skip ci|ci skip)\]",
    re.IGNORECASE,
)
_CONVENTIONAL_TYPE = re.compile(r"^(?:fix|feat|perf)(?:\((?P<scope>[^)]*)\))?!?:", re.IGNORECASE)
_UPKEEP = re.compile(
    r"^(?:chore|ci|build|deps|docs?|style|tests?|examples?|bench(?:es)?)(?:\(.*?\))?!?:"
    r"|^(?:\S+: )?(?:revert|merge (?:branch|pull|remote)|bump|prepare (?:for|to|\S+ v?\d)|wip"
    r"|release v?\d|renam(?:e|ed|ing)|document)\b|^(?:fixup|squash)!"
    r"|\b(?:typos?|spelling|rustfmt|gofmt|reformat\w*|clippy|lints?|flake8|mypy|clean ?ups?"
    r"|refactor\w*|changelog|docs|documentation|docstrings?|msrv|dead code|unused"
    r"|(?:fix|silence|suppress)\w*(?: \S+){0,2} warnings?|flaky)\b",
    re.IGNORECASE,
)
_FILLER = frozenset(
    re.findall(
        r"\w+",
        """a add added an and another are as at be better bug by change changed code comment do
        error feedback few file fix fixed fixe for from improve improved in into is issue it make
        minor misc more new not now of on or problem remove removed review small some stuff that
        the thing this to tweak up update updated use various when with work""",
    )
)
# Such a file goes by the name of its directory.
_ENTRY_POINTS = frozenset({"__init__", "index", "lib", "main", "mod"})


def query_of(subject: str) -> str:
    if _UPKEEP.search(subject):
        raise DroppedError(Reason.UPKEEP)
    text = _CONVENTIONAL_TYPE.sub(lambda it: f"{it['scope']}:" if it["scope"] else "", subject)
    text = _REFERENCE.sub(" ", text).replace("`", "")
    # A search tool may read a word with a colon as a filter, and a leading dash as a flag.
    text = re.sub(r"(?<!:):(?!:)", " ", "".join(c if c.isprintable() else " " for c in text))
    query = " ".join(text.split()).strip("-., ")
    if len(telling_words(query)) < FEWEST_WORDS:
        raise DroppedError(Reason.VAGUE)
    return query


def telling_words(query: str) -> frozenset[str]:
    singular = (word.removesuffix("s") for word in _words(query) if word not in _FILLER)
    return frozenset(word for word in singular if word and not word.isdigit()) - _FILLER


def names_a_file(query: str, paths: Iterable[str]) -> bool:
    """Whether a file's name is in the query, however spelled: `JoinSet` names join_set.rs."""
    words = _words(query)
    phrases = {"".join(words[i : i + n]) for i in range(len(words)) for n in range(1, 7)}
    for path in map(PurePosixPath, paths):
        names = (path.name, path.parent.name if path.stem in _ENTRY_POINTS else path.stem)
        if phrases & {"".join(_words(name)) for name in names}:
            return True
    return False


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
