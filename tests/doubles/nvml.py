"""A fake NVIDIA driver behind the real pynvml module, which raises pynvml's own errors.

    nvml = FakeNvml(holdings=lambda uuid: {daemon_pid: 900 * MIB}).install(monkeypatch)

`holdings` gives host PIDs, and is asked on every reading. Give a process that is not the subject's
the PID of a live one, such as `os.getppid()`, or it looks like a PID from another namespace.
Any attribute may be changed while a test runs; `nvml.lose()` takes the cards away.
"""

import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Literal

import pynvml

from trufflebench.telemetry import card_meter, gpu_attribution

MIB = 2**20
UUIDS = ("GPU-11111111-2222-3333-4444-555555555555", "GPU-aaaaaaaa-bbbb-cccc-dddd-eeeeeeeeeeee")
OLD_DRIVER = {"driver_version": "550.54.15", "cuda_version": 12040}
BEYOND_ANY_PID = 2**22  # Linux's PID_MAX_LIMIT

Mode = Literal["plain", "hidden_pids", "empty_list", "container_pids", "wsl2"]


@dataclass
class FakeCard:
    uuid: str = UUIDS[0]
    name: str = "NVIDIA Fake 4090"
    compute_capability: tuple[int, int] = (8, 9)
    mig: bool = False
    is_closed: bool = False  # by a device cgroup, as a scheduler does it
    total_bytes: int = 24_576 * MIB
    idle_bytes: int = 10 * MIB
    reserved_bytes: int = 400 * MIB
    idle_milliwatts: int = 20_000
    busy_milliwatts: int = 150_000  # while any process holds memory
    throttle_mask: int = 0
    millijoules: float = 5_000_000
    counted_at: float | None = None
    draws: list[tuple[float, int]] = field(default_factory=list)  # from when, how many milliwatts


