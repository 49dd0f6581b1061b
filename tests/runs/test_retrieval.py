"""Whole runs against the scripted double, through the command line."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.project import FILES, HITS, manifest_data

GENERATIONS = range(1, 7)


def test_every_dialect_gets_the_same_grades(project, sandbox_kind):
    generations = GENERATIONS if sandbox_kind == "local" else (1, 6)
    for generation in generations:
        project.add_double(
            f"g{generation}", generation=generation, lanes_on_by_default=generation > 1
        )
    run = project.run(sandbox=sandbox_kind)
    assert run.code == 0, run.stderr
    for generation in generations:
        arm = run.arm(f"g{generation}")
        retrieval = arm["retrieval"]
        assert (arm["status"], arm["warnings"]) == ("ok", [])
        assert (retrieval["mean_file_recall_at_5"], retrieval["misses"]) == (1, 0)
        assert (retrieval["mrr"], retrieval["top_1"]) == pytest.approx((5 / 6, 2 / 3))
        assert (retrieval["source_evidenced"], retrieval["relevant_total"]) == (3, 3)
        assert retrieval["usage"]["tool_calls"] == 8
        assert (arm["build"]["image_id"] is not None) == (sandbox_kind == "docker")
        argv = run.events(f"g{generation}", operation="search", task="drink")[0]["argv"]
        switches = [flag for flag in argv if flag.startswith("--no-")]
        assert switches == ["--no-sem", "--no-rerank"][: generation - 1]
    assert {path.stat().st_uid for path in run.directory.rglob("*")} == {os.getuid()}
    assert ("were not enforced" in run.stdout) == (sandbox_kind == "local")


def test_a_task_searches_its_own_corpus_and_then_shows_each_hit(project):
    project.add_double()
    run = project.run("--json")
    assert json.loads(run.stdout) == run.summary
    search, *shows = run.events(type="call", task="retry")
    option, root = search["argv"][3:5]
    assert (option, Path(root, "src/net.rs").read_bytes()) == ("--root", FILES["alpha/src/net.rs"])
    assert search["argv"][7:] == [
        *("--json", "--budget", "600", "--limit", "10", "--member", "alpha"),
        *("--no-sem", "--no-rerank", "search", "retry with back off"),
    ]
    assert [show["argument"] for show in shows] == [
        hit["handle"] for hit in json.loads(search["stdout"])["hits"]
    ]
    assert {show["argv"][9] for show in shows} == {"900"}
    place = {key: search[key] for key in ("pass", "round", "workload", "phase", "attempt")}
    assert place == {
        "pass": 2,
        "round": 1,
        "workload": "retrieval",
        "phase": "measure",
        "attempt": 1,
    }
    # No task's query is seen before it is measured, and events and samples share one clock.
    assert not {call["argument"] for call in run.events(type="call", task=None)} & set(HITS)
    samples = run.events(file="samples.jsonl", phase="measure")
    assert samples[0]["monotonic_ns"] < search["started_ns"] < samples[-1]["monotonic_ns"]


@pytest.mark.parametrize(
    ("scope", "old_sees", "new_sees"), [("member", 1, 1), ("all", 2, 2), ("native", 2, 1)]
)
def test_the_scope_decides_whether_other_corpora_compete(project, scope, old_sees, new_sees):
    hits = {
        "retry with back off": ["alpha/README.md:1-1", "alpha/src/net.rs:1-3", "beta/menu.luau:1-2"]
    }
    project.configure(f'scope = "{scope}"')
    project.add_double("old", generation=2, hits=hits)
    project.add_double("new", generation=5, hits=hits)
    run = project.run("--task", "retry")
    seen = [
        {hit.split("/")[0] for hit in run.rows(arm)["retry"]["ranking"]} for arm in ("old", "new")
    ]
    assert [len(members) for members in seen] == [old_sees, new_sees]
    assert run.summary["scope"] == scope


def test_a_corpus_that_is_absent_from_a_wide_scope_is_named(project):
    project.configure('scope = "all"')
    project.add_double()
    shutil.rmtree(project.file("alpha"))
    run = project.run("--task", "drink")
    assert (run.code, run.summary["corpora"], run.summary["absent_corpora"]) == (
        0,
        ["beta"],
        ["alpha"],
    )
    assert "Absent, so not competing for the page: alpha." in run.stdout


def test_a_query_that_starts_with_a_dash_is_no_flag(project):
    manifest = manifest_data()
    manifest["tasks"][0]["query"] = "--force flag"
    project.write_manifest(manifest)
    project.add_double(hits={"--force flag": HITS["open a door"]})
    assert project.run("--task", "door").rows()["door"]["file_recall_at_5"] == 1


def test_the_manifests_limits_bound_the_calls(project):
    manifest = manifest_data()
    manifest["limits"] |= {"maximum_tool_calls": 2, "maximum_output_tokens_per_call": 700}
    project.write_manifest(manifest)
    project.add_double()
    run = project.run("--task", "retry")
    assert [call["budget"] for call in run.events(type="call", task="retry")] == [600, 700]
    row = run.rows()["retry"]
    assert (row["status"], row["file_recall_at_5"], row["source_evidenced"]) == ("ok", 1, 0)


def test_rounds_reorder_the_arms_and_quality_comes_from_the_first(project):
    project.configure("rounds = 2")
    project.add_double("a")
    project.add_double("b", generation=5)
    run = project.run("--task", "drink")
    starts = [
        (event["pass"], event["round"], arm)
        for arm in "ab"
        for event in run.events(arm, type="pass_start", workload="retrieval")
    ]
    assert [start[1:] for start in sorted(starts)] == [(1, "a"), (1, "b"), (2, "b"), (2, "a")]
    retrieval = run.arm("a")["retrieval"]
    assert (retrieval["graded_tasks"], retrieval["usage"]["tool_calls"]) == (1, 2)
    assert retrieval["search_latency"]["requests"] == 2


def test_timing_waits_for_the_daemons_rescan(project):
    project.add_double(rescan_seconds=1.5)
    run = project.run("--task", "drink")
    rescanning = {
        call["phase"]: "rescanning" in call["stdout"] for call in run.events(operation="search")
    }
    assert rescanning == {"warmup": True, "measure": False}


def test_memory_is_the_whole_subjects_and_phase_by_phase(project, sandbox_kind):
    project.add_double(daemon_mib=200, member_daemons=True, index_spike_mib=100)
    resources = project.run("--task", "drink", sandbox=sandbox_kind).arm()["resources"]
    mebibytes = {name: it["peak_rss_bytes"] / 2**20 for name, it in resources["phases"].items()}
    assert 100 < mebibytes["index"] < 140
    assert 400 < mebibytes["measure"] < 500  # a coordinator, its child, a router and a call
    assert resources["peak_rss_bytes"] == resources["phases"]["measure"]["peak_rss_bytes"]
    assert resources["peak_gpu_memory_bytes"] is None
    assert resources["unknown"]["peak_gpu_memory_bytes"] == "no GPU was sampled"


def test_the_baseline_engines_find_and_show_real_source(project, sandbox_kind):
    rankers = ["bm25", "grep"] if sandbox_kind == "docker" else ["bm25"]
    for name in rankers:
        project.add(f'[builds.{name}]\nbaseline = "{name}"\n[arms.{name}]\nbuild = "{name}"')
    run = project.run(sandbox=sandbox_kind)
    for name in rankers:
        retrieval = run.arm(name)["retrieval"]
        assert (retrieval["mean_file_recall_at_5"], retrieval["source_evidenced"]) == (1, 3)
        assert f"baseline {name}" in run.stdout
    assert "trufflepig" not in run.stdout
