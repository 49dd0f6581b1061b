"""What differs, task by task, between the runs before and after a commit."""

from collections.abc import Sequence

from trufflebench.scoring.replies import location_of
from trufflebench.tasks.task import Task
from trufflebench.tools.bisect.directory import Run
from trufflebench.tools.bisect.readings import task_results
from trufflebench.tools.bisect.record import RankingChange


def ranking_changes(
    tasks: Sequence[Task], metric: str, before: Run, after: Run
) -> list[RankingChange]:
    """Those that moved most come first."""
    old, new = task_results(before, metric), task_results(after, metric)
    changes = [
        RankingChange(
            task_id=task.id,
            query=task.query,
            labelled=_labelled(task),
            value_before=old[task.id].values.get(metric),
            value_after=new[task.id].values.get(metric),
            ranking_before=old[task.id].ranking or [],
            ranking_after=new[task.id].ranking or [],
        )
        for task in tasks
        if task.id in old and task.id in new
    ]
    return sorted(filter(_differs, changes), key=_movement, reverse=True)


def _labelled(task: Task) -> list[str]:
    return sorted({location_of(label).spelt for label in task.labels})


def _differs(change: RankingChange) -> bool:
    return change.ranking_before != change.ranking_after or _movement(change) > 0


def _movement(change: RankingChange) -> float:
    if change.value_before is None or change.value_after is None:
        return 0
    return abs(change.value_after - change.value_before)
