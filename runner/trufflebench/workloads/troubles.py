"""One warning for each kind of trouble that tasks had."""

from collections.abc import Mapping, Sequence

from trufflebench.record.summary import NavigationRow, TaskRow


def trouble_warnings(
    graded: int, troubles: Mapping[str, Sequence[TaskRow | NavigationRow]]
) -> list[str]:
    return [
        f"{len(rows)} of {graded} tasks {trouble} "
        f"(first: {': '.join(filter(None, (rows[0].task_id, rows[0].reason)))})"
        for trouble, rows in troubles.items()
        if rows
    ]
