"""What counts as code: which files, and which of their lines."""

import re
from collections.abc import Iterable, Iterator

from trufflebench.tasks.spans import SourceFile

_TESTS_AND_PROSE = (
    r"(^|/)((tests?|specs?)([_-]\w+)?|__tests__|testdata|fixtures|fuzz|docs?|examples?|samples?"
    r"|bench(es|marks?)?)(/|$)|(^|/)(test_[^/]*|conftest\.py|tests?\.\w+)$|[._](tests?|spec)\.\w+$"
    r"|\.(mdx?|rst|txt|adoc|[1-9]|toml|ya?ml|json[5c]?|xml|ini|cfg|conf|properties|csv|svg|pot?|dic"
    r"|stderr|patch|diff)$"
)
_BUILD = (
    r"(^|/)(\.[^/]+|ci|cmake|m4|gradle|buildsrc|requirements)(/|$)"
    r"|(^|/)([^./]+|(make|docker|container)file\.\w+|(setup|noxfile|conanfile|hatch_build)\.py"
    r"|build\.(rs|zig|sh|bat)|(auto(gen|conf)|vcbuild)\.\w+|mix\.exs|(gulp|grunt)file\.\w+"
    r"|package\.swift|[^/]+\.conf(ig)?\.[cm]?[jt]s)$"
    r"|\.(in|am|ac|m4|mk|cmake|gypi?|gn|bzl|bazel|build|gradle(\.kts)?|sbt|gemspec|podspec|nix|mod"
    r"|cabal|\w+proj|sln|props|targets)$"
)
_TYPE_STUBS = r"\.(pyi|d\.[cm]?ts)$|(^|/)_?typing\.py$"
_NOT_CODE = re.compile("|".join((_TESTS_AND_PROSE, _BUILD, _TYPE_STUBS)), re.IGNORECASE)
_CI = re.compile(r"(?i)\.(github/workflows/|circleci/|[\w-]+\.ya?ml$|eslintrc|flake8)|ci/")

_COMMENT_OR_IMPORT = re.compile(
    rb"\s*(//|/\*|\*(\s|/|$)|#(\s|:|!/|$)|--(\s|$)|#\s*include\b|#!?\[(allow|doc)\b"
    rb"|((pub(\(\w+\))? )?use|import|using) [^(]*$|from \S+ import |(pub(\(\w+\))? )?mod \w+;"
    rb"|(const|let|var) [^=]+= require\([^()]*\);?\s*$|.use strict.;?\s*$|__version__ ="
    rb"|\w+ = (t\.|typing\.)?(TypeVar\(|(Union|Optional|Callable)\[))"
)
# An import of several lines, and Rust's tests at the end of a file.
_BLOCKS = re.compile(
    rb"(?m)^[ \t]*(from \S+ )?import \([^)]*\)|^(import( type)? |(pub )?use [\w:]+)\{[^;]*?\}"
    rb"|^#\[cfg\(test\)\]\s*mod \w+ \{(?s:.*?)^\}"
)
# Patterns, since a lexer made mining three times as slow for the same tasks.
_TRIPLE_QUOTED = re.compile(rb"(?ms)(?P<opens_line>^[ \t]*[rRu]?)?(\"{3}|'{3}).*?\2")
_BLOCK_COMMENT = re.compile(
    rb"(?ms)^[ \t]*(/\*(?>.*?\*/)|--\[\[(?>.*?\]\])|=begin(?>.*?^=end))[ \t\r]*$"
)
_SCAFFOLDING = re.compile(rb"[][\s{}(),;:]*+(#\s*(endif|else)\b.*|else|try|finally|do|end)?[\s{:]*")
_TRAILING_COMMENT = re.compile(rb"""(?m)[ \t](#|//) [^"\n]*$|[ \t]//nolint.*""")

_STEERING = frozenset(re.findall(rb"\w+", b"if else elif for in not and or is return let const"))

_TYPE_NAME = rb"""["']?(?:\w+\.)*(?:[A-Z]\w*|(?:str|int|bool|float|bytes|list|dict|set|tuple|type
    |object|bytearray|memoryview|frozenset|string|number|boolean|any|unknown|void)\b)"""
_TYPE = _TYPE_NAME + rb"""(?:\[(?:[^][]|\[(?:[^][]|\[(?:[^][]|\[[^][]*\])*\])*\])*\])?["']?"""
_ANNOTATION = re.compile(rb"(?x)(?<=[\w)])(?::|\ ->)\ %b(?:\s*\|\s*%b)*+(?![(.])" % (_TYPE, _TYPE))
_ANNOTATED_SUFFIXES = (".py", ".ts", ".tsx")


def is_test(path: str) -> bool:
    return re.search("(?i)test|spec", path) is not None and not is_code(path)


def names_in(lines: Iterable[bytes]) -> set[bytes]:
    """The names and numbers that they use, without the words that only steer."""
    return set(re.findall(rb"\w+", b" ".join(logic(lines)))) - _STEERING


def is_code(path: str) -> bool:
    return not _NOT_CODE.search(path)


def sets_up_ci(path: str) -> bool:
    return _CI.match(path) is not None


def logic(lines: Iterable[bytes]) -> list[bytes]:
    """The lines that are not comments, imports or mere brackets. Each is judged alone."""
    return [line for line in _statements(lines) if not _SCAFFOLDING.fullmatch(line)]


def meaning(lines: Iterable[bytes], path: str) -> bytes:
    """The same for two texts that differ only in layout, comments, imports or type hints."""
    text = _TRAILING_COMMENT.sub(b"", b"".join(_statements(lines)))
    if path.endswith(_ANNOTATED_SUFFIXES):
        text = _ANNOTATION.sub(b"", text)
    return re.sub(rb"[\s,;]+", b"", text).replace(b"'", b'"')


def _statements(lines: Iterable[bytes]) -> Iterator[bytes]:
    return (line for line in lines if not _COMMENT_OR_IMPORT.match(line))


def lines_without_logic(file: SourceFile) -> set[int]:
    """The numbers of the lines that take the whole file to recognize, such as a docstring's."""
    content = file.content
    spans = [it.span() for it in _BLOCKS.finditer(content)]
    if file.path.endswith(".py"):
        spans += (
            it.span() for it in _TRIPLE_QUOTED.finditer(content) if it["opens_line"] is not None
        )
    else:
        spans += (it.span() for it in _BLOCK_COMMENT.finditer(content))
    lines = map(file.lines_of, spans)
    return {number for first, last in lines for number in range(first, last + 1)}
