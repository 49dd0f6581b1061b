"""Labels as people read them: by line, with their source, from the files that a run keeps."""

from functools import cache
from pathlib import Path

from trufflebench.record.source import stored_source
from trufflebench.tasks.spans import SourceFile
from trufflebench.tasks.task import Label
from trufflebench.verdicts.comparison import QuotedLabel

_MOST_LINES = 12
_LONGEST_LINE = 200


class Quoter:
    def __init__(self, *directories: Path) -> None:
        """Files go by their hash, so any of these runs may supply one."""
        self._directories = directories
        self._file = cache(self._read)
        self.quote = cache(self._quote)

    def _read(self, path: str, sha256: str) -> SourceFile | None:
        found = (stored_source(directory, sha256) for directory in self._directories)
        return next((SourceFile(path, content) for content in found if content), None)

    def _quote(self, label: Label) -> QuotedLabel:
        lines, source = None, []
        if file := self._file(label.path, label.sha256):
            first, last = lines = file.lines_of(label.span_in(file.content))
            for line in file.lines[first - 1 : min(last, first - 1 + _MOST_LINES)]:
                text = line.decode(errors="backslashreplace").rstrip("\r\n")
                source.append(clipped(text, _LONGEST_LINE))
        return QuotedLabel(file=label.file.name, span=label.span, lines=lines, source=source)


def clipped(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[:longest]}..."
