"""A selftest: every check in order."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version

from trufflebench.builds.engine import connect
from trufflebench.execution.host import describe_host
from trufflebench.record.events import SandboxKind
from trufflebench.support import progress
from trufflebench.support.errors import ArmError, InputError
from trufflebench.telemetry.presence import present
from trufflebench.tools.selftest import checks, measurements
from trufflebench.tools.selftest.checks import CheckResult, Criterion, Selftest
from trufflebench.tools.selftest.sandboxes import SandboxFactory


def run_selftest(sandbox: SandboxKind) -> Selftest:
    client = connect() if sandbox == "docker" else None
    with present("the selftest") as presence:
        at_start = presence.others()
        try:
            findings = _findings(SandboxFactory(client))
        except ArmError as error:
            raise InputError(
                f"the selftest could not run: {error}. `trufflebench doctor` may tell why."
            ) from error
        other_runs = sorted({*at_start, *presence.others()})
    return Selftest(
        trufflebench=version("trufflebench"),
        sandbox=sandbox,
        host=describe_host(client, None),
        other_runs=other_runs,
        findings=findings,
    )


def _findings(factory: SandboxFactory) -> list[CheckResult]:
    with factory.start() as subjects:
        steps: dict[Criterion, Callable[[], CheckResult]] = {
            checks.TIMING_BIAS: partial(measurements.timing_bias, subjects),
            checks.STEADY_DAEMON: partial(measurements.steady_daemon, subjects),
            checks.FORKED_WORKERS: partial(measurements.forked_workers, subjects),
            checks.DAEMON_SPIKE: partial(measurements.daemon_spike, subjects),
            checks.CALL_SPIKE: partial(measurements.call_spike, subjects),
            checks.CPU_SECONDS: partial(measurements.cpu_seconds, subjects),
            checks.GPU_MEMORY: partial(measurements.gpu_memory, factory),
            checks.SAMPLING_CPU: partial(measurements.sampling_cpu, subjects),
            checks.SAMPLING_SLOWDOWN: partial(measurements.sampling_slowdown, subjects),
            checks.NOISE: partial(measurements.noise, factory),
        }
        findings = []
        for check, measure in steps.items():
            with progress.step(check.title):
                findings.append(measure())
        return findings
