import numpy as np
import pytest

from benchmarks.histories import NOISES, share_marked
from trufflebench.verdicts.steps import find_steps


@pytest.mark.parametrize(
    ("levels", "steps"),
    [
        ("5555555555", []),
        ("5555555500", [8]),
        ("5555555550", []),
        ("5555055555", []),
        ("5550055555", []),
        ("5550005555", [3, 6]),
        ("555 5 0 00", [6]),
        ("5500", []),
        ("555505555555555222222222222222", [15]),
    ],
)
def test_a_level_must_last(levels, steps):
    assert find_steps([[None if it == " " else int(it) for it in levels]]) == [steps]


@pytest.mark.parametrize("steps", [[20], [12, 20], [10, 22, 33]])
def test_steps_are_placed_in_noise_with_a_wild_run(steps):
    values = np.random.default_rng(0).normal(0, 0.1, 45)
    for number, step in enumerate(steps):
        values[step:] += (-1) ** number
    values[3] = 50
    [found] = find_steps([values.tolist()])
    assert found == steps


def test_unchanged_histories_are_seldom_marked_and_a_fall_is():
    noise = NOISES["every task flips in 10% of runs"]
    assert share_marked(noise, 30, None, 40) <= 0.1
    assert share_marked(noise, 30, 25, 10) == 1
