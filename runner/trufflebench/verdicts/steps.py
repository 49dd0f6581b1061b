"""Where figures that were measured run after run changed for good. See docs/history.md.

A run is one observation, since a bad night spoils many tasks at once. The change-point libraries
test each series alone, but a history has dozens, and the rate of false marks must hold for all.
"""

from collections.abc import Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

FEWEST_RUNS = 5
_AT_AN_END, _IN_BETWEEN = 2, 3  # the fewest runs that a level must last
_SHUFFLES = 2000
# The significance levels of a step, and of a stretch that comes and goes. They add up to less
# than 5%, because `_exact_steps` can make false marks too.
_FIRST_LEVELS, _LATER_LEVELS = np.array([0.025, 0.005]), np.array([0.005, 0.005])
_TIE = 1e-9


class _Series(NamedTuple):
    runs: list[int]  # those in which it is known
    values: _Floats

    def part(self, start: int, end: int) -> "_Series":
        return _Series(self.runs[start:end], self.values[start:end])


def find_steps(histories: Sequence[Sequence[float | None]]) -> list[list[int]]:
    """For each history, the runs at which a new level begins. None is an unknown value."""
    series = []
    for values in histories:
        known = {run: it for run, it in enumerate(values) if it is not None}
        series.append(_Series(list(known), np.array(list(known.values()), dtype=np.float64)))
    return _steps(series, _FIRST_LEVELS)


def _steps(series: Sequence[_Series], levels: _Floats) -> list[list[int]]:
    found = [_exact_steps(it) for it in series]
    noisy = {n: series[n] for n, steps in enumerate(found) if steps is None}
    if noisy:
        # One shuffle of the runs serves all series, so that those which move together count as one.
        keys = np.random.default_rng(0).random(
            (_SHUFFLES, 1 + max(it.runs[-1] for it in noisy.values()))
        )
        shuffled = (_scaled(it.values)[np.argsort(keys[:, it.runs])] for it in noisy.values())
        by_chance = np.max([_contrasts(it) for it in shuffled], axis=0)
        for number, own in noisy.items():
            seen = _contrasts(_scaled(own.values)[None])
            p_values = (1 + (by_chance >= seen - _TIE).sum(axis=0)) / (1 + _SHUFFLES)
            found[number] = _split(own, *(p_values <= levels))
    return [it or [] for it in found]


def _exact_steps(series: _Series) -> list[int] | None:
    """A figure that repeats exactly has no noise to test against. None if it has some."""
    if len(series.runs) < FEWEST_RUNS:
        return []
    lengths = [len(list(it)) for _, it in groupby(series.values.round(9))]
    if min(lengths) < _AT_AN_END or min(lengths[1:-1], default=_IN_BETWEEN) < _IN_BETWEEN:
        return None
    return [series.runs[it] for it in accumulate(lengths[:-1])]


def _split(series: _Series, has_step: bool, has_stretch: bool) -> list[int]:
    """Cuts it where the contrast is greatest, and looks at each side again."""
    if not (has_step or has_stretch):
        return []
    count, sums = len(series.runs), _sums(_scaled(series.values)[None])[0]
    ends = range(_AT_AN_END, count - _AT_AN_END + 1)
    spans = [(0, end) for end in ends]
    if has_stretch:
        spans += [(start, end) for start in ends for end in ends if end - start >= _IN_BETWEEN]
    start, end = max(
        spans, key=lambda it: _contrast(sums[it[1]] - sums[it[0]], it[1] - it[0], count)
    )
    parts = [it for it in ((0, start), (start, end), (end, count)) if it[0] < it[1]]
    within = (it for part in parts for it in _steps([series.part(*part)], _LATER_LEVELS)[0])
    return sorted([*(series.runs[first] for first, _ in parts[1:]), *within])


def _scaled(values: _Floats) -> _Floats:
    """To mean 0 and variance 1, with the extremes drawn in, so that one wild run hides no step."""
    ordered, wild = np.sort(values), 1 if len(values) < 20 else 2
    clipped = values.clip(ordered[wild], ordered[-1 - wild])
    spread = float(clipped.std())
    return (clipped - clipped.mean()) / spread if spread > _TIE else np.zeros(len(values))


def _sums(rows: _Floats) -> _Floats:
    return np.pad(rows.cumsum(axis=1), ((0, 0), (1, 0)))


def _contrast(total: _Floats, length: int | NDArray[np.int64], count: int) -> _Floats:
    """How much of the variance lies between a span of runs and all the others."""
    return total**2 * count / (length * (count - length))


def _contrasts(rows: _Floats) -> _Floats:
    """For each row, the contrast of its best step and of its best stretch."""
    count, sums = rows.shape[1], _sums(rows)
    ends = np.arange(_AT_AN_END, count - _AT_AN_END + 1)
    inner, stretch, length = sums[:, ends], np.zeros(len(rows)), _IN_BETWEEN
    while length < len(ends):
        totals = np.abs(inner[:, length:] - inner[:, :-length]).max(axis=1)
        stretch = np.maximum(stretch, _contrast(totals, length, count))
        length += 1 + length // 8  # long stretches of nearly one length are nearly the same
    return np.column_stack([_contrast(inner, ends, count).max(axis=1), stretch])
