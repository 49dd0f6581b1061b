"""A new workload needs no edit outside its folder but its registration."""

import csv
import json

import pytest
from typer.testing import CliRunner

from tests.new_workload.workload import StabilityWorkload
from trufflebench.cli.app import make_app
from trufflebench.execution import arm_runner, executor
from trufflebench.passes.spec import PassSpec
from trufflebench.support.errors import InputError
from trufflebench.workloads.registry import WORKLOADS


@pytest.fixture
def command(project, monkeypatch):
    monkeypatch.setitem(WORKLOADS, "stability", StabilityWorkload())
    monkeypatch.chdir(project.root)

    def through_json(spec, out, backend):
        executor.run_pass(PassSpec.model_validate_json(spec.model_dump_json()), out, backend)

    monkeypatch.setattr(arm_runner, "run_pass", through_json)

    def command(*arguments):
        done = CliRunner().invoke(make_app(), arguments, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.stdout

    return command


def test_it_is_configured_run_graded_compared_exported_reported_and_reproduced(project, command):
    project.configure('workloads = ["stability"]\nstability.budget = 500')
    project.add_double()
    project.add_double("b", hits={})
    table = command("run", "bench.toml", "--sandbox", "local", "--out", "run", "--task", "d*")
    assert ["Found", "twice", "1.000", "0.000"] in [line.split() for line in table.splitlines()]
    events = map(json.loads, (project.root / "run/a/events.jsonl").read_text().splitlines())
    assert {it["budget"] for it in events if it["type"] == "call" and it["task"]} == {500}

    summary = (project.root / "run/summary.json").read_bytes()
    command("grade", "run")
    assert (project.root / "run/summary.json").read_bytes() == summary
    [verdict] = json.loads(command("compare", "run", "--json"))["comparisons"]
    assert (verdict["metric"], verdict["n"], verdict["difference"]) == ("found_twice", 2, -1)
    rows = csv.DictReader(command("export", "run", "--format", "csv").splitlines())
    assert [(it["arm"], it["found_twice"]) for it in rows][1:3] == [("a", "1.0"), ("b", "0.0")]
    assert "Found twice" in (project.root / "run/report.html").read_text()
    assert command("reproduce", "run").endswith("was reproduced.\n")


def test_its_options_are_checked_like_any_other(project, command):
    project.configure('workloads = ["stability"]\nstability.budgit = 500')
    project.add_double()
    with pytest.raises(
        InputError, match=r"stability\.budgit: is not a known key. Did you mean 'budget'"
    ):
        command("validate", "bench.toml")
