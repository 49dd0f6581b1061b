"""The `language` of a corpus, from the files that its tasks label."""

from collections.abc import Iterable
from pathlib import PurePosixPath

# Any other suffix, such as `go`, `luau` or `dm`, is its language's name.
_SUFFIXES = {
    "c": "h",
    "cpp": "cc cxx hh hpp",
    "csharp": "cs",
    "javascript": "js jsx cjs mjs",
    "kotlin": "kt",
    "python": "py pyi",
    "ruby": "rb",
    "rust": "rs",
    "typescript": "ts tsx",
}
_BY_SUFFIX = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}


def language_of(paths: Iterable[str]) -> str:
    suffixes = {PurePosixPath(path).suffix[1:].lower() for path in paths} - {""}
    names = sorted({_BY_SUFFIX.get(suffix, suffix) for suffix in suffixes})
    return "mixed" if len(names) > 3 else "+".join(names) or "unknown"
