"""Reading one card before, during and after a pass."""

import time
from collections.abc import Callable, Set
from statistics import fmean
from typing import Any

from trufflebench.record.gpu import Card, GpuIdle, GpuRelease, GpuSample
from trufflebench.telemetry import nvml
from trufflebench.telemetry.gpu_attribution import NOISE_BYTES, Attribution

IDLE_READINGS = 10
IDLE_INTERVAL_SECONDS = 0.1
RELEASE_READINGS = 30  # a driver frees a process's memory a little after its end
FULL_SAMPLE_EVERY = 5  # utilization is itself an average over 1/6 s to 1 s


class CardMeter:
    """Never raises: what NVML cannot tell, a lost card included, is recorded in the reading."""

    def __init__(self, card: Card) -> None:
        self.card = card
        self._device: nvml.Device | None = None
        self._attribution = Attribution(idle_bytes=None, idle_listing=None)
        self._samples = 0
        self._other_pids: set[int] = set()

    def idle(self) -> GpuIdle:
        """Take the baseline for the pass that is about to start."""
        self._samples = 0
        try:
            return self._read_idle(self._open())
        except nvml.NvmlError as error:
            self._attribution = Attribution(idle_bytes=None, idle_listing=None)
            return GpuIdle(card=self.card.uuid, lost=str(error))

    def sample(self, subject_pids: Set[int] | None, *, full: bool = False) -> GpuSample:
        """Read the card. Slow-changing fields are read now and then, or when `full` is set."""
        full = full or self._samples % FULL_SAMPLE_EVERY == 0
        self._samples += 1
        try:
            return self._read_sample(self._open(), subject_pids, full)
        except nvml.NvmlError as error:
            return GpuSample(card=self.card.uuid, lost=str(error))

    def release(self) -> GpuRelease:
        """Wait for a stopped subject's memory to go. Gives the lowest reading."""
        readings = []
        for _ in range(RELEASE_READINGS):
            try:
                readings.append(reading := self._read_release(self._open()))
            except nvml.NvmlError as error:
                return GpuRelease(card=self.card.uuid, lost=str(error))
            if reading.left_bytes is not None and reading.left_bytes <= NOISE_BYTES:
                break
            time.sleep(IDLE_INTERVAL_SECONDS)
        known = (it for it in readings if it.left_bytes is not None)
        return min(known, key=lambda it: it.left_bytes or 0, default=reading)

    def _read_release(self, device: nvml.Device) -> GpuRelease:
        unknown: dict[str, str] = {}
        memory = nvml.try_read("device_memory_bytes", lambda: device.memory().used_bytes, unknown)
        listing = nvml.try_read("other_processes", device.processes, unknown)
        left = self._attribution.left_over(memory, listing)
        if left.why_unknown:
            unknown["left_bytes"] = left.why_unknown
        return GpuRelease(
            card=self.card.uuid,
            device_memory_bytes=memory,
            left_bytes=left.held_bytes,
            unknown=unknown,
        )

    def _open(self) -> nvml.Device:
        self._device = self._device or nvml.open_device(self.card.uuid)
        return self._device

    def _read_idle(self, device: nvml.Device) -> GpuIdle:
        unknown: dict[str, str] = {}
        power = nvml.try_read("power_watts", lambda: _mean_power_watts(device), unknown)
        # Read last, which gives the previous pass's processes the most time to leave.
        memory = nvml.try_read("device_memory_bytes", lambda: device.memory().used_bytes, unknown)
        listing = nvml.try_read("other_processes", device.processes, unknown)
        self._attribution = Attribution(memory, listing)
        return GpuIdle(
            card=self.card.uuid,
            device_memory_bytes=memory,
            power_watts=power,
            other_processes=None if listing is None else self._attribution.others(),
            unknown=unknown,
        )

    def _read_sample(
        self, device: nvml.Device, subject_pids: Set[int] | None, full: bool
    ) -> GpuSample:
        unknown: dict[str, str] = {}
        memory = nvml.try_read("device_memory_bytes", lambda: device.memory().used_bytes, unknown)
        listing = nvml.try_read("other_processes", device.processes, unknown)
        subject = self._attribution.subject_memory(memory, listing, subject_pids)
        if subject.why_unknown:
            unknown["subject_memory_bytes"] = subject.why_unknown

        others = self._attribution.others()
        known_pids, self._other_pids = self._other_pids, {other.pid for other in others}
        list_others = listing is not None and (full or self._other_pids != known_pids)

        gauges = _read_gauges(device, full, unknown)
        return GpuSample(
            card=self.card.uuid,
            subject_memory_bytes=subject.held_bytes,
            subject_memory_source=subject.source,
            device_memory_bytes=memory,
            other_processes=others if list_others else None,
            unknown=unknown,
            **gauges,
        )


def _mean_power_watts(device: nvml.Device) -> float:
    readings = []
    for _ in range(IDLE_READINGS):
        time.sleep(IDLE_INTERVAL_SECONDS)
        readings.append(device.power_watts())
    return fmean(readings)


def _read_gauges(device: nvml.Device, full: bool, unknown: dict[str, str]) -> dict[str, Any]:
    # Any sample may be a phase's last, so each one reads the energy counter.
    readers: dict[str, Callable[[], object]] = {
        "power_watts": device.power_watts,
        "energy_millijoules": device.energy_millijoules,
    }
    if full:
        readers |= {
            "utilization_percent": device.utilization_percent,
            "temperature_celsius": device.temperature_celsius,
            "sm_clock_mhz": device.sm_clock_mhz,
            "memory_clock_mhz": device.memory_clock_mhz,
            "throttle_reasons": device.throttle_reasons,
        }
    return {field: nvml.try_read(field, read, unknown) for field, read in readers.items()}
