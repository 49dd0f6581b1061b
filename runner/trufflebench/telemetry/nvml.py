"""The one place that touches NVML. Support varies field by field, so each is asked for alone."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import Any, TypeVar

from trufflebench.record.gpu import Card, GpuHost

_Value = TypeVar("_Value")

# nvml.h's nvmlClocksEventReason bits.
_THROTTLE_REASONS = {
    0x002: "applications_clocks_setting",
    0x004: "sw_power_cap",
    0x008: "hw_slowdown",
    0x010: "sync_boost",
    0x020: "sw_thermal_slowdown",
    0x040: "hw_thermal_slowdown",
    0x080: "hw_power_brake_slowdown",
    0x100: "display_clock_setting",
    0x200: "board_limit",
    0x400: "reliability",
}
_CLOCKS_LOWERED_FOR_LACK_OF_WORK = 0x001

# The member of nvmlValue_t that holds a field, by its nvmlValueType_t.
_VALUE_MEMBERS = ("dVal", "uiVal", "ulVal", "ullVal", "sllVal", "siVal", "usVal")

NO_PERMISSION = "NVML: Insufficient Permissions"

_LOST_CARD_ERRORS = {
    "NVMLError_DriverNotLoaded",
    "NVMLError_GpuIsLost",
    "NVMLError_GpuNotFound",
    "NVMLError_ResetRequired",
}


class NvmlError(Exception):
    """NVML gave no answer. `kind` is the name of pynvml's class, such as `NVMLError_Unknown`."""

    def __init__(self, reason: str, kind: str = "") -> None:
        super().__init__(reason)
        self.kind = kind


class CardLostError(NvmlError):
    """The card answers nothing any more."""


@dataclass(frozen=True)
class DeviceMemory:
    used_bytes: int
    total_bytes: int


def _pynvml() -> Any:
    return import_module("pynvml")


def _call(function: str, *arguments: object) -> Any:
    try:
        return getattr(_pynvml(), function)(*arguments)
    # Not only NVMLError: a binding that does not match its driver raises what it likes.
    except Exception as error:
        kind = type(error).__name__
        failure = CardLostError if kind in _LOST_CARD_ERRORS else NvmlError
        raise failure(f"NVML: {error}", kind) from error


def _text(value: str | bytes) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def try_read(field: str, read: Callable[[], _Value], unknown: dict[str, str]) -> _Value | None:
    """Read one field, or note in `unknown` why not. Only a lost card raises."""
    try:
        return read()
    except CardLostError:
        raise
    except NvmlError as error:
        unknown[field] = str(error)
        return None


