"""The run directory: what is kept, what is reused, and grading it again."""

import hashlib
import json
import shutil

import pytest

from tests.doubles.install import install_double
from tests.project import FILES, HITS
from tests.runs.interrupting import cut_after, lines_of, resume
from trufflebench.execution import preflight
from trufflebench.execution.controller import execute
from trufflebench.execution.selection import Request
from trufflebench.runs.regrade import regrade
from trufflebench.support.locations import cache_directory
from trufflebench.support.locks import opened, try_lock


@pytest.fixture
def run(project):
    project.add_double()
    return project.run()


def test_grading_again_needs_only_the_run_and_gives_the_same_bytes(project, run, tmp_path):
    original = (run.directory / "summary.json").read_bytes()
    assert sorted(it.name for it in run.directory.iterdir()) == [
        *(".gitignore", ".report.html.trufflebench", "a", "files.json", "manifest.json"),
        *("report.html", "run.json", "source.files", "summary.json"),
    ]
    copy = shutil.copytree(run.directory, tmp_path / "copy")
    (copy / "summary.json").unlink()
    corpora = (project.root / "corpora").rename(tmp_path / "corpora")
    elsewhere = {"TRUFFLEBENCH_CACHE": str(tmp_path / "empty"), "TRUFFLEBENCH_VOCABULARY": "/gone"}
    again = project.cold_command("grade", copy, **elsewhere)  # with another hash seed
    assert (again.code, (copy / "summary.json").read_bytes()) == (0, original)

    (copy / "source.files" / hashlib.sha256(FILES["alpha/src/net.rs"]).hexdigest()).write_text("x")
    (copy / "summary.json").write_text("untouched")
    refused = project.command("grade", copy, **elsewhere)
    assert (refused.code, (copy / "summary.json").read_text()) == (2, "untouched")
    assert "source.files has lost files" in refused.stderr
    assert "--root alpha=DIR" in refused.stderr
    assert project.command("grade", copy, "--root", f"alpha={corpora}/alpha", **elsewhere).code == 0
    assert (copy / "summary.json").read_bytes() == original


def without(marker, most=None):
    def change(lines):
        lost = [it for it in lines if marker in it][:most]
        assert lost
        return [it for it in lines if it not in lost]

    return change


LOSSES = [
    ("a/samples.jsonl", lambda lines: lines[:-2]),
    ("a/samples.jsonl", lambda lines: []),
    ("a/events.jsonl", without('"operation": "show"', 1)),
    ("a/events.jsonl", without('"type": "check"')),
    ("a/events.jsonl", without('"type": "cache_ready"')),
    ("a/events.jsonl", lambda lines: []),
    ("a/events.jsonl", lambda lines: lines[:-1]),
    (
        "a/events.jsonl",
        lambda lines: [it.replace('"return_code": 0', '"return_code": 2') for it in lines],
    ),
    ("a/seals.jsonl", lambda lines: []),
    ("a/seals.jsonl", lambda lines: lines[:1]),
    ("a/seals.jsonl", lambda lines: lines[:1] + lines[2:]),
    ("run.json", without('    "retry",')),
]


def test_any_loss_is_noticed_and_changes_nothing(project, run):
    summary = run.directory / "summary.json"
    original = summary.read_bytes()
    for has_summary in (True, False):
        for name, change in LOSSES:
            file = run.directory / name
            whole = lines_of(file)
            file.write_text("".join(change(whole)))
            for refused in (project.command("grade", run.directory), resume(project, run)):
                assert (refused.code, file.name in refused.stderr) == (2, True), refused.stderr
            assert summary.read_bytes() == original if has_summary else not summary.exists()
            file.write_text("".join(whole))
        summary.unlink(missing_ok=True)
    assert (project.command("grade", run.directory).code, summary.read_bytes()) == (0, original)


def test_a_good_summary_is_never_replaced_by_a_worse_one(project, run):
    summary = run.directory / "summary.json"
    original = summary.read_bytes()
    cut_after(run, "attempt_end")  # all three files agree, as in a copy made in mid-run
    summary.write_bytes(original)
    for refused in (project.command("grade", run.directory), resume(project, run)):
        assert (refused.code, summary.read_bytes()) == (2, original)
        assert "seals.jsonl: is missing, or has lost lines" in refused.stderr


def test_a_live_run_is_never_graded(project, run):
    cut_after(run, "attempt_end")
    with opened(run.directory) as descriptor:
        assert try_lock(descriptor)  # as its controller does
        for command in ("grade", "compare", "report"):
            refused = project.command(command, run.directory)
            assert (refused.code, "is still running" in refused.stderr) == (2, True)
    assert not (run.directory / "summary.json").exists()


def test_a_newer_format_is_refused(project, run):
    record = run.directory / "run.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format": 3}))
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
