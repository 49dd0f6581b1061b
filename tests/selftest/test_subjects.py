"""The real subjects, probe, sampler and grader: as they are, and with one part made to lie."""

import shutil
import time
from bisect import bisect
from contextlib import contextmanager
from dataclasses import replace

import pynvml
import pytest

from tests.doubles.libcuda import build_libcuda
from tests.doubles.nvml import MIB, FakeNvml
from trufflebench.sandbox.connection import Connection
from trufflebench.support.errors import ArmError
from trufflebench.telemetry import processes, sampler
from trufflebench.tools.selftest import measurements
from trufflebench.tools.selftest.sandboxes import SandboxFactory

SIZE = 48 * MIB
# Notes each allocation in a file, for the fake NVML to report.
DRIVER = """
#include <stdio.h>
#include <unistd.h>
int cuMemAlloc_v2(void *address, size_t size) {
    FILE *held = fopen(HELD, "w");
    fprintf(held, "%d %zu", getpid(), size);
    return fclose(held);
}
int cuCtxSetCurrent() { return 0; }
int cuDevicePrimaryCtxRetain() { return 0; } int cuMemsetD8_v2() { return 0; }
int cuCtxSynchronize() { return access(HELD ".full", F_OK) ? 0 : 2; }
"""


@pytest.fixture(autouse=True)
def _hurry(monkeypatch, tmp_path):
    monkeypatch.setenv("TRUFFLEBENCH_LOCKS", str(tmp_path))
    monkeypatch.setattr(measurements, "_STEADY_SECONDS", 0)


@pytest.fixture(scope="module")
def subjects():
    with SandboxFactory(None).start() as subjects:
        yield subjects


def falsify_calls(monkeypatch, change):
    run = Connection.run

    def lying(*arguments, **options):
        return [it.model_copy(update=change(it)) for it in run(*arguments, **options)]

    monkeypatch.setattr(Connection, "run", lying)


def falsify_memory(monkeypatch, change):
    read = processes._read_memory
    monkeypatch.setattr(processes, "_read_memory", lambda pid: (it := read(pid)) and change(it))


def test_a_steady_daemon_reads_true(sandbox_kind, request):
    client = request.getfixturevalue("engine") if sandbox_kind == "docker" else None
    with SandboxFactory(client).start() as subjects:
        finding = measurements.steady_daemon(subjects, 2 * SIZE)
    assert finding.status == "ok"
    assert 2 * SIZE < finding.truth < 2 * SIZE + 30 * MIB


def test_forked_workers_read_true(sandbox_kind, request):
    client = request.getfixturevalue("engine") if sandbox_kind == "docker" else None
    with SandboxFactory(client).start() as subjects:
        finding = measurements.forked_workers(subjects)
    assert finding.status == "ok"
    assert 250 * MIB < finding.truth < 280 * MIB  # with each worker's copy of a sixteenth


def test_a_daemon_that_is_overcounted_or_missed_fails(subjects, monkeypatch):
    falsify_memory(monkeypatch, lambda it: it._replace(rss=it.rss + 4 * MIB))
    assert measurements.steady_daemon(subjects, SIZE).status == "failed"
    falsify_memory(monkeypatch, lambda it: None)
    missed = measurements.steady_daemon(subjects, SIZE)
    assert (missed.status, missed.error) == ("failed", None)


@pytest.mark.parametrize("check", [measurements.daemon_spike, measurements.call_spike])
def test_a_spike_between_samples_is_caught_only_by_its_high_water_mark(
    subjects, monkeypatch, check
):
    monkeypatch.setattr(sampler, "INTERVAL_SECONDS", 600)
    # Not by its status: at this size, the kernel's lag on a host with many cores is over 2%.
    assert abs(check(subjects, SIZE, times=1).error) < 0.2
    falsify_memory(monkeypatch, lambda it: it._replace(high_water_mark=it.rss))
    falsify_calls(monkeypatch, lambda it: {"max_rss_bytes": MIB})
    missed = check(subjects, SIZE, times=1)
    assert (missed.status, missed.error < -0.5) == ("failed", True)


def test_cpu_time_that_leaves_out_the_daemon_fails(subjects, monkeypatch):
    monkeypatch.setattr(subjects.sandbox.processes, "pids", set)
    finding = measurements.cpu_seconds(subjects, 0.15)
    assert finding.truth >= 0.3
    assert (finding.status, finding.error < -0.2) == ("failed", True)


