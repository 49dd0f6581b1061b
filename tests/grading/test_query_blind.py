from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.compare.records import arm, row, summary
from tests.compare.test_outputs import markdown, terminal
from trufflebench.report.presentation import GradedRun
from trufflebench.runs.comparing import arms_of_run, compare
from trufflebench.scoring.query_blind import blind_rankings, query_blind
from trufflebench.tasks.task import Label, Task
from trufflebench.tools.task_difficulty import in_words


def tasks_of(*files, corpus="c"):
    """One task for each string, which labels the file named by each of its letters."""
    return [
        Task(f"{corpus}{n}", "q", [Label(corpus, path, "") for path in paths])
        for n, paths in enumerate(files)
    ]


def scores(tasks):
    return query_blind(tasks, {task.id for task in tasks})


@given(st.lists(st.text("abcdefghijklmnop", min_size=1, max_size=5), min_size=1, max_size=20))
def test_it_lists_what_the_other_tasks_of_the_corpus_label_most(files):
    rankings = list(blind_rankings([*tasks_of(*files), *tasks_of("z", "z", corpus="other")]))
    for n in range(len(files)):
        others = Counter(path for it in files[:n] + files[n + 1 :] for path in set(it))
        expected = sorted(others, key=lambda path: (-others[path], path))[:10]
        assert [it.path.decode() for it in rankings[n][1]] == expected


def test_a_task_is_never_helped_by_its_own_labels_and_scores_the_same_when_run_alone():
    tasks = tasks_of("a", "a", "a", "b", "b", "c")
    assert [it.reciprocal_rank for it in scores(tasks).tasks] == [1, 1, 1, 0.5, 0.5, 0]
    assert scores(tasks).mean_file_recall_at_10 == 5 / 6
    assert query_blind(tasks, {"c3"}).mrr == 0.5


def compared_on(files, **pages):
    """Each arm's page is a function of the labelled file."""
    arms = {
        name: arm([row(f"c{n}", page(it), it) for n, it in enumerate(files)])
        for name, page in pages.items()
    }
    whole = summary(**arms).model_copy(update={"query_blind": scores(tasks_of(*files))})
    return compare(arms_of_run(GradedRun(Path("run"), whole)))


@pytest.mark.parametrize("render", [terminal, markdown])
def test_an_arm_that_lists_the_same_files_for_every_query_is_called_out(render):
    comparison = compared_on("a" * 20 + "bcdefghijklm", right=str, largest=lambda _: "ab")
    assert [(it.arm, it.verdict) for it in comparison.query_blind] == [
        ("right", "better"),
        ("largest", "cannot_tell"),
    ]
    assert comparison.arms[1].figures.query_blind["file_recall_at_10"] == 20 / 32
    text = render(comparison)
    assert "largest does not clearly beat a ranking that never reads the query" in text
    assert "right does not" not in text
    assert "query-blind 0.625 0.625" in " ".join(text.replace("|", "").split())


def test_tasks_on_which_no_arm_could_win_are_said_to_be_so():
    assert "No arm can clearly beat" in in_words(scores(tasks_of(*"aaaabcdef")))[1]
    assert "No arm can" not in in_words(scores(tasks_of(*"aaaabcdefg")))[1]
