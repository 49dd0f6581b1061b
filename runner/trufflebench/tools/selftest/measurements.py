"""The selftest's measurements: the error of times, memory and CPU, and the cost of sampling."""

import time
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from statistics import median

from trufflebench.record.gpu import Card
from trufflebench.record.summary import Resources
from trufflebench.scoring.usage import percentiles
from trufflebench.support.errors import ArmError, InputError
from trufflebench.telemetry.card_meter import CardMeter
from trufflebench.telemetry.cards import gpu_host, select_card
from trufflebench.telemetry.presence import claim_cards
from trufflebench.telemetry.sampler import INTERVAL_SECONDS, INVISIBLE
from trufflebench.tools.selftest.checks import (
    CALL_SPIKE,
    CPU_SECONDS,
    DAEMON_SPIKE,
    FORKED_WORKERS,
    GPU_MEMORY,
    NOISE,
    SAMPLING_CPU,
    SAMPLING_SLOWDOWN,
    STEADY_DAEMON,
    TIMING_BIAS,
    CheckResult,
    Criterion,
    Pair,
)
from trufflebench.tools.selftest.sandboxes import SandboxFactory, SubjectSandbox, graded

NAP = ["/bin/sleep", "0.02"]

_WORK_STEPS = 30
STEADY_BYTES = 400 << 20
SHARED_BYTES, WORKERS = 200 << 20, 4
SPIKE_BYTES = 128 << 20
CARD_BYTES = 1 << 30
_SMALL_CARD_BYTES = 2 << 20  # the driver's own granularity
_STEADY_SECONDS = 2.5 * INTERVAL_SECONDS

_Outcome = tuple[float, Resources]  # the subject's truth, and the grader's figures
# Two samples, and a little time for the second one to end in.
_WINDOW_SECONDS = 2.05 * INTERVAL_SECONDS
_DAEMONS, _DAEMON_BYTES = 5, 1 << 20


def in_turns(sides: Mapping[str, Callable[[], float]], turns: int) -> dict[str, list[float]]:
    """The order rotates, so that a drift of the host favours no side."""
    names = list(sides)
    readings: dict[str, list[float]] = {name: [] for name in names}
    for turn in range(turns):
        shift = turn % len(names)
        for name in names[shift:] + names[:shift]:
            readings[name].append(sides[name]())
    return readings


def paired(truth: Callable[[], float], reading: Callable[[], float], turns: int) -> list[Pair]:
    return list(map(Pair, *in_turns({"truth": truth, "reading": reading}, turns).values()))


def nap_by_stopwatch(subjects: SubjectSandbox, runs: int) -> float:
    seconds: list[float] = subjects.call("stopwatch", runs, *NAP)[1]
    return median(seconds)


def nap_by_probe(subjects: SubjectSandbox, runs: int) -> float:
    return median(subjects.run(NAP).seconds for _ in range(runs))


def timing_bias(subjects: SubjectSandbox, turns: int = 30, runs: int = 7) -> CheckResult:
    """Against a stopwatch, since starting and ending `sleep` are part of its true time."""
    sides = partial(nap_by_stopwatch, subjects, runs), partial(nap_by_probe, subjects, runs)
    return TIMING_BIAS.by_median(paired(*sides, turns))


def noise(factory: SandboxFactory, rounds: int = 6, calls: int = 9) -> CheckResult:
    def one_pass() -> float:
        with factory.start() as subjects, subjects.measuring():
            seconds = [subjects.call("work", _WORK_STEPS)[0].seconds for _ in range(calls)]
        return percentiles(seconds)[0]

    return NOISE.by_median(paired(one_pass, one_pass, rounds))


def steady_daemon(subjects: SubjectSandbox, size: int = STEADY_BYTES) -> CheckResult:
    truth = subjects.detach("hold", size).truth()
    with subjects.measuring() as sampler:
        time.sleep(_STEADY_SECONDS)
    subjects.sandbox.end_all()
    return _judge(STEADY_DAEMON, "peak_memory_bytes", [(truth, graded(sampler))])


