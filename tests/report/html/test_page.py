import hashlib
import json

import pytest

from benchmarks.made_up_run import make_run
from tests.report.html.pages import Page, add_latency, edited
from trufflebench.cli.commands.report import report
from trufflebench.report.comparison_wording import VERDICT_COLUMNS, verdict_cells
from trufflebench.runs.comparing import compare_sources
from trufflebench.support.errors import InputError
from trufflebench.workloads.navigation.summary import NAVIGATION_LABEL


def mean(run, arm):
    summary = json.loads((run / "summary.json").read_text())
    return summary["arms"][arm]["retrieval"]["mean_file_recall_at_10"]


def test_the_first_screen_gives_the_verdict_its_cost_and_the_split(tmp_path):
    run = tmp_path / "run"
    make_run(run, 30, ["old", "new"])
    page = Page(run)
    assert "30 tasks, development split" in page.text["header"]
    assert page.text["verdicts"].startswith(
        f"new is better than old on File Recall@10: {mean(run, 'new'):.3f} against "
        f"{mean(run, 'old'):.3f}, over 30 tasks"
    )
    assert "Peak memory 120 MiB against 120 MiB" in page.text["verdicts"]
    assert Page(run, baseline="new").text["verdicts"].startswith("old is worse than new")
    assert "GPU" not in page.text["resources"]


@pytest.mark.parametrize(
    ("arms", "said"), [(["a", "b"], "Cannot tell whether b is better than a"), (["a"], "One arm")]
)
def test_one_task_or_one_arm_has_no_verdict(tmp_path, arms, said):
    make_run(tmp_path / "run", 1, arms)
    assert Page(tmp_path / "run").text["verdicts"].startswith(said)


def test_the_table_of_verdicts_says_all_that_the_terminal_does(run):
    rows = compare_sources([str(run)]).comparisons
    shown = Page(run).text["verdicts"]
    assert rows
    for cells in (VERDICT_COLUMNS, *map(verdict_cells, rows)):
        assert " ".join(cells) in shown


def test_a_void_arm_is_shown_as_void_and_never_charted_for_quality(run):
    with edited(run / "summary.json") as summary:
        summary["arms"]["cuda"] |= {"status": "void", "reason": "it fell back to lexical search"}
    page = Page(run)
    assert page.text["verdicts"].startswith("No verdict on cuda: cuda is void")
    assert "it fell back to lexical search" in page.text["header"]
    for section in ("recall", "latency"):
        assert [it.name for it in page.charts[section][0].lines] == ["old"]
    assert {task["cells"][1]["status"] for task in page.data["tasks"][0]["tasks"]} == {"void"}


def test_what_is_readable_of_a_damaged_run_is_still_shown(run):
    (run / "manifest.json").write_text("{")
    (run / "old/events.jsonl").unlink()
    samples = (run / "cuda/samples.jsonl").read_text().splitlines(keepends=True)
    (run / "cuda/samples.jsonl").write_text("".join([*samples[:20], "oops\n", *samples[20:]]))
    page = Page(run)
    for fault in ("manifest.json", "events.jsonl: cannot be read", "line 21 is not JSON"):
        assert fault in page.text["header"]
    assert len(page.data["tasks"][0]["tasks"]) == 12
    assert len(page.charts["resources"][1].lines[0].points) == 10 + 1


def test_the_recall_curve_ends_at_the_arms_mean(run):
    ends = {it.name: (it.points[0], it.points[-1][1]) for it in Page(run).charts["recall"][0].lines}
    assert ends == {it: ((0, 0), pytest.approx(mean(run, it))) for it in ("old", "cuda")}


def test_recall_by_tokens_is_unknown_without_a_tokenizer(run):
    with edited(run / "summary.json") as summary:
        for row in summary["arms"]["cuda"]["retrieval"]["tasks"]:
            row["usage"] |= {"tokenizer": None, "emitted_tokens": None}
    page = Page(run)
    assert [it.name for it in page.charts["recall"][0].lines] == ["old"]
    assert "cuda: unknown, since the run counted no tokens" in page.text["recall"]


