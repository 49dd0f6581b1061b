"""The number of clients in a wave, when trufflepig admits only some semantic searches."""

import json

import pytest

from trufflebench.execution.preflight import validate
from trufflebench.execution.selection import Request

LATENCY = 'workloads = ["latency"]\nlatency.serial = 1\nlatency.waves = 1\n'
SEMANTIC = 'semantic = true\nprovider = "cpu"\n'


@pytest.mark.parametrize(
    ("other_arm", "top", "tasks", "clients"),
    [
        (SEMANTIC, "", [], 4),
        (SEMANTIC, "", ["door", "retry"], 2),
        (SEMANTIC, 'scope = "all"', [], 2),
        (SEMANTIC, 'scope = "native"', [], 2),
        (SEMANTIC, "latency.clients = 6", [], 6),
        ("", "", ["door"], 6),
    ],
)
def test_the_default_is_what_any_arm_is_admitted(project, other_arm, top, tasks, clients):
    project.configure(LATENCY + top)
    project.add_double()
    project.add_double("b", other_arm)
    workset = validate(Request(project.config, arms=["a"], tasks=tasks))[1]
    config, _ = workset.fitted_config()
    assert config.latency.clients == clients


@pytest.mark.parametrize(
    ("clients", "arm", "warned"), [(5, "b", True), (4, "b", False), (5, "a", False)]
)
def test_too_many_stated_clients_are_warned_of(project, clients, arm, warned):
    project.configure(f"{LATENCY}latency.clients = {clients}")
    project.add_double()
    project.add_double("b", SEMANTIC)
    done = project.command("validate", project.config, "--arm", arm)
    assert (done.code, "admits only 4 of this run's" in done.stderr) == (0, warned)


def test_the_number_is_recorded_resumed_and_compared(project):
    project.configure(LATENCY)
    project.add_double()
    project.add_double("b", SEMANTIC)
    two, four = project.run("--arm", "a", "--task", "door"), project.run("--arm", "a")
    assert json.loads((two.directory / "run.json").read_text())["latency"]["clients"] == 2
    assert [it.arm()["latency"]["concurrent"]["requests"] for it in (two, four)] == [2, 4]
    again = ("--sandbox", "local", "--out", two.directory, "--resume")
    assert project.command("run", project.config, *again).code == two.code
    compared = project.command("compare", two.directory, four.directory)
    assert "the number of concurrent clients differs (2 in" in " ".join(compared.stdout.split())
