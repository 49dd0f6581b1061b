"""The runner's own error and cost, in turns with other tools, and beside its targets."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median

from benchmarks import peers
from benchmarks.peers import Reading, UnavailableError
from trufflebench.builds.engine import connect
from trufflebench.telemetry.card_meter import CardMeter
from trufflebench.telemetry.cards import NoGpuError
from trufflebench.telemetry.presence import claim_cards
from trufflebench.tools.selftest import checks, measurements
from trufflebench.tools.selftest.checks import CheckResult, Pair
from trufflebench.tools.selftest.rendering import spell, spell_interval
from trufflebench.tools.selftest.sandboxes import SandboxFactory, SubjectSandbox

TURNS = int(os.environ.get("OVERHEAD_TURNS", "30"))
RUNS = 7

Peer = Callable[[SubjectSandbox, list[str], int], Reading]
_FLOOR: dict[str, Peer] = {"vfork in C": peers.vfork_loop}
_ANYWHERE: dict[str, Peer] = {"hyperfine": peers.hyperfine, "subprocess.run": peers.subprocess_loop}
_IN_A_CONTAINER = _ANYWHERE | {"docker exec": peers.docker_exec}
_ON_THE_HOST = _ANYWHERE | {"runexec": peers.runexec}
_VERDICTS = {"ok": "met", "uncertain": "met, but not by the whole interval", "failed": "MISSED"}
_SLOW_TO_START = ("docker exec", "runexec")
# Other tools measure one command, so this one lasts until its daemon has told the truth.
_SERVED = 'told=$1; shift; "$@" >"$told" 2>&1 & until [ -s "$told" ]; do sleep 0.1; done'
_CALLED = 'told=$1; shift; exec "$@" >"$told"'


def measure() -> Iterator[str]:
    with (
        SandboxFactory(connect()).start(peers.hyperfine_mounts()) as container,
        SandboxFactory(None).start() as host,
    ):
        yield from _times("in one container", container, _FLOOR | _IN_A_CONTAINER)
        yield from _times("on the host", host, _FLOOR | _ON_THE_HOST)
        yield from _peaks(container, host)
        yield _against_target(measurements.sampling_slowdown(container, 2 * TURNS))
        yield _against_target(measurements.sampling_cpu(container))
        yield f"{_against_target(measurements.sampling_cpu(host))}, in the local sandbox"
        yield _with_a_card(container)


def _times(where: str, subjects: SubjectSandbox, tools: dict[str, Peer]) -> Iterator[str]:
    def by_peer(name: str) -> float:
        return median(
            tools[name](subjects, measurements.NAP, 1 if name in _SLOW_TO_START else RUNS).seconds
        )

    yield f"`sleep 0.02` {where}, in {TURNS} turns:"
    sides = {
        "stopwatch": partial(measurements.nap_by_stopwatch, subjects, RUNS),
        "trufflebench": partial(measurements.nap_by_probe, subjects, RUNS),
    }
    for name in tools:
        try:
            by_peer(name)
            sides[name] = partial(by_peer, name)
        except UnavailableError as error:
            yield f"  {name:<15} not measured: {error}"
    seconds = measurements.in_turns(sides, TURNS)

    def bias(name: str, against: str) -> CheckResult:
        return checks.TIMING_BIAS.by_median(list(map(Pair, seconds[against], seconds[name])))

    floor = next(name for name in (*_FLOOR, "stopwatch") if name in seconds)
    for name, times in sorted(seconds.items(), key=lambda side: median(side[1])):
        error = "the reference" if name == floor else _error(bias(name, floor))
        yield f"  {name:<15} {spell(median(times), 'seconds'):>10}  {error}"
    if "hyperfine" in seconds:
        yield _against_target(bias("trufflebench", "hyperfine"), f" against hyperfine, {where}")


def _peaks(container: SubjectSandbox, host: SubjectSandbox) -> Iterator[str]:
    subjects = {
        measurements.steady_daemon: (_SERVED, "hold", measurements.STEADY_BYTES),
        measurements.forked_workers: (
            _SERVED,
            "share",
            measurements.SHARED_BYTES,
            measurements.WORKERS,
        ),
        measurements.daemon_spike: (_SERVED, "stay", "spike", measurements.SPIKE_BYTES),
        measurements.call_spike: (_CALLED, "spike", measurements.SPIKE_BYTES),
    }
    for ours, (script, *subject) in subjects.items():
        yield _against_target(ours(container))
        for name, tool in _ON_THE_HOST.items():
            told = host.path(f"{ours.__name__} by {name}")
            try:
                peak = tool(host, ["/bin/sh", "-c", script, "sh", told, *host.argv(*subject)], 1)
            except UnavailableError as error:
                yield f"  {name:<15} not measured: {error}"
                continue
            finally:
                host.sandbox.end_all()
            yield f"  {name:<15} {_peak(peak, int(host.run(['/bin/cat', told]).stdout))}"
    yield "`docker exec` reports no memory."


def _peak(reading: Reading, truth: int) -> str:
    if reading.peak_bytes is None:
        return "reports no memory here"
    error = spell(reading.peak_bytes / truth - 1, "share", "+")
    return f"{spell(reading.peak_bytes, 'bytes')} of {spell(truth, 'bytes')}, {error}"


def _with_a_card(subjects: SubjectSandbox) -> str:
    try:
        meter = CardMeter(measurements.first_whole_card())
    except NoGpuError as error:
        return f"Sampling a card as well: not measured. {error}"
    with claim_cards([meter.card]):
        meter.idle()
        return (
            f"With {meter.card.name}: {_error(measurements.sampling_cpu(subjects, meters=[meter]))}"
        )


def _error(finding: CheckResult) -> str:
    error = spell(finding.error, finding.error_unit, "+")
    interval = spell_interval(finding.interval, finding.error_unit)
    return f"{error} (95%: {interval})" if finding.interval else error


def _against_target(finding: CheckResult, detail: str = "") -> str:
    if finding.error is None:
        return f"{finding.title}{detail}: not measured: {finding.reason}"
    sizes = f"{spell(finding.reading, 'bytes')} of {spell(finding.truth, 'bytes')}, "
    return (
        f"{finding.title}{detail}: {sizes if finding.unit == 'bytes' else ''}{_error(finding)}; "
        f"target {spell(finding.limit, finding.error_unit)}: "
        f"{_VERDICTS[finding.status]}"
    )
