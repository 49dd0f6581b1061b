"""Each arm's trials, task by task, with their transcripts."""

from collections import defaultdict
from typing import NamedTuple

from trufflebench.verdicts.comparison import (
    Comparison,
    ScoredTrial,
    TaskChange,
    TrialEffect,
    TrialTranscript,
)
from trufflebench.workloads.trials.events import ASSISTED


class TaskTrials(NamedTuple):
    task_id: str
    change: TaskChange | None
    trials: list[tuple[ScoredTrial, TrialTranscript | None]]


def trials_by_task(comparison: Comparison, effect: TrialEffect) -> list[TaskTrials]:
    """The tasks that were lost and won come first. A rerun follows its original."""
    transcripts = {it.trial: it for it in comparison.transcripts if it.arm == effect.arm}
    changes = {it.task_id: it for it in effect.task_changes}
    trials = defaultdict(list)
    for it in sorted(
        effect.trials, key=lambda it: (it.repeat, it.solver_arm == ASSISTED, it.rerun)
    ):
        trials[it.task_id].append((it, transcripts.get(it.trial)))
    order = dict.fromkeys([*changes, *sorted(trials)])
    return [TaskTrials(task, changes.get(task), trials[task]) for task in order]
