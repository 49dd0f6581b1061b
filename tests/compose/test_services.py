"""The Compose services, run for real from a copy of the checkout."""

import grp
import json
import os
import pwd
import shutil
import subprocess
import tempfile
import time
import uuid
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.doubles.cargo_project import HIT_FILE, commit_files, create_cargo_project
from tests.doubles.install import install_double
from tests.project import HITS, SHORT_LATENCY, Project, manifest_data
from tests.sandbox.commands import wait_for
from tests.trials.endpoint import serving
from tests.trials.test_several_arms import configure, is_trial, reading
from trufflebench.support.locations import cache_directory

pytestmark = [pytest.mark.docker, pytest.mark.slow]
as_root = pytest.mark.skipif(os.getuid() != 0, reason="only root can set this up")

REPOSITORY = Path(__file__).parents[2]
COPIED_FOLDERS = ("compose", "configs", "manifests", "requirements", "runner")
COPIED_FILES = ("Dockerfile.cuda", "README.md", "compose.yaml", "pyproject.toml")
MANIFEST = "evaluation/gpu_navigation/manifest.json"
VERSION_LINE = """f"trufflebench {version('trufflebench')}\""""


def with_upstream_names(data):
    """tests.project's data, with its two corpora named as the shipped configs name theirs."""
    return json.dumps(data).replace("alpha", "lunatic").replace("beta", "tgstation")


