"""Sampling the subject at 10 Hz, phase by phase."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from trufflebench.record.events import Phase
from trufflebench.record.gpu import GpuSample
from trufflebench.record.journal import Journal
from trufflebench.record.samples import PhaseEnd, ProcessSample
from trufflebench.telemetry.card_meter import CardMeter
from trufflebench.telemetry.card_proofs import CardUse
from trufflebench.telemetry.footprint import CLOSED, Footprint
from trufflebench.telemetry.processes import SubjectProcesses

INTERVAL_SECONDS = 0.1

_CORE_FIGURES = ("usable_cores", "throttled_seconds")
_PROCESS_FIGURES = (
    "peak_memory_bytes",
    "peak_rss_bytes",
    "pss_bytes",
    "cpu_seconds",
    *_CORE_FIGURES,
    "cgroup_peak_bytes",
)
_SIDE_BY_SIDE = "sandboxes ran side by side, and the kernel divides their shared files among them"
INVISIBLE = "the sandbox's processes cannot be seen from the controller"


class Sampler:
    def __init__(
        self, journal: Journal, processes: SubjectProcesses | None, meters: Sequence[CardMeter] = ()
    ) -> None:
        self.journal, self.processes, self.meters = journal, processes, meters
        self.latest_by_card: dict[str, GpuSample] = {}
        self.use_by_card = {meter.card.uuid: CardUse(meter.card.uuid) for meter in meters}
        self.is_alone = True  # false if sandboxes beside this one read the same files
        self._segment: _Segment | None = None

    @contextmanager
    def phase(self, phase: Phase | None) -> Iterator[None]:
        """Charge the block to `phase`, or to none. A phase around it pauses meanwhile."""
        paused = self._end_segment()
        with self.journal.at(phase=phase):
            self._segment = _Segment(self) if phase else None
            try:
                yield
            finally:
                self._end_segment()
        if paused:
            self._segment = _Segment(self)

    def _end_segment(self) -> bool:
        segment, self._segment = self._segment, None
        if segment:
            segment.end()
        return segment is not None


class _Segment:
    """An unbroken part of a phase."""

    def __init__(self, sampler: Sampler) -> None:
        self._sampler, self._processes = sampler, sampler.processes
        self._why_unknown = None if self._processes else INVISIBLE
        self._stale_marks: set[int] = set()
        self._cpu_at_start: float | None = None
        self._cores = self._processes.cores if self._processes else None
        self._throttled_at_start = self._cores.throttled_seconds() if self._cores else None
        self._footprint = Footprint()
        with self._noting_errors():
            if self._processes:
                self._stale_marks = self._processes.reset_high_water_marks()
                self._cpu_at_start = self._processes.cpu_seconds()
        self._started = time.monotonic()
        self._sample(full=True)
        self._ending = threading.Event()
        self._thread = threading.Thread(target=self._keep_sampling, daemon=True)
        self._thread.start()

    def end(self) -> None:
        self._ending.set()
        self._thread.join()
        self._sample(full=True)
        seconds = time.monotonic() - self._started
        readings = None
        with self._noting_errors():
            if self._processes:
                readings = self._final_readings(self._processes, seconds)
        if readings is None or self._why_unknown:
            unknown = dict.fromkeys(_PROCESS_FIGURES, self._why_unknown or INVISIBLE)
            readings = PhaseEnd(seconds=seconds, unknown=unknown)
        self._sampler.journal.sample(readings)

    def _keep_sampling(self) -> None:
        while not self._ending.wait(INTERVAL_SECONDS):
            with self._noting_errors():
                self._sample(full=False)

    def _sample(self, *, full: bool) -> None:
        pids = None
        with self._noting_errors():
            if self._processes:
                pids = self._processes.pids()
                self._sampler.journal.sample(self._read(self._processes, pids, full))
        for meter in self._sampler.meters:
            sample = self._sampler.latest_by_card[meter.card.uuid] = meter.sample(pids, full=full)
            self._sampler.journal.sample(sample)
            self._sampler.use_by_card[meter.card.uuid].add(self._sampler.journal.stamp, sample)

    def _read(self, processes: SubjectProcesses, pids: set[int], full: bool) -> ProcessSample:
        memory = processes.memory(pids)
        if self._footprint.refresh(memory, at_any_cost=full):
            memory = processes.memory(pids)  # one that ended meanwhile left its share to the rest
        held, peak = self._footprint.measure(memory)
        marks = (memory[pid].high_water_mark for pid in memory.keys() - self._stale_marks)
        return ProcessSample(
            processes=len(memory),
            rss_bytes=sum(reading.rss for reading in memory.values()),
            high_water_mark_bytes=max(marks, default=0),
            cpu_seconds=self._cpu_used(processes, pids),
            memory_bytes=held if self._footprint.is_known else None,
            peak_memory_bytes=peak if self._footprint.is_known else None,
        )

    def _final_readings(self, processes: SubjectProcesses, seconds: float) -> PhaseEnd:
        cpu, pss = self._cpu_used(processes), processes.pss_bytes()
        cgroup = processes.cgroup.memory() if processes.cgroup else None
        unknown = {}
        if cpu is None:
            unknown["cpu_seconds"] = "the sandbox had ended"
        if not self._footprint.is_known:
            unknown["peak_memory_bytes"] = CLOSED
        throttled = self._throttled()
        if self._cores is None:
            unknown |= dict.fromkeys(_CORE_FIGURES, "the sandbox's CPU quota cannot be read")
        elif throttled is None:
            unknown["throttled_seconds"] = "the cgroup's count of throttled time cannot be read"
        if pss is None:
            unknown["pss_bytes"] = "a process's memory map is closed to the controller"
        if cgroup is None:
            unknown["cgroup_peak_bytes"] = "the sandbox has no cgroup of its own"
        elif cgroup.peak_bytes is None:
            unknown["cgroup_peak_bytes"] = "the cgroup keeps no peak (version 2 needs Linux 5.19)"
        if not self._sampler.is_alone:
            pss = cgroup = None
            unknown |= dict.fromkeys(("pss_bytes", "cgroup_peak_bytes"), _SIDE_BY_SIDE)
        return PhaseEnd(
            seconds=seconds,
            cpu_seconds=cpu,
            cpu_source=None if cpu is None else processes.cpu_source,
            pss_bytes=pss,
            usable_cores=self._cores.usable if self._cores else None,
            throttled_seconds=throttled,
            cgroup=cgroup,
            unknown=unknown,
        )

    def _throttled(self) -> float | None:
        now = self._cores.throttled_seconds() if self._cores else None
        if now is None or self._throttled_at_start is None:
            return None
        return round(now - self._throttled_at_start, 6)

    def _cpu_used(self, processes: SubjectProcesses, pids: set[int] | None = None) -> float | None:
        now = processes.cpu_seconds(pids)
        if now is None or self._cpu_at_start is None:
            return None
        return round(max(0.0, now - self._cpu_at_start), 6)  # the probe's share comes in ticks

    @contextmanager
    def _noting_errors(self) -> Iterator[None]:
        """A gap in the samples could hide the peak, so the phase then has no figures."""
        try:
            yield
        except OSError as error:
            self._why_unknown = f"sampling failed ({error.strerror})"
