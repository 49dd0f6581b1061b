"""The first screen: for each arm one finding in words, and then every verdict with its interval."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from trufflebench.record.summary import state_of
from trufflebench.report import comparison_wording as wording
from trufflebench.report.html.stored import StoredArm
from trufflebench.report.presentation import NO_FIGURE
from trufflebench.verdicts.comparison import Comparison, Effect, MetricComparison, TableRow, Verdict

_HEADLINES: dict[Verdict, str] = {
    "better": "{arm} is better than {baseline}",
    "worse": "{arm} is worse than {baseline}",
    "cannot_tell": "Cannot tell whether {arm} is better than {baseline}",
}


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
        main = _main_row(rows, comparison.headline)
        yield Conclusion(
            arm=arm,
            heading=wording.pair_heading(comparison, arm.name),
            headline=_headline(main, arm, arms[0]),
            verdict=main.verdict if main else None,
            basis=_basis(main) if main else "",
            others=_others(rows, main),
            costs=list(_costs(figures, column)) if arm.is_ok and arms[0].is_ok else [],
            rows=[(row, _bar(row, comparison.comparisons)) for row in rows],
        )


def effect_findings(comparison: Comparison, arms: Sequence[StoredArm]) -> Iterator[Conclusion]:
    by_name = {arm.name: arm for arm in arms}
    all_rows = [row for effect in comparison.effects for row in effect.comparisons]
    for effect in comparison.effects:
        main = _main_row(effect.comparisons, comparison.headline)
        headline, basis = f"No verdict on the {effect.workload} through {effect.arm}", ""
        if main:
            control, treatment = effect.in_words
            headline = _HEADLINES[main.verdict].format(arm=treatment, baseline=control)
            basis = _basis(main, ", as assigned")
        yield Conclusion(
            arm=by_name[effect.arm],
            heading=f"{effect.heading}: {effect.basis}",
            headline=f"{headline[0].upper()}{headline[1:]} ({effect.label})",
            verdict=main.verdict if main else None,
            basis=basis,
            others=_others(effect.comparisons, main),
            costs=list(_costs(effect.rows, 1)),
            rows=[(row, _bar(row, all_rows)) for row in effect.comparisons],
            effect=effect,
        )


def _main_row(rows: Sequence[MetricComparison], headline: str) -> MetricComparison | None:
    """The row to lead with. It is chosen by its metric, so that the outcome cannot sway it."""
    return min(
        rows,
        key=lambda row: (row.metric != headline, row.definition.kind != "score"),
        default=None,
    )


def _headline(main: MetricComparison | None, arm: StoredArm, baseline: StoredArm) -> str:
    if main:
        return _HEADLINES[main.verdict].format(arm=arm.name, baseline=baseline.name)
    for it in (arm, baseline):
        if not it.is_ok:
            return f"No verdict on {arm.name}: {it.name} {state_of(it.status)}"
    return f"No verdict on {arm.name}"


def _basis(row: MetricComparison, how: str = "") -> str:
    outcome = wording.difference_text(row)
    if row.definition.kind == "score" and row.means:
        outcome = f"{row.means[1]:.3f} against {row.means[0]:.3f}"
    sample = wording.counted(row.n, row.paired_by)
    quality = f", {wording.quality_text(row)}" if wording.is_saving(row) else ""
    claim = f". That holds for {wording.claim_text(row)}" if row.holds_for else ""
    return f"on {row.title}: {outcome}, over {sample}{how}{quality}{claim}"


def _others(
    rows: Sequence[MetricComparison], main: MetricComparison | None
) -> dict[Verdict, list[str]]:
    others: dict[Verdict, list[str]] = {}
    for row in rows:
        if row is not main and row.verdict != "cannot_tell":
            quality = f" {wording.quality_text(row)}" if wording.is_saving(row) else ""
            others.setdefault(row.verdict, []).append(row.title + quality)
    return others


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