def test_a_probe_with_a_wrong_clock_fails(subjects, monkeypatch):
    falsify_calls(monkeypatch, lambda it: {"elapsed_ns": 19_000_000})
    finding = measurements.timing_bias(subjects, turns=1, runs=1)
    assert (finding.status, finding.reading) == ("failed", 0.019)


def test_the_stopwatchs_children_get_the_same_environment_as_the_probes(subjects):
    *timed, _ = subjects.run(subjects.argv("stopwatch", 1, "/usr/bin/env")).stdout.splitlines()
    assert timed == subjects.run(["/usr/bin/env"]).stdout.splitlines()


def test_arms_that_differ_fail(monkeypatch):
    times = iter([100, 120])
    falsify_calls(monkeypatch, lambda it: {"elapsed_ns": next(times)})
    finding = measurements.noise(SandboxFactory(None), rounds=1, calls=1)
    assert (finding.status, finding.error) == ("failed", pytest.approx(0.2))


def test_the_cost_of_sampling_is_the_controllers_cpu_time_over_the_window(subjects, monkeypatch):
    monkeypatch.setattr(measurements.time, "process_time", iter([5, 5.001]).__next__)
    finding = measurements.sampling_cpu(subjects, 0.01)
    assert (finding.status, finding.error) == ("failed", pytest.approx(0.1))


def test_a_subject_that_is_slower_while_sampled_fails(subjects, monkeypatch):
    monkeypatch.setattr(measurements, "_WINDOW_SECONDS", 0.01)
    edges, measuring = [], subjects.measuring

    @contextmanager
    def noting_edges():
        with measuring():
            edges.append(time.monotonic())
            yield
            edges.append(time.monotonic())

    def slower_while_sampled(ends, began):
        assert ends[0] < began < ends[-1]
        return 1.02 if bisect(edges, began) % 2 else 1

    monkeypatch.setattr(subjects, "measuring", noting_edges)
    monkeypatch.setattr(measurements, "seconds_a_step", slower_while_sampled)
    finding = measurements.sampling_slowdown(subjects, turns=2)
    assert (finding.status, finding.error) == ("failed", pytest.approx(0.02))


def test_processes_out_of_sight_are_not_measured(subjects, monkeypatch):
    monkeypatch.setattr(subjects, "sandbox", replace(subjects.sandbox, processes=None))
    for finding in (
        measurements.steady_daemon(subjects, MIB),
        measurements.sampling_cpu(subjects),
        measurements.sampling_slowdown(subjects),
    ):
        assert (finding.status, finding.reason) == ("not_measured", sampler.INVISIBLE)


def test_a_subject_that_fails_says_why(subjects):
    with pytest.raises(ArmError, match=r"hold failed: .*Cannot allocate memory"):
        subjects.detach("hold", 1 << 60).truth()


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    held = tmp_path_factory.mktemp("cuda") / "held"
    shutil.copy(build_libcuda(more_source=f'#define HELD "{held}"{DRIVER}'), held.parent)
    return held


@pytest.mark.parametrize(
    ("factor", "full", "status", "error"),
    [(1, False, "ok", 0), (1.5, False, "failed", 0.5), (1, True, "not_measured", None)],
)
def test_a_known_allocation_on_a_card(driver, monkeypatch, factor, full, status, error):
    def holdings(uuid):
        pid, size = map(int, driver.read_text().split())
        alive = processes._read_stat(pid)
        return {pid: 300 * MIB + int(size * factor)} if alive else {}

    driver.write_text("0 0")
    driver.with_suffix(".full").unlink(missing_ok=True)
    if full:
        driver.with_suffix(".full").touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", str(driver.parent))
    FakeNvml(holdings=holdings).install(monkeypatch)
    finding = measurements.gpu_memory(SandboxFactory(None))
    assert (finding.status, finding.error) == (status, error)
    assert full == ("CUresult 2" in (finding.reason or ""))


def test_without_a_card_the_reason_is_given(monkeypatch):
    FakeNvml(errors={"nvmlInit": pynvml.NVML_ERROR_DRIVER_NOT_LOADED}).install(monkeypatch)
    finding = measurements.gpu_memory(SandboxFactory(None))
    assert finding.status == "not_measured"
    assert "driver is not loaded" in finding.reason
