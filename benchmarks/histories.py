"""How often `history` marks a change where there is none, and finds one where there is."""

import os
from collections.abc import Callable, Iterator

import numpy as np

from trufflebench.verdicts.history import Series, changes_in

HISTORIES = int(os.environ.get("HISTORIES", "1000"))
TASKS, ARMS, TARGET = 7, 2, 0.05
_STEADY = np.array([1, 1, 1, 1, 1, 0, 0.0])

# Each gives, by run and task, the chance that the task is found.
_Noise = Callable[[np.random.Generator, int], np.ndarray]
NOISES: dict[str, _Noise] = {
    "no noise in the scores": lambda _, runs: np.tile(_STEADY, (runs, 1)),
    "one task that fails in 7% of runs": lambda _, runs: np.tile([0.93, *_STEADY[1:]], (runs, 1)),
    "every task flips in 10% of runs": lambda _, runs: np.tile(0.1 + 0.8 * _STEADY, (runs, 1)),
    "one bad night in ten, for all tasks": lambda generator, runs: np.outer(
        np.where(generator.random(runs) < 0.1, 0.3, 1), _STEADY
    ),
}


def measure() -> Iterator[str]:
    for name, noise in NOISES.items():
        marked = share_marked(noise, 30, None, HISTORIES)
        found = [share_marked(noise, runs, at, HISTORIES // 5) for runs, at in ((30, 25), (10, 5))]
        yield (
            f"{name}: {marked:.1%} of {HISTORIES:,} unchanged histories of 30 runs get a mark "
            f"(target: at most {TARGET:.0%}). A fall to 0 is marked within one run of its place in "
            f"{found[0]:.0%} when it has lasted 5 of 30 runs, and in {found[1]:.0%} for 5 of 10."
        )


def share_marked(noise: _Noise, runs: int, fall: int | None, histories: int) -> float:
    generator, names = np.random.default_rng(1), [str(it) for it in range(runs)]
    marked = 0
    for _ in range(histories):
        series = [it for arm in range(ARMS) for it in _arm(generator, noise, runs, arm, fall)]
        places = [it.place for it in changes_in(series, names)]
        marked += any(fall is None or abs(it - fall) <= 1 for it in places)
    return marked / histories


def _arm(
    generator: np.random.Generator, noise: _Noise, runs: int, arm: int, fall: int | None
) -> Iterator[Series]:
    """Three scores that move together, and tokens, memory and a time with a long tail."""
    found = generator.random((runs, TASKS)) < noise(generator, runs)
    if fall and arm == 0:
        found[fall:] = False
    shared = {"arm": str(arm), "title": "", "unit": "", "can_bisect": False}
    for number, worth in enumerate((1, 1 / np.arange(1, TASKS + 1), np.arange(TASKS) % 2 == 0)):
        values = (found * worth).mean(axis=1).tolist()
        yield Series(metric=f"score {number}", values=values, full_marks=1, **shared)
    costs = {
        "tokens": 900 + 100 * found.sum(axis=1),
        "memory": generator.lognormal(5, 0.03, runs),
        "time": np.exp(0.1 * generator.standard_t(3, runs)),
    }
    yield from (Series(metric=name, values=it.tolist(), **shared) for name, it in costs.items())
