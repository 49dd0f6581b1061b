"""The configs for trufflepig's own benchmarks, and the variables that Compose hands to them."""

import json
import re
import shutil
import tomllib
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from tests.doubles.cargo_project import commit_files, run_git
from tests.doubles.install import install_double
from tests.project import manifest_data

REPOSITORY = Path(__file__).parents[1]
UPSTREAM_DATA = REPOSITORY.parent / "shared/upstream-data"

FOUR_ARMS = ["oldlexical", "newfilefirstlexical", "cuda", "cuda_rerank"]
ARMS = {
    "gpu-navigation": FOUR_ARMS,
    "concept-audit": FOUR_ARMS,
    "public": FOUR_ARMS[1:],
    "two-revisions": ["before", "after"],
}
VARIABLES = {
    variable
    for name in ARMS
    for variable in re.findall(r"\$\{(\w+)", (REPOSITORY / f"configs/{name}.toml").read_text())
}


def load(name):
    return tomllib.loads((REPOSITORY / f"configs/{name}.toml").read_text())


def manifest_over(*corpora):
    """A manifest with the task `PREFIX-door` for each (corpus, PREFIX)."""
    data = manifest_data()
    corpus, task = data["corpora"]["alpha"], data["tasks"][0]
    data["corpora"] = {name: corpus for name, _ in corpora}
    data["tasks"] = [task | {"id": f"{prefix}-door", "corpus": name} for name, prefix in corpora]
    return json.dumps(data)


@pytest.fixture
def home(project, tmp_path, monkeypatch):
    """A home laid out by upstream's habits, with no variable set."""
    home = tmp_path / "home"
    corpora = [("lunatic", "lunatic"), ("tales-from-space", "tfs"), ("tgstation", "tg")]
    for name, _ in corpora:
        root = shutil.copytree(project.file("alpha"), home / "Source" / name)
        run_git(root, "init")
        commit_files(root, {})
        run_git(root, "tag", "v1")
    source = home / "Source/trufflepig"
    source.mkdir()
    run_git(source, "init")
    commit_files(source, {"evaluation/gpu_navigation/manifest.json": manifest_over(*corpora)})
    commit_files(source, {"evaluation/manifests/concept-audit.json": manifest_over(corpora[0])})
    install_double(home / ".cargo/bin/trufflepig")
    monkeypatch.setenv("HOME", str(home))
    for variable in VARIABLES:
        monkeypatch.delenv(variable, raising=False)
    return home


@pytest.mark.parametrize("name", ARMS)
def test_a_config_is_valid_with_upstreams_habits(project, home, name):
    outcome = project.command("validate", REPOSITORY / f"configs/{name}.toml")
    assert outcome.code == 0, outcome.stderr
    assert list(load(name)["arms"]) == ARMS[name]


def test_the_public_config_needs_no_lunatic_and_no_old_binary(project, home):
    shutil.rmtree(home / "Source/lunatic")
    shutil.rmtree(home / ".cargo")
    outcome = project.command("validate", REPOSITORY / "configs/public.toml")
    assert outcome.code == 0, outcome.stderr


@pytest.mark.skipif(not UPSTREAM_DATA.is_dir(), reason="upstream's manifests are not at hand")
@pytest.mark.parametrize(
    ("name", "manifest", "task_count"),
    [
        ("gpu-navigation", "gpu-navigation-manifest.json", 12),
        ("two-revisions", "gpu-navigation-manifest.json", 12),
        ("public", "gpu-navigation-manifest.json", 8),
        ("concept-audit", "concept-audit.json", 15),
    ],
)
def test_a_config_has_the_corpora_of_upstreams_tasks(name, manifest, task_count):
    config = load(name)
    tasks = [
        task
        for task in json.loads((UPSTREAM_DATA / manifest).read_text())["tasks"]
        if any(fnmatchcase(task["id"], pattern) for pattern in config.get("tasks", ["*"]))
    ]
    assert len(tasks) == task_count
    assert {task["corpus"] for task in tasks} == set(config["corpora"])


@pytest.mark.parametrize("file", [".env.example", "compose.yaml"])
def test_compose_knows_every_variable_of_the_configs(file):
    assert set(re.findall(r"\w+", (REPOSITORY / file).read_text())) >= VARIABLES
