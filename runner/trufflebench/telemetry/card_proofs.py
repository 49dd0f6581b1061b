"""What a card's samples prove: that the subject used it throughout, and whose memory it held."""

from collections import Counter

from trufflebench.record.events import Stamp
from trufflebench.record.gpu import GpuIdle, GpuRelease, GpuSample
from trufflebench.support.sizes import mebibytes
from trufflebench.telemetry.gpu_attribution import NOBODY, NOISE_BYTES

# A worker that restarts is off the card for a moment, although it answers nothing from the CPU.
_FORGIVEN_SAMPLES = 2
_FORGIVEN_SHARE = 0.05


class CardUse:
    """Counts the measured samples in which the subject held memory on a card, and held none."""

    def __init__(self, card: str) -> None:
        self._card = card
        self._by_task: dict[str | None, tuple[int | None, Counter[bool]]] = {}

    def add(self, stamp: Stamp, sample: GpuSample) -> None:
        if stamp.phase != "measure" or (holds := _holds(sample)) is None:
            return
        attempt, counts = self._by_task.get(stamp.task, (stamp.attempt, Counter()))
        if stamp.attempt and stamp.attempt != attempt:  # only a task's last attempt is graded
            attempt, counts = stamp.attempt, Counter()
        counts[holds] += 1
        self._by_task[stamp.task] = attempt, counts

    def proof(self) -> tuple[bool, str]:
        counts = sum((it for _, it in self._by_task.values()), Counter[bool]())
        seen = (
            f"the subject held memory on {self._card} in {counts[True]} of {counts.total()} samples"
        )
        if counts[False] <= max(_FORGIVEN_SAMPLES, _FORGIVEN_SHARE * counts.total()):
            return True, seen
        return (
            False,
            f"{seen}. It may have used the CPU in the rest: look for CUDA errors in its output.",
        )

    def proof_by_task(self) -> tuple[bool, str]:
        """For a tool that starts anew for each call. A short call can fall between two samples."""
        tasks = [it for _, it in self._by_task.values() if it.total() > _FORGIVEN_SAMPLES]
        on_card = sum(it[True] > 0 for it in tasks)
        seen = f"the subject held memory on {self._card} in {on_card} of {len(tasks)} sampled tasks"
        if on_card and len(tasks) - on_card <= _FORGIVEN_SHARE * len(tasks):
            return True, seen
        return False, f"{seen}. It may have used the CPU: look for CUDA errors in its output."


def _holds(sample: GpuSample) -> bool | None:
    if sample.subject_memory_bytes is None:
        return False if sample.unknown.get("subject_memory_bytes") == NOBODY else None
    noise = 0 if sample.subject_memory_source == "process" else NOISE_BYTES
    return sample.subject_memory_bytes > noise


def release_proof(rise: int, release: GpuRelease) -> tuple[bool, str]:
    """Whether a rise over idle was the subject's, which it was if it went with the subject."""
    if release.left_bytes is None:
        return False, f"{release.card} cannot show whose memory it held: {_why_unread(release)}"
    seen = (
        f"device memory on {release.card} went from {mebibytes(rise)} over idle to "
        f"{mebibytes(release.left_bytes)} when the subject stopped"
    )
    if rise - release.left_bytes > NOISE_BYTES:
        return True, seen
    return False, f"{seen}, so it is another program's. Rerun on a card that nothing else uses."


def why_not_alone(release: GpuRelease) -> str | None:
    """Why the card's figures in that pass may not be the subject's alone."""
    if release.left_bytes is None:
        return f"it could not be read after the subject stopped ({_why_unread(release)})"
    if release.left_bytes > NOISE_BYTES:
        left = mebibytes(release.left_bytes)
        return f"it was shared with a hidden program, whose {left} stayed when the subject stopped"
    return None


def _why_unread(release: GpuRelease) -> str:
    return release.lost or release.unknown.get("left_bytes", "no reading")


def memory_proof(idle: GpuIdle, sample: GpuSample) -> tuple[bool, str]:
    """Whether NVML saw the subject hold memory on the card, and what it saw."""
    card, held = sample.card, sample.subject_memory_bytes
    if lost := sample.lost or idle.lost:
        return False, (
            f"{card} was lost during the run ({lost}). Look for Xid errors in `dmesg`; "
            "in a container, `systemctl daemon-reload` on the host can also take a GPU away."
        )
    if held is None:
        return False, (
            f"NVML cannot show that the subject holds memory on {card}: "
            f"{sample.unknown['subject_memory_bytes']}. Watch `nvidia-smi` during a run, "
            "on a card that nothing else uses."
        )
    if sample.subject_memory_source == "process":
        passed = held > 0
        seen = f"the subject's processes hold {mebibytes(held)} on {card}"
    else:
        passed = held > NOISE_BYTES
        seen = (
            f"device memory on {card} is {mebibytes(held)} over idle "
            f"(no per-process figure; up to {mebibytes(NOISE_BYTES)} counts as noise)"
        )
    advice = ". It may have fallen back to the CPU: look for CUDA errors in its output."
    return passed, seen if passed else seen + advice


def other_processes_warning(reading: GpuIdle | GpuSample) -> str | None:
    if not reading.other_processes:
        return None
    described = ", ".join(
        f"{other.label} with {mebibytes(other.memory_bytes)}" if other.memory_bytes else other.label
        for other in reading.other_processes
    )
    return (
        f"{reading.card} is also used by {described}. Device memory, utilization, power and "
        "energy are null while it is, and latency may suffer. Stop it, or choose another card."
    )
