"""What a refresh did to each label."""

from collections import Counter
from pathlib import Path

from trufflebench.support import progress
from trufflebench.tasks import writing
from trufflebench.tasks.refreshing import Refreshed


def as_text(refreshed: Refreshed, old_tasks: int, out: Path) -> str:
    fates = Counter(it.fate for it in refreshed.outcomes)
    changed = [it for it in refreshed.outcomes if it.fate != "kept"]
    lines = [
        f"{it.fate:9}  {it.task}#{it.number}  {it.was}"
        + (f" -> {it.place.written}" if it.place else f": {it.reason}" if it.reason else "")
        for it in sorted(changed, key=lambda it: it.fate == "undecided")
    ]
    lines.append(f"Labels: {', '.join(f'{count} {fate}' for fate, count in fates.items())}.")
    tasks = len(refreshed.document["tasks"])
    lines.append(
        f"Wrote {tasks} of {old_tasks} tasks to {out}." if tasks else "No task is left to write."
    )
    if fates["undecided"]:
        lines.append(
            "A task with an undecided label is left out. To keep it, run this again with "
            "--decide 'TASK#N=PATH:FIRST-LAST' or --decide 'TASK#N=drop'."
        )
    return progress.printable("\n".join(lines)) + "\n"


def as_json(refreshed: Refreshed, old_tasks: int, out: Path) -> str:
    tasks = len(refreshed.document["tasks"])
    labels = [
        {
            "label": f"{it.task}#{it.number}",
            "fate": it.fate,
            "was": it.was,
            "now": str(it.place.written) if it.place else None,
            "reason": it.reason,
        }
        for it in refreshed.outcomes
    ]
    written = {"manifest": str(out) if tasks else None, "tasks": tasks}
    return writing.as_json(written | {"tasks_left_out": old_tasks - tasks, "labels": labels})
