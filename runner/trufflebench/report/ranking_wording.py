"""What a ranking says, as plain text. Each output escapes it in its own way."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from trufflebench.report.comparison_wording import difference_text, is_saving, verdict_word
from trufflebench.report.presentation import NO_FIGURE
from trufflebench.support.documents import some
from trufflebench.verdicts.comparison import ComparedArm, Comparison, MetricComparison
from trufflebench.verdicts.ranking import (
    FEW_ARMS,
    OTHER_TASKS,
    Choice,
    RankedArm,
    RankedCost,
    Ranking,
)

ON_FRONT = "*"
HINT = "The report has every figure, and so has `trufflebench compare RUN:ARM RUN:ARM`."
KEY = (
    f"{ON_FRONT} marks the Pareto front: no other arm scores as well for less, or better for as "
    "much. A rank is no verdict."
)


def leads(comparison: Comparison) -> bool:
    """Whether the ranking takes the place of a column and a table of verdicts for each arm."""
    return comparison.ranking is not None and len(comparison.arms) > FEW_ARMS


def is_shown(ranking: Ranking | None) -> bool:
    """Two arms need none, unless one was chosen."""
    return ranking is not None and bool(ranking.arms[2:] or ranking.chosen)


def score_text(arm: RankedArm) -> str:
    return f"{arm.mean:.3f}"


def table(
    ranking: Ranking, comparison: Comparison | None = None
) -> tuple[list[str], list[list[str]]]:
    """Its headings and rows. With the comparison, each arm's verdict is among them."""
    costs = {it.group: it for it in reversed(ranking.costs)}.values()
    columns = [it for it in ranking.costs if it in costs]
    verdicts, chosen = verdicts_of(ranking, comparison), {it.arm for it in ranking.chosen}
    against = [f"Against {comparison.baseline}"] if comparison and verdicts else []
    rows = [
        [
            str(arm.rank),
            arm.name + " (chosen)" * (arm.name in chosen),
            score_text(arm),
            "{:.3f} to {:.3f}".format(*arm.interval) if arm.interval else NO_FIGURE,
            *(_verdict(verdicts.get(arm.name)) for _ in against),
            *(_spent(it, arm.name) for it in columns),
        ]
        for arm in ranking.arms
    ]
    titles = [it.title for it in columns]
    return ["Rank", "Arm", ranking.title, "95% interval", *against, *titles], rows


def verdicts_of(ranking: Ranking, comparison: Comparison | None) -> dict[str, MetricComparison]:
    rows = comparison.comparisons if comparison else []
    return {it.arm: it for it in rows if it.metric == ranking.metric}


def _verdict(row: MetricComparison | None) -> str:
    return f"{difference_text(row)}, {verdict_word(row)}" if row else NO_FIGURE


def _spent(cost: RankedCost, arm: str) -> str:
    return (
        f"{ON_FRONT * (arm in cost.front)} {cost.of[arm].text}".strip()
        if arm in cost.of
        else NO_FIGURE
    )


def notes(ranking: Ranking) -> Iterator[str]:
    if ranking.costs:
        yield KEY
    if ranking.unranked:
        yield f"Not ranked, since their score is missing or not alike: {some(ranking.unranked)}."
    for cost in ranking.costs:
        yield from (f"{cost.title}: {it}" for it in _doubts(cost))


def cost_note(ranking: Ranking, cost: RankedCost) -> str:
    parts = [f"On the front, from the cheapest: {some(cost.front)}."] if cost.front else []
    if lacking := [it.name for it in ranking.arms if it.name not in cost.of]:
        parts.append(f"No figure for {some(lacking)}.")
    return " ".join([*parts, *_doubts(cost)])


def _doubts(cost: RankedCost) -> Iterator[str]:
    arms = defaultdict(list)
    for name, it in cost.of.items():
        arms[it.doubt].append(name)
    if arms.pop(None, None) and not cost.front:
        yield "There is no front, since the arms were timed in different runs."
    yield from (f"Kept off the front, since {why}: {some(it)}." for why, it in arms.items())


def choice_text(choice: Choice) -> str:
    tasks = "other tasks" if OTHER_TASKS in choice.confirm_command else "the held-out split"
    return (
        f"{choice.arm} was chosen on these tasks, as the best of the {choice.among} arms of the "
        f"sweep {choice.sweep}, so its score is likely too high. To confirm it on {tasks}:"
    )


def choices(
    ranking: Ranking | None, joined: Callable[[Sequence[str]], str] = shlex.join
) -> list[tuple[str, str]]:
    """Each as a sentence and a command."""
    return (
        [(choice_text(it), joined(it.confirm_command)) for it in ranking.chosen] if ranking else []
    )


def other_verdicts(comparison: Comparison) -> Iterator[str]:
    """Those that the ranking's table has no column for, with the arms that are worse first."""
    assert comparison.ranking
    arms = defaultdict(list)
    for row in sorted(comparison.comparisons, key=lambda it: it.verdict != "worse"):
        if row.metric != comparison.ranking.metric and row.verdict != "cannot_tell":
            # Finding less costs less, so a saving means little without the score.
            price = ", with the scores in the ranking" * is_saving(row)
            arms[row.verdict, row.title + price].append(row.arm)
    for (verdict, title), names in arms.items():
        yield f"{verdict.capitalize()} than {comparison.baseline} on {title}: {some(names)}."


def failed_gates(arms: Sequence[ComparedArm]) -> Iterator[str]:
    failed = defaultdict(list)
    for arm in arms:
        for workload in arm.summary.failed_gates if arm.summary and arm.status == "ok" else ():
            failed[workload].append(arm.name)
    yield from (f"The {it} gates failed for {some(names)}." for it, names in failed.items())