class Device:
    """One card. Every method raises NvmlError if NVML has no figure."""

    def __init__(self, handle: object) -> None:
        self._handle = handle
        # Chosen once, because a rise over idle must not compare one version with the other.
        self._memory_version = self._newest_memory_version()

    def describe(self, index: int) -> Card:
        unknown: dict[str, str] = {}
        memory = try_read("memory_total_bytes", self.memory, unknown)
        return Card(
            uuid=_text(self._get("UUID")),
            index=index,
            name=try_read("name", lambda: _text(self._get("Name")), unknown),
            memory_total_bytes=memory.total_bytes if memory else None,
            power_limit_watts=try_read(
                "power_limit_watts", lambda: self._get("EnforcedPowerLimit") / 1000, unknown
            ),
            compute_capability=try_read(
                "compute_capability",
                lambda: "{}.{}".format(*self._get("CudaComputeCapability")),
                unknown,
            ),
            mig=self._is_in_mig_mode(),
            unknown=unknown,
        )

    def memory(self) -> DeviceMemory:
        try:
            memory = self._get("MemoryInfo", self._memory_version)
        except NvmlError as error:
            # This is how a container finds that its access to the device was taken away.
            if error.kind == "NVMLError_Unknown":
                raise CardLostError(str(error), error.kind) from error
            raise
        return DeviceMemory(memory.used, memory.total)

    def processes(self) -> dict[int, int | None]:
        """The bytes that each listed PID holds, or None where the driver does not say."""
        listed = list(self._get("ComputeRunningProcesses"))
        with suppress(NvmlError):  # the subject is in the first list, which is enough to go on
            listed += self._get("GraphicsRunningProcesses")
        # A process of both kinds is listed twice, with the same memory. A CUDA context is never
        # empty, so 0 is a driver that does not know: 560 says so of container PIDs.
        return {entry.pid: entry.usedGpuMemory or None for entry in listed}

    def utilization_percent(self) -> int:
        return int(self._get("UtilizationRates").gpu)

    def power_watts(self) -> float:
        """From Ampere on, the plain reading is an average over a second, which hides peaks."""
        instant = try_read("power", lambda: self._field(_pynvml().NVML_FI_DEV_POWER_INSTANT), {})
        return (int(self._get("PowerUsage")) if instant is None else instant) / 1000

    def energy_millijoules(self) -> int:
        return int(self._get("TotalEnergyConsumption"))

    def temperature_celsius(self) -> int:
        return int(self._get("Temperature", _pynvml().NVML_TEMPERATURE_GPU))

    def sm_clock_mhz(self) -> int:
        return int(self._get("ClockInfo", _pynvml().NVML_CLOCK_SM))

    def memory_clock_mhz(self) -> int:
        return int(self._get("ClockInfo", _pynvml().NVML_CLOCK_MEM))

    def throttle_reasons(self) -> list[str]:
        mask = self._get("CurrentClocksEventReasons") & ~_CLOCKS_LOWERED_FOR_LACK_OF_WORK
        bits = (1 << place for place in range(mask.bit_length()))
        return [_THROTTLE_REASONS.get(bit, hex(bit)) for bit in bits if mask & bit]

    def _get(self, field: str, *arguments: object) -> Any:
        return _call(f"nvmlDeviceGet{field}", self._handle, *arguments)

    def _field(self, field_id: int) -> float:
        """The call succeeds even where the field does not, which then reads as 0."""
        [field] = self._get("FieldValues", [field_id])
        if field.nvmlReturn != _pynvml().NVML_SUCCESS:
            raise NvmlError(f"NVML: {_pynvml().NVMLError(field.nvmlReturn)}")
        return float(getattr(field.value, _VALUE_MEMBERS[field.valueType]))

    def _is_in_mig_mode(self) -> bool:
        try:
            current, _pending = self._get("MigMode")
        except NvmlError:
            return False
        return bool(current == _pynvml().NVML_DEVICE_MIG_ENABLE)

    def _newest_memory_version(self) -> int | None:
        """Version 2 leaves out what the driver reserves, as nvidia-smi does."""
        try:
            version: int = _pynvml().nvmlMemory_v2
            self._get("MemoryInfo", version)
        except (NvmlError, AttributeError):
            return None
        return version


def open_device(uuid: str) -> Device:
    """NVML then stays open for the life of the process; it counts its users."""
    _call("nvmlInit")
    return Device(_call("nvmlDeviceGetHandleByUUID", uuid))


def read_host() -> GpuHost:
    _call("nvmlInit")
    try:
        cards, unreadable = [], {}
        for index in range(_call("nvmlDeviceGetCount")):
            try:
                cards.append(Device(_call("nvmlDeviceGetHandleByIndex", index)).describe(index))
            except NvmlError as error:
                unreadable[index] = str(error)
        return GpuHost(
            driver_version=_text(_call("nvmlSystemGetDriverVersion")),
            cuda_driver_version=_cuda_driver_version(),
            cards=cards,
            unreadable_cards=unreadable,
        )
    finally:
        _call("nvmlShutdown")


def _cuda_driver_version() -> str | None:
    try:
        major, rest = divmod(_call("nvmlSystemGetCudaDriverVersion"), 1000)
    except NvmlError:
        return None
    return f"{major}.{rest // 10}"
