"""What a PID that NVML lists means in this process's PID namespace."""

import os
from pathlib import Path

import psutil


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
