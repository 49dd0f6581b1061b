"""GPUs in a run's files: the host's cards, their samples, and the figures derived from those."""

from typing import Any, Literal

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from trufflebench.record.events import Phase, Record

# `process`: NVML's figure for the subject's own processes.
# `device_over_idle`: how far the whole card's memory rose, where that figure is hidden.
GpuMemorySource = Literal["process", "device_over_idle"]


class Card(Record):
    uuid: str
    index: int  # NVML's and nvidia-smi's numbering, which need not be CUDA's
    name: str | None
    memory_total_bytes: int | None
    power_limit_watts: float | None = None
    compute_capability: str | None = None  # such as "8.9"
    mig: bool = False
    unknown: dict[str, str] = {}


class GpuHost(Record):
    driver_version: str
    cuda_driver_version: str | None  # the newest CUDA that the driver runs, such as "13.0"
    cards: list[Card]
    unreadable_cards: dict[int, str] = {}  # by index, why


class GpuProcess(Record):
    pid: int  # as NVML gave it, so perhaps of another PID namespace
    name: str | None = None
    memory_bytes: int | None = None

    @property
    def label(self) -> str:
        return f"{self.name} (PID {self.pid})" if self.name else f"PID {self.pid}"


class _CardLine(Record):
    card: str  # its UUID
    device_memory_bytes: int | None = None
    power_watts: float | None = None
    other_processes: list[GpuProcess] | None = None
    lost: str | None = None  # NVML's error, if the card no longer answers
    # For each field that was asked for and is null, why. A factory is quicker than copying `{}`.
    unknown: dict[str, str] = Field(default_factory=dict)

    @model_serializer(mode="wrap")
    def _leave_out_nulls(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Ten lines a second are written for hours."""
        return {key: value for key, value in serialize(self).items() if value not in (None, {})}


class GpuIdle(_CardLine):
    """A card just before a sandbox starts."""

    type: Literal["gpu_idle"] = "gpu_idle"


class GpuSample(_CardLine):
    """A card at one moment. A null that `unknown` does not explain was not read this time."""

    type: Literal["gpu"] = "gpu"
    subject_memory_bytes: int | None = None
    subject_memory_source: GpuMemorySource | None = None
    energy_millijoules: int | None = None  # since the driver was loaded
    utilization_percent: int | None = None
    temperature_celsius: int | None = None
    sm_clock_mhz: int | None = None
    memory_clock_mhz: int | None = None
    throttle_reasons: list[str] | None = None


class GpuRelease(_CardLine):
    """A card just after the subject was stopped, where its own memory could not be read."""

    type: Literal["gpu_release"] = "gpu_release"
    left_bytes: int | None = None  # how far memory still was over idle


class CardUsage(Record):
    """One card during one phase. docs/metrics.md says what each figure counts."""

    samples: int
    peak_subject_memory_bytes: int | None
    peak_subject_memory_source: GpuMemorySource | None
    peak_device_memory_bytes: int | None
    mean_utilization_percent: float | None
    mean_power_watts: float | None
    peak_power_watts: float | None
    energy_joules: float | None
    energy_seconds: float | None
    idle_power_watts: float | None
    idle_energy_joules: float | None  # what the idle card would have used in `energy_seconds`
    peak_temperature_celsius: int | None
    mean_sm_clock_mhz: float | None
    mean_memory_clock_mhz: float | None
    throttle_reasons: list[str] | None
    unknown: dict[str, str]


class GpuSummary(Record):
    """The headline figures are those of the `measure` phase, added up over the cards."""

    peak_gpu_memory_bytes: int | None = None
    peak_gpu_memory_source: GpuMemorySource | None = None
    gpu_energy_joules: float | None = None
    gpu_idle_energy_joules: float | None = None
    unknown: dict[str, str] = {}
    warnings: list[str] = []
    phases: dict[Phase, dict[str, CardUsage]] = {}  # then by UUID
