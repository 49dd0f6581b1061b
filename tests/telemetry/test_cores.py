"""Quotas from files in the kernel's formats, and the affinity of a real process."""

import os
import subprocess

import pytest

from trufflebench.telemetry import cores

VERSION_1 = {
    "cpu/cpu.cfs_quota_us": "25000\n",
    "cpu/cpu.cfs_period_us": "100000\n",
    "cpu/cpu.stat": "nr_periods 9\nnr_throttled 4\nthrottled_time 1500000000\n",
}
VERSION_2 = {"cpu.max": "25000 100000\n", "cpu.stat": "usage_usec 7\nthrottled_usec 1500000\n"}


@pytest.fixture
def pinned(monkeypatch, tmp_path):
    monkeypatch.setattr(cores, "_CGROUPS", tmp_path / "host")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        os.sched_setaffinity(child.pid, {min(os.sched_getaffinity(0))})
        yield child.pid


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (VERSION_1, (0.25, 1.5)),
        (VERSION_2, (0.25, 1.5)),
        (VERSION_1 | {"cpu/cpu.cfs_quota_us": "-1\n"}, (1, 0)),
        (VERSION_2 | {"cpu.max": "max 100000\n"}, (1, 0)),
        ({"cpu.max": "400000 100000\n"}, (1, None)),
    ],
)
def test_usable_cores_are_the_least_of_affinity_and_quota(pinned, tmp_path, files, expected):
    write(tmp_path / "container", files)
    found = cores.cores_of(pinned, tmp_path / "container", is_contained=True)
    assert (found.usable, found.throttled_seconds()) == expected


def test_the_quota_of_a_cgroup_above_binds_too(pinned, tmp_path, monkeypatch):
    write(tmp_path / "host", {"cgroup.controllers": "cpu\n", "job/step/cpu.max": "max 100000\n"})
    write(tmp_path / "host/job", VERSION_2)
    monkeypatch.setattr(cores, "read_kernel_file", lambda path: b"0::/job/step\n")
    assert cores.cores_of(pinned).usable == 0.25


def test_a_container_whose_cgroup_is_out_of_sight_is_unknown(pinned):
    assert cores.cores_of(pinned, is_contained=True) is None
