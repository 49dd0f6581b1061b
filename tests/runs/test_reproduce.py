"""Running a stored run again from its record, as a colleague would."""

import json
import shutil

import pytest

from tests.doubles.install import install_double
from tests.project import HITS, SHORT_LATENCY
from tests.runs.interrupting import cut_after
from tests.sources.trees import commit


@pytest.fixture
def elsewhere(project, tmp_path):
    """Runs `reproduce` on a copy of a run, with a cache that has never seen it."""

    def reproduce(run, *arguments):
        copy = shutil.copytree(run.directory, tmp_path / "copy", dirs_exist_ok=True)
        return project.command(
            "reproduce", copy, *arguments, TRUFFLEBENCH_CACHE=str(tmp_path / "new")
        )

    return reproduce


def test_it_needs_neither_the_config_nor_the_options_and_outlasts_later_edits(project):
    project.configure('workloads = ["retrieval", "latency"]' + SHORT_LATENCY)
    project.add_double()
    project.add_double("b")
    run = project.run("--task", "d*", "--arm", "a")
    for path in (project.config, project.manifest, project.root / "a.bin"):
        path.unlink()
    project.file("alpha/src/door lock.rs").write_text("edited")
    again = project.command("reproduce", run.directory, "--out", "again")
    assert (again.code, again.stdout) == (
        0,
        f"The new run is in again. {run.directory} was reproduced.\n",
    )
    again.directory = project.root / "again"
    assert (list(again.summary["arms"]), list(again.rows())) == (["a"], ["door", "drink"])
    assert again.arm()["latency"]["serial"]["requests"] == 2

    command = json.loads((again.directory / "run.json").read_text())["command"]
    cut_after(again, "attempt_end")
    assert project.command(*command[1:], "--out", "again", "--resume").code == 0
    for lost in (run.directory / "files.json", run.directory / "a/events.jsonl"):
        lost.write_text("{}")
        refused = project.command("reproduce", run.directory, "--out", "third")
        assert (refused.code, lost.name in refused.stderr) == (2, True)
    assert not (project.root / "third").exists()


def test_it_names_what_cannot_be_had_and_takes_it_when_supplied(project, elsewhere, tmp_path):
    project.add_double()
    run = project.run("--task", "drink")
    corpus = project.file("beta").rename(tmp_path / "beta")
    binary = (project.root / "a.bin").rename(tmp_path / "a.bin")
    install_double(project.root / "a.bin", hits={})
    refused = elsewhere(run)
    assert (refused.code, (project.root / "results").exists()) == (2, False)
    assert "Pass --root beta=DIR" in refused.stderr
    assert (
        f"{run.arm()['build']['binary_sha256']} is not here. Pass --binary a=PATH" in refused.stderr
    )
    assert "Did you mean 'beta'" in elsewhere(run, "--root", f"betta={corpus}").stderr
    again = elsewhere(run, "--root", f"beta={corpus}", "--binary", f"a={binary}")
    assert (again.code, again.stdout.endswith("was reproduced.\n")) == (0, True)


def test_it_ends_with_the_hashes_files_and_tasks_that_differ(project, elsewhere):
    project.add_double()
    run = project.run()
    project.file("alpha/README.md").write_text("changed")
    project.file("beta/new.luau").write_text("added")
    swapped = HITS | {"open a door": HITS["open a door"][::-1]}
    install_double(project.root / "other.bin", hits=swapped)
    again = elsewhere(run, "--binary", "a=other.bin")
    assert again.code == 1
    for said in (
        "corpora.alpha.fingerprint was",
        "arms.a.build.binary_sha256 was",
        "alpha: files changed: README.md",
        "beta: files added: new.luau",
        "a: retrieval task door: ndcg_at_10 was 1, and is now 0.63093; reciprocal_rank was 1, and",
        "was not reproduced.",
    ):
        assert said in again.stdout
    assert "task retry" not in again.stdout


@pytest.mark.parametrize(
    "entry", ['"corpora/beta"', '{ source = "corpora/beta", revision = "main" }']
)
def test_a_checkout_that_has_moved_on_is_taken_at_the_runs_commit(project, elsewhere, entry):
    commit(project.file("beta"), {})
    project.configure(f"corpora.beta = {entry}")
    project.add_double()
    run = project.run("--task", "drink")
    commit(project.file("beta"), {"menu.luau": b"later"})
    again = elsewhere(run)
    assert again.code == 0, again.stdout + again.stderr


def test_a_record_never_says_where_a_key_is_sent(project, elsewhere):
    project.add_double()
    run = project.run("--task", "drink")
    record = json.loads((run.directory / "run.json").read_text())
    agent = {
        "kind": "chat",
        "base_url": "http://127.0.0.1:9",
        "model": "m",
        "api_key_variable": "KEY",
    }
    record["config"] |= {"agent": agent, "trials": {}}
    (run.directory / "run.json").write_text(
        json.dumps(record | {"workloads": ["trials"], "format": 1})
    )
    refused = elsewhere(run)
    assert (refused.code, "Pass --config FILE" in refused.stderr) == (2, True)
