"""What the selftest checks, the limit of each check, and the results. See docs/selftest.md."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal, NamedTuple

from pydantic import computed_field

from trufflebench.record.events import Record, SandboxKind
from trufflebench.record.run import HostRecord

Unit = Literal["seconds", "bytes", "cores"]
ErrorUnit = Literal["seconds", "cores", "share"]  # `share`: of the truth
FEWEST_FOR_AN_INTERVAL = 6  # five readings all fall on one side of the median once in 16 times

_BUSY = "Other work on this host is the usual cause: stop it, and try again."
_UNCERTAIN = "The error is within its limit, but readings vary too much to be sure of that."
_MISCOUNTED = "Do not trust this figure in runs on this host, and report it with --json's output."


class CheckResult(Record):
    name: str
    title: str
    # `uncertain`: the error is within its limit, and its interval is not.
    status: Literal["ok", "uncertain", "failed", "not_measured"]
    reason: str | None = None  # unless it is ok
    unit: Unit
    truth: float | None = None
    reading: float | None = None
    readings: int = 0
    error_unit: ErrorUnit
    error: float | None = None
    interval: tuple[float, float] | None = None  # 95%, of an error that is a median
    limit: float


class Selftest(Record):
    """What `trufflebench selftest --json` prints."""

    format: Literal[1] = 1
    trufflebench: str
    sandbox: SandboxKind
    host: HostRecord
    other_runs: list[str]
    findings: list[CheckResult]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return all(finding.status != "failed" for finding in self.findings)


class Pair(NamedTuple):
    truth: float
    reading: float


@dataclass(frozen=True)
class Criterion:
    name: str
    title: str
    unit: Unit
    limit: float
    advice: str
    error_unit: ErrorUnit = "share"
    either_way: bool = True  # False for a cost, which may be as low as it likes

    def by_worst(self, pairs: Sequence[Pair]) -> CheckResult:
        """For a figure that must be right every time."""
        worst = max(pairs, key=lambda pair: abs(self._error(pair)))
        return self._judge(worst, len(pairs), None)

    def by_median(self, pairs: Sequence[Pair]) -> CheckResult:
        """For a figure that varies, taken in turns with its truth."""
        ordered = sorted(pairs, key=self._error)
        middle = ordered[(len(pairs) - 1) // 2 : len(pairs) // 2 + 1]
        interval = median_interval([self._error(pair) for pair in pairs])
        return self._judge(Pair(*map(fmean, zip(*middle, strict=True))), len(pairs), interval)

    def not_measured(self, reason: str) -> CheckResult:
        return self._finding(status="not_measured", reason=reason)

    def unread(self, reason: str) -> CheckResult:
        """For a figure that is missing although the sampler could see the subject."""
        return self._finding(status="failed", reason=f"There was no reading: {reason}.")

    def _error(self, pair: Pair) -> float:
        difference = pair.reading - pair.truth
        return difference / pair.truth if self.error_unit == "share" else difference

    def _allows(self, error: float) -> bool:
        return (abs(error) if self.either_way else error) <= self.limit

    def _judge(
        self, pair: Pair, readings: int, interval: tuple[float, float] | None
    ) -> CheckResult:
        error = self._error(pair)
        status, reason = "ok", None
        if not self._allows(error):
            status, reason = "failed", self.advice
        elif not all(map(self._allows, interval or ())):
            status, reason = "uncertain", _UNCERTAIN
        return self._finding(
            status=status,
            reason=reason,
            error=error,
            interval=interval,
            readings=readings,
            **pair._asdict(),
        )

    def _finding(self, **fields: Any) -> CheckResult:
        stated = {key: it for key, it in vars(self).items() if key in CheckResult.model_fields}
        return CheckResult(**stated, **fields)


def median_interval(values: Sequence[float]) -> tuple[float, float] | None:
    """Holds the true median at least 95 times in 100, whatever the distribution."""
    if len(values) < FEWEST_FOR_AN_INTERVAL:
        return None
    from scipy.stats import quantile_test

    low, high = quantile_test(values).confidence_interval()
    return float(low), float(high)


TIMING_BIAS = Criterion("timing_bias", "Timing bias", "seconds", 0.0002, _BUSY, "seconds")
STEADY_DAEMON = Criterion("steady_daemon", "Peak memory, steady daemon", "bytes", 0.02, _MISCOUNTED)
FORKED_WORKERS = Criterion(
    "forked_workers", "Peak memory, forked workers", "bytes", 0.02, _MISCOUNTED
)
DAEMON_SPIKE = Criterion(
    "daemon_spike", "Peak memory, spike in a daemon", "bytes", 0.02, _MISCOUNTED
)
CALL_SPIKE = Criterion("call_spike", "Peak memory, spike in a call", "bytes", 0.02, _MISCOUNTED)
CPU_SECONDS = Criterion("cpu_seconds", "CPU time", "seconds", 0.02, _MISCOUNTED)
GPU_MEMORY = Criterion(
    "gpu_memory",
    "GPU memory",
    "bytes",
    0.02,
    "Another user of the card is the usual cause: look in `nvidia-smi`.",
)
SAMPLING_CPU = Criterion(
    "sampling_cpu",
    "Sampling cost, to the host",
    "cores",
    0.02,
    "Leave the controller a core: set container.cpus below the number that the host has.",
    "cores",
    either_way=False,
)
SAMPLING_SLOWDOWN = Criterion(
    "sampling_slowdown", "Sampling cost, to a subject", "seconds", 0.01, _BUSY, either_way=False
)
NOISE = Criterion(
    "noise",
    "Noise between equal arms",
    "seconds",
    0.05,
    f"A difference in time of this size means nothing here. {_BUSY}",
)
