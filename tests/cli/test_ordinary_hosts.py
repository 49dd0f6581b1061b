"""The command under other locales, readers, volumes and limits."""

import csv
import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.project import FILES, manifest_data, task_entry
from trufflebench.baseline.words import query_words
from trufflebench.cli import main
from trufflebench.support.disk_errors import explained
from trufflebench.support.errors import Problems
from trufflebench.tasks.task import matching_ids

ODD_IDS = ["a\u3000b", "a\\u3000b", "a\u200cb\t\xa0", "=1", "'=1", "/home/index"]


@pytest.mark.slow
def test_no_result_depends_on_the_locale_and_the_csv_keeps_every_id(project, monkeypatch):
    monkeypatch.setitem(FILES, "alpha/café.rs", b"fn brew() {}\n")
    project.file("alpha/café.rs").write_bytes(FILES["alpha/café.rs"])
    tasks = [task_entry(it, f"brew {it}", "alpha/café.rs", 1, 1) for it in ODD_IDS]
    project.write_manifest(manifest_data() | {"tasks": tasks})
    project.add('[builds.a]\nbaseline = "bm25"\n[arms.a]\nbuild = "a"')
    # Without these, Python would take the C locale for UTF-8.
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    run = project.run(**ascii_only)
    assert run.arm()["retrieval"]["mrr"] == 1, run.stderr
    assert project.command("grade", run.directory, **ascii_only).code == 0
    exported = project.command("export", run.directory, **ascii_only).stdout
    ids = [row["task_id"] for row in csv.DictReader(exported.split("\n"))]
    assert ids == [*ODD_IDS[:3], "'=1", "''=1", "/home/index"]


def test_a_fresh_volume_and_a_closed_pipe_are_no_failures(project):
    project.add_double()
    (project.root / "volume/lost+found").mkdir(parents=True)
    arguments = ("--sandbox", "local", "--task", "door", "--out", "volume")
    with project.start("run", project.config, *arguments) as process:
        process.stdout.close()
        process.stderr.close()
    assert process.returncode == 0
    assert (project.root / "volume/summary.json").is_file()


@pytest.mark.parametrize(("redirection", "code"), [(">/dev/full", 2), (">&-", 0)])
def test_a_full_or_closed_stdout_gives_no_traceback(redirection, code):
    printing = "lambda _: it.sys.stdout.write('a\\n')"
    program = f"import {main.__name__} as it; it._dispatch = {printing}; it.main()"
    command = ["sh", "-c", f'"$0" -c "$1" {redirection}', sys.executable, program]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (code, False), done.stderr


def test_a_failed_copy_of_a_folder_is_one_message_with_its_setting(tmp_path, monkeypatch):
    (tmp_path / "index").mkdir()
    (tmp_path / "index/a").write_text("a")
    with pytest.raises(shutil.Error) as failure:
        shutil.copytree(tmp_path / "index", tmp_path / "copy", copy_function=_onto_a_full_disk)
    monkeypatch.setenv("TMPDIR", str(tmp_path / "copy"))
    said = explained(failure.value)
    assert said.startswith(f"No space left on device: '{tmp_path}/copy/a'. Check")
    assert said.endswith("name another folder with TMPDIR.")


def _onto_a_full_disk(source, _):
    shutil.copyfile(source, "/dev/full")


def test_a_folder_named_like_a_variable_is_no_variable(project):
    project.add_double()
    project.root = project.root.rename(project.root.with_name("${unset}"))
    project.config = project.root / "bench.toml"
    run = project.run("--task", "door", "--binary", "a=a.bin")
    assert run.code == 0, run.stderr
    again = project.command("reproduce", run.directory, "--out", "again")
    assert again.code == 0, again.stdout + again.stderr


def test_an_unusable_cache_is_named_with_its_setting(project):
    project.add_double()
    done = project.run(TRUFFLEBENCH_CACHE=str(project.config / "cache"))
    assert done.code == 2
    assert f"{project.config}/cache, or name another folder with TRUFFLEBENCH_CACHE" in done.stderr


def test_a_bug_of_ours_has_its_own_exit_code_and_no_traceback():
    program = f"import {main.__name__} as it; it._dispatch = lambda _: 1 / 0; it.main()"
    environment = {**os.environ, main.TRACEBACK_VARIABLE: ""}
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True)
    assert done.returncode == 70
    assert done.stderr.startswith(b"error: trufflebench has a bug: ZeroDivisionError")
    assert done.stderr.count(b"\n") == 1


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        ([{"id": 1}] * 100_000, "tasks[0].corpus: is missing"),
        pytest.param([{"labels": [{}] * 490_000}], "tasks[0].id", marks=pytest.mark.slow),
        pytest.param([[[]] * 900_000] * 5, "1,000,000 values", marks=pytest.mark.slow),
        pytest.param(["ab"] * 9_000_000, "1,000,000 values", marks=pytest.mark.slow),
    ],
    ids=["tasks", "labels", "lists", "texts"],
)
def test_a_vast_faulty_manifest_is_refused_in_little_memory(project, tasks, message):
    project.add_double()
    project.manifest.write_text(json.dumps(manifest_data() | {"tasks": tasks}))
    command = [sys.executable, "-m", "trufflebench", "validate", project.config]
    # A fresh shell, since a child's peak memory starts from that of its parent.
    script = 'ulimit -v 1000000; python3 -c "$0" "$@"'
    measuring = (
        "import resource, subprocess, sys; code = subprocess.run(sys.argv[1:]).returncode; "
        "print(code, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    done = subprocess.run(["sh", "-c", script, measuring, *command], capture_output=True, text=True)
    code, kibibytes = map(int, done.stdout.split())
    assert (code, message in done.stderr) == (2, True), done.stderr
    assert kibibytes < 300 * 1024


def test_many_fields_with_one_fault_are_one_message():
    problems = Problems()
    for number in range(54):
        problems.add("m.json", f"tasks[{number}]", "is wrong.")
    problems.add("m.json", "split", "is missing.")
    assert problems.as_error().problems == (
        "m.json: tasks[0] and 53 more: is wrong.",
        "m.json: split: is missing.",
    )


def test_an_id_that_looks_like_a_glob_means_itself_alone():
    assert matching_ids("a*", ["a*", "ab"]) == ["a*"]
    assert matching_ids("a?", ["a*", "ab"]) == ["a*", "ab"]


def test_the_built_in_engine_splits_chinese_and_japanese():
    assert query_words("修复缓存bug の 再試行") == [
        "修复",
        "复缓",
        "缓存",
        "bug",
        "の",
        "再試",
        "試行",
    ]
