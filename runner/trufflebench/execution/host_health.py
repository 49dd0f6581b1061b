"""Whether a host can apply a run's limits, and whether its disks hold the run at its peak."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import docker

from trufflebench.builds.builder import read_recipe
from trufflebench.builds.engine import engine_errors, find_image
from trufflebench.execution.selection import Selection
from trufflebench.record.events import SandboxRecord
from trufflebench.sources.models import is_cached
from trufflebench.support.locations import bundled_file, cache_directory
from trufflebench.support.sizes import gibibytes

# What each stage adds to the runtime, rounded up from the sizes in docs/builds.md.
_IMAGE_MEGABYTES = {"runtime-cpu": 150, "runtime-cuda": 2650, "toolchain": 1270}
# While an image is built, its download stage and the builder's draft each hold another copy.
_EXTRA_COPIES = 2
# The containerd store also keeps each layer compressed.
_CONTAINERD_FACTOR = 1.5
_SPARE_BYTES = 2**30  # for corpora, indexes and results, whose sizes are not known beforehand

# `note`: something is absent that nothing selected needs. Only a `failure` would stop a run.
Status = Literal["ok", "note", "warning", "failure"]


@dataclass(frozen=True)
class Finding:
    check: str
    status: Status
    message: str  # what was seen and, if that is a problem, its fix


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


@dataclass(frozen=True)
class Disk:
    total_bytes: int
    free_bytes: int


@dataclass(frozen=True)
class DiskNeed:
    purpose: str
    disk: Disk
    size_bytes: int


def cache_need(selection: Selection | None) -> DiskNeed:
    cache = cache_directory("models").parent
    usage = shutil.disk_usage(cache)
    models = selection.models.values() if selection else ()
    size_bytes = sum(file.size_bytes for it in models if not is_cached(it) for file in it.files)
    return DiskNeed(f"the cache ({cache})", Disk(usage.total, usage.free), size_bytes)


def image_need(
    selection: Selection | None, client: docker.DockerClient, runtime_id: str, disk: Disk
) -> DiskNeed:
    arms = selection.requirements.values() if selection else ()
    dockerfile = bundled_file("Dockerfile.cuda")
    with engine_errors("list its images"):
        missing = [
            stage
            for stage in {f"runtime-{it.runtime}" for it in arms if it.runtime}
            if not find_image(client, read_recipe(dockerfile, stage).tag(runtime_id))
        ]
        compiles = selection and any(build.source for build in selection.builds.values())
        if compiles and not client.api.images("trufflebench-toolchain"):  # it may have another base
            missing.append("toolchain")
        engine = client.info() if missing else {}
    sizes = [_IMAGE_MEGABYTES[stage] * 10**6 for stage in missing]
    peak = sum(sizes) + _EXTRA_COPIES * max(sizes, default=0)
    if ["driver-type", "io.containerd.snapshotter.v1"] in (engine.get("DriverStatus") or ()):
        purpose = "the engine's images (in containerd's root, not in Docker's data-root)"
        return DiskNeed(purpose, disk, round(peak * _CONTAINERD_FACTOR))
    return DiskNeed("the engine's images", disk, peak)


def check_disks(needs: list[DiskNeed]) -> Iterator[Finding]:
    """One finding for each disk. Disks are told apart by size, as a container hides devices."""
    by_disk: dict[int, list[DiskNeed]] = {}
    for need in needs:
        by_disk.setdefault(need.disk.total_bytes, []).append(need)
    for sharing in by_disk.values():
        free = min(need.disk.free_bytes for need in sharing)
        wanted = sum(need.size_bytes for need in sharing)
        places = " and ".join(need.purpose for need in sharing)
        seen = (
            f"{gibibytes(free)} free for {places}; "
            f"models and images need {gibibytes(wanted)} at their peak"
        )
        if free >= wanted + _SPARE_BYTES:
            yield Finding("disk", "ok", seen)
        else:
            fix = (
                f"Free {gibibytes(wanted + _SPARE_BYTES - free)} to leave room for corpora and "
                "indexes. See `trufflebench clean`; TRUFFLEBENCH_CACHE moves the cache."
            )
            yield Finding("disk", "failure" if free < wanted else "warning", f"{seen}. {fix}")
