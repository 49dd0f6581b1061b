"""How true the probe's times are, and how far two equal arms differ."""

from collections.abc import Callable, Mapping
from functools import partial
from statistics import median

from trufflebench.scoring.times import percentiles
from trufflebench.tools.selftest.checks import NOISE, TIMING_BIAS, Pair
from trufflebench.tools.selftest.record import CheckResult
from trufflebench.tools.selftest.sandboxes import SandboxFactory, SubjectSandbox

NAP = ["/bin/sleep", "0.02"]

_WORK_STEPS = 30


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
