"""The recipes of rival tools: stand-in models, and whole runs of the real programs."""

import csv
import json
import os
import subprocess
import tomllib
from pathlib import Path

import psutil
import pytest
import tomli_w

from tests.project import SHORT_LATENCY, manifest_data
from tests.tools.made_up import COMMAND_BUILD, arm
from trufflebench.subjects.command.definition import RECIPES, Tool
from trufflebench.subjects.command.options import ToolBuild

REPOSITORY = Path(__file__).parents[2]
RIVALS = tomllib.loads((REPOSITORY / "configs/rivals.toml").read_text())
OWN = {"repository": "minishlab/potion-code-16M-v2"}


def test_the_rivals_search_the_demos_corpora():
    demo = tomllib.loads((REPOSITORY / "configs/demo.toml").read_text())
    assert (RIVALS["manifest"], RIVALS["corpora"]) == (demo["manifest"], demo["corpora"])


@pytest.mark.parametrize("name", ["semble", "semble-mcp", "cocoindex-code"])
def test_a_shipped_build_is_whole_locked_and_offline(name):
    tool = Tool.of(ToolBuild(**RIVALS["builds"][name]), REPOSITORY / "configs/rivals.toml")
    tool.check()
    assert f"\n{name.removesuffix('-mcp')}==".encode() in tool.packages().lock
    assert tool.definition.env["HF_HUB_OFFLINE"] == "1"
    assert list(tool.stand_ins()) == ["embedder"]


@pytest.mark.parametrize(
    ("models", "stand_ins"),
    [
        ({}, {}),
        ({"embedder": OWN | {"revision": "v2"}}, {}),
        ({"embedder": {"repository": "a/b", "convert": "model2vec"}}, ["a/b as model2vec"]),
        ({"embedder": "models/mine"}, ["mine"]),
        ({"other": {"repository": "a/b"}}, ["a/b"]),
    ],
)
def test_any_model_but_the_recipes_is_a_stand_in(tmp_path, models, stand_ins):
    tool = Tool.of(ToolBuild(tool="semble", models=models), tmp_path / "bench.toml")
    assert tool.stand_ins() == dict(zip(models, stand_ins, strict=False))


def test_a_stand_in_is_named_in_every_result(bench):
    (bench.root / "tiny-model").mkdir()
    (bench.root / "tiny-model/config.json").write_text("{}")
    keys = 'install = {}\nmodels = { embedder = "tiny-model" }\n'
    bench.add(COMMAND_BUILD.replace('"command"', '"semble"') + keys + arm())
    run = bench.run("--task", "door")
    warning = "a: its embedder is a stand-in, tiny-model, so these are not semble's own results"
    assert run.arm()["stand_ins"] == {"embedder": "tiny-model"}
    for table in (run.stdout, bench.command("compare", run.directory).stdout):
        assert "with the stand-in model tiny-model" in " ".join(table.split())
        assert warning in table
    compared = json.loads(bench.command("compare", run.directory, "--json").stdout)
    assert compared["arms"][0]["stand_ins"] == {"embedder": "tiny-model"}
    exported = bench.command("export", run.directory, "--format", "csv").stdout
    assert [it["stand_in_models"] for it in csv.DictReader(exported.splitlines())] == ["tiny-model"]
    assert warning.partition(", so")[0] in (run.directory / "report.html").read_text()


@pytest.mark.parametrize(("shares", "count"), [("true", 1), ("false", 2)])
def test_corpora_have_one_home_only_if_the_tool_shares_it(project, shares, count):
    project.add(
        f"""
        [builds.a]
        tool = "command"
        search = ["sh", "-c", "cat ~/settings >&2 && echo ~ >&2", "{{query}}"]
        output = "lines"
        files = {{ settings = "read in " }}
        shares_home = {shares}
        {arm()}"""
    )
    project.configure(f'workloads = ["latency"]{SHORT_LATENCY}')  # which mounts both together
    run = project.run("--task", "door", "--task", "drink")
    said = {json.dumps(it["stderr"]) for it in run.events(operation="search", phase="measure")}
    assert len(said) == count
    assert all("read in /" in it for it in said)


