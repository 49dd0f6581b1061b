"""The arms' means by corpus, by language and by category."""

from collections import defaultdict
from collections.abc import Sequence

from trufflebench.tasks.task import GROUPINGS
from trufflebench.verdicts.arms import ArmResults
from trufflebench.verdicts.comparison import Group


def groups_of(arms: Sequence[ArmResults]) -> list[Group]:
    """The arms that have tasks have the same ones. A task with no category is in no such group."""
    ids = {task for arm in arms for task in arm.task_ids}
    tasks = next((arm.origin.tasks for arm in arms if arm.origin.tasks), {})
    groups = []
    for grouping in GROUPINGS:
        members = defaultdict(set)
        for id in ids & tasks.keys():
            if name := tasks[id].group(grouping):
                members[name].add(id)
        for name, own in sorted(members.items()):
            figures = {arm.name: arm.restricted_to(own).with_means().figures for arm in arms}
            groups.append(Group(by=grouping, name=name, tasks=len(own), figures=figures))
    return groups
