"""Related tasks, corpora that disagree, ties, and the order of passes."""

from collections import Counter
from dataclasses import replace
from itertools import islice, pairwise, product
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from tests.compare.records import arm, compared, hits, results, verdict_on
from trufflebench.execution.arm_order import balanced_orders
from trufflebench.execution.resume import Progress
from trufflebench.execution.schedule import Schedule
from trufflebench.report.comparison_wording import footnotes, verdict_text
from trufflebench.runs.comparing import compare
from trufflebench.tasks.task import Label, Task
from trufflebench.verdicts.clusters import clusters_of
from trufflebench.verdicts.sign_flip import SignFlipTest

RECALL, TOKENS = "file_recall_at_10", "emitted_tokens"


def task(id, query=None, paths=None, corpus="c", span=None):
    return Task(id, query or id, [Label(corpus, it, "", span) for it in paths or [id]])


def over(tasks, before, after):
    arms = results(a=arm(hits(before)), b=arm(hits(after)))
    origin = replace(arms[0].origin, tasks={it.id: it for it in tasks})
    return compare([replace(it, origin=origin) for it in arms])


def test_tasks_cluster_by_their_query_or_all_of_their_labels():
    tasks = [
        *(task("1", "Open file", "xy"), task("2", "other", "yx"), task("3", " open  FILE")),
        *(task("4", paths="x"), task("5", paths="x", span=(0, 9))),
        task("6", "open file", "xy", corpus="another"),
    ]
    clusters = clusters_of("1234567", {it.id: it for it in tasks})
    assert ["".join(sorted(it)) for it in clusters] == ["123", "4", "5", "6", "7"]


def test_two_tasks_said_three_times_are_not_six():
    comparison = over([task(f"t{n}", paths=str(n % 2)) for n in range(6)], "000000", "111111")
    row = verdict_on(comparison, RECALL)
    assert (row.n, row.clusters, row.difference, row.p_value) == (6, 2, 1, 0.5)
    assert verdict_text(row).startswith("cannot tell: a verdict needs 6 unrelated tasks, not 2")
    assert any("The 6 tasks count as 2" in it for it in footnotes(comparison))


@pytest.mark.parametrize("clusters", [9, 24])
def test_clusters_of_any_size_are_flipped_whole(clusters):
    generator = np.random.default_rng(0)
    sizes = generator.integers(1, 6, clusters)
    sums = generator.normal(0.3, 1, clusters) * sizes
    test = SignFlipTest(sums.tolist(), sizes.tolist())

    def scipy_p(shift):
        data = (sums - shift * sizes,)
        return stats.permutation_test(data, np.sum, permutation_type="samples", rng=0).pvalue

    assert test.mean == pytest.approx(sums.sum() / sizes.sum())
    assert test.p_value == pytest.approx(scipy_p(0), abs=0.02)
    assert [scipy_p(end) for end in test.interval()] == pytest.approx([0.05] * 2, abs=0.01)


@pytest.mark.parametrize(
    ("corpora", "after", "claim", "words"),
    [
        (3, "1" * 24, "these_corpora", "Each verdict holds for these corpora only"),
        (6, "1" * 24, "corpora_like_them", "these 6 corpora and others like them"),
        (6, "111000" * 4, "these_corpora", "c3 +0.0000 (4 tasks)"),
    ],
)
def test_a_verdict_reaches_other_corpora_only_if_enough_agree(corpora, after, claim, words):
    comparison = over([task(f"t{n}", corpus=f"c{n % corpora}") for n in range(24)], "0" * 24, after)
    row = verdict_on(comparison, RECALL)
    assert (row.verdict, row.holds_for) == ("better", claim)
    assert dict(row.by_corpus["c0"]) == {"n": 24 // corpora, "difference": 1}
    assert words in " ".join(footnotes(comparison))


@pytest.mark.parametrize(("tasks", "loss"), [(12, 0.1), (12, 0.05), (36, 0.05), (50, 0.02)])
def test_the_interval_covers_a_small_loss_among_ties(tasks, loss):
    covered = 0
    for lost in range(7):
        after = hits("0" * lost + "1" * (tasks - lost))
        row = verdict_on(compared(a=arm(hits("1" * tasks)), b=arm(after)), RECALL)
        low, high = row.interval
        assert (high < 0) == (row.verdict == "worse")
        covered += stats.binom.pmf(lost, tasks, loss) * (low <= -loss <= high)
    assert covered >= 0.95


def test_costs_that_all_tie_get_an_interval_of_some_width():
    low, high = verdict_on(compared(a=arm(hits("1" * 12)), b=arm(hits("1" * 12))), TOKENS).interval
    assert low < -10 < 10 < high


def test_a_cheaper_arm_is_named_with_its_quality():
    comparison = compared(a=arm(hits("1" * 8)), b=arm(hits("11000000", tokens=9)))
    assert verdict_text(verdict_on(comparison, TOKENS)) == (
        "better: cheaper, with File Recall@10 at 0.250 against 1.000 (worse)"
    )


def test_a_saving_is_not_vouched_for_by_the_one_score_that_held():
    search = arm(hits("1" * 8, label_coverage=0.35, top_1=1))
    largest = arm(hits("1" * 8, label_coverage=0, top_1=0, tokens=9))
    assert verdict_text(verdict_on(compared(a=search, b=largest), TOKENS)) == (
        "better: cheaper, with File Recall@10 at 1.000 against 1.000 (cannot tell) "
        "and Label coverage at 0.000 against 0.350 (worse)"
    )


@pytest.mark.parametrize("arms", ["a", "ab", "abc", "abcd", "abcde"])
def test_each_arm_follows_each_about_equally_often(arms):
    orders = list(islice(balanced_orders(arms), 20))
    assert orders[:7] == list(islice(balanced_orders(arms), 7))
    assert all(sorted(order) == list(arms) for order in orders)
    follows = Counter(pairwise(name for order in orders for name in order))
    assert all(abs(follows[pair] - 20 / len(arms)) < 1.5 for pair in product(arms, arms))


@pytest.mark.parametrize("workloads", ["latency retrieval", "retrieval latency navigation"])
def test_timed_passes_are_balanced_among_other_workloads(workloads):
    config = SimpleNamespace(rounds=12, workloads=workloads.split())
    plan = SimpleNamespace(
        config=config, workset=SimpleNamespace(workspace=["corpus"], is_split=lambda _: False)
    )
    turns = list(Schedule(plan, {name: Progress() for name in "abc"}).turns_left("abc"))
    follows = Counter(
        (one.arm, two.arm) for one, two in pairwise(turns) if two.workload == "latency"
    )
    assert [it.arm for it in turns[:3]] == list("abc")
    assert all(abs(follows[pair] - 4) <= 1 for pair in product("abc", "abc"))
