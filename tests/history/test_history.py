import json
import shutil
from itertools import product

import pytest

from tests.history.nights import changes, make_nights
from tests.report.html.pages import edited

FALL = [5] * 6 + [0] * 4


def test_a_fall_is_marked_with_its_tasks_and_the_stretch_to_bisect(project):
    runs, commits = make_nights(project.root, FALL)
    [change] = changes(project, *sorted(runs, reverse=True), runs[0])
    assert [change[it] for it in ("arm", "metric", "run", "before", "after", "direction")] == [
        *("head", "file_recall_at_10", str(runs[6]), pytest.approx(5 / 7), 0, "worse")
    ]
    assert [it["task_id"] for it in change["tasks"]] == [f"task-{it}" for it in range(5)]
    bisect = (
        f"--arm head --good {commits[5][:12]} --bad {commits[6][:12]} --metric file_recall_at_10"
    )
    assert " ".join(change["bisect_command"]).endswith(bisect)
    assert not (project.root / "history.html").exists()

    printed = project.command("history", *runs).stdout
    for text in (printed, (project.root / "history.html").read_text()):
        assert "10 runs in order of commit" in text
        assert "File Recall@10 went from 0.714 to 0.000" in text
        assert bisect in text


def test_without_the_repository_runs_go_by_time_and_that_is_said(project):
    runs, _ = make_nights(project.root, FALL)
    shutil.rmtree(project.root / "source")
    history = json.loads(project.command("history", *runs, "--json").stdout)
    assert history["ordered_by"] == "time"
    assert [it["run"] for it in history["runs"]] == list(map(str, reversed(runs)))
    assert "the commits of the build head cannot be read" in history["notes"][0]


def test_a_slower_host_is_no_change_and_a_slower_arm_is(project):
    seconds = [(0.1, 0.2)] * 3 + [(0.3, 0.6)] * 3 + [(0.3, 0.9)] * 3
    runs, _ = make_nights(project.root, [5] * 9, seconds=seconds)
    [change] = changes(project, *runs)
    assert (change["metric"], change["run"]) == ("search_p50_seconds", str(runs[6]))
    assert (change["before"], change["after"]) == pytest.approx((2, 3))

    with edited(runs[0] / "run.json") as record:
        record["arms"]["base"]["build"]["binary_sha256"] = "f" * 64
    assert changes(project, *runs) == []
    assert "Times are not judged" in project.command("history", *runs).stdout
    assert len(changes(project, *runs, "--pinned", "base")) == 1


def test_a_failed_night_is_a_gap_and_an_unreadable_one_is_named(project):
    runs, _ = make_nights(project.root, FALL)
    with edited(runs[5] / "summary.json") as summary:
        summary["arms"]["head"] |= {"status": "failed", "reason": "its disk was full"}
    (runs[0] / "run.json").write_text("{")
    done = project.command("history", *runs, "--json")
    history = json.loads(done.stdout)
    assert (done.code, str(runs[0]) in done.stderr) == (2, True)
    assert [(it["previous_run"], it["run"]) for it in history["changes"]] == [
        (str(runs[4]), str(runs[6]))
    ]
    assert f"head failed in {runs[5]}, which leaves a gap" in history["warnings"]


def test_another_corpus_is_refused_or_else_named_beside_the_change(project):
    runs, _ = make_nights(project.root, FALL)
    for run in runs[6:]:
        with edited(run / "run.json") as record:
            record["corpora"]["corpus"]["fingerprint"] = "f" * 64
    refused = project.command("history", *runs)
    assert (refused.code, "the corpus corpus differs" in refused.stderr) == (2, True)
    assert changes(project, *runs, "--allow-drift")[0]["remarks"] == ["The corpora changed there."]


def test_a_fall_in_the_newest_run_alone_is_a_warning(project):
    runs, _ = make_nights(project.root, [5] * 6 + [0])
    printed = project.command("history", *runs).stdout
    assert "No lasting change was found" in printed
    assert "File Recall@10 of head went from 0.714 to 0.000 in the newest run" in printed


def test_small_steps_of_a_cost_add_up_to_a_mark(project):
    seconds = [(0.1, it) for it in (0.100, 0.103, 0.106, 0.109) for _ in range(3)]
    runs, _ = make_nights(project.root, [5] * 12, seconds=seconds)
    [change] = changes(project, *runs)
    assert (change["previous_run"], change["run"]) == (str(runs[2]), str(runs[6]))
    assert (change["before"], change["after"]) == pytest.approx((1, 1.06))
    assert "in several small steps" in change["remarks"][0]


def test_moving_the_pin_neither_reorders_the_runs_nor_blames_the_other_arm(project):
    seconds = [(0.2, 0.2)] * 3 + [(0.1, 0.2)] * 3
    runs, commits = make_nights(project.root, [5] * 6, seconds=seconds)
    for night, run in enumerate(runs):
        with edited(run / "run.json") as record:
            record["config"]["builds"]["base"] = {"source": "source"}
            record["arms"]["base"]["build"]["commit"] = commits[night // 3]
    history = json.loads(project.command("history", *runs, "--pinned", "base", "--json").stdout)
    assert [it["commit"] for it in history["runs"]] == commits
    [change] = history["changes"]
    assert change["remarks"] == [
        "The pinned arm base changed there, which moves every ratio to it."
    ]
    assert change["bisect_command"] is None


def test_an_arm_of_one_night_is_not_pinned(project):
    runs, _ = make_nights(project.root, [5] * 5)
    for run, name in product(runs[1:], ("run.json", "summary.json")):
        with edited(run / name) as record:
            del record["arms"]["base"]
    assert json.loads(project.command("history", *runs, "--json").stdout)["pinned"] is None


def test_a_run_whose_start_is_no_time_is_unreadable(project):
    runs, _ = make_nights(project.root, [5] * 3)
    for run, written in zip(runs, ("last night", "2026-01-01T02:00:00"), strict=False):
        with edited(run / "run.json") as record:
            record["started_at"] = written
    done = project.command("history", *runs, "--json")
    assert (done.code, len(json.loads(done.stdout)["runs"])) == (2, 2)
    assert "started_at: 'last night' is not a time" in done.stderr
