"""The job in docs/compare.md, with its git commands run for real."""

import os
import re
import subprocess
import tomllib

import yaml

from tests.sources.trees import commit, git
from trufflebench.support.locations import bundled_file


def block(language):
    return re.search(rf"(?s)```{language}\n(.*?)```", bundled_file("docs/compare.md").read_text())[
        1
    ]


def test_a_pull_request_gives_its_commit_and_neither_config_nor_manifest(tmp_path):
    workflow = yaml.safe_load(block("yaml"))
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
    builds = tomllib.loads(block("toml"))["builds"]
    commits = {name: git(work, "rev-parse", it["revision"]) for name, it in builds.items()}
    assert commits == {"main": base, "branch": head}
