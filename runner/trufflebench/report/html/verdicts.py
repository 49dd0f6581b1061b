"""The first screen: for each arm one finding in words, and then every verdict with its interval."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from trufflebench.report import comparison_wording as wording
from trufflebench.report.comparison_figures import NO_FIGURE, figure_sections
from trufflebench.report.html.stored import StoredArm
from trufflebench.verdicts.comparison import Comparison, MetricComparison, Verdict
from trufflebench.verdicts.metrics import DEFAULT_GATE_METRIC, METRICS, TOKENS, TOOL_TOKENS
from trufflebench.workloads.trials import wording as trial_wording
from trufflebench.workloads.trials.events import ASSISTED, ORDINARY

_HEADLINES: dict[Verdict, str] = {
    "better": "{arm} is better than {baseline}",
    "worse": "{arm} is worse than {baseline}",
    "cannot_tell": "Cannot tell whether {arm} is better than {baseline}",
}
# Rows of the table of figures. Of each group, the first that both arms have is quoted.
_COSTS = (
    (TOKENS.title, TOOL_TOKENS.title),
    ("Serial p50", "Search p50"),
    ("Peak memory",),
    ("Peak GPU memory",),
    ("GPU energy per query",),
)


class Bar(NamedTuple):
    """An interval on a scale from -1 to 1."""

    low: float | None
    middle: float
    high: float | None


class VerdictRow(NamedTuple):
    cells: tuple[str, ...]
    verdict: Verdict
    bar: Bar


@dataclass(frozen=True)
class Finding:
    arm: StoredArm
    heading: str
    headline: str
    verdict: Verdict | None
    basis: str
    others: dict[Verdict, list[str]]  # the other metrics that have a verdict
    costs: list[tuple[str, str, str]]  # a title, the baseline's figure and the arm's
    rows: list[VerdictRow]
    uptake: str | None = None  # for the effect within an arm's trials


def findings(comparison: Comparison, arms: Sequence[StoredArm]) -> Iterator[Finding]:
    figures = {title: cells for section in figure_sections(comparison) for title, cells in section}
    for column, arm in enumerate(arms[1:], start=1):
        rows = [row for row in comparison.comparisons if row.arm == arm.name]
        main = _main_row(rows)
        yield Finding(
            arm=arm,
            heading=wording.pair_heading(comparison, arm.name),
            headline=_headline(main, arm, arms[0]),
            verdict=main.verdict if main else None,
            basis=_basis(main, arm.compared.figures.means, arms[0].compared.figures.means)
            if main
            else "",
            others=_others(rows, main),
            costs=list(_costs(figures, column)) if arm.is_ok and arms[0].is_ok else [],
            rows=_verdict_rows(rows, comparison.comparisons),
        )


def effect_findings(comparison: Comparison, arms: Sequence[StoredArm]) -> Iterator[Finding]:
    by_name = {arm.name: arm for arm in arms}
    all_rows = [row for effect in comparison.trials for row in effect.comparisons]
    for effect in comparison.trials:
        main = _main_row(effect.comparisons)
        headline, basis = f"No verdict on the trials through {effect.arm}", ""
        if main:
            headline = _HEADLINES[main.verdict].format(
                arm=f"having {effect.arm}", baseline="ordinary tools alone"
            )
            basis = f"{_basis(main, effect.means[ASSISTED], effect.means[ORDINARY])}, as assigned"
        yield Finding(
            arm=by_name[effect.arm],
            heading=f"{trial_wording.heading(effect)}: {trial_wording.basis(effect)}",
            headline=f"{headline[0].upper()}{headline[1:]} ({effect.label})",
            verdict=main.verdict if main else None,
            basis=basis,
            others=_others(effect.comparisons, main),
            costs=list(_costs(dict(trial_wording.figure_rows(effect)), 1)),
            rows=_verdict_rows(effect.comparisons, all_rows),
            uptake=trial_wording.uptake_text(effect),
        )


def _verdict_rows(
    rows: Sequence[MetricComparison], all_rows: Sequence[MetricComparison]
) -> list[VerdictRow]:
    return [VerdictRow(wording.verdict_cells(it), it.verdict, _bar(it, all_rows)) for it in rows]


def _main_row(rows: Sequence[MetricComparison]) -> MetricComparison | None:
    """Chosen by its metric alone. To lead with the best outcome would be to pick a winner."""
    return min(
        rows,
        key=lambda row: (row.metric != DEFAULT_GATE_METRIC, METRICS[row.metric].kind != "score"),
        default=None,
    )


def _headline(main: MetricComparison | None, arm: StoredArm, baseline: StoredArm) -> str:
    if main:
        return _HEADLINES[main.verdict].format(arm=arm.name, baseline=baseline.name)
    for it in (arm, baseline):
        if not it.is_ok:
            state = "is void" if it.status == "void" else "failed"
            return f"No verdict on {arm.name}: {it.name} {state}"
    return f"No verdict on {arm.name}"


def _basis(
    row: MetricComparison, means: Mapping[str, float], baseline_means: Mapping[str, float]
) -> str:
    kind = METRICS[row.metric].kind
    own, base = means.get(row.metric), baseline_means.get(row.metric)
    outcome = wording.difference_text(row)
    if kind == "score" and own is not None and base is not None:
        outcome = f"{own:.3f} against {base:.3f}"
    sample = wording.counted(row.n, "round" if kind == "timing" else "task")
    return f"on {wording.row_title(row)}: {outcome}, over {sample}"


def _others(
    rows: Sequence[MetricComparison], main: MetricComparison | None
) -> dict[Verdict, list[str]]:
    others: dict[Verdict, list[str]] = {}
    for row in rows:
        if row is not main and row.verdict != "cannot_tell":
            others.setdefault(row.verdict, []).append(wording.row_title(row))
    return others


def _costs(figures: dict[str, list[str]], column: int) -> Iterator[tuple[str, str, str]]:
    for titles in _COSTS:
        labelled = [it for title in titles for it in figures if it.partition(" (")[0] == title]
        pairs = [(it, figures[it][0], figures[it][column]) for it in labelled]
        known = [pair for pair in pairs if pair[2] != NO_FIGURE]
        yield from sorted(known, key=lambda pair: pair[1] == NO_FIGURE)[:1]


def _bar(row: MetricComparison, all_rows: Sequence[MetricComparison]) -> Bar:
    """Shares of one family have one a scale. Any other metric has its own."""

    def scale_of(it: MetricComparison) -> str:
        metric = METRICS[it.metric]
        return it.family if metric.kind == "score" and metric.full_marks == 1 else it.metric

    alike = (it for it in all_rows if scale_of(it) == scale_of(row))
    reach = max(abs(end or 0) for it in alike for end in (*it.interval, it.difference)) or 1
    low, high = (None if end is None else end / reach for end in row.interval)
    return Bar(low, row.difference / reach, high)
