"""The file of losses that `--fail-on-task-loss` lets pass."""

from pathlib import Path
from urllib.parse import unquote

from pydantic import Field

from trufflebench.support.documents import parse_toml, read_bytes, validate
from trufflebench.support.fields import Table, Text, composed
from trufflebench.verdicts.comparison import TaskChange


class AcceptedLoss(Table):
    task: Text
    labels: list[Text] | None = Field(default=None, min_length=1)  # None accepts any
    arm: Text | None = None
    reason: str = ""

    def covers(self, change: TaskChange, arm_names: set[str], label: str | None) -> bool:
        """A file stands for each of its spans. `label` is None if the source names none."""
        if self.task != change.task_id or self.arm not in (None, *arm_names):
            return False
        if self.labels is None or label is None:
            return self.labels is None
        spellings = set(map(composed, _spellings(label, change)))
        return not spellings.isdisjoint(map(composed, self.labels))


def _spellings(label: str, change: TaskChange) -> set[str]:
    """As the gate prints it, as the list of losses does, and its file alone."""
    file = label.partition(" ")[0]  # the path is percent-encoded, so it has no space
    names = {label, file, unquote(label), unquote(file)}
    for it in change.labels:
        if (
            it.span
            and it.lines
            and unquote(label) == f"{it.file} (bytes {it.span[0]}-{it.span[1]})"
        ):
            first, last = it.lines
            names.add(f"{it.file}:{first}" + (f"-{last}" if last != first else ""))
    return names


class _File(Table):
    accepted: list[AcceptedLoss] = []


def read_accepted_losses(path: Path) -> list[AcceptedLoss]:
    return validate(_File, parse_toml(path, read_bytes(path)), path).accepted
