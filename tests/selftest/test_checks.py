"""Each judgement, given a right reading and a wrong one."""

import json

import pytest
from typer.testing import CliRunner

from trufflebench.cli.app import make_app
from trufflebench.support.errors import ArmError, InputError
from trufflebench.tools.selftest import checks, controller
from trufflebench.tools.selftest.checks import Pair, median_interval
from trufflebench.tools.selftest.measurements import paired, seconds_a_step


@pytest.mark.parametrize(
    ("check", "truth", "right", "wrong"),
    [
        (checks.TIMING_BIAS, 0.021, (0.02119, 0.02081), (0.02121, 0.02079)),
        (checks.STEADY_DAEMON, 1000, (1019, 981), (1021, 979)),
        (checks.DAEMON_SPIKE, 1000, (1019, 981), (1021, 979)),
        (checks.CALL_SPIKE, 1000, (1019, 981), (1021, 979)),
        (checks.CPU_SECONDS, 3, (3.05, 2.95), (3.07, 2.93)),
        (checks.GPU_MEMORY, 1000, (1019, 981), (1021, 979)),
        (checks.SAMPLING_CPU, 0, (0.019,), (0.021,)),
        (checks.SAMPLING_SLOWDOWN, 1, (1.009, 0.9), (1.011,)),
        (checks.NOISE, 1, (1.049, 0.951), (1.051, 0.949)),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_a_reading_just_past_its_limit_fails(check, truth, right, wrong):
    for judge in (check.by_worst, check.by_median):
        assert {judge([Pair(truth, it)]).status for it in right} == {"ok"}
        assert {judge([Pair(truth, it)]).status for it in wrong} == {"failed"}


def test_one_missed_spike_fails_and_is_the_one_shown():
    finding = checks.DAEMON_SPIKE.by_worst([Pair(100, 101), Pair(100, 7), Pair(100, 100)])
    assert (finding.status, finding.reading, finding.error) == ("failed", 7, -0.93)


def test_a_small_error_among_wild_readings_is_not_called_ok():
    steady = checks.NOISE.by_median([Pair(100, it) for it in (99, 100, 101, 103, 102, 104)])
    wild = checks.NOISE.by_median([Pair(100, it) for it in (70, 100, 101, 130, 102, 104)])
    assert (steady.status, steady.error, steady.interval) == ("ok", 0.015, (-0.01, 0.04))
    assert (wild.status, wild.error, wild.interval) == ("uncertain", 0.015, (-0.3, 0.3))


def test_the_interval_is_that_of_the_sign_test():
    assert median_interval(range(1, 6)) is None
    assert median_interval(range(1, 21)) == (6, 15)


def test_the_two_sides_take_turns_at_going_first():
    clock = iter(range(10))
    assert paired(clock.__next__, lambda: -next(clock), 3) == [(0, -1), (3, -2), (4, -5)]


def test_a_stall_counts_against_the_window_that_it_fell_in():
    ends = [step / 1000 for step in range(1000) if not 450 < step < 550]
    assert seconds_a_step(ends, 0.1) == pytest.approx(0.001)
    assert seconds_a_step(ends, 0.3) == pytest.approx(0.25 / 151, rel=0.01)


@pytest.fixture
def selftest(monkeypatch, tmp_path):
    def run(findings, *options):
        monkeypatch.setenv("TRUFFLEBENCH_LOCKS", str(tmp_path))
        monkeypatch.setattr(controller, "_findings", lambda factory: findings())
        return CliRunner().invoke(make_app(), ["selftest", "--sandbox", "local", *options])

    return run


@pytest.mark.parametrize(("read", "code", "shown"), [(404, 0, "+1.00%"), (300, 1, "-25.00%")])
def test_the_command_prints_error_and_limit_and_exits_by_them(selftest, read, code, shown):
    findings = [
        checks.STEADY_DAEMON.by_worst([Pair(400 << 20, read << 20)]),
        checks.GPU_MEMORY.not_measured("[there] is no card"),
    ]
    table, data = selftest(findings.copy), selftest(findings.copy, "--json")
    assert (table.exit_code, data.exit_code) == (code, code)
    row = f"400.0 MiB {read}.0 MiB {shown} - 2.00% {'FAILED' if code else 'ok'}"
    assert row in " ".join(table.stdout.split())
    assert "GPU memory: not measured. [there] is no card" in table.stdout
    record = json.loads(data.stdout)
    assert record["passed"] == (not code)
    assert [it["error"] for it in record["findings"]] == [(read - 400) / 400, None]


def test_a_sandbox_that_cannot_start_is_an_unfit_host(selftest):
    def fail():
        raise ArmError("the container could not start")

    error = selftest(fail).exception
    assert isinstance(error, InputError)
    assert "the container could not start" in str(error)
