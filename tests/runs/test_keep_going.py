"""`run --keep-going`: a void arm is captured, and graded only if a later rule finds it ready."""

import json
import signal

import pytest

from tests.sandbox.commands import wait_for
from trufflebench.runs.regrade import regrade
from trufflebench.subjects.trufflepig import readiness

SEMANTIC = 'semantic = true\ninference = "inference.toml"\nwarmup_seconds = 1\n'


@pytest.fixture(autouse=True)
def models(project):
    (project.root / "models").mkdir()
    (project.root / "inference.toml").write_text('model_dir = "models"')


def graded_with(monkeypatch, run, rule, replacement):
    with monkeypatch.context() as patch:
        patch.setattr(readiness, rule, replacement)
        return regrade(run.directory, {}).arms["a"]


def test_a_corrected_rule_scores_the_arm_with_no_second_run(project, monkeypatch):
    project.add_double(arm=SEMANTIC, faults=["new_wording"])
    run = project.run("--keep-going")
    assert (run.code, run.arm()["status"], run.arm()["retrieval"]["mrr"]) == (1, "void", None)
    assert run.arm()["reason"].startswith("warm-up: not ready")
    failed = {it["name"] for it in run.arm()["checks"] if not it["passed"]}
    assert failed == {"warm-up", "searches"}
    assert len(run.events(operation="show", phase="measure")) == 7

    arm = graded_with(monkeypatch, run, "_searched_every_vector", lambda _: True)
    assert (arm.status, arm.retrieval.mrr) == ("ok", pytest.approx(5 / 6))
    assert all(it.passed for it in arm.checks)
    assert any("was void when it ran" in it for it in arm.warnings)

    def excuses_warm_up(_, query):
        return "exact_search" if query.startswith("return value") else None

    arm = graded_with(monkeypatch, run, "_embedder_rule", excuses_warm_up)
    assert (arm.status, arm.retrieval.mrr) == ("void", None)
    assert arm.reason.startswith("searches: task door was not ready")


@pytest.mark.slow
def test_a_task_that_is_never_ready_voids_the_arm_and_the_rest_are_captured(project, monkeypatch):
    project.add_double(search_faults={"open a door": "warming"})
    run = project.run("--keep-going")
    assert run.arm()["reason"].startswith("searches: task door was not ready in 3 tries")
    searched = [it["task"] for it in run.events(operation="search", phase="measure")]
    assert searched == ["door", "door", "door", "retry", "drink"]
    assert graded_with(monkeypatch, run, "_fallback_in", lambda *_: None).status == "ok"


@pytest.mark.slow
def test_another_failed_check_stands_whatever_the_rules_and_after_resuming(project, monkeypatch):
    project.add_double(faults=["foreign_daemon"], search_seconds={"which drink": 5})
    out = project.root / "run"
    process = project.start("run", project.config, "--sandbox=local", "--out", out, "--keep-going")
    journal = out / "a/events.jsonl"
    wait_for(lambda: journal.exists() and '"attempt_end"' in journal.read_text())
    process.send_signal(signal.SIGINT)
    process.communicate()
    resumed = project.command("run", project.config, "--sandbox=local", "--out", out, "--resume")
    resumed.directory = out
    assert (resumed.code, resumed.arm()["status"]) == (1, "void")
    assert resumed.events(type="resumed")
    assert resumed.events(type="attempt_end", task="drink")
    assert json.loads((out / "run.json").read_text())["options"]["keep_going"]
    arm = graded_with(monkeypatch, resumed, "_fallback_in", lambda *_: None)
    assert (arm.status, arm.reason.partition(":")[0]) == ("void", "daemons before measuring")
