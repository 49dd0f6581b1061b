"""From graded pages to a comparison: what is not measured alike, and the figures by group."""

import csv
from dataclasses import replace
from pathlib import Path

import pytest

from tests.compare.records import arm, summary, verdict_on
from tests.compare.test_outputs import markdown, terminal
from tests.grading.test_tasks import FIRST, HIT, OTHER, SHA256, SOURCE, call, search, show
from tests.project import LIMITS
from trufflebench.report.export_csv import render_csv
from trufflebench.report.presentation import GradedRun
from trufflebench.runs.comparing import arms_of_run, compare, presentations
from trufflebench.scoring.query_blind import query_blind
from trufflebench.tasks.task import Label, Limits, Manifest, Task
from trufflebench.verdicts.gates import Gates, apply_gates
from trufflebench.verdicts.verdicts import unlike_figures
from trufflebench.workloads.retrieval.grading import of_ranking_alone, summarize_retrieval
from trufflebench.workloads.retrieval.task_grading import TaskGrader

LINES = HIT | {"start_line": 1, "end_line": 1}
WRONG_LINES = HIT | {"start_line": 3, "end_line": 3}
FROM_READING = {"label_coverage", "recall_within_2000_tokens", "emitted_tokens"}


def tasks_of(span=(0, 3)):
    labels = [Label("alpha", "a.rs", SHA256, span)]
    kinds = ["symbol", "symbol", "prose", None]
    return [Task(f"t{n}", f"q{n}", labels, category=it) for n, it in enumerate(kinds)]


@pytest.fixture
def graded(tokenizer):
    def summarize(*calls_by_task, span=(0, 3)):
        """The last list of calls serves all further tasks."""
        grader = TaskGrader(Limits(**LIMITS), {SHA256: SOURCE}, tokenizer)
        calls = [*calls_by_task, *[calls_by_task[-1]] * 4]
        rows = [grader.grade(*it, 1) for it in zip(tasks_of(span), calls, strict=False)]
        return summarize_retrieval(rows, None)

    return summarize


def arms_of(**parts):
    whole = summary(**{name: arm() | {"retrieval": part} for name, part in parts.items()})
    manifest = Manifest(2, tasks_of(), None, "development", False)
    return arms_of_run(GradedRun(Path("run"), whole, manifest=manifest))


def withheld(comparison):
    return {it.metric for it in comparison.withheld}


def test_files_are_not_judged_against_lines_on_what_lines_decide(graded):
    comparison = compare(
        arms_of(a=graded([search(WRONG_LINES)]), b=graded([search(HIT), show(FIRST)]))
    )
    assert [it.figures.means["ndcg_at_10"] for it in comparison.arms] == [0, 1]
    assert withheld(comparison) == {"ndcg_at_10", *FROM_READING}
    assert "a gives the lines of its hits, while b names files without" in terminal(comparison)
    assert (comparison.task_changes, verdict_on(comparison, "top_1").difference) == ([], 0)
    [failure] = apply_gates(comparison, Gates(regression=True)).gate_failures
    assert "b could not be tested on label_coverage" in failure
    assert not apply_gates(comparison, Gates(["top_1"], regression=True)).gate_failures


def test_a_runs_own_table_says_which_means_are_not_measured_alike(graded):
    lines, files = graded([search(LINES)]), graded([search(HIT)])
    [warning] = unlike_figures(arms_of(a=lines, b=lines, c=files))
    assert warning.startswith("nDCG@10, Label coverage, Recall within 2,000 tokens, Tokens per")
    assert unlike_figures(arms_of(a=files, b=files)) == []


def test_ndcg_is_judged_where_lines_make_no_difference(graded):
    whole = [graded([search(*it)], span=None) for it in ([OTHER, WRONG_LINES], [HIT])]
    files = [graded([search(*it)]) for it in ([OTHER, HIT], [HIT])]
    for a, b in (whole, files):
        row = verdict_on(compare(arms_of(a=a, b=b)), "ndcg_at_10")
        assert row.means == pytest.approx((0.6309, 1), abs=1e-4)


