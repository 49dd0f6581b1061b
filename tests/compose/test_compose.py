"""The Compose services, run for real from a copy of the checkout."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import uuid
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest

from tests.doubles.cargo_project import HIT_FILE, commit_files, create_cargo_project
from tests.doubles.install import install_double
from tests.project import HITS, Project, manifest_data
from trufflebench.builds.base_image import DEFAULT_BASE, resolve_base
from trufflebench.builds.image_store import find_or_make_image
from trufflebench.locations import cache_directory

pytestmark = pytest.mark.docker

REPOSITORY = Path(__file__).parents[2]
COPIED_FOLDERS = ("compose", "configs", "manifests", "requirements", "runner")
COPIED_FILES = (".dockerignore", "Dockerfile.cuda", "README.md", "compose.yaml", "pyproject.toml")
SHORT_LATENCY = """
[latency]
serial = 2
clients = 2
waves = 1
serial_p95_seconds = 30
concurrent_p95_seconds = 30
"""
MANIFEST = "evaluation/gpu_navigation/manifest.json"


def with_upstream_names(data):
    """tests.project's data, with its two corpora named as the shipped configs name theirs."""
    return json.dumps(data).replace("alpha", "lunatic").replace("beta", "tgstation")


@dataclass
class Checkout:
    root: Path
    command: list[str]
    environment: dict[str, str]

    def compose(self, *arguments, **variables):
        return subprocess.run(
            [*self.command, *map(str, arguments)],
            cwd=self.root,
            env=self.environment | {name: str(value) for name, value in variables.items()},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )

    def run(self, service, *arguments, **variables):
        options = ("--rm", "-T")
        return self.compose("run", *options, service, *arguments, **variables)

    def measure(self, arm, *arguments, **variables):
        """The arm's summary, from a run that succeeded and printed nothing else."""
        done = self.run(f"arm-{arm}", "--json", *arguments, **variables)
        assert done.returncode == 0, done.stderr
        [(name, summary)] = json.loads(done.stdout)["arms"].items()
        assert name == arm
        return summary

    def edit(self, file, old, new):
        text = (self.root / file).read_text()
        assert old in text
        (self.root / file).write_text(text.replace(old, new))


@pytest.fixture(scope="session")
def compose_command(engine):
    for command in (["docker", "compose"], ["docker-compose"]):
        version = [*command, "version"]
        if shutil.which(command[0]) and not subprocess.run(version, capture_output=True).returncode:
            return command
    reason = "neither `docker compose` nor `docker-compose` is installed"
    return pytest.fail(reason) if os.environ.get("CI") == "true" else pytest.skip(reason)


@pytest.fixture(scope="session")
def host_environment(engine, compose_command, vocabulary):
    """With the controller's image built, since a build would print to a run's stdout."""
    environment = os.environ | {
        "TRUFFLEBENCH_CACHE": str(cache_directory("")),
        "TRUFFLEBENCH_CONTROLLER_BASE": resolve_base(engine, DEFAULT_BASE).tags[0],
    }
    command = [*compose_command, "--profile", "bench", "build", "bench"]
    build = partial(subprocess.run, command, cwd=REPOSITORY, env=environment, check=True)
    find_or_make_image(engine, image_tag(), build)  # once, however many workers ask
    return environment


@pytest.fixture
def checkout(tmp_path, compose_command, host_environment):
    root = tmp_path / "checkout"
    for folder in COPIED_FOLDERS:
        shutil.copytree(REPOSITORY / folder, root / folder)
    for file in COPIED_FILES:
        shutil.copy(REPOSITORY / file, root)
    with (root / "configs/gpu-navigation.toml").open("a") as config:
        config.write(SHORT_LATENCY)
    command = [*compose_command, "--project-name", f"trufflebench-test-{uuid.uuid4().hex[:8]}"]
    return Checkout(root, command, host_environment | {"PWD": str(root)})


@pytest.fixture
def paths(tmp_path):
    """The variables of an operator who has two corpora, the manifest and an old binary."""
    project, source = Project(tmp_path / "project"), tmp_path / "trufflepig"
    (source / MANIFEST).parent.mkdir(parents=True)
    (source / MANIFEST).write_text(with_upstream_names(manifest_data()))
    hits = json.loads(with_upstream_names(HITS))
    return {
        "TRUFFLEPIG_SRC": source,
        "TRUFFLEPIG_OLD_BINARY": install_double(tmp_path / "old", hits=hits),
        "LUNATIC_SRC": project.file("alpha"),
        "TGSTATION_SRC": project.file("beta"),
    }


