"""Latency's metric, rows and charts."""

from collections.abc import Callable, Iterator, Sequence
from importlib.resources import files
from operator import attrgetter
from typing import Any, NamedTuple

from trufflebench.report.html.charts import time_chart
from trufflebench.report.html.stored import StoredArm
from trufflebench.report.presentation import (
    MILLISECONDS,
    TIME,
    Cost,
    Presentation,
    Row,
    Section,
    share,
)
from trufflebench.support.errors import Problems
from trufflebench.verdicts.arms import ArmResults
from trufflebench.verdicts.comparison import Comparison
from trufflebench.verdicts.metrics import Metric, WorkloadResults
from trufflebench.workloads.latency.summary import LatencySeries, LatencySummary

# A tool may cache a query's work, so the timing to lead with is that of queries that are new to it.
FIRST_SEEN_LATENCY = Metric("first_seen_median_seconds", "First-seen latency", "timing")
SERIAL_LATENCY = Metric("serial_median_seconds", "Serial latency of repeated queries", "timing")
_SERIES = {
    "first_seen": "First seen",
    "serial": "Serial (repeated queries)",
    "concurrent": "Concurrent",
}
# The percentiles that comparisons show, each with its group in the report.
_HEADLINE = {
    "first_seen_p50_seconds": TIME,
    "first_seen_p95_seconds": None,
    "serial_p50_seconds": None,
    "serial_p95_seconds": None,
    "concurrent_p95_seconds": None,
}


class _SeriesRow(NamedTuple):
    title: str
    arm: StoredArm
    series: LatencySeries


def _percentile(name: str, percentile: str) -> Row[LatencySummary] | Cost[LatencySummary]:
    key, title = f"{name}_{percentile}_seconds", f"{_SERIES[name]} {percentile}"
    read = attrgetter(f"{name}.ready.{percentile}_seconds")
    if key in _HEADLINE:
        return Cost(key, title, MILLISECONDS, read, group=_HEADLINE[key])
    return Row(title, lambda it: MILLISECONDS.text(read(it)))


def _timed(series: LatencySeries) -> str:
    timed, made = series.ready.requests, series.requests
    return f"all (n={timed})" if timed == made else f"not all (n={timed} of {made})"


def _series_rows(name: str) -> Iterator[Row[LatencySummary] | Cost[LatencySummary]]:
    series: Callable[[LatencySummary], LatencySeries] = attrgetter(name)
    yield from (_percentile(name, "p50"), _percentile(name, "p95"))
    yield Row("  requests timed", lambda it: _timed(series(it)))
    # A declined search skips a lane, so it lowers the times above it.
    yield Row(
        f"{_SERIES[name]}, declined by a lane",
        lambda it: share(series(it).declined_responses, series(it).ready.requests),
        is_headline=True,
        is_rare=True,
    )
    yield Row(
        f"{_SERIES[name]}, gave up",
        lambda it: share(series(it).ready.gave_up, series(it).requests),
        is_headline=True,
        is_rare=True,
    )


class LatencyPresentation(Presentation[LatencySummary]):
    metrics = (FIRST_SEEN_LATENCY, SERIAL_LATENCY)
    rows = (
        *_series_rows("first_seen"),
        *_series_rows("serial"),
        *_series_rows("concurrent"),
        Row(
            "Refused with root_limit",
            lambda it: share(it.concurrent.root_limit_refusals, it.concurrent.requests),
            is_rare=True,
        ),
        Row("Latency gates", lambda it: "pass" if it.passed else "FAIL", is_headline=True),
    )

    def results(self, part: LatencySummary) -> WorkloadResults:
        rounds = {
            FIRST_SEEN_LATENCY.name: part.first_seen_median_seconds_by_round,
            SERIAL_LATENCY.name: part.serial_median_seconds_by_round,
        }
        return WorkloadResults(metrics=self.metrics, rounds=rounds)

    def figures(self, part: LatencySummary | None) -> dict[str, Any]:
        return {"latency_passed": part and part.passed}

    def has_failed_calls(self, part: LatencySummary, figure: str) -> bool:
        series: dict[str, LatencySeries] = {name: getattr(part, name) for name in _SERIES}
        if own := [it for name, it in series.items() if figure.startswith(name)]:
            return any(it.errors or it.nonready_responses for it in own)
        # Memory and energy cover every series.
        return any(it.errors or it.ready.gave_up for it in series.values())

    def amend(
        self, comparison: Comparison, arms: Sequence[ArmResults], detectable: float
    ) -> Comparison:
        parts = ((arm.source, self.part(arm.summary)) for arm in comparison.arms)
        clients = {source: part.clients for source, part in parts if part}
        if len(set(clients.values())) < 2:
            return comparison
        listed = ", ".join(f"{count} in {source}" for source, count in clients.items())
        warning = (
            f"the number of concurrent clients differs ({listed}), so their concurrent times "
            "cannot be compared. Give both the same latency.clients."
        )
        return comparison.model_copy(update={"warnings": [warning, *comparison.warnings]})

    def sections(
        self, comparison: Comparison, arms: Sequence[StoredArm], problems: Problems
    ) -> Iterator[Section]:
        parts = [(arm, part) for arm in arms if (part := self.valid_part(arm.summary))]
        rows, charts = [], []
        for name, title in _SERIES.items():
            own = [_SeriesRow(title, arm, getattr(part, name)) for arm, part in parts]
            times = [(it.arm, it.series.ready.seconds) for it in own]
            charts.append(time_chart(title, times, {it.series.p95_limit_seconds for it in own}))
            rows += own
        if rows:
            template = files(__package__) / "section.html"
            yield Section(self.workload, "Latency", template, {"charts": charts, "rows": rows})
