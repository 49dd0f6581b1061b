"""The workflows in examples/github, with their shell steps run for real."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import yaml

from tests.history.nights import make_nights
from tests.sources.trees import commit, git

EXAMPLES = Path(__file__).parents[2] / "examples/github"


def workflow_of(name):
    return yaml.safe_load((EXAMPLES / name).read_text())


def test_a_pull_request_gives_its_commit_and_neither_config_nor_manifest(tmp_path):
    workflow = workflow_of("pull-request.yml")
    assert list(workflow[True]) == ["pull_request_target"]  # YAML reads `on` as true
    checkout, fetch, *_ = workflow["jobs"]["compare"]["steps"]

    origin, work = tmp_path / "origin", tmp_path / "work"
    base = commit(origin, {"bench.toml": b"main's", "manifest.json": b"main's"})
    git(tmp_path, "clone", "--branch", checkout["with"]["ref"], origin, work)
    git(origin, "switch", "--detach")
    head = commit(origin, {"bench.toml": b"theirs", "manifest.json": b"theirs"})
    git(origin, "update-ref", "refs/pull/1/head", head)
    environment = os.environ | dict.fromkeys(fetch["env"], head)
    subprocess.run(["bash", "-ec", fetch["run"]], cwd=work, env=environment, check=True)

    assert {(work / name).read_text() for name in ("bench.toml", "manifest.json")} == {"main's"}
    builds = tomllib.loads((EXAMPLES / "bench.toml").read_text())["builds"]
    commits = {name: git(work, "rev-parse", it["revision"]) for name, it in builds.items()}
    assert commits == {"base": base, "head": head}


def test_each_night_adds_its_run_to_the_history_on_a_branch(tmp_path):
    steps = {
        it.get("name"): it.get("run")
        for it in workflow_of("nightly.yml")["jobs"]["measure"]["steps"]
    }
    runs, _ = make_nights(tmp_path, [5, 5])
    for number, run in enumerate(runs):
        work, temporary = tmp_path / f"work-{number}", tmp_path / f"temporary-{number}"
        git(tmp_path, "clone", tmp_path / "source", work)
        temporary.mkdir()
        run.rename(temporary / "run")
        variables = {
            "RUNNER_TEMP": str(temporary),
            "GITHUB_RUN_ID": str(number),
            "GITHUB_RUN_ATTEMPT": "1",
        }
        variables["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        for name in ("Keep the run", "Look for changes"):
            subprocess.run(
                ["bash", "-ec", steps[name]], cwd=work, env=os.environ | variables, check=True
            )
    assert "2 runs in order of commit" in (temporary / "history.html").read_text()
    kept = git(tmp_path / "source", "ls-tree", "-r", "--name-only", "bench-history").split()
    assert [Path(it).name for it in kept] == ["manifest.json", "run.json", "summary.json"] * 2
