"""What `trufflebench selftest --json` prints. docs/selftest.md describes it."""

from typing import Literal

from pydantic import computed_field

from trufflebench.record.events import Record, SandboxKind
from trufflebench.record.run import HostRecord

Unit = Literal["seconds", "bytes", "cores"]
ErrorUnit = Literal["seconds", "cores", "share"]  # `share`: of the truth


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
