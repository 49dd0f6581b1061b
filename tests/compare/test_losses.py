"""What is said of a task that was lost, from one real run of two scripted arms."""

import json
import shutil
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from tests.compare.records import arm, compared, row
from tests.compare.test_outputs import ODD, ODD_AS_SHOWN, markdown, terminal
from tests.report.html.pages import edited
from trufflebench.verdicts.comparison import QuotedLabel

RELEASED = Path(__file__).parents[1] / "released"


def test_a_loss_shows_its_query_label_source_hits_and_kind(runs, command):
    lines = [it.strip() for it in command("compare", "old")[1].splitlines()]
    first = lines.index("Tasks that b won and lost") + 1
    assert lines[first].startswith("lost  drink: File Recall@10 1 -> 0")
    assert lines[first + 1 : first + 7] == [
        "query: which drink",
        "label: beta/menu.luau:1-2 (a: shown; b: ranked below the page)",
        "1  local drink = 'caf\\xe9'",
        "2  return drink",
        "a: 1. beta/menu.luau:1-2",
        "b: no hits",
    ]
    assert "Labels missed: ranked below the page 0 of 3 1 of 3" in map(
        " ".join, map(str.split, lines)
    )


def test_a_file_that_no_index_holds_is_a_kind_of_its_own(runs, command):
    with edited(runs / "old/files.json") as files:
        files["beta"]["another.luau"] = files["beta"].pop("menu.luau")
    summary = json.loads(command("grade", "old", "--json")[1])
    assert summary["arms"]["b"]["retrieval"]["miss_kinds"]["not_indexed"] == 1
    assert summary["query_blind"]["mean_file_recall_at_10"] == 0


@pytest.mark.parametrize(
    ("change", "is_printed"),
    [
        ({}, True),
        ({"commit": "1" * 40}, False),
        ({"worktree_sha256": "0" * 64}, False),
        ({"features": ["semantic"]}, False),
    ],
)
def test_two_commits_come_with_the_command_that_bisects_them(runs, command, change, is_printed):
    with edited(runs / "old/run.json") as run:
        run["config_path"] = "/srv/my bench.toml"
        run["arms"]["a"]["build"]["commit"] = "1" * 40
        run["arms"]["b"]["build"] |= {"commit": "2" * 40, **change}
    bisect = (
        f"trufflebench bisect '/srv/my bench.toml' --arm b --good {'1' * 12} --bad {'2' * 12} "
        "--task drink --metric file_recall_at_10 --either-order"
    )
    assert (bisect in command("compare", "old")[1]) == is_printed


def test_the_headline_metrics_losses_come_first():
    before = [row("rank", top_1=1), row("recall", top_1=0)]
    after = [row("rank", top_1=0), row("recall", "z", top_1=1)]
    changes = compared(a=arm(before), b=arm(after)).task_changes
    assert [(it.task_id, it.outcome) for it in changes] == [("recall", "mixed"), ("rank", "lost")]


def explained(comparison, text):
    label = QuotedLabel(file=text, span=(0, 9), lines=(1, 30), source=["```", *[text] * 11])
    update = {"query": text, "labels": [label] * 6, "bisect_command": ["bisect", text]}
    changes = [it.model_copy(update=update) for it in comparison.task_changes]
    return comparison.model_copy(update={"task_changes": changes})


def test_a_query_and_source_stay_text():
    comparison = explained(compared(a=arm([row("t")]), b=arm([row("t", "z")])), ODD)
    assert f"query: {ODD_AS_SHOWN}".replace("\\n", " ") in terminal(comparison)
    assert "\x1b" not in terminal(comparison) + markdown(comparison)
    blocks = MarkdownIt().enable("table").parse(markdown(comparison))
    fences = [it.content.splitlines() for it in blocks if it.type == "fence"]
    assert [it[:2] for it in fences] == [[" 1  ```", f" 2  {ODD_AS_SHOWN}"]] * 4
    inline = [token for it in blocks if it.type == "inline" for token in it.children]
    assert not any("img" in it.content for it in inline if it.type != "code_inline")


def test_markdown_fits_a_comment_however_much_was_lost():
    def arm_with(found):
        return arm([row(f"t{n}", found) for n in range(14)])

    losers = {f"b{n}": arm_with("z") for n in range(4)}
    text = markdown(explained(compared(a=arm_with("a"), **losers), "x" * 200))
    assert len(text) < 65_536
    assert text.count("**lost** `t0`") == text.count("more, which --all-tasks lists") == 4


def test_an_earlier_summary_gives_the_coverage_that_grading_gives(tmp_path, command):
    stored = shutil.copytree(RELEASED / "0.1.0/resumed", tmp_path / "stored")
    figures = json.loads(command("compare", stored, "--json")[1])["arms"][0]["figures"]
    (stored / "summary.json").unlink()
    roots = [f"--root={it}={RELEASED / 'corpora' / it}" for it in ("alpha",)]
    graded = json.loads(command("grade", stored, "--json", *roots)[1])
    coverage = graded["arms"]["lexical"]["retrieval"]["mean_label_coverage"]
    assert figures["means"]["label_coverage"] == coverage > 0
    assert figures["query_blind"]["reciprocal_rank"] == graded["query_blind"]["mrr"]


def test_a_summary_without_spans_says_that_coverage_is_unknown(command):
    result = json.loads(command("compare", RELEASED / "format-1", "--json")[1])
    assert "label_coverage" not in result["arms"][0]["figures"]["means"]
    assert any("label coverage is unknown" in it for it in result["notes"])
