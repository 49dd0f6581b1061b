"""The subject's processes, seen from outside: all that the sandbox holds but the probe."""

import os
import re
import threading
import time
from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, Self

import psutil

from trufflebench.record.samples import CgroupMemory
from trufflebench.telemetry.cores import cores_of
from trufflebench.telemetry.footprint import Memory
from trufflebench.telemetry.kernel_files import read_kernel_file, read_table, read_words

_MEMORY_LINES = re.compile(
    rb"VmSize:\s+(\d+).*?VmHWM:\s+(\d+).*?VmRSS:\s+(\d+).*?RssAnon:\s+(\d+)", re.DOTALL
)
_FORKED_BUT_NOT_EXECUTED = 0x40  # PF_FORKNOEXEC, among the flags in /proc/PID/stat
_FORK_SETTLES_SECONDS = 0.05  # under one sampling interval
_RESET_HIGH_WATER_MARK = b"5"  # see clear_refs in proc(5)
_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")
_KILL_SECONDS = 2


@dataclass(frozen=True)
class Cgroup:
    """A container's cgroup, in version 1 or 2."""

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
        words = read_words(f"{self.root}/{name}")
        return int(words[0]) if words else None

    def _table(self, name: str) -> dict[str, int]:
        return read_table(f"{self.root}/{name}")


class _Stat(NamedTuple):
    parent: int
    flags: int
    own_ticks: int
    reaped_ticks: int  # of the children that it has waited for


class SubjectProcesses:
    def __init__(self, probe: int, cgroup: Cgroup | None = None, init: int | None = None) -> None:
        self.cgroup = cgroup
        self._probe = psutil.Process(probe)
        self.cores = cores_of(probe, cgroup.root if cgroup else None, is_contained=bool(init))
        self._harness = {probe, init}
        self._init = psutil.Process(init) if init else None
        self._descendants = _Descendants(probe)
        self._first_seen: dict[int, float] = {}
        self._executed: set[int] = set()
        self._forks: set[int] = set()  # those known to have memory of their own
        self.cpu_source: Literal["cgroup", "processes"] = (
            "cgroup" if cgroup and cgroup.cpu_seconds() is not None else "processes"
        )

    def pids(self) -> set[int]:
        """Raises OSError once the container is gone."""
        everyone = self.cgroup.pids() if self.cgroup else self._descendants.now()
        return {pid for pid in everyone if pid not in self._harness}

    def kill_container(self) -> bool:
        """Whether its init has ended, which happens only after all its other processes have."""
        with suppress(psutil.Error):
            if self._init:
                self._init.kill()
                self._init.wait(_KILL_SECONDS)
                return True
        return False

    def memory(self, pids: Set[int]) -> dict[int, Memory]:
        """Leaves out a child that is still a copy of its parent, between its fork and its exec.

        It would count the whole of a daemon twice, or the probe as the subject.
        """
        now = time.monotonic()
        self._first_seen = {pid: self._first_seen.get(pid, now) for pid in pids}
        settled = {pid for pid in pids if now - self._first_seen[pid] > _FORK_SETTLES_SECONDS}
        self._executed &= pids
        self._executed |= {pid for pid in pids - self._executed if _has_executed(pid)}
        readings = {pid: _read_memory(pid) for pid in self._executed}
        forks = {
            pid: _read_memory(pid) if pid in self._forks else _read_fork(pid)
            for pid in settled - self._executed
        }
        self._forks = {pid for pid, memory in forks.items() if memory}
        readings |= {pid: it._replace(is_fork=True) for pid, it in forks.items() if it}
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

    def cpu_seconds(self, pids: Set[int] | None = None) -> float | None:
        """All that the subject has used so far, in processes that have ended too."""
        probe = _read_stat(self._probe.pid)
        if probe is None:
            return None
        if self.cgroup and self.cpu_source == "cgroup":
            everyone = self.cgroup.cpu_seconds()
            return None if everyone is None else everyone - probe.own_ticks / _TICKS_A_SECOND
        # An ended process's time passes to whoever waited for it, and the probe waits for orphans.
        stats = filter(None, map(_read_stat, self.pids() if pids is None else pids))
        ticks = probe.reaped_ticks + sum(it.own_ticks + it.reaped_ticks for it in stats)
        return ticks / _TICKS_A_SECOND


class _Descendants:
    """Judges each process once. psutil's `children` would reread them all at every sample.

    The answer never changes, since the ancestor adopts the orphans among its descendants.
    """

    def __init__(self, ancestor: int) -> None:
        self._ancestor = str(ancestor)
        # By their names in /proc, so that a host's many other processes cost no conversion.
        self._ours: set[str] = set()
        self._others: set[str] = set()
        self._lock = threading.Lock()

    def now(self) -> set[int]:
        with self._lock:
            alive = set(os.listdir("/proc"))
            self._ours &= alive
            self._others &= alive
            for name in alive - self._ours - self._others:
                self._descends(name)
            return set(map(int, self._ours))

    def _descends(self, name: str) -> bool | None:
        """None if it, or its parent, has just ended. It is then asked again next time."""
        if name in self._ours or name in self._others:
            return name in self._ours
        verdict: bool | None = False
        if name.isdecimal() and int(name) > 1:
            with suppress(PermissionError):  # another user's, under hidepid
                stat = _read_stat(int(name))
                parent = str(stat.parent) if stat else None
                verdict = (
                    None if parent is None else parent == self._ancestor or self._descends(parent)
                )
        if verdict is not None:
            (self._ours if verdict else self._others).add(name)
        return verdict


def _read_stat(pid: int) -> _Stat | None:
    """Not through psutil, which lacks the flags. None for a process that has ended."""
    try:
        fields = read_kernel_file(f"/proc/{pid}/stat").rpartition(b")")[2].split(maxsplit=15)
    except (FileNotFoundError, ProcessLookupError):
        return None
    user, system, reaped_user, reaped_system = map(int, fields[11:15])
    return _Stat(int(fields[1]), int(fields[6]), user + system, reaped_user + reaped_system)


def _has_executed(pid: int) -> bool | None:
    """None for a process that has ended."""
    stat = _read_stat(pid)
    return None if stat is None else not stat.flags & _FORKED_BUT_NOT_EXECUTED


def _read_fork(pid: int) -> Memory | None:
    """The memory of a process that forked without exec, once it differs from its parent's."""
    memory, stat = _read_memory(pid), _read_stat(pid)
    if stat is None:
        return None
    parents = _read_memory(stat.parent)
    # Asked again, since an exec between the two readings would let the parent move on.
    return None if memory == parents or _has_executed(pid) is not False else memory


def _read_memory(pid: int) -> Memory | None:
    """Not through psutil, which lacks VmHWM. None for a process that has ended."""
    try:
        lines = _MEMORY_LINES.search(read_kernel_file(f"/proc/{pid}/status"))
    except (FileNotFoundError, ProcessLookupError):
        return None
    if lines is None:
        return None
    virtual, high_water_mark, rss, anonymous = (int(it) * 1024 for it in lines.groups())
    return Memory(virtual, high_water_mark, rss, anonymous)
