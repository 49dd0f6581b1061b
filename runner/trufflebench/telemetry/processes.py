"""The subject's processes, seen from outside: all that the sandbox holds but the probe."""

import re
import threading
import time
from collections.abc import Set
from contextlib import suppress
from typing import Literal, NamedTuple

import psutil

from trufflebench.telemetry.cgroups import Cgroup
from trufflebench.telemetry.kernel_files import read_kernel_file

_MEMORY_LINES = re.compile(rb"VmSize:\s+(\d+).*?VmHWM:\s+(\d+).*?VmRSS:\s+(\d+)", re.DOTALL)
_FORKED_BUT_NOT_EXECUTED = 0x40  # PF_FORKNOEXEC, among the flags in /proc/PID/stat
_FORK_SETTLES_SECONDS = 0.05  # under one sampling interval
_RESET_HIGH_WATER_MARK = b"5"  # see clear_refs in proc(5)


class Memory(NamedTuple):
    virtual: int
    high_water_mark: int
    rss: int


class SubjectProcesses:
    def __init__(self, probe: int, cgroup: Cgroup | None = None, init: int | None = None) -> None:
        self.cgroup = cgroup
        self._probe = psutil.Process(probe)
        self._harness = {probe, init}
        self._descendants = _Descendants(probe)
        self._first_seen: dict[int, float] = {}
        self._executed: set[int] = set()
        self.cpu_source: Literal["cgroup", "processes"] = (
            "cgroup" if cgroup and cgroup.cpu_seconds() is not None else "processes"
        )

    def pids(self) -> set[int]:
        """Raises OSError once the container is gone."""
        everyone = self.cgroup.pids() if self.cgroup else self._descendants.now()
        return {pid for pid in everyone if pid not in self._harness}

    def memory(self, pids: Set[int]) -> dict[int, Memory]:
        """Leaves out a child that is still its parent's double, between its fork and its exec.

        It would count the whole of a daemon twice, or the probe as the subject.
        """
        now = time.monotonic()
        self._first_seen = {pid: self._first_seen.get(pid, now) for pid in pids}
        settled = {pid for pid in pids if now - self._first_seen[pid] > _FORK_SETTLES_SECONDS}
        self._executed &= pids
        self._executed |= {pid for pid in pids - self._executed if _has_executed(pid)}
        readings = {pid: _read_memory(pid) for pid in self._executed}
        readings |= {pid: _read_fork(pid) for pid in settled - self._executed}
        return {pid: memory for pid, memory in readings.items() if memory}

    def reset_high_water_marks(self) -> set[int]:
        """Gives the processes that refused, whose marks still hold earlier peaks."""
        refused = set()
        for pid in self.pids():
            try:
                with open(f"/proc/{pid}/clear_refs", "wb", buffering=0) as file:
                    file.write(_RESET_HIGH_WATER_MARK)
            except OSError:
                refused.add(pid)
        return refused

    def pss_bytes(self) -> int | None:
        total = 0
        for pid in self.pids():
            try:
                total += psutil.Process(pid).memory_full_info().pss
            except psutil.NoSuchProcess:
                continue
            except psutil.AccessDenied:
                return None
        return total

    def cpu_seconds(self) -> float | None:
        """All that the subject has used so far, in processes that have ended too."""
        try:
            probe = self._probe.cpu_times()
        except psutil.Error:
            return None
        if self.cgroup and self.cpu_source == "cgroup":
            everyone = self.cgroup.cpu_seconds()
            return None if everyone is None else everyone - probe.user - probe.system
        # An ended process's time passes to whoever waited for it, and the probe waits for orphans.
        total = probe.children_user + probe.children_system
        for pid in self.pids():
            with suppress(psutil.NoSuchProcess):
                times = psutil.Process(pid).cpu_times()
                total += times.user + times.system + times.children_user + times.children_system
        return total


class _Descendants:
    """Judges each process once. psutil's `children` would reread them all at every sample.

    A verdict holds for life, since the ancestor adopts the orphans among its descendants.
    """

    def __init__(self, ancestor: int) -> None:
        self._ancestor = ancestor
        self._verdicts: dict[int, bool] = {}
        self._lock = threading.Lock()

    def now(self) -> set[int]:
        with self._lock:
            alive = psutil.pids()
            self._verdicts = {pid: self._verdicts[pid] for pid in alive if pid in self._verdicts}
            found = set()
            for pid in alive:
                with suppress(psutil.Error):  # it, or its parent, has just ended: ask next time
                    if self._descends(pid):
                        found.add(pid)
            return found

    def _descends(self, pid: int) -> bool:
        if pid not in self._verdicts:
            parent = psutil.Process(pid).ppid()
            self._verdicts[pid] = parent == self._ancestor or (
                parent > 1 and self._descends(parent)
            )
        return self._verdicts[pid]


def _has_executed(pid: int) -> bool | None:
    """None for a process that has ended."""
    try:
        flags = int(read_kernel_file(f"/proc/{pid}/stat").rpartition(b")")[2].split()[6])
    except (FileNotFoundError, ProcessLookupError):
        return None
    return not flags & _FORKED_BUT_NOT_EXECUTED


def _read_fork(pid: int) -> Memory | None:
    """The memory of a process made by fork alone, once it has gone its own way."""
    try:
        memory, parents = _read_memory(pid), _read_memory(psutil.Process(pid).ppid())
    except psutil.NoSuchProcess:
        return None
    # Asked again, since an exec between the two readings would let the parent move on.
    return None if memory == parents or _has_executed(pid) is not False else memory


def _read_memory(pid: int) -> Memory | None:
    """Not through psutil, which lacks VmHWM. None for a process that has ended."""
    try:
        lines = _MEMORY_LINES.search(read_kernel_file(f"/proc/{pid}/status"))
    except (FileNotFoundError, ProcessLookupError):
        return None
    return Memory(*(int(kibibytes) * 1024 for kibibytes in lines.groups())) if lines else None
