"""The lines of `samples.jsonl`: readings of the whole subject, never of the probe."""

from typing import Annotated, Literal

from pydantic import Field

from trufflebench.record.events import Record
from trufflebench.record.gpu import GpuIdle, GpuRelease, GpuSample


class ProcessSample(Record):
    type: Literal["processes"] = "processes"
    processes: int
    rss_bytes: int
    high_water_mark_bytes: int  # the largest VmHWM of one process, since the phase began
    cpu_seconds: float | None  # since the phase began
    memory_bytes: int | None = None  # with shared pages counted once; 0.1.0 did not read it
    peak_memory_bytes: int | None = None  # the same, with any spike since the last sample


class CgroupMemory(Record):
    peak_bytes: int | None  # since the container started, with page cache and the probe
    anonymous_bytes: int | None
    file_bytes: int | None
    oom_kills: int | None


class PhaseEnd(Record):
    type: Literal["phase_end"] = "phase_end"
    seconds: float
    cpu_seconds: float | None = None
    cpu_source: Literal["cgroup", "processes"] | None = None
    pss_bytes: int | None = None
    usable_cores: float | None = None
    throttled_seconds: float | None = None
    cgroup: CgroupMemory | None = None
    unknown: dict[str, str] = {}  # for each null figure of the summary, why


Sample = Annotated[
    ProcessSample | PhaseEnd | GpuSample | GpuIdle | GpuRelease, Field(discriminator="type")
]
