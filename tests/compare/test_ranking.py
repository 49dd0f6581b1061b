import random

import pytest

from tests.compare.records import arm, compared, hits, results, row
from tests.compare.test_outputs import markdown, terminal
from trufflebench.runs.comparing import compare
from trufflebench.verdicts.intervals import interval_of_mean
from trufflebench.verdicts.ranking import RankedArm, Spent, pareto_front


def front(comparison, key="emitted_tokens"):
    return next(it.front for it in comparison.ranking.costs if it.key == key)


def test_the_front_holds_the_arms_that_no_other_beats():
    comparison = compared(
        dear=arm(hits("1110", tokens=900)),
        best=arm(hits("1110", tokens=500)),
        twin=arm(hits("0111", tokens=500)),
        beaten=arm(hits("1000", tokens=200)),
        cheap=arm(hits("1100", tokens=200)),
        void=arm(hits("1111", tokens=1), status="void"),
    )
    ranks = [(it.name, it.rank) for it in comparison.ranking.arms]
    assert ranks == [("best", 1), ("twin", 1), ("dear", 1), ("cheap", 4), ("beaten", 5)]
    assert front(comparison) == ["cheap", "best", "twin"]


@pytest.mark.parametrize("fault", [{"censored": True}, {"status": "error", "reason": "it crashed"}])
def test_a_cost_that_may_be_too_low_is_kept_off_the_front(fault):
    doubtful = arm([*hits("11", tokens=5), row("t2", tokens=5, **fault)])
    assert front(compared(a=arm(hits("111")), b=doubtful)) == ["a"]


def test_costs_that_are_shown_alike_are_equal():
    dearer = arm([*hits("11"), row("t2", tokens=101)])
    assert front(compared(a=arm(hits("100")), b=dearer)) == ["b"]


def test_a_rounding_error_puts_no_dearer_arm_on_the_front():
    means = {"cheap": 0.3, "dear": 0.1 + 0.2}
    arms = [RankedArm(name=name, rank=1, mean=it, interval=None) for name, it in means.items()]
    spent = {"cheap": Spent(value=1, text="1"), "dear": Spent(value=2, text="2")}
    assert pareto_front(arms, spent) == ["cheap"]


def test_times_of_different_runs_have_no_front():
    timed = arm(hits("10"), medians=[0.1])
    assert front(compared(a=timed, b=timed), "first_seen_p50_seconds") == ["a", "b"]
    apart = compare([*results("one", a=timed), *results("two", b=timed)], allow_drift=True)
    assert front(apart, "first_seen_p50_seconds") == []


@pytest.mark.parametrize(("truth", "tasks"), [(0.5, 12), (0.95, 12), (0.05, 30), (0.8, 100)])
def test_the_interval_of_a_score_holds_the_truth_and_is_no_wider_than_it_needs(truth, tasks):
    generator = random.Random(0)
    samples = ([[generator.random() < truth] for _ in range(tasks)] for _ in range(400))
    intervals = [interval_of_mean(it, 1) for it in samples]
    assert sum(low <= truth <= high for low, high in intervals) >= 0.93 * 400
    assert max(high - low for low, high in intervals) < 2.1 / tasks**0.5


def test_copies_of_a_task_do_not_narrow_the_interval():
    values = [1, 0, 1, 1, 0]
    once = interval_of_mean([[it] for it in values], 1)
    assert interval_of_mean([[it] * 9 for it in values], 1) == pytest.approx(once)


def many(count, name="setting"):
    found = {f"{name}-{n}": "0" * (n % 14) + "1" * (14 - n % 14) for n in range(count)}
    return compared(**{name: arm(hits(it)) for name, it in found.items()})


def test_forty_arms_are_a_ranking_that_fits_a_terminal_and_a_comment():
    comparison = many(40)
    table, comment = terminal(comparison), markdown(comparison)
    assert max(len(it) for it in table.splitlines() if " setting-" in it[:20]) < 120
    assert len(comment) <= 65_536
    for text in (table, comment):
        assert all(f" setting-{n} " in text for n in range(40))
        assert "Worse than setting-0 on File Recall@5: setting-" in text
        assert "-0.9286, worse" in text


def test_a_comment_is_cut_between_its_parts_and_says_so():
    comment = markdown(many(120, "x" * 58))
    assert 60_000 < len(comment) <= 65_536
    assert comment.count("<details>") == comment.count("</details>") > 0
    assert comment.endswith("`--all-tasks` prints it all.\n")
