"""How many cores a process can use, and how long a CPU quota has held it back."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from trufflebench.telemetry.kernel_files import read_kernel_file, read_table, read_words

_CGROUPS = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Cores:
    usable: float  # the least that its affinity, its cpuset and any quota allow
    _with_quota: tuple[Path, ...]

    def throttled_seconds(self) -> float | None:
        """So far, added up over the cores. None once the cgroup is gone."""
        total = 0.0
        for cgroup in self._with_quota:
            counters = read_table(f"{cgroup}/cpu.stat")
            if "throttled_usec" in counters:
                total += counters["throttled_usec"] / 1e6
            elif "throttled_time" in counters:  # version 1
                total += counters["throttled_time"] / 1e9
            else:
                return None
        return total


def cores_of(pid: int, own_view: Path | None = None, *, is_contained: bool = False) -> Cores | None:
    """`own_view` is a container's /sys/fs/cgroup. None if its quota cannot be seen."""
    try:
        allowed = len(os.sched_getaffinity(pid))  # the kernel keeps this within the cpuset
        lineages = list(_lineages(pid))
    except OSError:
        return None
    if own_view:
        cgroups = [own_view, own_view / "cpu", *(it for line in lineages for it in line[1:])]
    elif is_contained and not any(line[0].exists() for line in lineages):
        return None
    else:
        cgroups = [it for line in lineages for it in line]
    quotas = {it: quota for it in cgroups if (quota := _quota(it))}
    return Cores(min([allowed, *quotas.values()]), tuple(quotas))


def _lineages(pid: int) -> Iterator[list[Path]]:
    """Its cgroup and those above it, whose quotas bind it too, in either version."""
    for line in os.fsdecode(read_kernel_file(f"/proc/{pid}/cgroup")).splitlines():
        _, controllers, written = line.split(":", 2)
        path = PurePosixPath(written.lstrip("/"))
        # A path that climbs lies outside our cgroup namespace.
        if ".." not in path.parts and (not controllers or "cpu" in controllers.split(",")):
            mount = _CGROUPS / "cpu" if controllers else _CGROUPS
            if controllers or (mount / "cgroup.controllers").exists():
                yield [mount / it for it in (path, *path.parents)]


def _quota(cgroup: Path) -> float | None:
    words = read_words(f"{cgroup}/cpu.max") or [
        *read_words(f"{cgroup}/cpu.cfs_quota_us"),
        *read_words(f"{cgroup}/cpu.cfs_period_us"),
    ]
    # No quota is "max" in version 2, and -1 in version 1.
    return int(words[0]) / int(words[1]) if len(words) == 2 and words[0].isdecimal() else None
