"""Runs of subjects that are really compiled, and really run a model."""

import json
import re

import pytest

from tests.doubles.cargo_project import HIT_FILE, commit_files, create_cargo_project
from tests.images import shared_runtime
from tests.project import FILES, manifest_data, slow_in_docker, task_entry
from trufflebench.sources.models import obtain_model
from trufflebench.subjects.trufflepig.models import BASELINE_MODEL


@pytest.mark.docker
@pytest.mark.slow
def test_two_commits_are_two_arms_of_one_run(project, engine):
    old, new = create_cargo_project(engine, project.root / "source", "README.md", "src/net.rs")
    for name, revision in (("old", "main~1"), ("new", "main")):
        project.add(
            f'[builds.{name}]\nsource = "source"\nrevision = "{revision}"\n'
            f'features = ["semantic"]\n[arms.{name}]\nbuild = "{name}"'
        )
    builds = json.loads(project.command("build", project.config, "--json").stdout)["builds"]
    assert [(it["commit"], it["features"]) for it in builds.values()] == [
        (old, ["semantic"]),
        (new, ["semantic"]),
    ]
    run = project.run("--task", "retry", sandbox="docker")
    assert "Compiling" not in run.stderr
    assert [run.arm(name)["retrieval"]["mrr"] for name in builds] == [0, 1]
    for name, built in builds.items():
        assert run.arm(name)["build"] == {"name": name, **built}
        labels = engine.images.get(built["image_id"]).labels
        assert labels["trufflebench.binary-sha256"] == built["binary_sha256"]
    record = json.loads((run.directory / "run.json").read_text())["arms"]["new"]
    assert "rustc" in record["build"]["toolchain"]
    assert "glibc" in record["runtime"]["libraries"]

    commit_files(project.root / "source", {HIT_FILE: "x", "src/main.rs": "fn main() { broken }"})
    refused = project.run("--arm", "new", sandbox="docker")
    assert (refused.code, refused.directory.exists()) == (2, False)
    assert "builds.new: cannot compile" in refused.stderr
    assert "cannot find value `broken`" in refused.stderr


@pytest.fixture(scope="session")
def baseline_model():
    return obtain_model(BASELINE_MODEL)


@slow_in_docker
def test_real_inference_is_proven_and_finds_what_words_miss(
    baseline_model, project, sandbox_kind, monkeypatch, request
):
    if sandbox_kind == "docker":
        shared_runtime(request.getfixturevalue("engine"), provider="cpu")
    file = "alpha/src/kennel.rs"
    monkeypatch.setitem(FILES, file, b"fn feed_dog() {\n    bark();\n}\n")
    project.file(file).write_bytes(FILES[file])
    task = task_entry("puppy", "hungry puppy", file, 1, 3)
    project.write_manifest(manifest_data() | {"tasks": [task]})
    project.configure(f'models.baseline = "{baseline_model}"')
    project.add('[builds.bm25]\nbaseline = "bm25"\n[arms.words]\nbuild = "bm25"')
    project.add('[arms.meaning]\nbuild = "bm25"\nsemantic = true\nrerank = true\nprovider = "cpu"')
    run = project.run(sandbox=sandbox_kind)
    assert run.code == 0, run.stdout
    assert [run.arm(name)["retrieval"]["mrr"] for name in ("words", "meaning")] == [0, 1]
    assert "pass  worker after measuring: cpu" in run.stdout
    assert re.search(r"pass  embeddings of alpha: completed, (\d+) of \1 regions", run.stdout)
