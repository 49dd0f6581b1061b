"""A container's cgroup, in version 1 or 2."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from trufflebench.record.samples import CgroupMemory


@dataclass(frozen=True)
class Cgroup:
    root: Path
    unified: bool

    @classmethod
    def holding_only(cls, root: Path, init_pid: int) -> Self | None:
        """The cgroup at `root`, if it holds that process and one more, which is then the probe.

        Any other is shared, and strangers would be counted too.
        """
        cgroup = cls(root, unified=(root / "cgroup.controllers").exists())
        try:
            pids = cgroup.pids()
        except OSError:
            return None
        return cgroup if init_pid in pids and len(pids) == 2 else None

    def pids(self) -> set[int]:
        listing = "cgroup.procs" if self.unified else "memory/cgroup.procs"
        return set(map(int, read_kernel_file(f"{self.root}/{listing}").split()))

    def cpu_seconds(self) -> float | None:
        if self.unified:
            microseconds = self._table("cpu.stat").get("usage_usec")
            return None if microseconds is None else microseconds / 1e6
        nanoseconds = self._number("cpuacct/cpuacct.usage")
        return None if nanoseconds is None else nanoseconds / 1e9

    def memory(self) -> CgroupMemory:
        if self.unified:
            usage = self._table("memory.stat")
            return CgroupMemory(
                peak_bytes=self._number("memory.peak"),  # from Linux 5.19
                anonymous_bytes=usage.get("anon"),
                file_bytes=usage.get("file"),
                oom_kills=self.oom_kills(),
            )
        usage = self._table("memory/memory.stat")
        return CgroupMemory(
            peak_bytes=self._number("memory/memory.max_usage_in_bytes"),
            anonymous_bytes=usage.get("total_rss"),
            file_bytes=usage.get("total_cache"),
            oom_kills=self.oom_kills(),
        )

    def oom_kills(self) -> int | None:
        counters = "memory.events" if self.unified else "memory/memory.oom_control"
        return self._table(counters).get("oom_kill")

    def _number(self, name: str) -> int | None:
        words = self._words(name)
        return int(words[0]) if words else None

    def _table(self, name: str) -> dict[str, int]:
        words = self._words(name)
        return dict(zip(words[::2], map(int, words[1::2]), strict=True))

    def _words(self, name: str) -> list[str]:
        try:
            return read_kernel_file(f"{self.root}/{name}").decode().split()
        except OSError:
            return []


def read_kernel_file(path: str) -> bytes:
    """Without Python's file objects, since the sampler reads many ten times a second."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        content = b""
        while chunk := os.read(descriptor, 8192):
            content += chunk
        return content
    finally:
        os.close(descriptor)
