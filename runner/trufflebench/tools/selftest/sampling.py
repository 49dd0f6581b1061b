"""What sampling costs the host, and the subject."""

import time
from bisect import bisect_left
from collections.abc import Sequence

from trufflebench.telemetry.card_meter import CardMeter
from trufflebench.telemetry.sampler import INTERVAL_SECONDS, INVISIBLE
from trufflebench.tools.selftest.checks import SAMPLING_CPU, SAMPLING_SLOWDOWN, Pair
from trufflebench.tools.selftest.record import CheckResult
from trufflebench.tools.selftest.sandboxes import SubjectSandbox
from trufflebench.tools.selftest.timing import paired

# Two samples, and a little time for the second one to end in.
_WINDOW_SECONDS = 2.05 * INTERVAL_SECONDS
_DAEMONS, _DAEMON_BYTES = 5, 1 << 20


def sampling_cpu(
    subjects: SubjectSandbox, seconds: float = 4, meters: Sequence[CardMeter] = ()
) -> CheckResult:
    """The controller's own CPU time, while it does nothing but sample."""
    if subjects.sandbox.processes is None:
        return SAMPLING_CPU.not_measured(INVISIBLE)
    for daemon in [subjects.detach("hold", _DAEMON_BYTES) for _ in range(_DAEMONS)]:
        daemon.truth()
    with subjects.measuring(meters):
        time.sleep(INTERVAL_SECONDS / 2)  # so that neither end falls on a sample
        before = time.process_time()
        time.sleep(seconds)
        cores = (time.process_time() - before) / seconds
    subjects.sandbox.end_all()
    return SAMPLING_CPU.by_worst([Pair(0, cores)])


def sampling_slowdown(subjects: SubjectSandbox, turns: int = 36) -> CheckResult:
    """One process works throughout, since two differ by more than sampling costs."""
    if subjects.sandbox.processes is None:
        return SAMPLING_SLOWDOWN.not_measured(INVISIBLE)

    def window() -> float:
        began = time.monotonic()
        time.sleep(_WINDOW_SECONDS)
        return began

    def sampled_window() -> float:
        with subjects.measuring():
            return window()

    spinner = subjects.detach("spin")
    spinner.truth()
    beginnings = paired(window, sampled_window, turns)
    subjects.sandbox.end_all()
    ends = spinner.truth()
    return SAMPLING_SLOWDOWN.by_median(
        [Pair(*(seconds_a_step(ends, began) for began in pair)) for pair in beginnings]
    )


def seconds_a_step(ends: Sequence[float], began: float) -> float:
    """Over the steps that overlap a window, so that a stall at either edge of it counts."""
    first, last = bisect_left(ends, began) - 1, bisect_left(ends, began + _WINDOW_SECONDS)
    return (ends[last] - ends[first]) / (last - first)
