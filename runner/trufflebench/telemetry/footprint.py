"""The memory of several processes, with each page that they share counted once.

The kernel's counters are cheap, but blind to sharing. A walk of the page tables sees it, at some
milliseconds a process. So a rare walk finds the sharing, and the counters follow what changes.
A plain sum of PSS would not do: it also shares out libraries with the host's other programs.
"""

import re
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from trufflebench.telemetry.kernel_files import read_kernel_file

CLOSED = "the subject forks, and a process's memory map is closed to the controller"

_WALKING_CORES = 0.002  # the most that walks may take, between a phase's first and last sample
_NOTABLE_BYTES = 1 << 20
_MAPPING = re.compile(
    rb"\n[0-9a-f]+-[0-9a-f]+ \S+ \S+ (\S+ \d+)[^\n]*\n(?:[^\n]*\n)*?Rss: +(\d+) kB\n"
    rb"Pss: +(\d+) kB\n(?:[^\n]*\n)*?Anonymous: +(\d+)"
)


class Memory(NamedTuple):
    """One process's counters, in bytes."""

    virtual: int
    high_water_mark: int
    rss: int
    anonymous: int
    is_fork: bool = False  # it never called exec, so it may share anonymous pages

    @property
    def mapped(self) -> int:
        """Pages of files and of shared memory."""
        return self.rss - self.anonymous


@dataclass
class Pages:
    """What a walk of one process found, in bytes. Files are keyed by device and inode."""

    anonymous_of_others: int = 0  # the part of its anonymous pages that its relatives count
    resident: Counter[bytes] = field(default_factory=Counter)
    proportional: Counter[bytes] = field(default_factory=Counter)


def walk(pid: int) -> Pages:
    pages = Pages()
    for file, *sizes in _MAPPING.findall(b"\n" + read_kernel_file(f"/proc/{pid}/smaps")):
        rss, pss, anonymous = (int(it) * 1024 for it in sizes)
        if anonymous:
            pages.anonymous_of_others += anonymous - pss * anonymous // rss
        if rss > anonymous:
            pages.resident[file] += rss - anonymous
            pages.proportional[file] += max(0, pss - anonymous)
    return pages


class Footprint:
    """Follows the subject through a phase. Pages count as shared until a walk shows otherwise."""

    def __init__(self) -> None:
        self.is_known = True
        self._walked: dict[int, tuple[Memory, Pages]] = {}
        self._inherited: dict[int, int] = {}  # each fork's anonymous bytes when it was first seen
        self._mapped_bytes = 0  # of the walked processes together
        self._next_walk = 0.0
        self._previous: Mapping[int, Memory] = {}
        self._previous_total = 0

    def refresh(self, memory: Mapping[int, Memory], *, at_any_cost: bool) -> bool:
        """Walks the processes, if that could tell something new. Says whether it did."""
        if not at_any_cost:
            if time.monotonic() < self._next_walk:
                return False
            # A short call would be gone before its walk was of use.
            memory = {pid: it for pid, it in memory.items() if pid in self._previous}
        # A lone fork is walked too, or all that it holds would pass for shared.
        has_forks = any(it.is_fork for it in memory.values())
        if (len(memory) < 2 and not has_forks) or all(
            self._is_unchanged(*it) for it in memory.items()
        ):
            return False
        started = time.thread_time()
        self._walked = {}
        for pid, counters in memory.items():
            try:
                self._walked[pid] = counters, walk(pid)
            except (FileNotFoundError, ProcessLookupError):
                continue
            except PermissionError:
                self.is_known &= not has_forks
        self._count_mapped()
        self._next_walk = time.monotonic() + (time.thread_time() - started) / _WALKING_CORES
        return True

    def measure(self, memory: Mapping[int, Memory]) -> tuple[int, int]:
        """The bytes held now, and the most that is known to have been since the last call."""
        self._forget_ended(memory)
        total = max(
            self._anonymous(memory) + self._mapped(memory),
            max((it.rss for it in memory.values()), default=0),
        )
        peak = total
        for pid, now in memory.items():
            before = self._previous.get(pid)
            if before and now.high_water_mark > before.high_water_mark:
                # It peaked between the two samples, while the others held about this much more.
                others = min(total - now.rss, self._previous_total - before.rss)
                peak = max(peak, now.high_water_mark + others)
        self._previous, self._previous_total = memory, total
        return total, peak

    def _is_unchanged(self, pid: int, now: Memory) -> bool:
        """A fork that writes to a shared page gets a copy, which moves no counter."""
        if now.is_fork or pid not in self._walked:
            return False
        return abs(now.mapped - self._walked[pid][0].mapped) < _NOTABLE_BYTES

    def _forget_ended(self, memory: Mapping[int, Memory]) -> None:
        """An exec ends an address space too."""
        ended = [
            pid
            for pid, (then, _) in self._walked.items()
            if pid not in memory or memory[pid].is_fork != then.is_fork
        ]
        for pid in ended:
            del self._walked[pid]
        if ended:
            self._count_mapped()
        self._inherited = {
            pid: self._inherited.get(pid, it.anonymous) for pid, it in memory.items() if it.is_fork
        }

    def _anonymous(self, memory: Mapping[int, Memory]) -> int:
        shared = {}
        if self._inherited:
            walked = {pid: pages.anonymous_of_others for pid, (_, pages) in self._walked.items()}
            shared = self._inherited | walked
        return sum(max(0, it.anonymous - shared.get(pid, 0)) for pid, it in memory.items())

    def _mapped(self, memory: Mapping[int, Memory]) -> int:
        """Newly mapped pages count only after a walk, since another process may have them too."""
        dropped = sum(
            max(0, pages.resident.total() - memory[pid].mapped)
            for pid, (_, pages) in self._walked.items()
        )
        return max([self._mapped_bytes - dropped, *(it.mapped for it in memory.values())])

    def _count_mapped(self) -> None:
        """A file takes at least what one process has of it, and at least the sum of the shares."""
        most: Counter[bytes] = Counter()
        shares: Counter[bytes] = Counter()
        for _, pages in self._walked.values():
            most |= pages.resident
            shares += pages.proportional
        self._mapped_bytes = (most | shares).total()
