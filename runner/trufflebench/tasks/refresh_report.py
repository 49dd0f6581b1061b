"""What became of each label in a refresh, as JSON and as lines for people."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from trufflebench.tasks.refreshing import Refreshed
from trufflebench.tasks.writing import (
    Document,
)


def report_of(refreshed: Refreshed, old_tasks: int, out: Path) -> Document:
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
    return written | {"tasks_left_out": old_tasks - tasks, "labels": labels}


def report_lines(report: Document) -> Iterator[str]:
    for it in sorted(report["labels"], key=lambda it: it["fate"] == "undecided"):
        if it["fate"] != "kept":
            end = f" -> {it['now']}" if it["now"] else f": {it['reason']}" if it["reason"] else ""
            yield f"{it['fate']:9}  {it['label']}  {it['was']}{end}"
    fates = Counter(it["fate"] for it in report["labels"])
    yield f"Labels: {', '.join(f'{count} {fate}' for fate, count in fates.items())}."
    if tasks := report["tasks"]:
        yield f"Wrote {tasks} of {tasks + report['tasks_left_out']} tasks to {report['manifest']}."
    else:
        yield "No task is left to write."
    if fates["undecided"]:
        yield (
            "A task with an undecided label is left out. To keep it, run this again with "
            "--decide 'TASK#N=PATH:FIRST-LAST' or --decide 'TASK#N=drop'."
        )