@pytest.mark.parametrize(
    ("errors", "status", "succeeds"), [(0, 0, True), (10, 0, False), (0, 1, False)]
)
def test_cocoindex_codes_indexing_fails_if_any_file_does(tmp_path, errors, status, succeeds):
    progress = f"12 files listed | 2 added, 0 deleted, 0 reprocessed, 0 unchanged, error: {errors}"
    (tmp_path / "ccc").write_text(f"#!/bin/sh\necho 'Indexing: {progress}' >&2\nexit {status}\n")
    (tmp_path / "ccc").chmod(0o755)
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "HOME": str(tmp_path)}
    command = ["sh", RECIPES / "cocoindex-code/index.sh"]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert (done.returncode == 0) == succeeds
    assert progress in (done.stdout if succeeds else done.stderr)


@pytest.fixture
def rivals(project):
    """Adds arms of configs/rivals.toml. The drink is in Lua, which both tools index."""
    data = json.dumps(manifest_data()).replace("menu.luau", "menu.lua")
    project.manifest.write_text(data)
    project.file("beta/menu.luau").rename(project.file("beta/menu.lua"))
    project.configure("[timeouts]\ncall_seconds = 600")

    def add(*names):
        for name in names:
            project.add(tomli_w.dumps({"builds": {name: RIVALS["builds"][name]}}))
            project.add(f'[arms.{name}]\nbuild = "{name}"\nwarmup_seconds = 600')
        return project

    return add


@pytest.mark.slow
@pytest.mark.docker
def test_real_semble_answers_alike_by_command_and_over_mcp(engine, rivals):
    run = rivals("semble", "semble-mcp").run(sandbox="docker")
    assert run.code == 0, run.stdout + run.stderr
    for name in ("semble", "semble-mcp"):
        assert {task: row["ranking"][0] for task, row in run.rows(name).items()} == {
            "door": "alpha/src/door%20lock.rs",
            "retry": "alpha/src/net.rs",
            "drink": "beta/menu.lua",
        }
        assert run.arm(name)["retrieval"]["mean_label_coverage"] == 1
        assert run.arm(name)["build"]["packages"]["pip:semble"] == "0.7.0"
        assert "all-MiniLM-L6-v2 as model2vec" in run.arm(name)["stand_ins"]["embedder"]


@pytest.mark.slow
@pytest.mark.docker
def test_real_semble_with_a_broken_model_fails_and_scores_nothing(engine, rivals):
    """Its server gives the failure as an ordinary answer."""
    project = rivals()
    (project.root / "broken").mkdir()
    (project.root / "broken/config.json").write_text("{}")
    project.add('[builds.a]\ntool = "semble-mcp"\nmodels = { embedder = "broken" }\n' + arm())
    run = project.run("--task", "door", sandbox="docker")
    assert (run.code, run.arm()["status"]) == (1, "failed")
    assert "Could not find expected model files" in run.arm()["reason"]


@pytest.mark.cocoindex_code
@pytest.mark.docker
def test_real_cocoindex_codes_one_daemon_is_counted_and_ended(engine, rivals):
    project, name = rivals("cocoindex-code"), "cocoindex-code"
    before = daemons()
    run = project.run(sandbox="docker")
    assert run.code == 0, run.stdout + run.stderr
    assert run.rows(name)["retry"]["ranking"][0] == "alpha/src/net.rs"
    assert "alpha/src/door%20lock.rs" in run.rows(name)["door"]["ranking"]
    # The client never loads torch or the model, so only the daemon can account for the rest.
    client = max(it["max_rss_bytes"] for it in run.events(name, operation="search"))
    assert run.arm(name)["resources"]["peak_memory_bytes"] > client + (300 << 20)
    assert daemons() <= before
    assert not list((project.root / "corpora").rglob(".cocoindex_code"))


def daemons():
    processes = psutil.process_iter(["cmdline"])
    return {it.pid for it in processes if "run-daemon" in (it.info["cmdline"] or ())}
