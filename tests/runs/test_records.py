"""The run directory: what is kept, what is reused, and grading it again."""

import json
import shutil

import pytest

from tests.doubles.install import install_double
from tests.project import HITS
from trufflebench.execution import preflight
from trufflebench.execution.controller import execute
from trufflebench.execution.selection import Request
from trufflebench.runs.regrade import regrade
from trufflebench.support.locations import cache_directory


@pytest.fixture
def run(project):
    project.add_double()
    return project.run()


def test_grading_again_gives_the_same_bytes_wherever_the_corpus_now_is(project, run):
    summary = run.directory / "summary.json"
    original = summary.read_bytes()
    assert sorted(str(it.relative_to(run.directory)) for it in run.directory.rglob("*")) == [
        *(".gitignore", ".report.html.trufflebench"),
        *("a", "a/events.jsonl", "a/samples.jsonl"),
        *("manifest.json", "report.html", "run.json", "summary.json"),
    ]
    summary.unlink()
    again = project.cold_command("grade", run.directory)  # with another hash seed
    assert (again.code, again.stdout, summary.read_bytes()) == (0, run.stdout, original)

    shutil.copytree(project.file("alpha"), project.root / "moved")
    project.file("alpha/src/net.rs").write_text("changed")
    assert project.command("grade", run.directory).code == 0  # by the run's snapshot
    shutil.rmtree(cache_directory("snapshots"))
    summary.write_text("untouched")
    refused = project.command("grade", run.directory)
    assert (refused.code, summary.read_text()) == (2, "untouched")
    assert "retry: alpha/src/net.rs has changed" in refused.stderr
    assert "--root alpha=DIR" in refused.stderr

    assert project.command("grade", run.directory, "--root", "alpha=moved").code == 0
    assert summary.read_bytes() == original


def test_a_damaged_run_is_named_and_never_graded_as_whole(project, run):
    events = run.directory / "a" / "events.jsonl"
    lines = events.read_text().splitlines(keepends=True)

    events.write_text("".join([*lines[:3], "{oops\n", *lines[3:]]))
    assert "events.jsonl: line 4 is not JSON" in project.command("grade", run.directory).stderr

    events.write_text("".join(it for it in lines if not ("attempt_end" in it and '"retry"' in it)))
    assert project.command("grade", run.directory).code == 1
    assert run.arm()["reason"] == "its events hold no finished attempt at retry"

    events.write_text("".join(lines[:-6])[:-20])
    assert project.command("grade", run.directory).code == 1
    assert (run.arm()["status"], run.arm()["retrieval"]["mrr"]) == ("failed", None)

    record = run.directory / "run.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format": 2}))
    assert "Upgrade trufflebench" in project.command("grade", run.directory).stderr


def test_an_existing_run_is_never_overwritten(project, run):
    before = (run.directory / "summary.json").read_bytes()
    again = project.command("run", project.config, "--sandbox", "local", "--out", run.directory)
    assert (again.code, (run.directory / "summary.json").read_bytes()) == (2, before)
    assert "--out" in again.stderr


def test_a_changed_labelled_file_voids_its_own_tasks(project):
    project.add_double()
    project.file("alpha/src/net.rs").write_text("changed")
    run = project.run()
    assert (run.code, run.arm()["status"], list(run.summary["void_tasks"])) == (1, "ok", ["retry"])
    assert (run.rows()["retry"]["status"], run.arm()["retrieval"]["mrr"]) == ("invalid_snapshot", 1)
    assert "Task retry is void: alpha/src/net.rs has changed" in run.stdout
    assert project.command("grade", run.directory).stdout == run.stdout

    none_left = project.run("--task", "retry")
    assert (none_left.code, none_left.directory.exists()) == (2, False)


def test_an_index_is_reused_only_for_the_same_binary_and_files(project):
    def reused(*arguments):
        run = project.run("--task", "drink", *arguments)
        assert run.arm()["retrieval"]["mrr"] == 1
        assert bool(run.events(operation="index")) != run.arm()["index_reused"]
        return run.arm()["index_reused"]

    project.add_double()
    assert [reused(), reused(), reused("--reindex")] == [False, True, False]
    project.file("beta/new.luau").write_text("new")
    assert not reused()
    install_double(project.root / "other.bin", hits=HITS, generation=5)
    assert not reused("--binary", "a=other.bin")


def test_reuse_cache_marks_its_run_and_spoils_no_other(project):
    project.add_double()
    first = project.run("--task", "drink").arm()
    install_double(project.root / "a.bin", hits=HITS, page_hits=9)
    seeded = project.run("--task", "drink", "--reuse-cache")
    assert seeded.arm()["index_seeded_from"] == first["build"]["binary_sha256"]
    assert "--reuse-cache: its index began as" in seeded.stdout
    assert seeded.events(operation="index")
    install_double(project.root / "a.bin", hits=HITS, page_hits=8)
    again = project.run("--task", "drink", "--reuse-cache").arm()
    assert again["index_seeded_from"] == first["build"]["binary_sha256"]
    assert len([it for it in cache_directory("prepared").iterdir() if it.is_dir()]) == 2
    clean = project.run("--task", "drink").arm()
    assert (clean["index_reused"], clean["index_seeded_from"]) == (False, None)


def test_without_a_vocabulary_tokens_are_null_and_all_else_stands(project, tmp_path, monkeypatch):
    def unavailable():
        raise preflight.VocabularyUnavailableError("offline")

    monkeypatch.setattr(preflight, "vocabulary_directory", unavailable)
    project.add_double()
    request = Request(project.config, tasks=["drink"], sandbox="local", out=tmp_path / "run")
    directory, summary = execute(preflight.plan_run(request))
    retrieval = summary.arms["a"].retrieval
    assert (retrieval.mrr, retrieval.usage.emitted_tokens, summary.tokenizer) == (1, None, None)
    assert retrieval.usage.token_cost_censored
    assert regrade(directory, {}) == summary
