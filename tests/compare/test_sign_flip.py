import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from trufflebench.verdicts.metrics import ALPHA
from trufflebench.verdicts.sign_flip import SignFlipTest
from trufflebench.verdicts.verdicts import fewest_pairs, holm, pairs_needed

# Whole numbers have no rounding error, so scipy's answer on them is the true one.
SIXTIETHS = st.lists(st.sampled_from([0, 10, 12, 15, 20, 30, 40, 60]), min_size=2, max_size=2)
PAIRS = st.lists(SIXTIETHS, min_size=2, max_size=8)


def scipy_p(differences):
    return stats.permutation_test(
        (np.array(differences, dtype=float),),
        np.sum,
        permutation_type="samples",
        n_resamples=np.inf,
    ).pvalue


@settings(max_examples=25, deadline=None)
@given(PAIRS)
def test_p_and_interval_are_scipys_whatever_the_rounding(pairs):
    whole = np.array([after - before for before, after in pairs])
    test = SignFlipTest([after / 60 - before / 60 for before, after in pairs])
    assert test.exact
    assert test.p_value == pytest.approx(scipy_p(whole), abs=1e-12)
    for end, outward in zip(test.interval(), (-1, 1), strict=True):
        if end is None:
            assert scipy_p(whole - outward * 1000) >= ALPHA
        else:
            assert scipy_p(whole * 2520 - round(end * 60 * 2520)) >= ALPHA
            assert scipy_p(whole * 2520 - round(end * 60 * 2520) - outward) < ALPHA


@settings(max_examples=40, deadline=None)
@given(
    st.lists(
        st.lists(st.sampled_from([-1 / 3, 0, 1 / 6, 1 / 3, 1, 1, 1]), min_size=1, max_size=14),
        min_size=1,
        max_size=4,
    )
)
def test_interval_and_verdict_agree_under_holm(arms):
    tests = [SignFlipTest(differences) for differences in arms]
    for test, (adjusted, divisor) in zip(tests, holm([it.p_value for it in tests]), strict=True):
        low, high = test.interval(divisor)
        low, high = -np.inf if low is None else low, np.inf if high is None else high
        assert (adjusted < ALPHA) == (not low <= 0 <= high)
        assert low - 1e-9 <= test.mean <= high + 1e-9


def test_holm_steps_down_and_stops_at_the_first_that_stands():
    assert holm([0.04, 0.01, 0.03]) == [(0.06, 2), (0.03, 3), (0.06, 2)]


def test_many_tasks_with_few_distinct_differences_are_still_exact():
    test = SignFlipTest([1] * 30 + [-1] * 15 + [0] * 955)
    assert test.exact
    assert test.p_value == pytest.approx(stats.binomtest(30, 45).pvalue)


def test_resampling_is_seeded_symmetric_and_close_to_the_t_test():
    differences = np.random.default_rng(1).normal(0.15, 1, 200)
    test, mirrored = SignFlipTest(differences.tolist()), SignFlipTest((-differences).tolist())
    reference = stats.ttest_1samp(differences, 0)
    assert not test.exact
    assert test.p_value == mirrored.p_value == pytest.approx(reference.pvalue, abs=0.015)
    assert test.interval() == pytest.approx(reference.confidence_interval(), abs=0.01)


@pytest.mark.parametrize("tests", [1, 2, 3, 4])
def test_the_fewest_pairs_are_the_first_that_can_give_a_verdict(tests):
    fewest = fewest_pairs(tests)
    assert SignFlipTest([1] * fewest).p_value * tests < ALPHA
    assert SignFlipTest([1] * (fewest - 1)).p_value * tests >= ALPHA


@pytest.mark.parametrize(("won", "lost"), [(0.1, 0), (0.15, 0.05), (0.25, 0.15)])
def test_the_tasks_needed_give_the_exact_test_its_power(won, lost):
    tasks = pairs_needed(0.1, won + lost - 0.01, 1, 1)
    differing = np.arange(tasks + 1)
    most_losses = stats.binom.ppf(ALPHA / 2, differing, 0.5) - 1
    detected = stats.binom.cdf(most_losses, differing, lost / (won + lost))
    assert 0.8 <= stats.binom.pmf(differing, tasks, won + lost) @ detected < 0.95


def test_the_order_of_the_tasks_does_not_move_a_drawn_result():
    differences = [number**0.5 - 3 for number in range(25)]
    one, other = SignFlipTest(differences), SignFlipTest(differences[::-1])
    assert not one.exact
    assert (one.p_value, one.interval()) == (other.p_value, other.interval())


def test_numpy_is_not_imported_until_a_verdict_is_computed():
    check = "import sys, trufflebench.runs.comparing; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)
