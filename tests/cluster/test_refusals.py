"""What `--executor ray` refuses before any work. None of these tests reaches Ray."""

import platform
import subprocess
import sys

import pytest

from trufflebench.execution.cluster import interface, node
from trufflebench.execution.preflight import plan_run
from trufflebench.execution.selection import Request
from trufflebench.support.errors import InputError


@pytest.fixture(autouse=True)
def without_ray(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:1")


def refusal(project, **options):
    with pytest.raises(InputError) as refused:
        plan_run(Request(project.config, executor="ray", **options))
    return str(refused.value)


@pytest.mark.parametrize("address", ["", "local", "auto", "ray://127.0.0.1:10001", "127.0.0.1"])
def test_only_the_address_of_a_running_cluster_is_taken(monkeypatch, address):
    monkeypatch.setenv("RAY_ADDRESS", address)
    with pytest.raises(InputError, match=r"RAY_ADDRESS is .*HOST:PORT"):
        interface.connect(0)


def test_the_extra_is_named_if_ray_is_missing():
    with pytest.raises(InputError, match=r"pip install 'trufflebench\[ray\]'"):
        interface.connect(0)


def test_nothing_imports_ray_unasked():
    program = "import sys; sys.modules['ray'] = None; import trufflebench.execution.controller"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_the_local_sandbox_and_a_named_card_are_refused(project):
    project.add_double(arm='semantic = true\nprovider = "cuda"\ngpu = "GPU-1234"')
    said = refusal(project, sandbox="local")
    assert "a node runs only containers" in said
    assert "arms.a: names the card GPU-1234, but Ray assigns" in said


def test_trials_are_refused(project):
    project.configure('workloads = ["trials"]\n[agent]\nkind = "command"\ncommand = ["true"]\n')
    project.add_double()
    assert "trials run only on this host" in refusal(project, sandbox="local")


@pytest.mark.docker
def test_a_corpus_in_place_is_refused(project, engine):
    project.configure('[corpora]\nalpha = { path = "corpora/alpha", in_place = true }\n')
    project.add_double()
    assert "corpora.alpha: is mounted in place, which a node cannot do" in refusal(project)


def test_a_run_of_one_host_is_not_resumed_on_a_cluster(project):
    project.add_double()
    out = project.run("--task", "drink").directory
    done = project.command("run", project.config, "--out", out, "--resume", "--executor", "ray")
    assert (done.code, "Leave out --executor" in done.stderr) == (2, True)


def test_a_node_with_other_code_is_refused():
    with pytest.raises(InputError, match=r"is not the driver's \(0123456789ab\)"):
        node.check_node(("0123456789abcdef", platform.machine()), 0)


def test_a_node_of_another_architecture_is_refused():
    with pytest.raises(InputError, match="the driver builds for s390x"):
        node.check_node((node.code_digest(), "s390x"), 0)
