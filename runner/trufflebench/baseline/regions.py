"""Cutting a file into regions at its definitions, which are found by patterns, not by parsing."""

import math
import re
from collections.abc import Iterator

from trufflebench.baseline.source_files import Region, TextFile

LARGEST_REGION_BYTES = 4096

_LINE_HEAD_BYTES = 200  # all that the patterns see of a line, which bounds their backtracking
_KEYWORD_DEFINITION = re.compile(
    rb"""\s* (?: (?: pub (?:\(\w+\))? | export | default | async | unsafe | const | local
                   | extern (?:\s"\w+")? | public | private | protected | internal | static
                   | abstract | final | sealed | partial | typedef ) \s+ )*
        (?: (?P<function> def | fn | func (?:\s\([^)]*\))? | function )
          | class | struct | enum | union | trait | interface | macro_rules! ) \s+
        (?: \w+[.:] )* (?P<name> [A-Za-z_]\w* )
        \s* (?: [(<{:\[] | $ | extends\b | implements\b )  # not prose, nor `struct stat buffer;`
    """,
    re.VERBOSE,
)
# As C and its kin define a function, and DM a proc: at the margin, and with no semicolon.
_MARGIN_DEFINITION = re.compile(
    rb"(?:[\w/][\w/:*&<> ]*[/:*& ])?(?P<name>[A-Za-z_]\w*)\([^;]*[){,(]\s*$"
)
_MARGIN_DEFINITION_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".dm")
_STATEMENT = re.compile(rb"\s*[\w/]")  # not a blank line, nor the bracket that ends a signature
_COMMENT_OR_DECORATOR = re.compile(rb"\s*(?:#|//|/\*|\*|--|@)")


def split_into_regions(source: TextFile) -> list[Region]:
    """Regions that cover every byte once. An empty file has one, so that its name is found."""
    lines = source.lines()
    names = _definitions(source.path, lines)
    regions = []
    start = end = 0
    start_line = end_line = 1
    name = None
    for number, line in enumerate(lines, start=1):
        for position, piece in enumerate(_pieces(line)):
            begins_definition = position == 0 and number in names
            is_full = end - start + len(piece) > LARGEST_REGION_BYTES
            if end > start and (begins_definition or is_full):
                span = (start, end, start_line, end_line)
                regions.append(Region(source.path, source.revision, *span, name))
                start, start_line, name = end, number, None
            if begins_definition:
                name = names[number]
            end, end_line = end + len(piece), number
    return [*regions, Region(source.path, source.revision, start, end, start_line, end_line, name)]


def _definitions(path: str, lines: list[bytes]) -> dict[int, str]:
    """Each name, by the line where its definition begins: at the comments above it, if any."""
    patterns = [_KEYWORD_DEFINITION]
    if path.endswith(_MARGIN_DEFINITION_SUFFIXES):
        patterns.append(_MARGIN_DEFINITION)
    names = {}
    preamble_lines = 0
    function_indent = math.inf
    for number, line in enumerate(lines, start=1):
        head = line[:_LINE_HEAD_BYTES]
        if _COMMENT_OR_DECORATOR.match(head):
            preamble_lines += 1
            continue
        indent = len(head) - len(head.lstrip())
        # What a function defines inside itself is part of it, up to the next word at its level.
        if indent <= function_indent and _STATEMENT.match(head):
            match = next(filter(None, (pattern.match(head) for pattern in patterns)), None)
            function_indent = indent if match and match.groupdict().get("function") else math.inf
            if match:
                names[number - preamble_lines] = match["name"].decode()
        preamble_lines = 0
    return names


def _pieces(line: bytes) -> Iterator[bytes]:
    """A line whole, unless it alone would overfill a region."""
    for start in range(0, len(line), LARGEST_REGION_BYTES):
        yield line[start : start + LARGEST_REGION_BYTES]
