"""What `doctor` asks of the engine and the disks, beyond what a run checks for itself."""

import os
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

# `note`: something is absent that nothing selected needs. Only a `failure` would stop a run.
Status = Literal["ok", "note", "warning", "failure"]
EngineInfo = Mapping[str, Any]  # the reply to `docker info`

_CONTAINER_MARKER = Path("/.dockerenv")
_LIMITS = {"MemoryLimit": "memory", "CpuCfsQuota": "CPU", "PidsLimit": "process"}
_SPARE_BYTES = 2**30  # for corpora, indexes and results, whose sizes are not known beforehand


@dataclass(frozen=True)
class Finding:
    check: str
    status: Status
    message: str  # what was seen and, if that is a problem, its fix


@dataclass(frozen=True)
class DiskNeed:
    purpose: str
    directory: Path
    size_bytes: int


def check_gpu_runtime(engine: EngineInfo, *, needed: bool) -> Finding:
    def found(status: Status, message: str) -> Finding:
        return Finding("GPU runtime", status, message)

    devices = (device["ID"] for device in engine.get("DiscoveredDevices") or ())
    if any(device.startswith("nvidia.com/gpu=") for device in devices):
        return found("ok", "the engine has NVIDIA's CDI devices")
    if "nvidia" in (engine.get("Runtimes") or ()) or shutil.which("nvidia-container-runtime-hook"):
        return found("ok", "the NVIDIA Container Toolkit is installed")
    problem = "the NVIDIA Container Toolkit was not found"
    if not needed:
        return found("note", f"{problem}; only CUDA arms need it")
    fix = (
        "Install it, run `sudo nvidia-ctk runtime configure --runtime=docker`, and restart Docker."
    )
    # From a container the host's PATH is hidden, and the hook there may be all that Docker needs.
    return found("warning" if _CONTAINER_MARKER.exists() else "failure", f"{problem}. {fix}")


def check_cgroups(engine: EngineInfo) -> Finding:
    if engine.get("OperatingSystem") == "Docker Desktop":
        message = (
            "Docker Desktop hides its processes in a virtual machine, so memory and CPU figures "
            "will be null. Use Docker Engine on this host."
        )
        return Finding("cgroups", "warning", message)
    version = f"version {engine.get('CgroupVersion', 1)}"
    if lacking := [limit for key, limit in _LIMITS.items() if not engine.get(key)]:
        message = (
            f"{version}, but the engine cannot apply these limits: {', '.join(lacking)}. "
            "Enable those controllers or, for rootless Docker, delegate them to your user."
        )
        return Finding("cgroups", "warning", message)
    return Finding("cgroups", "ok", f"{version}, with memory, CPU and process limits")


def check_disks(needs: list[DiskNeed]) -> Iterator[Finding]:
    """One finding for each file system, since what shares one shares its room."""
    by_device: dict[int, list[DiskNeed]] = {}
    for need in needs:
        by_device.setdefault(os.stat(need.directory).st_dev, []).append(need)
    for sharing in by_device.values():
        free = shutil.disk_usage(sharing[0].directory).free
        wanted = sum(need.size_bytes for need in sharing)
        places = " and ".join(f"{need.purpose} ({need.directory})" for need in sharing)
        seen = f"{gibibytes(free)} free for {places}; models and images add {gibibytes(wanted)}"
        if free >= wanted + _SPARE_BYTES:
            yield Finding("disk", "ok", seen)
        else:
            fix = (
                f"Free {gibibytes(wanted + _SPARE_BYTES - free)} to leave room for corpora and "
                "indexes. TRUFFLEBENCH_CACHE moves the cache."
            )
            yield Finding("disk", "failure" if free < wanted else "warning", f"{seen}. {fix}")


def gibibytes(size_bytes: int) -> str:
    return f"{size_bytes / 2**30:.2f} GiB"
