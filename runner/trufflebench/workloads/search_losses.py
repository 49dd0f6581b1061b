"""Why a task was lost: its query and labels, each side's kind of miss, and how to bisect it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from trufflebench.record.run import ArmRecord
from trufflebench.report.quoting import Quoter
from trufflebench.scoring.search_summary import SearchRow, SearchSummary, key_of
from trufflebench.support.errors import InputError
from trufflebench.tasks.manifest import load_run
from trufflebench.tasks.task import Task
from trufflebench.verdicts.comparison import ComparedArm, Comparison, QuotedLabel, TaskChange


def with_losses_explained(comparison: Comparison, workload: str) -> Comparison:
    arms = {arm.name: arm for arm in comparison.arms}
    rows = {name: _rows(arm, workload) for name, arm in arms.items()}
    quoter = Quoter(*dict.fromkeys(Path(arm.source) for arm in comparison.arms if arm.run))
    tasks_of = cache(_tasks)

    def explained(change: TaskChange) -> TaskChange:
        if change.workload != workload or change.outcome == "won":
            return change
        baseline, arm = arms[change.baseline], arms[change.arm]
        before, after = (rows[it.name].get(change.task_id) for it in (baseline, arm))
        task = tasks_of(arm.source).get(change.task_id) if arm.run else None
        if not (task and before and after):
            return change
        remarks = ((baseline.name, before.page_remark), (arm.name, after.page_remark))
        return change.model_copy(
            update={
                "query": task.query,
                "labels": list(_labels(task, before, after, quoter)),
                "remarks": [f"{name}: {remark}" for name, remark in remarks if remark],
                "bisect_command": _bisect_for(baseline, arm, change),
            }
        )

    changes = [explained(change) for change in comparison.task_changes]
    return comparison.model_copy(update={"task_changes": changes})


def _rows(arm: ComparedArm, workload: str) -> dict[str, SearchRow]:
    part = arm.summary and arm.summary.parts(SearchSummary).get(workload)
    return {row.task_id: row for row in part.tasks} if part else {}


def _tasks(source: str) -> dict[str, Task]:
    with suppress(InputError):  # whoever read the run has reported it
        return {task.id: task for task in load_run(Path(source))[1].tasks}
    return {}


def _labels(
    task: Task, before: SearchRow, after: SearchRow, quoter: Quoter
) -> Iterator[QuotedLabel]:
    """Those that the two sides fared differently on come first."""
    keys = {it: key_of(it) for it in task.labels}
    then, now = before.misses, after.misses
    for label in sorted(keys, key=lambda it: then.get(keys[it]) == now.get(keys[it])):
        misses = {"baseline_miss": then.get(keys[label]), "arm_miss": now.get(keys[label])}
        yield quoter.quote(label).model_copy(update=misses)


def _bisect_for(baseline: ComparedArm, arm: ComparedArm, change: TaskChange) -> list[str] | None:
    fallen = [name for name, (before, after) in change.scores.items() if after < before]
    if not fallen:
        return None
    # A run does not record which commit is the older.
    options = ("--task", change.task_id, "--metric", fallen[0], "--either-order")
    return bisect_command(baseline, arm, options)


def bisect_command(
    baseline: ComparedArm, arm: ComparedArm, options: Sequence[str]
) -> list[str] | None:
    """None unless the arms differ only in their commit, since no commit could explain the rest."""
    if not (baseline.run and arm.run) or arm.name_in_source in arm.run.options.added_arms:
        return None
    old, new = baseline.run.arms[baseline.name_in_source], arm.run.arms[arm.name_in_source]
    good, bad = old.build.commit, new.build.commit
    if not (good and bad) or good == bad or old.build.worktree_sha256 or new.build.worktree_sha256:
        return None
    if setup_of(old) != setup_of(new):
        return None
    return [
        *("trufflebench", "bisect", arm.run.config_path, "--arm", arm.name_in_source),
        *("--good", good[:12], "--bad", bad[:12], *options),
    ]


def setup_of(arm: ArmRecord) -> object:
    """All that makes an arm, but for the code of its program."""
    build = arm.build
    lanes = arm.semantic, arm.rerank, arm.provider, arm.settings
    return build.tool, build.definition, build.features, arm.search, arm.format, lanes
