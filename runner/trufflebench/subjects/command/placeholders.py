"""Filling `{name}` within one argument. What is filled in is never read again."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from trufflebench.record.run import Param
from trufflebench.support.documents import map_strings

# `{{name}}` stands for `{name}` itself. Other braces, as in `${HOME}` or `a{2}`, stay as they are.
_NAME = r"[A-Za-z_][\w.-]*"
_PLACEHOLDER = re.compile(rf"\{{(\{{{_NAME}\}})\}}|(?<!\$)\{{({_NAME})\}}", re.ASCII)

Values = Mapping[str, Param]


def fill(text: str, values: Values) -> str:
    return _PLACEHOLDER.sub(lambda found: found[1] or _as_text(values[found[2]]), text)


def fill_json(data: Any, values: Values) -> Any:
    """A string that is one placeholder takes that value's type, so `"{limit}"` is a number."""

    def filled(text: str) -> Any:
        whole = _PLACEHOLDER.fullmatch(text)
        return values[whole[2]] if whole and whole[2] else fill(text, values)

    return map_strings(filled, data)


def names_in(data: Any) -> Iterator[str]:
    """The placeholders in a string, or in those of a list or table."""
    if isinstance(data, str):
        yield from (found[2] for found in _PLACEHOLDER.finditer(data) if found[2])
    elif isinstance(data, list | dict):
        for part in data.values() if isinstance(data, dict) else data:
            yield from names_in(part)


def _as_text(value: Param) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
