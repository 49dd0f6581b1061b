"""A selftest as one table, with the reasons underneath."""

from collections.abc import Iterator

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from trufflebench.report.presentation import NO_FIGURE
from trufflebench.report.terminal import print_parts
from trufflebench.support.progress import printable
from trufflebench.tools.selftest.checks import CheckResult, ErrorUnit, Selftest, Unit

# For each unit: the factor, the decimals, and what follows the number.
_SPELLINGS: dict[Unit | ErrorUnit, tuple[float, int, str]] = {
    "seconds": (1000, 3, " ms"),
    "bytes": (2**-20, 1, " MiB"),
    "cores": (100, 2, "% of a core"),
    "share": (100, 2, "%"),
}


def spell(value: float | None, unit: Unit | ErrorUnit, sign: str = "") -> str:
    factor, decimals, suffix = _SPELLINGS[unit]
    return NO_FIGURE if value is None else f"{value * factor:{sign},.{decimals}f}{suffix}"


def spell_interval(interval: tuple[float, float] | None, unit: ErrorUnit) -> str:
    return " to ".join(spell(end, unit, "+") for end in interval) if interval else NO_FIGURE


def print_selftest(selftest: Selftest, console: Console) -> None:
    host = selftest.host
    heading = (
        f"{selftest.sandbox} sandbox, {host.usable_cores or host.cpu_count} cores of {host.cpu}"
    )
    table = Table("", box=box.SIMPLE_HEAD, pad_edge=False)
    for column in ("Truth", "Read", "Error", "95% interval", "Limit"):
        table.add_column(column, justify="right")
    table.add_column("")
    for finding in selftest.findings:
        table.add_row(*_row(finding))
    notes = (Text(printable(note)) for note in _notes(selftest))
    print_parts([Text(printable(heading)), table, *notes], console)


def _row(finding: CheckResult) -> list[str]:
    is_cost = finding.unit == "cores"  # it has no true value, so only its error is shown
    return [
        finding.title,
        *(spell(None if is_cost else it, finding.unit) for it in (finding.truth, finding.reading)),
        spell(finding.error, finding.error_unit, "" if is_cost else "+"),
        spell_interval(finding.interval, finding.error_unit),
        spell(finding.limit, finding.error_unit),
        "FAILED" if finding.status == "failed" else _status(finding),
    ]


def _status(finding: CheckResult) -> str:
    return finding.status.replace("_", " ")


def _notes(selftest: Selftest) -> Iterator[str]:
    for finding in selftest.findings:
        if finding.reason:
            yield f"{finding.title}: {_status(finding)}. {finding.reason}"
    for run in selftest.other_runs:
        yield f"Times may be off: {run} shared this host."
