import math
from dataclasses import replace

import pytest

from tests.compare.records import arm, compared, hits, results, row, verdict_on
from trufflebench.record.run import render_record
from trufflebench.report.comparison_wording import difference_text, verdict_text
from trufflebench.runs.comparing import compare
from trufflebench.verdicts.gates import Gates, apply_gates
from trufflebench.workloads.retrieval.summary import MissedSpan

RECALL, TOKENS, TIME = "file_recall_at_10", "emitted_tokens", "serial_median_seconds"


def failures(comparison, *metrics, task_loss=False):
    return apply_gates(comparison, Gates(metrics, bool(metrics), task_loss=task_loss)).gate_failures


def test_six_lost_tasks_are_significant_and_five_only_a_drop():
    six = compared(a=arm(hits("1" * 12)), b=arm(hits("000000111111")))
    five = compared(a=arm(hits("1" * 12)), b=arm(hits("000001111111")))
    assert verdict_on(six, RECALL).difference == -0.5
    assert failures(six, RECALL) == ["b is worse than a on file_recall_at_10"]
    assert "more than --max-drop 0.1" in failures(five, RECALL)[0]
    assert failures(five, task_loss=True) == [f"b lost c/a in task t{n}" for n in range(5)]


def test_a_second_arm_raises_the_bar_and_widens_the_interval():
    comparison = compared(a=arm(hits("0" * 6)), b=arm(hits("1" * 6)), c=arm(hits("0" * 6)))
    result = verdict_on(comparison, RECALL, "b")
    assert (result.p_value, result.p_adjusted) == (1 / 32, 1 / 16)
    assert (result.verdict, result.interval) == ("cannot_tell", (None, None))


@pytest.mark.parametrize(("before", "after"), [("0", "1"), ("1101", "1101"), ("0" * 12, "0" * 12)])
def test_degenerate_input_cannot_tell(before, after):
    comparison = compared(a=arm(hits(before, tokens=0)), b=arm(hits(after, tokens=0)))
    assert {row.verdict for row in comparison.comparisons} == {"cannot_tell"}
    assert verdict_on(comparison, RECALL).n_needed > 78  # six wins at 0.1 a task, 4 times in 5
    assert "NaN" not in render_record(comparison)


def test_a_label_swapped_for_another_is_still_lost():
    comparison = compared(a=arm([row("t", "x", "xy")]), b=arm([row("t", "y", "xy")]))
    (change,) = comparison.task_changes
    assert (change.outcome, change.scores, change.labels_gained) == ("mixed", {}, ["c/y"])
    assert (change.baseline_ranking, change.arm_ranking) == (["c/x"], ["c/y"])
    assert failures(comparison, task_loss=True) == ["b lost c/x in task t"]


def test_a_ranked_file_whose_lines_are_no_longer_shown_is_a_loss():
    unshown = row("t", missed_evidence=[MissedSpan(path="a", start=0, end=9)])
    comparison = compared(a=arm([row("t")]), b=arm([unshown]))
    assert failures(comparison, task_loss=True) == ["b lost c/a (bytes 0-9) in task t"]


def test_a_lower_rank_loses_the_task_but_no_label():
    comparison = compared(
        a=arm([row("t", "a", reciprocal_rank=1)]), b=arm([row("t", "za", reciprocal_rank=0.5)])
    )
    assert [change.outcome for change in comparison.task_changes] == ["lost"]
    assert failures(comparison, task_loss=True) == []


def test_fewer_tokens_are_better():
    comparison = compared(a=arm(hits("1" * 6)), b=arm(hits("1" * 6, tokens=70)))
    result = verdict_on(comparison, TOKENS)
    assert (result.difference, result.verdict) == (-30, "better")


@pytest.mark.parametrize(
    ("fault", "reason"),
    [({"censored": True}, "lower bound"), ({"status": "unavailable"}, "failed")],
)
def test_tokens_that_were_cut_short_get_no_verdict(fault, reason):
    cheap = [*hits("1" * 6, tokens=70), row("t6", tokens=1, **fault)]
    comparison = compared(a=arm(hits("1" * 7)), b=arm(cheap))
    (withheld,) = comparison.withheld
    assert withheld.metric == TOKENS
    assert reason in withheld.reason
    assert comparison.arms[1].figures.lower_bounds == ([TOKENS] if "censored" in fault else [])
    assert "could not be tested" in failures(comparison, TOKENS)[0]


def test_a_void_arm_is_never_ranked_nor_the_default_baseline():
    comparison = compared(v=arm(hits("11"), status="void"), a=arm(hits("10")), b=arm(hits("11")))
    assert comparison.baseline == "a"
    assert {row.arm for row in comparison.comparisons} == {"b"}
    void = comparison.arms[1]
    assert (void.status, void.figures.means, void.figures.peak_rss_bytes) == ("void", {}, None)
    assert failures(comparison, RECALL) == ["v is void"]


def test_a_gate_with_nothing_to_judge_fails():
    assert failures(compared(a=arm(hits("1"))), RECALL) == ["there is no arm to compare with a"]
    timed = compared(a=arm(medians=[1]), b=arm(medians=[1]))
    assert len(failures(timed, RECALL, task_loss=True)) == 2


def test_means_cover_only_the_tasks_that_all_arms_have():
    comparison = compared(a=arm(hits("110")), b=arm(hits("10")))
    assert [it.figures.means[RECALL] for it in comparison.arms] == [1, 0.5]
    assert comparison.warnings == ["left out, as not the same valid task in every arm: t2"]


def test_a_slowdown_shows_through_a_drifting_machine():
    drifting = [1, 2, 4, 3, 9, 5]
    comparison = compared(a=arm(medians=drifting), b=arm(medians=[1.2 * it for it in drifting]))
    result = verdict_on(comparison, TIME)
    assert (result.verdict, difference_text(result)) == ("worse", "+20.0%")
    assert result.difference == pytest.approx(math.log(1.2))


def test_too_few_rounds_say_how_many_a_verdict_needs():
    result = verdict_on(compared(a=arm(medians=[1]), b=arm(medians=[9])), TIME)
    assert verdict_text(result) == "cannot tell: a verdict needs 6 rounds, not 1"


def test_a_spoilt_round_is_not_dropped_in_the_arms_favour():
    comparison = compared(a=arm(medians=[2] * 9), b=arm(medians=[1] * 8 + [None]))
    assert comparison.comparisons == []
    assert comparison.withheld[0].reason == "b had a failed or unready request in round 9."


def test_times_from_two_runs_get_figures_and_no_verdict():
    arms = results("one", a=arm(medians=[2] * 9)) + results("two", b=arm(medians=[1] * 9))
    comparison = compare([replace(it, origin=replace(it.origin, corpora={})) for it in arms])
    assert comparison.comparisons == []
    assert "another run" in comparison.withheld[0].reason
    assert comparison.arms[1].figures.serial_p50_seconds == 0.25


def test_a_difference_that_the_interval_allows_is_never_talked_away():
    before, after = "0" * 12 + "1" * 188, "1" * 12 + "0" * 4 + "1" * 184
    arms = results(a=arm(hits(before)), b=arm(hits(after)))
    result = verdict_on(compare(arms, detectable=0.075), RECALL)
    assert result.n_needed <= result.n
    assert result.interval[1] >= 0.075
    assert verdict_text(result).endswith("usually detect 0.075, but the interval allows it")