def forked_workers(subjects: SubjectSandbox, size: int = SHARED_BYTES) -> CheckResult:
    with subjects.measuring() as sampler:
        truth = subjects.detach("share", size, WORKERS).truth()
        time.sleep(max(_STEADY_SECONDS, 2 * INTERVAL_SECONDS))  # a fork counts once it has lasted
    subjects.sandbox.end_all()
    return _judge(FORKED_WORKERS, "peak_memory_bytes", [(truth, graded(sampler))])


def daemon_spike(subjects: SubjectSandbox, size: int = SPIKE_BYTES, times: int = 5) -> CheckResult:
    def spike(delay: float) -> _Outcome:
        with subjects.measuring() as sampler:
            time.sleep(delay)
            truth = subjects.detach("spike", size).truth()
        subjects.sandbox.end_all()
        return truth, graded(sampler)

    return _judge(DAEMON_SPIKE, "peak_memory_bytes", _staggered(spike, times))


def call_spike(subjects: SubjectSandbox, size: int = SPIKE_BYTES, times: int = 5) -> CheckResult:
    def spike(delay: float) -> _Outcome:
        with subjects.measuring() as sampler:
            time.sleep(delay)
            call, truth = subjects.call("spike", size)
        return truth, graded(sampler, call)

    return _judge(CALL_SPIKE, "peak_memory_bytes", _staggered(spike, times))


def cpu_seconds(subjects: SubjectSandbox, seconds_each: float = 1.5) -> CheckResult:
    """A call that has ended, and a daemon that has not."""
    with subjects.measuring() as sampler:
        daemon = subjects.detach("burn", seconds_each)
        truth = subjects.call("burn", seconds_each)[1] + daemon.truth()
    subjects.sandbox.end_all()
    return _judge(CPU_SECONDS, "cpu_seconds", [(truth, graded(sampler))])


def gpu_memory(factory: SandboxFactory) -> CheckResult:
    """The difference of two daemons, since nobody knows the size of a CUDA context."""
    try:
        card = first_whole_card()
        factory.check_gpu(card)
        with claim_cards([card]):
            (least, small), (most, large) = (
                _on_card(factory, card, _SMALL_CARD_BYTES + extra) for extra in (0, CARD_BYTES)
            )
    except (InputError, ArmError) as error:
        return GPU_MEMORY.not_measured(str(error))
    if small.peak_gpu_memory_bytes is None or large.peak_gpu_memory_bytes is None:
        unknown = small.unknown | large.unknown
        return GPU_MEMORY.not_measured(unknown["peak_gpu_memory_bytes"])
    reading = large.peak_gpu_memory_bytes - small.peak_gpu_memory_bytes
    return GPU_MEMORY.by_worst([Pair(most - least, reading)])


def first_whole_card() -> Card:
    return select_card(gpu_host(), None, pinned_runtime=False)  # no ONNX Runtime is loaded


def _on_card(factory: SandboxFactory, card: Card, size: int) -> _Outcome:
    meter = CardMeter(card)
    idle = meter.idle()
    with factory.start(card=card) as subjects:
        truth = subjects.detach("hold_on_card", size).truth()
        with subjects.measuring([meter]) as sampler:
            sampler.journal.sample(idle)
            time.sleep(_STEADY_SECONDS)
        return truth, graded(sampler)


def _staggered(spike: Callable[[float], _Outcome], times: int) -> list[_Outcome]:
    """Spreads the spikes over the sampling interval, so that luck cannot catch them all."""
    return [spike(INTERVAL_SECONDS * number / times) for number in range(times)]


def _judge(check: Criterion, figure: str, outcomes: Sequence[_Outcome]) -> CheckResult:
    for _, resources in outcomes:
        if why := resources.unknown.get(figure):
            return check.not_measured(why) if why == INVISIBLE else check.unread(why)
    return check.by_worst([Pair(truth, getattr(it, figure)) for truth, it in outcomes])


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
