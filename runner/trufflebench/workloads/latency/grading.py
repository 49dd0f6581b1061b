"""Grading the latency workload: its series of requests, and their gates."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from trufflebench.record.events import Call, Event, PassEnd, PassStart, Stamp
from trufflebench.record.summary import ArmStatus
from trufflebench.scoring.replies import Exchange
from trufflebench.support.tokens import Tokenizer
from trufflebench.workloads.latency.options import LatencyConfig, LatencyOptions
from trufflebench.workloads.latency.summary import LatencySeries, LatencySummary, ReadyTimes, Series
from trufflebench.workloads.workload import GradingInputs


@dataclass(frozen=True)
class TimedRequest:
    series: str
    round: int
    wave: int | None
    started_ns: int
    seconds: float
    failed: bool
    timed_out: bool
    gave_up: bool  # a late answer timed out, but did not give up
    ready: bool  # false for a failed one too
    refused: bool
    declined: bool
    emitted_tokens: int | None  # of stdout alone, which is what the budget covers
    over_budget: bool


class LatencyGrader:
    """A pass counts whole or not at all."""

    def __init__(self, inputs: GradingInputs) -> None:
        self._inputs, self._parser = inputs, inputs.adapter.parser(inputs.arm, {})
        self._settings = inputs.run.own_part(LatencyOptions).latency
        self._in_this_pass: list[TimedRequest] = []
        self._requests: list[TimedRequest] = []

    def add(self, stamp: Stamp, event: Event) -> None:
        if isinstance(event, PassStart):
            self._in_this_pass = []
        elif isinstance(event, Call) and stamp.series and not event.paused_ns:
            search = Exchange(event, self._parser)
            self._in_this_pass.append(judge_request(stamp, search, self._inputs.tokenizer))
        elif isinstance(event, PassEnd):
            self._requests += self._in_this_pass

    def lacking(self) -> str | None:
        settings = self._settings
        expected = self._inputs.run.rounds * (settings.serial + settings.clients * settings.waves)
        made = sum(request.series != "first_seen" for request in self._requests)
        return None if made == expected else f"whole latency pass ({made} of {expected} requests)"

    def summarize(self, status: ArmStatus) -> tuple[LatencySummary | None, list[str]]:
        if status != "ok":
            return None, []
        tokens_known = self._inputs.tokenizer is not None
        summary = summarize_latency(
            self._requests,
            self._settings,
            tokens_known=tokens_known,
            gates_first_seen=self._inputs.run.format > 1,  # a run keeps the gates that it had
        )
        return summary, gate_warnings(summary, self._inputs.adapter.refusal)


def judge_request(stamp: Stamp, exchange: Exchange, tokenizer: Tokenizer | None) -> TimedRequest:
    assert stamp.series
    search, page, readiness = exchange.call, exchange.page, exchange.readiness
    tokens = tokenizer.count(search.stdout) if tokenizer else None
    return TimedRequest(
        series=stamp.series,
        round=stamp.round or 1,
        wave=stamp.wave,
        started_ns=search.started_ns,
        seconds=search.seconds,
        failed=page is None,
        timed_out=readiness.ran_out_of_time,
        gave_up=exchange.gave_up,
        ready=readiness.problem is None,
        refused=readiness.was_refused,
        declined=bool(readiness.declined_by),
        emitted_tokens=tokens,
        # A page whose tokens cannot be counted is taken to be over its budget.
        over_budget=search.budget is not None
        and (page is not None if tokens is None else tokens > search.budget),
    )


def summarize_latency(
    requests: Sequence[TimedRequest],
    settings: LatencyConfig,
    *,
    tokens_known: bool,
    gates_first_seen: bool = True,
) -> LatencySummary:
    def series(name: Series, limit: float | None) -> LatencySeries:
        return _series([it for it in requests if it.series == name], limit, tokens_known)

    serial = series("serial", settings.serial_p95_seconds)
    concurrent = series("concurrent", settings.concurrent_p95_seconds)
    first_seen = series("first_seen", settings.serial_p95_seconds if gates_first_seen else None)
    starts: dict[tuple[int, int | None], list[int]] = {}
    for request in sorted(requests, key=lambda it: it.round):
        if request.series == "concurrent":
            starts.setdefault((request.round, request.wave), []).append(request.started_ns)
    return LatencySummary(
        first_seen=first_seen,
        serial=serial,
        concurrent=concurrent,
        clients=settings.clients,
        waves=settings.waves,
        start_spread_seconds=[(max(wave) - min(wave)) / 1e9 for wave in starts.values()],
        first_seen_median_seconds_by_round=_medians_by_round(requests, "first_seen"),
        serial_median_seconds_by_round=_medians_by_round(requests, "serial"),
        passed=all(it.passed is not False for it in (first_seen, serial, concurrent)),
    )


def _medians_by_round(requests: Sequence[TimedRequest], series: Series) -> list[float | None]:
    rounds: dict[int, list[TimedRequest]] = {}
    for request in sorted(requests, key=lambda it: it.round):
        if request.series == series:
            rounds.setdefault(request.round, []).append(request)
    return [
        median(it.seconds for it in made) if all(it.ready for it in made) else None
        for made in rounds.values()
    ]


def gate_warnings(summary: LatencySummary, refusal: str) -> list[str]:
    gated = {
        "first-seen": summary.first_seen,
        "serial": summary.serial,
        "concurrent": summary.concurrent,
    }
    return [
        f"the {name} latency gate failed: {', '.join(faults)}"
        for name, series in gated.items()
        if series.passed is not None and (faults := _faults(series, refusal))
    ]


def _series(requests: list[TimedRequest], limit: float | None, tokens_known: bool) -> LatencySeries:
    seconds = [it.seconds for it in requests]
    timed = [it for it in requests if it.ready or it.timed_out]
    ready = [it.seconds for it in timed]
    series = LatencySeries.of(
        seconds,
        seconds=seconds,
        ready=ReadyTimes.of(ready, [it.gave_up for it in timed], seconds=ready),
        root_limit_refusals=sum(it.refused and not it.ready for it in requests),
        declined_responses=sum(it.declined and it.ready for it in requests),
        errors=sum(request.failed for request in requests),
        nonready_responses=sum(not request.ready for request in requests),
        over_budget_responses=sum(it.over_budget for it in requests) if tokens_known else None,
        p95_limit_seconds=limit,
        passed=None,
    )
    return series if limit is None else series.model_copy(update={"passed": not _faults(series)})


def _faults(series: LatencySeries, refusal: str = "were refused") -> list[str]:
    if series.p95_seconds is None or series.p95_limit_seconds is None:
        return ["no request was made"]
    refused = series.root_limit_refusals or 0
    counts = {
        "failed": series.errors,
        refusal: refused,
        "answered without being ready": series.nonready_responses - series.errors - refused,
        "exceeded the token budget": series.over_budget_responses,
    }
    faults = [f"{count} of {series.requests} {what}" for what, count in counts.items() if count]
    if series.p95_seconds > series.p95_limit_seconds:
        faults.append(f"p95 is {series.p95_seconds:.3f} s, over {series.p95_limit_seconds:g} s")
    if series.over_budget_responses is None:
        faults.append("the token budget cannot be checked without the o200k_base vocabulary")
    return faults
