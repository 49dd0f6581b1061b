"""Version 2, from files in the kernel's format. The sandbox tests read this host's real cgroups."""

import pytest

from trufflebench.record.samples import CgroupMemory
from trufflebench.telemetry.processes import Cgroup


@pytest.fixture
def unified(tmp_path):
    files = {
        "cgroup.controllers": "cpu memory pids\n",
        "cgroup.procs": "40\n41\n",
        "cpu.stat": "usage_usec 2500000\nuser_usec 2000000\nsystem_usec 500000\n",
        "memory.peak": "9000\n",
        "memory.stat": "anon 4096\nfile 2048\nanon_thp 0\nfile_mapped 1\n",
        "memory.events": "low 0\nhigh 0\nmax 7\noom 2\noom_kill 1\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def test_version_2_is_read_in_its_own_units(unified):
    cgroup = Cgroup.holding_only(unified, 40)
    assert cgroup.cpu_seconds() == 2.5
    assert cgroup.memory() == CgroupMemory(
        peak_bytes=9000, anonymous_bytes=4096, file_bytes=2048, oom_kills=1
    )


def test_a_kernel_without_a_peak_gives_none(unified):
    (unified / "memory.peak").unlink()
    assert Cgroup.holding_only(unified, 40).memory().peak_bytes is None


def test_a_shared_or_absent_cgroup_is_not_used(unified):
    assert Cgroup.holding_only(unified, 39) is None
    assert Cgroup.holding_only(unified / "absent", 40) is None
    (unified / "cgroup.procs").write_text("40\n41\n42\n")
    assert Cgroup.holding_only(unified, 40) is None
