"""The wheel, unpacked and run outside the checkout."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from trufflebench.builds.builder import read_recipe

CHECKOUT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    command = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "-d", directory]
    subprocess.run(command, cwd=CHECKOUT, check=True, capture_output=True)
    with zipfile.ZipFile(next(directory.glob("*.whl"))) as wheel:
        wheel.extractall(directory / "site")
    return directory / "site"


@pytest.mark.parametrize("stage", ["runtime", "runtime-cpu", "runtime-cuda", "toolchain"])
def test_it_builds_the_same_images_as_the_checkout(installed, stage):
    bundled = read_recipe(installed / "trufflebench" / "_bundled" / "Dockerfile.cuda", stage)
    assert bundled.tag("base") == read_recipe(CHECKOUT / "Dockerfile.cuda", stage).tag("base")


@pytest.mark.slow
def test_it_runs_the_demo(installed, project):
    arguments = ("--sandbox", "local", "--arm", "bm25", "--task", "docker-py-*", "--json")
    done = project.command("demo", *arguments, PYTHONPATH=str(installed))
    assert json.loads(done.stdout)["arms"]["bm25"]["retrieval"]["graded_tasks"] == 12
    [record] = project.root.glob("results/*-demo/run.json")
    assert Path(json.loads(record.read_text())["manifest_path"]).is_relative_to(installed)
