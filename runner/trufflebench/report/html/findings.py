"""The first screen: for each arm one finding in words, and then every verdict with its interval."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from trufflebench.record.summary import state_of
from trufflebench.report import comparison_wording as wording
from trufflebench.report import conclusions
from trufflebench.report.html.stored import StoredArm
from trufflebench.report.presentation import NO_FIGURE
from trufflebench.verdicts.comparison import Comparison, Effect, MetricComparison, TableRow, Verdict


class Bar(NamedTuple):
    """An interval on a scale from -1 to 1."""

    low: float | None
    middle: float
    high: float | None


@dataclass(frozen=True)
class Conclusion:
    arm: StoredArm
    heading: str
    headline: str
    verdict: Verdict | None
    basis: str
    others: dict[Verdict, list[str]]  # the other metrics that have a verdict
    costs: list[tuple[str, str, str]]  # a title, the baseline's figure and the arm's
    rows: list[tuple[MetricComparison, Bar]]
    effect: Effect | None = None  # if it is about two conditions within the arm


def findings(
    comparison: Comparison, arms: Sequence[StoredArm], table: Sequence[Sequence[TableRow]]
) -> Iterator[Conclusion]:
    figures = [row for section in table for row in section]
    for column, arm in enumerate(arms[1:], start=1):
        rows = [row for row in comparison.comparisons if row.arm == arm.name]
        main = conclusions.main_row(rows, comparison.headline)
        yield Conclusion(
            arm=arm,
            heading=wording.pair_heading(comparison, arm.name),
            headline=_headline(main, arm, arms[0]),
            verdict=main.verdict if main else None,
            basis=conclusions.basis(main) if main else "",
            others=conclusions.others(rows, main),
            costs=list(_costs(figures, column)) if arm.is_ok and arms[0].is_ok else [],
            rows=[(row, _bar(row, comparison.comparisons)) for row in rows],
        )


def effect_findings(comparison: Comparison, arms: Sequence[StoredArm]) -> Iterator[Conclusion]:
    by_name = {arm.name: arm for arm in arms}
    all_rows = [row for effect in comparison.effects for row in effect.comparisons]
    for effect in comparison.effects:
        main = conclusions.main_row(effect.comparisons, comparison.headline)
        headline, basis = f"No verdict on the {effect.workload} through {effect.arm}", ""
        if main:
            control, treatment = effect.in_words
            headline = conclusions.headline(main, treatment, control)
            basis = conclusions.basis(main, ", as assigned")
        yield Conclusion(
            arm=by_name[effect.arm],
            heading=f"{effect.heading}: {effect.basis}",
            headline=f"{headline[0].upper()}{headline[1:]} ({effect.label})",
            verdict=main.verdict if main else None,
            basis=basis,
            others=conclusions.others(effect.comparisons, main),
            costs=list(_costs(effect.rows, 1)),
            rows=[(row, _bar(row, all_rows)) for row in effect.comparisons],
            effect=effect,
        )


def _headline(main: MetricComparison | None, arm: StoredArm, baseline: StoredArm) -> str:
    if main:
        return conclusions.headline(main, arm.name, baseline.name)
    for it in (arm, baseline):
        if not it.is_ok:
            return f"No verdict on {arm.name}: {it.name} {state_of(it.status)}"
    return f"No verdict on {arm.name}"


def _costs(rows: Sequence[TableRow], column: int) -> Iterator[tuple[str, str, str]]:
    """One of each group, and if possible one that the baseline has too."""
    known = [row for row in rows if row.group and row.cells[column] != NO_FIGURE]
    for group in dict.fromkeys(row.group for row in known):
        alike = (row for row in known if row.group == group)
        row = min(alike, key=lambda it: (it.cells[0] == NO_FIGURE, it.is_stand_in))
        yield row.title, row.cells[0], row.cells[column]


def _bar(row: MetricComparison, all_rows: Sequence[MetricComparison]) -> Bar:
    """A workload's scores from 0 to 1 share a scale. Any other metric has its own."""

    def scale_of(it: MetricComparison) -> str:
        metric = it.definition
        return it.workload if metric.kind == "score" and metric.full_marks == 1 else it.metric

    alike = (it for it in all_rows if scale_of(it) == scale_of(row))
    reach = max(abs(end or 0) for it in alike for end in (*it.interval, it.difference)) or 1
    low, high = (None if end is None else end / reach for end in row.interval)
    return Bar(low, row.difference / reach, high)
