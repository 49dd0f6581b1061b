import csv
import io
import re
from dataclasses import replace
from types import SimpleNamespace

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from tests.compare.records import arm, compared, hits, results, row
from trufflebench.record.run import BuildRecord
from trufflebench.report.comparison_markdown import render_markdown
from trufflebench.report.export_csv import render_csv
from trufflebench.report.terminal import print_comparison
from trufflebench.runs.comparing import presentations
from trufflebench.verdicts.gates import Gates, apply_gates
from trufflebench.workloads.navigation.summary import NAVIGATION_LABEL

ODD = "=[red]a|b `c` *d* _e_ <img src=x> [f](g) @me \x1b[2J\n# h"
ODD_AS_SHOWN = ODD.replace("\x1b", "\\x1b").replace("\n", "\\n")


def terminal(comparison, **options):
    console = Console(file=io.StringIO(), width=40)
    print_comparison(comparison, presentations(), console, **options)
    return console.file.getvalue()


def markdown(comparison, **options):
    return render_markdown(comparison, presentations(), **options)


@pytest.fixture(scope="module")
def odd():
    return compared(a=arm([row(ODD, [ODD], [ODD])]), **{ODD: arm([row(ODD, "z", [ODD])])})


def test_the_terminal_prints_text_as_text(odd):
    text = terminal(odd)
    assert f"lost  {ODD_AS_SHOWN}: File Recall@10 1 -> 0" in text
    assert "\x1b" not in text


def test_markdown_keeps_text_as_text(odd):
    blocks = MarkdownIt().enable("table").parse(markdown(odd))
    lines = [block.children for block in blocks if block.type == "inline"]
    kinds = {token.type for line in lines for token in line}
    assert kinds == {"text", "code_inline", "strong_open", "strong_close"}
    assert ODD_AS_SHOWN in ["".join(token.content for token in line) for line in lines]
    assert not any("@me" in it.content for line in lines for it in line if it.type == "text")


def test_csv_holds_no_formula_and_keeps_all_text():
    [only] = results(a=arm([row("t")]))
    asked = {"t": SimpleNamespace(query=ODD, group=lambda _: "c")}
    text = render_csv([replace(only, origin=replace(only.origin, tasks=asked))], presentations())
    (line,) = csv.DictReader(io.StringIO(text))
    assert line["query"] == "'" + ODD
    assert (line["split"], line["file_recall_at_5"], line["top_1"]) == ("development", "1.0", "")


@pytest.mark.parametrize("render", [terminal, markdown])
def test_navigation_figures_always_carry_their_label(render):
    text = render(compared(a=arm(completed=[0] * 6), b=arm(completed=[1] * 6)))
    words = " ".join(re.sub(r"  +\+1\.0000.*", "", text).split())  # a verdict's title may wrap
    # The figures, the verdict and six tasks.
    assert words.count("Completed") == words.count(f"Completed ({NAVIGATION_LABEL})") == 8
    assert "development split" in text


@pytest.mark.parametrize("render", [terminal, markdown])
def test_a_long_list_of_tasks_is_cut_with_its_losses_first(render):
    comparison = compared(a=arm(hits("0" * 19 + "1")), b=arm(hits("1" * 19 + "0")))
    assert "t19" in render(comparison)
    assert "And 8 more" in render(comparison)
    assert "t18" in render(comparison, all_tasks=True)


def test_the_verdicts_fit_a_hundred_columns():
    arms = {
        name: arm(hits(found, tokens=tokens), completed=[int(it) for it in found])
        for name, found, tokens in (("a", "1100110", 12000), ("b", "1011011", 100))
    }
    verdicts = terminal(compared(**arms)).partition("b against a")[2].partition("Tasks that")[0]
    assert "-11,900.0 to -11,900.0" in verdicts
    assert max(map(len, verdicts.splitlines())) <= 100


def test_enough_tasks_and_no_verdict_is_not_worded_as_a_contradiction():
    text = terminal(compared(a=arm(hits("1" * 200)), b=arm(hits("1" * 200))))
    assert "File Recall@10: a difference of 0.1 would likely have shown." in text


@pytest.mark.parametrize("render", [terminal, markdown])
def test_a_broken_branch_does_not_bury_the_verdicts_in_gate_failures(render):
    broken = compared(a=arm(hits("1" * 50)), b=arm(hits("0" * 50)))
    text = render(apply_gates(broken, Gates(task_loss=True)))
    assert text.count("Gate failed") == 12
    assert "And 38 more gate failures" in text


def test_intervals_that_are_wider_than_their_heading_say_by_how_much():
    assert "level is up to 97.5%" in terminal(compared(**dict.fromkeys("abc", arm(hits("10")))))


def test_a_replay_has_its_tokens_unless_a_task_was_left_out():
    def replayed(tasks):
        plain = arm(completed=[1] * tasks)
        totals = {"graded_tasks": tasks, "usage": row("t", tokens=600).usage}
        return plain | {"navigation": plain["navigation"].model_copy(update=totals)}

    text = markdown(compared(a=replayed(2), b=replayed(3)))
    assert f"| Tokens per task ({NAVIGATION_LABEL}) | 300 | - |" in text


def test_a_tool_is_shown_with_its_own_version_and_not_its_librarys():
    packages = {"pip:cocoindex": "1.0.26", "pip:cocoindex-code": "0.2.42"}
    build = BuildRecord(name="b", tool="cocoindex-code", binary_sha256=None, packages=packages)
    assert "cocoindex-code 0.2.42" in terminal(compared(a=arm(hits("1")) | {"build": build}))
