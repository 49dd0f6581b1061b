"""The file of losses that `--fail-on-task-loss` lets pass."""

from pathlib import Path

from pydantic import Field

from trufflebench.support.documents import parse_toml, read_bytes, validate
from trufflebench.support.fields import Table, Text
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
        return any(label == it or label.startswith(f"{it} (") for it in self.labels)


class _File(Table):
    accepted: list[AcceptedLoss] = []


def read_accepted_losses(path: Path) -> list[AcceptedLoss]:
    return validate(_File, parse_toml(path, read_bytes(path)), path).accepted