def image_tag():
    return re.search(r"image: (\S+)", (REPOSITORY / "compose/services.yaml").read_text())[1]


def test_the_image_is_tagged_by_its_dockerfile():
    digest = hashlib.sha256((REPOSITORY / "compose/Dockerfile").read_bytes()).hexdigest()
    assert image_tag() == f"trufflebench-controller:{digest[:16]}"


def test_an_arm_is_measured_with_extra_arguments_and_only_its_own_paths(checkout, paths):
    arm = checkout.measure("oldlexical", "--task", "d*", TRUFFLEBENCH_EMBEDDER="/absent", **paths)
    assert [task["task_id"] for task in arm["retrieval"]["tasks"]] == ["door", "drink"]
    assert arm["retrieval"]["mrr"] == 1
    assert arm["latency"]["serial"]["requests"] == 2
    assert arm["resources"]["peak_rss_bytes"] > 0
    [summary] = checkout.root.glob("results/*/summary.json")
    assert '"cpu_source": "cgroup"' in summary.read_text()


def test_each_run_builds_the_commit_that_the_revision_names_now(engine, checkout, paths):
    source = paths["TRUFFLEPIG_SRC"]
    [first] = create_cargo_project(engine, source, "README.md")
    paths["TRUFFLEPIG_OLD_BINARY"] = "/absent"
    before = checkout.measure("newfilefirstlexical", "--task", "door", **paths)
    second = commit_files(source, {HIT_FILE: "src/door lock.rs"})
    after = checkout.measure("newfilefirstlexical", "--task", "door", **paths)
    assert (before["build"]["commit"], before["retrieval"]["mrr"]) == (first, 0)
    assert (after["build"]["commit"], after["retrieval"]["mrr"]) == (second, 1)


def test_the_exit_code_is_the_runs(checkout, paths):
    done = checkout.run("arm-oldlexical", "--task", "x*", **paths)
    assert done.returncode == 2
    assert "'x*' matches no task" in done.stderr


def test_a_mistyped_path_creates_no_directory(checkout, tmp_path):
    done = checkout.run("arm-oldlexical", LUNATIC_SRC=tmp_path / "lunatci")
    assert done.returncode != 0
    assert "lunatci" in done.stderr
    assert not (tmp_path / "lunatci").exists()


def test_a_path_may_be_named_twice(checkout):
    done = checkout.run("bench", "--version", PWD="/tmp", TRUFFLEBENCH_LOCKS="/run/lock")
    assert done.returncode == 0, done.stderr


def test_up_starts_nothing(engine, checkout):
    checkout.compose("up")
    label = f"com.docker.compose.project={checkout.command[-1]}"
    assert engine.containers.list(all=True, filters={"label": label}) == []


@pytest.mark.parametrize(("service", "has_gpu"), [("arm-cuda_rerank", True), ("bench", False)])
def test_only_cuda_services_reserve_a_gpu(checkout, service, has_gpu):
    rendered = checkout.compose("--profile", service, "config").stdout
    definition = re.search(rf"^  {service}:\n(    .*\n)+", rendered, re.MULTILINE)[0]
    assert ("driver: nvidia" in definition) == has_gpu


def test_an_updated_checkout_runs_its_new_code(checkout):
    checkout.edit("runner/trufflebench/cli/app.py", 'f"trufflebench {', 'f"updated {')
    assert checkout.run("bench", "--version").stdout.startswith("updated ")


def test_an_updated_lock_never_runs_the_old_packages(checkout):
    (checkout.root / "requirements/run.txt").write_text("not a requirement\n")
    done = checkout.run("bench", "--version")
    assert (done.returncode, done.stdout) == (2, "")
    assert "pip cannot install the controller" in done.stderr


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a checkout to another user")
def test_the_controller_is_the_checkouts_owner(checkout, tmp_path):
    os.chown(checkout.root, 54321, 54321)
    done = checkout.run("bench", "--version", TRUFFLEBENCH_CACHE=tmp_path)
    assert done.returncode == 2
    assert f"owner (uid 54321) cannot write the cache, {tmp_path}" in done.stderr
