"""The words of source text and of queries."""

import re

# Chinese and Japanese put no space between words, so each pair of characters stands for one.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_IDENTIFIER = re.compile(rf"[^\W{_UNSPACED}]+|[{_UNSPACED}]+")
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]{{3}}")
# At underscores, in `openDoor`, and before the last capital of the run in `HTTPServer`.
_PART_BOUNDARY = re.compile(r"_+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_MOST_QUERY_WORDS = 64
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a about an and any are as at be been being but by can could did do does each for from
        had has have how i if in into is it its of on or s should so such than that the their them
        then there these they this those to was we were what when where whether which while who
        whose why will with would you""",
    )
)


def identifiers(text: str) -> list[str]:
    found = _IDENTIFIER.findall(text)
    return found if text.isascii() else [it for word in found for it in _as_pairs(word)]


def _as_pairs(word: str) -> list[str]:
    return (
        [word[at : at + 2] for at in range(len(word) - 1)] if _UNSPACED_RUN.match(word) else [word]
    )


def identifier_parts(identifier: str) -> list[str]:
    return [part.lower() for part in _PART_BOUNDARY.split(identifier) if part]


def search_terms(identifier: str) -> list[str]:
    """Its parts and their join, so that `openDoor`, `open_door` and `open door` all meet."""
    parts = identifier_parts(identifier)
    return [*parts, "".join(parts)] if len(parts) > 1 else parts


def query_words(query: str) -> list[str]:
    """Its distinct identifiers. Stop words are left out, unless they are all that it has."""
    words = [word for word in dict.fromkeys(identifiers(query)) if word.strip("_")]
    telling = [word for word in words if word.lower() not in _STOP_WORDS]
    return (telling or words)[:_MOST_QUERY_WORDS]
