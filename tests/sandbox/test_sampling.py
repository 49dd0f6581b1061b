"""Memory and CPU of real processes whose truth is known, in both sandboxes."""

import pytest

from tests.sandbox.commands import daemon, python, shell, wait_for
from trufflebench.record.journal import Journal, read_samples
from trufflebench.telemetry.resources import summarize_resources
from trufflebench.telemetry.sampler import Sampler

MIB = 1 << 20
BURN = "import time\nwhile time.process_time() < 0.5: pass"


@pytest.fixture
def sampler(sandbox, tmp_path):
    return Sampler(Journal(tmp_path / "arm"), sandbox.processes)


def phases(tmp_path):
    return summarize_resources(read_samples(tmp_path / "arm"), {}, arm_is_ok=True)[0].phases


def test_a_detached_daemon_reads_as_what_it_holds_and_its_interpreter(sandbox, sampler, tmp_path):
    daemon(sandbox, "")
    with sampler.phase("warmup"):
        pass
    sandbox.end_all()
    daemon(sandbox, "held = b'x' * (400 << 20)")
    with sampler.phase("measure"):
        pass
    interpreter, holding = phases(tmp_path).values()
    assert interpreter.peak_rss_bytes < 20 * MIB
    assert holding.peak_rss_bytes == pytest.approx(400 * MIB + interpreter.peak_rss_bytes, rel=0.01)
    assert 400 * MIB < holding.pss_bytes <= holding.peak_rss_bytes
    if sandbox.record.kind == "docker":
        assert holding.cgroup_peak_bytes > holding.cgroup_anonymous_bytes > 400 * MIB
    else:
        assert holding.cgroup_peak_bytes is None
        assert holding.unknown == {"cgroup_peak_bytes": "the sandbox has no cgroup of its own"}


def test_two_daemons_add_up(sandbox, sampler, tmp_path):
    daemon(sandbox, "held = b'x' * (100 << 20)")
    daemon(sandbox, "held = b'x' * (100 << 20)")
    with sampler.phase("measure"):
        pass
    measured = phases(tmp_path)["measure"]
    assert 200 * MIB < measured.peak_rss_bytes < 240 * MIB
    assert measured.peak_rss_source == "sampled_total_rss"
    assert 200 * MIB < measured.peak_memory_bytes < measured.peak_rss_bytes  # one interpreter


def test_a_spike_counts_in_its_own_phase_although_no_sample_saw_it(
    sandbox, sampler, tmp_path, monkeypatch
):
    monkeypatch.setattr("trufflebench.telemetry.sampler.INTERVAL_SECONDS", 600)
    with sampler.phase("warmup"):
        daemon(sandbox, "len(b'x' * (200 << 20))")
    with sampler.phase("measure"):
        pass
    warmup, measure = phases(tmp_path).values()
    assert 200 * MIB < warmup.peak_rss_bytes < 220 * MIB
    assert warmup.peak_rss_source == "process_high_water_mark"
    assert measure.peak_rss_bytes < 20 * MIB


def test_a_daemon_that_spawns_tools_is_not_counted_twice(sandbox):
    spawning = "import subprocess\nwhile True: subprocess.run('/bin/true')"
    daemon(sandbox, "held = b'x' * (100 << 20)", then=spawning)
    processes = sandbox.processes
    totals = [
        sum(memory.rss for memory in processes.memory(processes.pids()).values())
        for _ in range(500)
    ]
    assert 100 * MIB < max(totals) < 130 * MIB


def test_a_daemon_made_by_fork_alone_is_counted(sandbox):
    python(
        sandbox, "import os, time\nif not os.fork():\n held = b'x' * (100 << 20)\n time.sleep(600)"
    )
    processes = sandbox.processes
    wait_for(lambda: sum(it.rss for it in processes.memory(processes.pids()).values()) > 100 * MIB)


def test_an_empty_sandbox_has_no_peak_rather_than_the_probes(sampler, tmp_path):
    with sampler.phase("measure"):
        pass
    measured = phases(tmp_path)["measure"]
    assert measured.peak_rss_bytes is None
    assert "no process" in measured.unknown["peak_rss_bytes"]


def test_cpu_covers_calls_and_daemons_that_have_ended_and_skips_a_pause(sandbox, sampler, tmp_path):
    with sampler.phase("measure"):
        python(sandbox, BURN)
        with sampler.phase(None):
            python(sandbox, BURN)
        shell(sandbox, f"{sandbox.python} -IS -c '{BURN}' &")
        wait_for(lambda: not sandbox.processes.pids())
    measured = phases(tmp_path)["measure"]
    assert measured.cpu_seconds == pytest.approx(1.0, abs=0.15)  # work done, whatever the load
    assert measured.cpu_source == ("cgroup" if sandbox.record.kind == "docker" else "processes")


def test_processes_that_cannot_be_seen_give_nulls_with_the_reason(tmp_path):
    with Sampler(Journal(tmp_path / "arm"), None).phase("measure"):
        pass
    # A call's own peak would be far below that of the daemons, so it must not stand in.
    resources, _ = summarize_resources(
        read_samples(tmp_path / "arm"), {"measure": 30 * MIB}, arm_is_ok=True
    )
    assert (resources.peak_rss_bytes, resources.cpu_seconds) == (None, None)
    assert "cannot be seen" in resources.unknown["peak_rss_bytes"]
