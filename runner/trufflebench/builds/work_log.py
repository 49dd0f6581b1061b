"""The output of a long job: its last line is the progress, and its end explains a failure."""

import re
from collections import deque

from trufflebench.builds.host_settings import hide_credentials
from trufflebench.support.errors import InputError
from trufflebench.support.progress import Step

_KEPT_LINES = 25
_DETAIL_COLUMNS = 80


class WorkLog:
    def __init__(self, step: Step, watch_for: re.Pattern[str] | None = None) -> None:
        self._step, self._watched = step, watch_for
        self.watched_line: str | None = None  # the first that matched, kept for good
        self._lines: deque[str] = deque(maxlen=_KEPT_LINES)

    def add(self, output: str) -> None:
        for line in hide_credentials(output).splitlines():
            if self._watched and not self.watched_line and self._watched.search(line):
                self.watched_line = line.strip()
            if line.strip():
                self._lines.append(line.rstrip())
                self._step.detail = line.strip()[:_DETAIL_COLUMNS]

    @property
    def end(self) -> str:
        return "\n".join(self._lines)

    def failure(self, problem: str, kind: type[InputError] = InputError) -> InputError:
        return kind("\n    ".join([f"{problem} The log ends:", *self._lines]))