@dataclass
class FakeNvml:
    cards: list[FakeCard] = field(default_factory=lambda: [FakeCard()])
    holdings: Callable[[str], Mapping[int, int]] = lambda uuid: {}
    graphics_holdings: Callable[[str], Mapping[int, int]] = lambda uuid: {}
    mode: Mode = "plain"
    # For `container_pids`: each host PID's number in its container. By default, its real NSpid.
    container_pids: dict[int, int] | None = None
    errors: dict[str, int] = field(default_factory=dict)  # by function name, NVML's error code
    has_instant_power: bool = True
    bytes_strings: bool = False
    driver_version: str = "580.65.06"
    cuda_version: int = 13000
    clock: Callable[[], float] = time.monotonic  # drives the energy counter
    calls: Counter = field(default_factory=Counter)
    lost_with: int | None = None
    users: int = 0

    def install(self, monkeypatch):
        for name in dir(self):
            if name.startswith("nvml"):
                monkeypatch.setattr(pynvml, name, self._guarded(name))
        for variable in ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"):  # of the real cards
            monkeypatch.delenv(variable, raising=False)
        monkeypatch.setattr(card_meter, "IDLE_INTERVAL_SECONDS", 0)
        if (inner := self.container_pids) is not None:
            monkeypatch.setattr(
                gpu_attribution, "inner_pids", lambda pid: [inner[pid]] if pid in inner else []
            )
        return self

    def lose(self, code=pynvml.NVML_ERROR_GPU_IS_LOST):
        self.lost_with = code

    def unsupported(self, *functions):
        self.errors |= dict.fromkeys(functions, pynvml.NVML_ERROR_NOT_SUPPORTED)

    def _guarded(self, name):
        def call(*arguments):
            self.calls[name] += 1
            if name in self.errors:
                raise pynvml.NVMLError(self.errors[name])
            if name != "nvmlInit" and not self.users:
                raise pynvml.NVMLError(pynvml.NVML_ERROR_UNINITIALIZED)
            if self.lost_with and name.startswith("nvmlDevice") and arguments:
                raise pynvml.NVMLError(self.lost_with)
            answer = getattr(self, name)(*arguments)
            return answer.encode() if self.bytes_strings and isinstance(answer, str) else answer

        return call

    def _held_bytes(self, card):
        return sum({**self.holdings(card.uuid), **self.graphics_holdings(card.uuid)}.values())

    def _milliwatts(self, card):
        draw = card.busy_milliwatts if self._held_bytes(card) else card.idle_milliwatts
        if not card.draws or card.draws[-1][1] != draw:
            card.draws.append((self.clock() if card.draws else float("-inf"), draw))
        return draw

    def _listed_pid(self, pid):
        if self.mode == "hidden_pids":
            return BEYOND_ANY_PID + pid
        if self.mode == "container_pids":
            return [pid, *gpu_attribution.inner_pids(pid)][-1]
        return pid

    def _listing(self, card, holdings):
        if card.mig:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NO_PERMISSION)
        if self.mode == "empty_list":
            return []
        return [
            SimpleNamespace(
                pid=self._listed_pid(pid), usedGpuMemory=None if self.mode == "wsl2" else held
            )
            for pid, held in holdings(card.uuid).items()
        ]

    # From here on, the names and units are pynvml's.
    # ruff: noqa: N802

    def nvmlInit(self):
        self.users += 1

    def nvmlShutdown(self):
        self.users -= 1

    def nvmlSystemGetDriverVersion(self):
        return self.driver_version

    def nvmlSystemGetCudaDriverVersion(self):
        return self.cuda_version

    def nvmlDeviceGetCount(self):
        return len(self.cards)

    def nvmlDeviceGetHandleByIndex(self, index):
        if self.cards[index].is_closed:  # although it is counted
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NO_PERMISSION)
        return self.cards[index]

    def nvmlDeviceGetHandleByUUID(self, uuid):
        for card in self.cards:
            if card.uuid == uuid:
                return card
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND)

    def nvmlDeviceGetUUID(self, card):
        return card.uuid

    def nvmlDeviceGetName(self, card):
        return card.name

    def nvmlDeviceGetEnforcedPowerLimit(self, card):
        return 450_000

    def nvmlDeviceGetCudaComputeCapability(self, card):
        return card.compute_capability

    def nvmlDeviceGetMigMode(self, card):
        if not card.mig:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return [pynvml.NVML_DEVICE_MIG_ENABLE] * 2

    def nvmlDeviceGetMemoryInfo(self, handle, version=None):
        if handle.mig:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NO_PERMISSION)
        if self.mode == "wsl2" and version:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_UNKNOWN)
        reserved = 0 if version == pynvml.nvmlMemory_v2 else handle.reserved_bytes
        used = handle.idle_bytes + reserved + self._held_bytes(handle)
        return SimpleNamespace(total=handle.total_bytes, used=used)

    def nvmlDeviceGetComputeRunningProcesses(self, card):
        return self._listing(card, self.holdings)

    def nvmlDeviceGetGraphicsRunningProcesses(self, card):
        return self._listing(card, self.graphics_holdings)

    def nvmlDeviceGetUtilizationRates(self, card):
        if card.mig:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return SimpleNamespace(gpu=60 if self._held_bytes(card) else 0, memory=7)

    def nvmlDeviceGetPowerUsage(self, card):
        draw = self._milliwatts(card)
        if card.compute_capability <= (8, 0):
            return draw
        now = self.clock()  # from Ampere on, except GA100, the mean of the last second
        edges = [*(max(since, now - 1) for since, _ in card.draws), now]
        spans = zip(card.draws, edges, edges[1:], strict=False)
        return round(sum(milliwatts * (end - start) for (_, milliwatts), start, end in spans))

    def nvmlDeviceGetFieldValues(self, card, field_ids):
        values = (pynvml.c_nvmlFieldValue_t * len(field_ids))()
        for value, field_id in zip(values, field_ids, strict=True):
            value.fieldId, value.nvmlReturn = field_id, pynvml.NVML_ERROR_NOT_SUPPORTED
            if field_id == pynvml.NVML_FI_DEV_POWER_INSTANT and self.has_instant_power:
                value.value.ullVal = 2**64 - 1  # the rest of the union is undefined
                value.value.uiVal = self._milliwatts(card)
                value.valueType = pynvml.NVML_VALUE_TYPE_UNSIGNED_INT
                value.nvmlReturn = pynvml.NVML_SUCCESS
        return values

    def nvmlDeviceGetTotalEnergyConsumption(self, card):
        now = self.clock()
        if card.counted_at is not None:
            card.millijoules += self._milliwatts(card) * (now - card.counted_at)
        card.counted_at = now
        return int(card.millijoules)

    def nvmlDeviceGetTemperature(self, card, sensor):
        return {pynvml.NVML_TEMPERATURE_GPU: 55}[sensor]

    def nvmlDeviceGetClockInfo(self, card, clock):
        return {pynvml.NVML_CLOCK_SM: 2520, pynvml.NVML_CLOCK_MEM: 10501}[clock]

    def nvmlDeviceGetCurrentClocksEventReasons(self, card):
        idle = 0 if self._held_bytes(card) else pynvml.nvmlClocksEventReasonGpuIdle
        return card.throttle_mask | idle
