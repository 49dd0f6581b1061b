"""The words of source text and of queries."""

import re

_IDENTIFIER = re.compile(r"\w+")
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
    return _IDENTIFIER.findall(text)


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
