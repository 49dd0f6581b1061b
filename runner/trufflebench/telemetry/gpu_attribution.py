"""Decides how much of a card's memory is the subject's. docs/metrics.md gives the rule."""

import os
from collections.abc import Mapping, Set
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

import psutil

from trufflebench.record.gpu import GpuMemorySource, GpuProcess

# Meant to lie above the drift of an idle card, and below the cost of a CUDA context.
NOISE_BYTES = 64 * 2**20

NOBODY = "NVML lists no process on the card"

HeldByPid = Mapping[int, int | None]  # NVML's listing: each PID's bytes, where the driver says


@dataclass(frozen=True)
class SubjectMemory:
    held_bytes: int | None = None
    source: GpuMemorySource | None = None
    why_unknown: str | None = None


class _Owner(Enum):
    SUBJECT = auto()
    OTHER = auto()
    EITHER = auto()  # the PID is the subject's in its container, and another program's here
    HIDDEN = auto()


class Attribution:
    """Follows the processes on one card through one pass, starting from the idle card."""

    def __init__(self, idle_bytes: int | None, idle_listing: HeldByPid | None) -> None:
        self._idle_bytes = idle_bytes
        self._idle_listing = idle_listing or {}
        self._listing = self._idle_listing
        # An owner is remembered while NVML lists its PID, which can be after the process ended.
        self._owners = dict.fromkeys(self._listing, _Owner.OTHER)
        self._names = {pid: visible_name(pid) for pid in self._listing}
        self._predating = set(self._listing)  # there before the sandbox, whatever their numbers
        self._pids_are_ours = any(self._names[pid] and held for pid, held in self._listing.items())

    def others(self) -> list[GpuProcess]:
        """The processes of the latest listing that are known not to be the subject's."""
        return [
            GpuProcess(pid=pid, name=self._names[pid], memory_bytes=held)
            for pid, held in sorted(self._held_by(_Owner.OTHER).items())
        ]

    def subject_memory(
        self, device_bytes: int | None, listing: HeldByPid | None, subject_pids: Set[int] | None
    ) -> SubjectMemory:
        if listing is not None:
            self._follow(listing, subject_pids)
        elif self._pids_are_ours or self._listing:
            return SubjectMemory(why_unknown="NVML failed to list the card's processes")
        own = self._held_by(_Owner.SUBJECT).values()
        if own and all(own):
            return SubjectMemory(sum(held for held in own if held), "process")
        if either := self._held_by(_Owner.EITHER):
            return SubjectMemory(
                why_unknown=f"PID {min(either)} could be the subject's, in its container, "
                "or another program's on the host"
            )
        if own or subject_pids is None or not self._pids_are_ours:
            return self._rise_over_idle(device_bytes)
        if not self._listing:
            return SubjectMemory(why_unknown=NOBODY)
        return SubjectMemory(0, "process")

    def left_over(self, device_bytes: int | None, listing: HeldByPid | None) -> SubjectMemory:
        """The memory over idle that no known process holds, once the subject has stopped."""
        if listing is not None:
            self._follow(listing, None)
        return self._rise_over_idle(device_bytes)

    def _follow(self, listing: HeldByPid, subject_pids: Set[int] | None) -> None:
        self._listing = listing
        self._predating &= listing.keys()
        self._names = {
            pid: self._names[pid] if pid in self._names else visible_name(pid) for pid in listing
        }
        self._owners = {pid: self._owner(pid, subject_pids) for pid in listing}
        self._pids_are_ours |= any(
            held and (self._owners[pid] is _Owner.SUBJECT or self._is_visible_other(pid))
            for pid, held in listing.items()
        )

    def _owner(self, pid: int, subject_pids: Set[int] | None) -> _Owner:
        if pid in self._predating:
            return _Owner.OTHER
        if subject_pids is not None and pid in subject_pids:
            return _Owner.SUBJECT
        if (known := self._owners.get(pid, _Owner.HIDDEN)) is not _Owner.HIDDEN:
            return known
        if subject_pids is None:
            return _Owner.HIDDEN
        if any(pid in inner_pids(subject_pid) for subject_pid in subject_pids):
            return _Owner.EITHER if self._names[pid] else _Owner.SUBJECT
        return _Owner.OTHER if self._names[pid] or self._pids_are_ours else _Owner.HIDDEN

    def _is_visible_other(self, pid: int) -> bool:
        return self._owners[pid] is _Owner.OTHER and self._names[pid] is not None

    def _held_by(self, owner: _Owner) -> HeldByPid:
        return {pid: held for pid, held in self._listing.items() if self._owners[pid] is owner}

    def _rise_over_idle(self, device_bytes: int | None) -> SubjectMemory:
        hidden = "per-process memory is hidden"
        if device_bytes is None or self._idle_bytes is None:
            missing = "device memory" if device_bytes is None else "the idle card's memory"
            return SubjectMemory(why_unknown=f"{hidden}, and {missing} is unknown")
        others = self._held_by(_Owner.OTHER)
        if _unmeasured(others) != _unmeasured(self._idle_listing):
            return SubjectMemory(why_unknown=f"{hidden}, and another process came or went")
        rise = device_bytes - self._idle_bytes - (_total(others) - _total(self._idle_listing))
        if rise < -NOISE_BYTES:
            return SubjectMemory(why_unknown=f"{hidden}, and device memory fell below idle")
        return SubjectMemory(max(rise, 0), "device_over_idle")


def _total(listing: HeldByPid) -> int:
    return sum(held for held in listing.values() if held is not None)


def _unmeasured(listing: HeldByPid) -> set[int]:
    return {pid for pid, held in listing.items() if held is None}


def visible_name(pid: int) -> str | None:
    """The name of the program with this PID, or None if no program here has it."""
    if pid <= 0:
        return None
    try:
        process = psutil.Process(pid)
        # Kernel threads have no command line, and hold the low numbers that container PIDs have.
        return process.name() if process.cmdline() else None
    except psutil.Error:
        return "another user's program" if _belongs_to_another_user(pid) else None


def inner_pids(pid: int) -> list[int]:
    """The PIDs that this process has inside its containers."""
    try:
        status = Path(f"/proc/{pid}/status").read_bytes()
    except OSError:
        return []
    for line in status.splitlines():
        if line.startswith(b"NSpid:"):
            _label, _ours, *inner = line.split()
            return [int(number) for number in inner]
    return []


def _belongs_to_another_user(pid: int) -> bool:
    """Signal 0 sends nothing, and finds even the processes that `hidepid` keeps out of /proc."""
    try:
        os.kill(pid, 0)
    except (OSError, OverflowError) as error:
        return isinstance(error, PermissionError)
    return False