@pytest.mark.parametrize(
    ("page", "span", "is_shown"),
    [
        ([LINES], (0, 3), False),
        ([OTHER | {"start_line": 1, "end_line": 1}], (0, 3), False),
        ([], (0, 3), False),
        ([HIT], (0, 3), True),
        ([OTHER], (0, 3), True),
        ([OTHER | {"start_line": 1, "end_line": 1}], None, True),
    ],
)
def test_query_blind_ndcg_stands_only_beside_an_arm_judged_by_file(graded, page, span, is_shown):
    whole = summary(a=arm() | {"retrieval": graded([search(*page)], span=span)})
    blind = query_blind(tasks_of(span), {it.id for it in tasks_of(span)})
    run = GradedRun(Path("run"), whole.model_copy(update={"query_blind": blind}))
    [shown] = compare(arms_of_run(run)).arms
    assert shown.figures.query_blind["file_recall_at_10"] == 1
    assert ("ndcg_at_10" in shown.figures.query_blind) == is_shown


def test_an_arm_that_drops_the_lines_of_some_hits_gets_no_verdict_on_ndcg(graded):
    a, b = graded([search(WRONG_LINES)]), graded([search(HIT)], [search(WRONG_LINES)])
    assert withheld(compare(arms_of(a=a, b=b))) == {"ndcg_at_10"}


def test_a_run_that_read_no_hits_wins_and_loses_only_by_its_ranking(graded):
    read = graded([search(OTHER)], [search(LINES), show(FIRST)])
    unread = of_ranking_alone(graded([search(OTHER)], [search(OTHER)], [search(LINES)]))
    comparison = compare(arms_of(a=read, b=unread))
    assert withheld(comparison) == FROM_READING
    assert "label_coverage" not in comparison.arms[1].figures.means
    changes = [(it.task_id, it.outcome, it.labels_lost) for it in comparison.task_changes]
    assert changes == [("t1", "lost", ["alpha/a.rs"])]
    assert "trufflebench grade" not in terminal(comparison)


def test_recall_within_a_budget_counts_whole_calls_in_their_order(graded):
    wordy = show(FIRST, padding="word " * 700)
    timed_out = show(process={"ending": "timeout"})
    part = graded(
        [search(LINES), show(FIRST)],
        [search(LINES), wordy],
        [search(LINES), show(padding="word " * 700), wordy],
        [search(LINES), timed_out, show(FIRST)],
    )
    means = [getattr(part, f"mean_recall_within_{n}_tokens") for n in (500, 1000, 2000, 4000)]
    assert means == [0.25, 0.5, 0.75, 0.75]


@pytest.fixture
def uneven(graded):
    short = call("search", {"hits": [OTHER], "next": "SET@1"})
    return {"a": graded([search(LINES)]), "b": graded([short], [search(LINES)])}


def test_each_category_has_its_own_means_in_the_summary_and_the_csv(uneven):
    groups = uneven["b"].by_category
    found = {
        name: (it.graded_tasks, it.mean_ndcg_at_10, it.short_pages) for name, it in groups.items()
    }
    assert found == {"prose": (1, 1, 0), "symbol": (2, 0.5, 1)}
    assert uneven["b"].by_corpus["alpha"].mean_acc_at_1 == 0.75
    line = list(csv.DictReader(render_csv(arms_of(**uneven), presentations()).splitlines()))[4]
    assert (line["category"], line["ndcg_at_10"], line["is_page_short"]) == (
        "symbol",
        "0.0",
        "True",
    )


@pytest.mark.parametrize("render", [terminal, markdown])
def test_tables_stay_short_until_more_is_asked_for(uneven, render):
    def words(comparison, **options):
        text = render(comparison, **options).replace("|", " ").replace("...", " ")
        return " ".join(text.split())

    usual = words(compare(arms_of(**uneven)))
    assert "nDCG@10 1.000 0.750 pages cut short by the budget 0 1" in usual
    assert "by category prose, 1 task 1.000 1.000 symbol, 2 tasks 1.000 0.500" in usual
    assert "Acc@3" not in usual
    by_accuracy = words(compare(arms_of(**uneven), asked=["acc_at_10"]))
    assert "Acc@10 1.000 0.750 pages cut short by the budget 0 1" in by_accuracy
    asked = compare(arms_of(**uneven), asked=["acc_at_3"])
    assert verdict_on(asked, "acc_at_3").difference == -0.25
    assert "Acc@3 1.000 0.500" in words(asked, by=["category"]).partition("Category symbol")[2]


def test_a_group_holds_only_the_tasks_that_are_compared(uneven):
    a, b = arms_of(**uneven)
    b = replace(b.restricted_to({"t1", "t2"}), shown=b.shown)
    groups = [it for it in compare([a, b]).groups if it.by == "category"]
    assert [(it.tasks, it.figures["b"].means["top_1"]) for it in groups] == [(1, 1), (1, 1)]