def test_unknown_gpu_memory_is_not_drawn_as_zero(run):
    path = run / "cuda/samples.jsonl"
    hidden = '"unknown": {"subject_memory_bytes": "NVML hides it"}'
    path.write_text(path.read_text().replace(f'"subject_memory_bytes": {2**30}', hidden))
    page = Page(run)
    assert "GPU memory cuda Unknown: NVML hides it." in page.text["resources"]
    assert [it.y.title for it in page.charts["resources"]] == ["MiB", "MiB", "W"]


def test_latency_is_drawn_with_its_gates_and_a_failed_one_is_on_the_first_screen(run):
    with edited(run / "summary.json") as summary:
        add_latency(summary["arms"]["old"], [0.2, 0.1])
        add_latency(summary["arms"]["cuda"], [0.3, 0.7])
    page = Page(run)
    first_seen, serial, _ = (chart.lines for chart in page.charts["latency"])
    assert serial[0].points == [(100, 0), (100, 0.5), (200, 1)]
    assert serial[2].points == [(500, 0), (500, 0.95)]
    assert "milliseconds Gate: p95 within 500 ms (dashed)." in page.text["latency"]
    assert len(first_seen) == 2
    assert (
        "cuda 2 700.0 ms 700.0 ms 500.0 ms 700.0 ms 0 0 unknown unknown FAIL"
        in page.text["latency"]
    )
    assert "Fails its latency gates" in page.text["verdicts"]


def test_navigation_always_carries_its_label(run):
    with edited(run / "summary.json") as summary:
        for arm in summary["arms"].values():
            scores = {"status": "complete", "completed": 1, "evidence_recall": 1}
            rows = [row | scores for row in arm["retrieval"]["tasks"]]
            arm |= {"retrieval": None, "navigation": {"graded_tasks": 12, "tasks": rows}}
    page = Page(run)
    for section in ("verdicts", "figures", "recall", "tasks"):
        assert NAVIGATION_LABEL in page.text[section]


def test_one_id_for_two_different_tasks_makes_two_rows(tmp_path):
    make_run(tmp_path / "before", 2, ["a"])
    make_run(tmp_path / "after", 2, ["b"])
    with edited(tmp_path / "after/manifest.json") as manifest:
        manifest["tasks"][1]["query"] = "something else"
    digest = hashlib.sha256((tmp_path / "after/manifest.json").read_bytes()).hexdigest()
    for name in ("run.json", "summary.json"):
        with edited(tmp_path / "after" / name) as record:
            record["manifest_sha256"] = digest
    page = Page(tmp_path / "before", tmp_path / "after", allow_drift=True)
    assert "DRIFT" in page.text["header"]
    assert "Label coverage (1 task)" in page.text["recall"]
    cells = [[it.get("status") for it in task["cells"]] for task in page.data["tasks"][0]["tasks"]]
    assert cells == [[None, None], [None, "not run"], ["not run", None]]


def test_the_command_that_repeats_the_run_is_quoted_for_a_shell(run):
    assert "trufflebench run '/made up/bench.toml' --arm old --arm cuda" in Page(run).text["proof"]
    with edited(run / "run.json") as record:
        record["command"] = ["trufflebench", "run", "/b.toml", "--task", "task-*"]
    assert "trufflebench run /b.toml --task 'task-*'" in Page(run).text["proof"]


def test_the_command_writes_the_runs_report_again(run, capsys):
    report(str(run))
    assert capsys.readouterr().out == f"{run}/report.html\n"
    assert (run / "report.html").read_text().startswith("<!DOCTYPE html>")


@pytest.mark.parametrize(
    ("out", "said"),
    [("summary.json", "End it in .html"), ("run.json/folder.html", "cannot be written")],
)
def test_a_bad_place_for_the_report_loses_nothing(run, out, said):
    before = {path: path.read_bytes() for path in run.iterdir() if path.is_file()}
    with pytest.raises(InputError, match=said):
        report(str(run), out=run / out)
    assert {path: path.read_bytes() for path in run.iterdir() if path.is_file()} == before
