"""A comparison's verdicts as whole sentences, for the end of a run and the top of its report."""

from collections.abc import Iterator, Sequence

from trufflebench.report import comparison_wording as wording
from trufflebench.report.ranking_wording import leads
from trufflebench.verdicts.comparison import Comparison, MetricComparison, Verdict

_HEADLINES: dict[Verdict, str] = {
    "better": "{arm} is better than {baseline}",
    "worse": "{arm} is worse than {baseline}",
    "cannot_tell": "Cannot tell whether {arm} is better than {baseline}",
}


def main_row(rows: Sequence[MetricComparison], metric: str) -> MetricComparison | None:
    """The row to lead with. It is chosen by its metric, so that the outcome cannot sway it."""
    return min(
        rows, key=lambda row: (row.metric != metric, row.definition.kind != "score"), default=None
    )


def headline(row: MetricComparison, arm: str, baseline: str) -> str:
    return _HEADLINES[row.verdict].format(arm=arm, baseline=baseline)


def basis(row: MetricComparison, how: str = "") -> str:
    outcome = wording.difference_text(row)
    if row.definition.kind == "score" and row.means:
        outcome = f"{row.means[1]:.3f} against {row.means[0]:.3f}"
    sample = wording.counted(row.n, row.paired_by)
    quality = f", {wording.quality_text(row)}" if wording.is_saving(row) else ""
    claim = f". That holds for {wording.claim_text(row)}" if row.holds_for else ""
    return f"on {row.title}: {outcome}, over {sample}{how}{quality}{claim}"


def others(
    rows: Sequence[MetricComparison], main: MetricComparison | None
) -> dict[Verdict, list[str]]:
    """The other metrics that have a verdict."""
    titles: dict[Verdict, list[str]] = {}
    for row in rows:
        if row is not main and row.verdict != "cannot_tell":
            quality = f" {wording.quality_text(row)}" if wording.is_saving(row) else ""
            titles.setdefault(row.verdict, []).append(row.title + quality)
    return titles


def sentences(comparison: Comparison) -> list[str]:
    """One for each arm and effect that has a verdict. Of many arms, only the best is named."""
    arms = [it.name for it in comparison.arms[1:]]
    if comparison.ranking and leads(comparison):
        arms = [it.name for it in comparison.ranking.arms if it.name in arms][:1]
    said: list[str] = []
    for arm in arms:
        rows = [it for it in comparison.comparisons if it.arm == arm]
        said += _sentence(rows, comparison.headline, arm, comparison.baseline)
    for effect in comparison.effects:
        control, treatment = effect.in_words
        found = _sentence(effect.comparisons, comparison.headline, treatment, control)
        said += (f"{effect.heading}: {it} {effect.remark}" for it in found)
    if said:
        return said
    is_alone = sum(it.status == "ok" for it in comparison.arms) < 2
    why = "that takes two arms that are ok" if is_alone else "the arms' figures are not alike"
    return [f"There is no verdict, since {why}."]


def _sentence(
    rows: Sequence[MetricComparison], metric: str, arm: str, baseline: str
) -> Iterator[str]:
    if main := main_row(rows, metric):
        rest = (f" It is {it} on {', '.join(them)}." for it, them in others(rows, main).items())
        yield f"{headline(main, arm, baseline)} {basis(main)}.{''.join(rest)}"
