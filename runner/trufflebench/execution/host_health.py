"""Findings about a host that can run, but perhaps not as well as it might."""

from dataclasses import dataclass
from typing import Literal

from trufflebench.record.events import SandboxRecord

# `note`: something is absent that nothing selected needs. Only a `failure` would stop a run.
Status = Literal["ok", "note", "warning", "failure"]


@dataclass(frozen=True)
class Finding:
    check: str
    status: Status
    message: str  # what was seen and, if that is a problem, its fix


ROOTLESS_NETWORK = Finding(
    "network",
    "note",
    "the engine is rootless, so a container's loopback may not be this host's, even on the host "
    "network. Builds, a command agent and all of a run under Compose then cannot reach a mirror, "
    "proxy or model at localhost. Give those another address of this host.",
)


def check_cgroups(record: SandboxRecord, sees_processes: bool) -> Finding:
    """An engine drops a memory or process limit that it cannot apply, and refuses a CPU limit."""
    if not sees_processes:
        message = (
            "a container's processes cannot be seen from here, so memory and CPU figures will be "
            "null. Use Docker Engine on this host, not Docker Desktop, and if trufflebench is "
            "itself in a container, give that `--pid host`."
        )
        return Finding("cgroups", "warning", message)
    applied = {"memory": record.memory_limit_bytes, "process": record.pid_limit}
    if lacking := [name for name, limit in applied.items() if not limit]:
        message = (
            f"the engine did not apply these limits: {', '.join(lacking)}. "
            "Enable those controllers or, for rootless Docker, delegate them to your user."
        )
        return Finding("cgroups", "warning", message)
    return Finding("cgroups", "ok", "the limits were applied, and the processes can be sampled")
