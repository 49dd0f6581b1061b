"""Arms in order of one score, and those that no other beats on both that score and a cost."""

from collections.abc import Mapping, Sequence

from pydantic import Field

from trufflebench.record.events import Record
from trufflebench.verdicts.metrics import Metric

FEW_ARMS = 6  # with more, outputs lead with the ranking, and have no room for a column each
OTHER_TASKS = "OTHER_TASKS.json"


class RankedArm(Record):
    name: str
    rank: int  # equal means share one
    mean: float
    interval: tuple[float, float] | None  # 95%, of the mean over other tasks like these


class Spent(Record):
    value: float
    interval: tuple[float, float] | None = None  # only for a mean over tasks
    doubt: str | None = None  # why the value may be too low, which keeps the arm off the front
    text: str = Field(exclude=True)


class RankedCost(Record):
    key: str
    unit: str
    of: dict[str, Spent]  # by arm
    front: list[str]  # the Pareto front, cheapest first; empty if the arms' costs are not alike
    title: str = Field(exclude=True)
    group: str = Field(exclude=True)


class Choice(Record):
    """The best arm of a sweep. Its lead is partly luck, until other tasks confirm it."""

    sweep: str
    arm: str
    among: int
    confirm_command: list[str]  # with OTHER_TASKS for the manifest, if there is no held-out one


class Ranking(Record):
    metric: str
    label: str | None  # what must be said beside that score
    arms: list[RankedArm]  # the best first
    unranked: list[str]  # the arms that are ok, but whose score is missing or not measured alike
    costs: list[RankedCost]
    chosen: list[Choice]
    score: Metric = Field(exclude=True)

    @property
    def title(self) -> str:
        return self.score.titled(self.label)


def pareto_front(arms: Sequence[RankedArm], spent: Mapping[str, Spent]) -> list[str]:
    """Costs that are shown alike count as equal, or a few kilobytes would decide the front.

    Scores go by rank, so that a rounding error cannot part two equal means.
    """
    as_shown = {it.text: it.value for it in spent.values()}
    points = {
        arm.name: (as_shown[it.text], arm.rank)
        for arm in arms
        if (it := spent.get(arm.name)) and not it.doubt
    }

    def is_beaten(own: tuple[float, float]) -> bool:
        return any(it != own and it[0] <= own[0] and it[1] <= own[1] for it in points.values())

    return sorted(
        (name for name, it in points.items() if not is_beaten(it)), key=points.__getitem__
    )
