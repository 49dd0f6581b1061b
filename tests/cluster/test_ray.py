"""A real Ray cluster: a head, and two nodes with caches of their own. `make check-ray` runs it."""

import os
import shutil
import signal
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

import trufflebench
from tests.cluster.grades import grades, hosts_by_snapshot, seals
from tests.doubles.libcuda import build_libcuda
from tests.doubles.nvml import MIB, UUIDS
from tests.project import SHORT_LATENCY, Outcome, manifest_data
from tests.tools.made_up import MCP_BUILD, SERVER, arm

pytestmark = [pytest.mark.ray, pytest.mark.docker]

PATIENCE_SECONDS = 240


def wait_for(found):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (it := found()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return it


def settings(home):
    """Without these, Ray would ask clouds' metadata services and post a report."""
    home.mkdir(exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": str(home),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:1/",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_TMPDIR": str(home.parent),
        "RAY_AUTH_TOKEN": "made-up-for-this-test",
    }


@contextmanager
def environment(variables):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        yield


class Cluster:
    def __init__(self, root):
        self.root, self._nodes = root, {}
        with environment(settings(root / "head")):  # Ray reads some of them as it is imported
            from ray import cluster_utils

            self.ray = cluster_utils.Cluster()

    def start(self, name, path=(), card=0, **options):
        home, here = self.root / name, Path(__file__).parent
        variables = settings(home) | {
            "TRUFFLEBENCH_CACHE": str(home / "cache"),
            "TRUFFLEBENCH_LOCKS": str(home / "locks"),
            "CUDA_VISIBLE_DEVICES": str(card),
            "TEST_LIBCUDA": str(build_libcuda()),
            "PYTHONPATH": os.pathsep.join(map(str, [*path, here / "node_site", here.parents[1]])),
        }
        (home / "loaded-images").touch()
        with environment(variables):
            self._nodes[name] = self.ray.add_node(
                node_name=name, node_ip_address="127.0.0.1", num_cpus=0, **options
            )

    def add(self, name, **options):
        self.start(name, num_gpus=1, resources={"trufflebench": 1}, **options)

    def kill(self, name):
        """With all that it started, as when its host loses power."""
        node = self._nodes.pop(name)
        [raylet] = node.all_processes["raylet"]
        workers = psutil.Process(raylet.process.pid).children(recursive=True)
        self.ray.remove_node(node, allow_graceful=False)
        for it in workers:
            with suppress(psutil.NoSuchProcess):
                it.kill()

    def close(self):
        for name in reversed(list(self._nodes)):
            self.kill(name)
        self.ray.shutdown()

    def searching(self, corpus):
        """The node that is in the middle of arm b's measured pass on that corpus, if one is."""
        for events in self.root.glob("*/cache/scratch/pass-*/out/journals/b/events.jsonl"):
            with suppress(OSError):
                if f"/corpus/{corpus}" in (text := events.read_text()) and '"retrieval"' in text:
                    return events.relative_to(self.root).parts[0]
        return None


@pytest.fixture(scope="module")
def running():
    networks = [name for name, it in psutil.net_if_stats().items() if it.isup]
    assert networks == ["lo"], "Ray may be started only without a network: use `make check-ray`"
    with tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp") as root:  # short, for its sockets
        cluster = Cluster(Path(root))
        try:
            cluster.start("head", include_dashboard=False)
            cluster.add("one", card=0)
            cluster.add("two", card=1)
            yield cluster
        finally:
            cluster.close()


@pytest.fixture
def cluster(running, project, engine):
    with environment(settings(running.root / "driver") | {"RAY_ADDRESS": running.ray.address}):
        yield running


def on_ray(project, *more):
    return "run", project.config, "--out", project.root / "ray", "--executor", "ray", *more


def ended(project, process):
    stdout, stderr = process.communicate(timeout=2 * PATIENCE_SECONDS)
    print(stderr)  # shown if the test fails
    assert "Traceback" not in stderr
    return Outcome(process.returncode, stdout, stderr, project.root / "ray")


def add_arms(project, seconds):
    project.add_double("a")
    slow = {"open a door": seconds, "retry with back off": seconds}
    project.add_double("b", hits={"open a door": ["alpha/README.md:1-1"]}, search_seconds=slow)


def test_two_nodes_give_the_grades_of_one_host(project, cluster):
    project.configure('workloads = ["retrieval", "latency"]\nrounds = 2\n' + SHORT_LATENCY)
    add_arms(project, 0)
    project.add('[builds.own]\nbaseline = "bm25"\n[arms.c]\nbuild = "own"\n')
    done = ended(project, project.start(*on_ray(project)))
    assert done.code == 0, done.stderr
    hosts = hosts_by_snapshot(done.directory, "abc")
    assert sorted(map(sorted, [hosts["alpha"], hosts["beta"]])) == [["one"], ["two"]]
    assert len(hosts[None]) == 1
    assert done.arm()["retrieval"]["search_latency"]["p50_seconds"] > 0
    assert done.arm()["other_runs"] == []
    for name in ("one", "two"):
        loaded = (cluster.root / name / "loaded-images").read_text()
        assert [loaded.count(done.arm(it)["build"]["image_id"]) for it in "abc"] == [1, 1, 1]
    local = project.run(sandbox="docker")
    assert grades(done.summary) == grades(local.summary)
    assert local.arm()["index_reused"]  # the nodes' indexes came back
    before = done.summary
    assert (project.command("grade", done.directory).code, done.summary) == (0, before)


def test_each_node_gives_a_cuda_arm_the_card_that_ray_assigned(project, cluster):
    (project.root / "server").write_text(SERVER)
    (project.root / "weights").mkdir()
    (project.root / "weights" / "model.bin").write_bytes(b"weights")
    models = 'models = { own = { path = "weights" } }\nenv = { MODEL = "{models.own}" }\n'
    project.add(MCP_BUILD + models + arm('provider = "cuda"'))
    done = ended(project, project.start(*on_ray(project)))
    assert done.code == 0, done.stderr
    hosts = {it.get("pass"): it.get("host") for it in seals(done.directory)}
    idle = done.events(file="samples.jsonl", type="gpu_idle")
    assert {(hosts[it["pass"]], it["card"]) for it in idle} == {
        ("one", UUIDS[0]),
        ("two", UUIDS[1]),
    }
    assert done.arm()["resources"]["peak_gpu_memory_bytes"] == 900 * MIB  # and not their sum


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_driver_resumes(project, cluster, ending):
    add_arms(project, 6)
    process, out = project.start(*on_ray(project)), project.root / "ray"
    wait_for(lambda: (out / "run.json").exists() and seals(out, "b", snapshot="beta"))
    wait_for(lambda: cluster.searching("alpha"))
    process.send_signal(ending)
    assert ended(project, process).code == (130 if ending == signal.SIGTERM else -ending)
    assert seals(out, snapshot="alpha") == []
    for it in cluster.root.glob("*/cache/scratch/pass-*/out"):
        shutil.rmtree(it, ignore_errors=True)  # or a later test would take it for a live pass
    done = ended(project, project.start("run", project.config, "--out", out, "--resume"))
    assert done.code == 0, done.stderr
    assert "beta" not in "".join(it for it in done.stderr.splitlines() if ", on " in it)
    assert all(len(it) == 1 for it in hosts_by_snapshot(out).values())
    assert grades(done.summary) == grades(project.run(sandbox="docker").summary)


def test_a_node_that_is_killed_in_mid_pass_costs_no_grade(project, cluster):
    add_arms(project, 6)
    process = project.start(*on_ray(project))
    cluster.kill(lost := wait_for(lambda: cluster.searching("alpha")))
    done = ended(project, process)
    assert done.code == 0, done.stderr
    assert "a node was lost, so the passes on alpha were run again" in done.stderr
    assert hosts_by_snapshot(done.directory)["alpha"] == {"one", "two"} - {lost}
    assert grades(done.summary) == grades(project.run(sandbox="docker").summary)


def test_ctrl_c_also_stops_a_unit_that_waits_for_a_node(project, cluster):
    """With more units than nodes."""
    project.add_double("b", search_seconds=60)
    data = manifest_data()
    shutil.copytree(project.file("beta"), project.file("gamma"))
    data["corpora"]["gamma"] = data["corpora"]["beta"] | {"root": "corpora/gamma"}
    data["tasks"].append(data["tasks"][-1] | {"id": "again", "corpus": "gamma"})
    project.write_manifest(data)
    process = project.start(*on_ray(project))
    assert any("b: retrieval" in line for line in process.stderr)
    process.send_signal(signal.SIGINT)
    done = ended(project, process)
    assert (done.code, seals(done.directory, "b", kind="finished")) == (130, [])
    assert "--executor ray" in done.stderr  # in the advice on going on


def test_a_node_with_other_code_is_refused_by_name(project, cluster, tmp_path):
    other = shutil.copytree(Path(trufflebench.__file__).parent, tmp_path / "code" / "trufflebench")
    with (other / "sandbox" / "probe.py").open("a") as file:
        file.write("# edited\n")
    cluster.add("stale", path=[other.parent])
    project.add_double()
    done = ended(project, project.start(*on_ray(project)))
    cluster.kill("stale")
    assert (done.code, done.directory.exists()) == (2, False)
    assert "the node stale: its trufflebench" in done.stderr


def test_a_cluster_that_cannot_serve_is_refused(project, cluster):
    project.add_double(arm='semantic = true\nprovider = "cuda"\ngpu = 1')
    done = ended(project, project.start(*on_ray(project)))
    assert (done.code, "and the 2 GPU(s) that the arms need" in done.stderr) == (2, True)
    done = ended(project, project.start(*on_ray(project), RAY_AUTH_TOKEN="another"))
    assert (done.code, "token" in done.stderr) == (2, True), done.stderr
    done = ended(project, project.start(*on_ray(project), RAY_ADDRESS="127.0.0.1:1"))
    assert (done.code, "cannot join the cluster at 127.0.0.1:1" in done.stderr) == (2, True)