@dataclass
class Checkout:
    root: Path
    command: list[str]
    environment: dict[str, str]

    def start(self, *arguments, **variables):
        return subprocess.Popen(
            [*self.command, *map(str, arguments)],
            cwd=self.root,
            env=self.environment | {name: str(value) for name, value in variables.items()},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def compose(self, *arguments, **variables):
        process = self.start(*arguments, **variables)
        output = process.communicate()
        return subprocess.CompletedProcess(process.args, process.returncode, *output)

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

    def evaluate(self, expression, *service, **variables):
        """The value of a Python expression, in the controller's process."""
        printed = f'__import__("json").dumps(eval({expression!r}, {{"os": __import__("os")}}))'
        self.edit("runner/trufflebench/cli/app.py", VERSION_LINE, printed)
        done = self.run(*service, "--version", **variables)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def containers(self, engine):
        label = f"com.docker.compose.project={self.command[-1]}"
        return engine.containers.list(all=True, filters={"label": label}, ignore_removed=True)

    def edit(self, file, old, new):
        text = (self.root / file).read_text()
        assert old in text
        (self.root / file).write_text(text.replace(old, new))


@pytest.fixture(scope="session")
def host_environment(engine, compose_command, vocabulary):
    """After a first run, since Compose prints the build of its image to stdout."""
    environment = os.environ | {"TRUFFLEBENCH_CACHE": str(cache_directory(""))}
    command = [*compose_command, "run", "--rm", "-T", "bench", "--version"]
    subprocess.run(command, cwd=REPOSITORY, env=environment, stdin=subprocess.DEVNULL, check=True)
    return environment


@pytest.fixture
def open_folder():
    """Unlike tmp_path, other users can reach it."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.fixture
def checkout(open_folder, compose_command, host_environment):
    root = open_folder / "the user's checkout"
    for folder in COPIED_FOLDERS:
        shutil.copytree(REPOSITORY / folder, root / folder, symlinks=True)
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


@pytest.fixture
def empty_engine(open_folder):
    """A second engine's address. With --bridge=none it would delete the first one's bridge."""
    if not (shutil.which("dockerd") and shutil.which("ip")):
        pytest.skip("a second engine needs dockerd and ip")
    name, address = f"tb-{uuid.uuid4().hex[:8]}", f"unix://{open_folder}/docker.sock"
    (open_folder / "daemon.json").write_text("{}")
    paths = {
        "config-file": "daemon.json",
        "data-root": "data",
        "exec-root": "run",
        "pidfile": "pid",
    }
    options = [f"--{option}={open_folder / path}" for option, path in paths.items()]
    options += [f"--host={address}", f"--bridge={name}", f"--containerd-namespace={name}"]
    options += ["--iptables=false", "--ip-forward=false", "--ip-masq=false"]
    with ExitStack() as undo:
        subprocess.run(["ip", "link", "add", name, "type", "bridge"], check=True)
        undo.callback(subprocess.run, ["ip", "link", "delete", name])
        subprocess.run(["ip", "address", "add", "198.18.0.1/30", "dev", name], check=True)
        undo.callback(subprocess.run, ["umount", open_folder / "run/netns/default"])
        undo.callback(undo.enter_context(subprocess.Popen(["dockerd", *options])).terminate)
        wait_for((open_folder / "docker.sock").exists)
        yield address


@as_root
def test_a_service_starts_on_an_engine_that_has_no_image(checkout, empty_engine):
    """The engine's data lies in HOME, as a rootless engine's does."""
    service = ("-e", f"HOME={checkout.root.parent}", "bench")
    done = checkout.run(*service, "--version", DOCKER_HOST=empty_engine)
    assert done.returncode == 0, done.stderr
    assert "Bootstrapping" in done.stderr
    assert done.stdout.splitlines()[-1].startswith("trufflebench ")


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


@pytest.mark.parametrize("signal", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_stopped_run_leaves_no_container_and_is_resumed(engine, checkout, paths, signal):
    hits, slow = json.loads(with_upstream_names(HITS)), {"which drink": 3}
    binary = install_double(checkout.root.parent / "slow", hits=hits, search_seconds=slow)
    paths["TRUFFLEPIG_OLD_BINARY"] = binary
    run = checkout.start("run", "--rm", "-T", "arm-oldlexical", "--out", "run", **paths)
    events = checkout.root / "run/oldlexical/events.jsonl"
    while not (events.exists() and "attempt_end" in events.read_text()):
        assert run.poll() is None, run.stderr.read()
        time.sleep(0.05)
    [launcher] = checkout.containers(engine)
    launcher.kill(signal)
    run.communicate()
    assert run.returncode == (137 if signal == "SIGKILL" else 130)
    wait_for(lambda: not engine.api.containers(all=True, filters={"volume": str(checkout.root)}))
    assert not (checkout.root / "run/summary.json").exists()

    arm = checkout.measure("oldlexical", "--out", "run", "--resume", **paths)
    assert arm["status"] == "ok"
    assert '"resumed"' in events.read_text()


def test_trials_of_a_chat_agent_are_resumed_after_an_outage(checkout):
    project = Project(checkout.root / "project")
    project.add_double("a")
    project.add_double("b")
    service = ("-e", "MODEL_KEY=made-up-key", "bench", "run", project.config, "--task", "door")
    with serving() as endpoint:
        configure(project, endpoint, "parallel = 2", 'api_key_variable = "MODEL_KEY"')
        endpoint.policy = lambda it: (503, {}) if is_trial(it) else reading(it)
        stopped = checkout.run(*service, "--out", "run")
        assert (stopped.returncode, "answered 503" in stopped.stdout) == (1, True), stopped.stderr
        endpoint.policy = reading
        done = checkout.run(*service, "--out", "run", "--resume", "--json")
    assert (done.returncode, set(endpoint.keys)) == (0, {"Bearer made-up-key"}), done.stderr
    for arm in json.loads(done.stdout)["arms"].values():
        ordinary, assisted = arm["trials"]["solver_arms"].values()
        assert (ordinary["replaced_trials"], assisted["uptake_trials"]) == (1, 1)
        assert arm["resources"]["peak_memory_bytes"] > 0


def test_the_command_that_the_controller_is_told_works_from_the_callers_folder(checkout):
    command = checkout.evaluate("os.environ['TRUFFLEBENCH_COMMAND']", "bench", PWD="/")
    done = subprocess.run(
        f"{command} --help",
        shell=True,
        cwd="/",
        env=checkout.environment | {"PWD": "/tmp"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert "Usage: trufflebench" in done.stdout, done.stderr


@pytest.mark.parametrize("allowed", ["1,2", "", None])
def test_the_controller_knows_which_cards_are_allowed(checkout, allowed):
    checkout.environment.pop("CUDA_VISIBLE_DEVICES", None)
    variables = {} if allowed is None else {"CUDA_VISIBLE_DEVICES": allowed}
    service = ("-e", "CONTROLLER_GPUS=", "bench-cuda")
    assert checkout.evaluate("os.getenv('CUDA_VISIBLE_DEVICES')", *service, **variables) == allowed


def test_a_socket_that_is_not_the_engines_is_named(checkout, tmp_path):
    done = checkout.run("bench", "--version", TRUFFLEBENCH_DOCKER_SOCKET=tmp_path / "docker.sock")
    assert done.returncode == 2
    assert f"{tmp_path}/docker.sock is not the socket of the engine" in done.stderr


def test_a_path_may_be_named_twice(checkout):
    done = checkout.run("bench", "--version", PWD="/tmp", TRUFFLEBENCH_LOCKS="/run/lock/")
    assert done.returncode == 0, done.stderr


def test_a_path_may_hold_any_punctuation(checkout, tmp_path):
    corpus = tmp_path / """a:b, "c" 'd' $e *"""
    corpus.mkdir()
    is_read_only = "os.statvfs(os.environ['LUNATIC_SRC']).f_flag & os.ST_RDONLY"
    assert checkout.evaluate(is_read_only, "bench", LUNATIC_SRC=corpus)


def test_up_starts_nothing(engine, checkout):
    checkout.compose("up")
    assert checkout.containers(engine) == []


def test_an_updated_checkout_runs_its_new_code(checkout):
    checkout.edit("runner/trufflebench/cli/app.py", 'f"trufflebench {', 'f"updated {')
    assert checkout.run("bench", "--version").stdout.startswith("updated ")


def test_an_updated_lock_never_runs_the_old_packages(checkout):
    (checkout.root / "requirements/run.txt").write_text("not a requirement\n")
    done = checkout.run("bench", "--version")
    assert (done.returncode, done.stdout) == (2, "")
    assert "pip cannot install the controller" in done.stderr


@as_root
def test_the_controller_is_the_checkouts_owner(checkout):
    os.chown(checkout.root, 54321, 54321)
    cache = checkout.root.parent
    done = checkout.run("bench", "--version", TRUFFLEBENCH_CACHE=cache)
    assert done.returncode == 2
    assert f"owner (uid 54321) cannot write the cache, {cache}" in done.stderr


@as_root
def test_the_controller_keeps_the_owners_other_groups(checkout):
    group = next((it for it in grp.getgrall() if it.gr_mem and it.gr_name != "docker"), None)
    if group is None:
        pytest.skip("no user of this host has a second group")
    owner = pwd.getpwnam(group.gr_mem[0])
    os.chown(checkout.root, owner.pw_uid, owner.pw_gid)
    variables = {"TRUFFLEBENCH_CACHE": checkout.root, "HOME": checkout.root}
    uid, groups = checkout.evaluate("os.getuid(), os.getgroups()", "bench", **variables)
    assert (uid, group.gr_gid in groups) == (owner.pw_uid, True)


def test_the_home_is_read_only_but_for_the_checkout_and_a_folder_that_is_named(checkout):
    home = checkout.root.parent
    (home / "extra").mkdir()
    places = [str(it) for it in (home, checkout.root, home / "extra")]
    writable = checkout.evaluate(
        f"[os.access(it, os.W_OK) for it in {places}]",
        *("-e", f"HOME={home}", "bench"),
        TRUFFLEBENCH_EXTRA_FOLDER=home / "extra",
    )
    assert writable == [False, True, True]


def test_one_service_times_several_arms_against_each_other_with_no_card(checkout, paths):
    with (checkout.root / "configs/gpu-navigation.toml").open("a") as config:
        config.write('[arms.again]\nbuild = "old"\n')
    done = checkout.run("arms", "--arm", "oldlexical", "--arm", "again", **paths)
    assert done.returncode == 0, done.stderr
    compared = json.loads(checkout.run("bench", "compare", "latest", "--json").stdout)
    assert "first_seen_median_seconds" in {it["metric"] for it in compared["comparisons"]}
