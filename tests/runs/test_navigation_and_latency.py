"""The navigation and latency workloads, from a config to a summary."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

from tests.project import FILES, HITS, slow_in_docker
from tests.sandbox.commands import wait_for
from trufflebench.telemetry.presence import claim_latency, present
from trufflebench.workloads.navigation import navigator
from trufflebench.workloads.navigation.summary import NAVIGATION_LABEL, NavigationSummary
from trufflebench.workloads.navigation.workload import NavigationWorkload

CORPORA = '[corpora]\nalpha = "corpora/alpha"\nbeta = "corpora/beta"\n'
SHORT = 'workloads = ["latency"]\n[latency]\nserial = 4\nclients = 2\nwaves = 2\n'
NET = {"member": "alpha", "path": "src/net.rs", "start": 0, "end": 34}
MENU = {"member": "beta", "path": "menu.luau"}
ACROSS = {
    "id": "across",
    "query": "retry with back off",
    "followup_queries": ["which drink"],
    "expected": [NET, MENU],
}


def navigating(project, *tasks, top=CORPORA, **manifest):
    project.write_manifest({"schema_version": 1, "tasks": tasks, **manifest})
    project.configure(f'workloads = ["navigation"]\n{top}')


@pytest.mark.parametrize("generation", [1, 5])
def test_navigation_crosses_members_with_full_and_compact_hits(project, generation):
    context = {"id": "context", "query": "which drink", "requires_ctx": True, "expected": [MENU]}
    miss = {"id": "miss", "query": "nothing", "expected": [MENU]}
    navigating(project, ACROSS, context, miss)
    project.add_double(generation=generation, show_rows=2)
    run = project.run()
    summary = run.arm()["navigation"]
    assert (run.code, run.summary["scope"], run.arm()["retrieval"]) == (0, "all", None)
    assert [(row["operations"], row["stop_reason"]) for row in summary["tasks"]] == [
        (["search", "show", "show", "search", "show"], "complete_evidence"),
        (["search", "show", "ctx"], "complete_evidence"),
        (["search"], "exhausted"),
    ]
    assert (summary["completed_tasks"], summary["graded_tasks"]) == (2, 3)
    assert summary["label"] == NAVIGATION_LABEL
    assert NAVIGATION_LABEL in run.stdout

    written = (run.directory / "summary.json").read_bytes()
    assert project.command("grade", run.directory).code == 0
    assert (run.directory / "summary.json").read_bytes() == written
    project.file("beta/menu.luau").write_text("changed")  # it was labelled with no hash
    shutil.rmtree(project.root.parent / "cache/snapshots")
    assert project.command("grade", run.directory).code == 0
    assert (run.directory / "summary.json").read_bytes() == written


def test_navigation_tells_a_breakdown_from_a_search_that_gave_up(project):
    navigating(project, ACROSS)
    project.add_double(search_faults={"which drink": "other_member_timed_out"})
    project.add_double("broken", search_faults={"which drink": "breaks_for_good"})
    run = project.run()
    assert [run.arm(it)["status"] for it in ("a", "broken")] == ["ok", "failed"]
    part = NavigationSummary.model_validate(run.arm()["navigation"])
    assert NavigationWorkload.presentation.has_failed_calls(part, "navigation_tokens")


def test_a_single_root_is_frozen_whole(project):
    files = {
        name.removeprefix("alpha/"): hashlib.sha256(content).hexdigest()
        for name, content in FILES.items()
        if name.startswith("alpha/")
    }
    task = {"id": "retry", "query": "retry", "relevant": [NET]}
    snapshot = {"kind": "sha256-files", "files": files}
    navigating(project, task, top="", root="corpora/alpha", snapshot=snapshot)
    project.add_double(hits={"retry": ["root/src/net.rs:1-3"]})
    assert project.run().arm()["navigation"]["completed_tasks"] == 1
    project.file("alpha/new.rs").touch()
    assert (
        "root/new.rs is not in the snapshot" in project.command("validate", project.config).stderr
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"expected": [MENU | {"member": "gamma"}]}, "corpora.gamma: is missing"),
        ({"expected": [MENU | {"path": "../x"}]}, "tasks[0].expected[0].path: '../x' is not a"),
        ({"expected": [MENU | {"start": 1}]}, "tasks[0].expected[0]: has only one of start and"),
        ({"expected": [MENU, MENU]}, "beta/menu.luau is labelled twice"),
        ({"expected": [NET | {"end": 35}]}, "has 34 bytes; a label ends at 35"),
        ({"expected": [MENU | {"sha256": "0" * 64}]}, "beta/menu.luau has changed"),
        ({"expected": [MENU | {"path": "gone"}]}, "beta/gone is missing"),
        ({"followup_queries": "which drink"}, "tasks[0].followup_queries: should be a valid list"),
        ({"followup_queries": ["a", "b", "c"]}, "has more than 2 entries"),
    ],
)
def test_a_faulty_version_1_task_is_named(project, changes, message):
    navigating(project, ACROSS | changes)
    project.add_double()
    outcome = project.command("validate", project.config)
    assert outcome.code == 2
    assert message in outcome.stderr


def test_a_workload_refuses_the_other_versions_manifest(project):
    project.add_double()
    project.configure('workloads = ["navigation"]')
    assert "navigation needs a version-1" in project.command("validate", project.config).stderr
    project.write_manifest({"schema_version": 1, "tasks": [ACROSS]})
    project.configure(CORPORA)
    assert "retrieval needs a version-2" in project.command("validate", project.config).stderr


def test_the_published_procedure_has_the_policys_limits():
    procedure = json.loads((Path(__file__).parents[2] / "workflows/navigation.json").read_text())
    assert procedure["label"] == NAVIGATION_LABEL
    assert procedure["response_budget_tokens"] == navigator.REPLY_BUDGET
    assert procedure["maximum_result_pages"] == navigator.MOST_PAGES
    assert procedure["maximum_tool_calls"] == navigator.MOST_CALLS
    assert procedure["call_timeout_seconds"] == navigator.CALL_SECONDS


@slow_in_docker
def test_latency_takes_the_queries_in_turn_and_deals_waves_across_corpora(project, sandbox_kind):
    project.configure(SHORT)
    project.add_double()
    run = project.run(sandbox=sandbox_kind)
    calls = [it for it in run.events(type="call") if it["series"]]
    assert [(it["series"], it["wave"], it["task"]) for it in calls] == [
        *(("first_seen", None, task) for task in ("door", "retry", "drink")),
        *(("serial", None, task) for task in ("door", "retry", "drink", "door")),
        *(("concurrent", *it) for it in ((1, "door"), (1, "drink"), (2, "retry"), (2, "drink"))),
    ]
    members = {it["task"]: it["argv"][it["argv"].index("--member") + 1] for it in calls}
    assert members == {"door": "alpha", "retry": "alpha", "drink": "beta"}
    throwaway = [it for it in run.events(operation="search") if not it["series"]]
    assert throwaway
    assert not {it["argument"] for it in throwaway} & HITS.keys()

    latency = run.arm()["latency"]
    assert [latency[it]["requests"] for it in ("first_seen", "serial", "concurrent")] == [3, 4, 4]
    assert latency["serial"]["seconds"] == [it["elapsed_ns"] / 1e9 for it in calls[3:7]]
    assert (latency["first_seen"]["p95_limit_seconds"], len(latency["start_spread_seconds"])) == (
        2,
        2,
    )
    assert "(n=4)" in run.stdout


def test_a_fast_but_unready_arm_fails_its_gates(project):
    project.configure(SHORT)
    project.add_double(search_faults={"which drink": "warming"})
    run = project.run()
    latency = run.arm()["latency"]
    assert (run.code, run.arm()["status"], latency["passed"]) == (1, "ok", False)
    assert latency["serial_median_seconds_by_round"] == [None]
    assert "the serial latency gate failed: 1 of 4 answered without being ready" in run.stdout


def test_a_latency_pass_waits_for_another_runs(project):
    project.configure(SHORT)
    project.add_double()
    events = project.root / "run/a/events.jsonl"
    with claim_latency(), present("earlier.toml"):
        run = project.start("run", project.config, "--sandbox", "local", "--out", "run")
        wait_for(lambda: "Waiting for the latency lock" in run.stderr.readline())
        assert '"workload": "latency"' not in events.read_text()
    run.communicate()
    assert '"series": "concurrent"' in events.read_text()
    # The other run ended while this one only waited.
    assert "earlier.toml" not in (project.root / "run/summary.json").read_text()
