"""A subject that breaks down, and a job that is paused, from a config to a verdict."""

import json
import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import pytest

from tests.project import HITS, SHORT_LATENCY, Outcome
from tests.sandbox.commands import wait_for


def test_a_baseline_that_breaks_for_good_is_compared_with_nothing_and_can_be_resumed(project):
    project.add_double("main", search_faults={"retry with back off": "breaks_for_good"})
    project.add_double("branch", hits=HITS | {"which drink": []})
    run = project.run()
    main = run.arm("main")
    assert (run.code, main["status"], main["retrieval"]["mrr"]) == (1, "failed", None)
    assert "stopped answering after a failed search in alpha" in main["reason"]
    assert "--resume" in run.stderr
    for gate in ("--fail-on-regression", "--fail-on-task-loss"):
        compared = project.command("compare", run.directory, gate)
        assert compared.code != 0
        assert "better" not in compared.stdout


def family(pid):
    """The process and all below it, parents first."""
    found = [pid]
    for parent in found:
        for children in Path(f"/proc/{parent}/task").glob("*/children"):
            with suppress(OSError):
                found += map(int, children.read_text().split())
    return found


def is_searching(pid, query):
    with suppress(OSError):
        return query.encode() in Path(f"/proc/{pid}/cmdline").read_bytes()
    return False


def signal_all(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def run_with_a_pause(project, query, seconds):
    process = project.start("run", project.config, "--sandbox", "local", "--out", "run")
    wait_for(lambda: any(is_searching(pid, query) for pid in family(process.pid)))
    job = family(process.pid)
    signal_all(job, signal.SIGSTOP)
    time.sleep(seconds)
    signal_all(job, signal.SIGCONT)
    output = process.communicate()
    return Outcome(process.returncode, *output, project.root / "run")


def test_a_job_that_is_paused_for_longer_than_a_call_may_take_runs_its_task_again(project):
    project.configure("timeouts.call_seconds = 4")
    project.add_double(search_seconds={"which drink": 1})
    run = run_with_a_pause(project, "which drink", 4.5)
    arm = run.arm()
    assert (run.code, arm["retrieval"]["mean_file_recall_at_10"]) == (0, 1)
    assert arm["warnings"] == ["the job was paused during task drink, which was run again"]

    paused, again = run.events(operation="search", task="drink")
    assert (paused["ending"], bool(paused["paused_ns"]), again["paused_ns"]) == ("exited", True, 0)
    row, times = run.rows()["drink"], arm["retrieval"]["search_latency"]
    assert (row["search_seconds"], row["usage"]["tool_calls"]) == (again["elapsed_ns"] / 1e9, 2)
    assert (times["requests"], times["errors"], times["nonready_responses"]) == (2, 0, 0)
    phases = run.events(file="samples.jsonl", phase="measure", type="phase_end")
    assert arm["resources"]["phases"]["measure"]["seconds"] == pytest.approx(
        sum(it["seconds"] for it in phases) - paused["paused_ns"] / 1e9
    )


def test_a_pause_in_a_first_sight_runs_the_pass_again_from_a_fresh_cache(project):
    project.configure(f'workloads = ["latency"]\n{SHORT_LATENCY}')
    project.add_double(search_seconds={"retry with back off": 1})
    run = run_with_a_pause(project, "retry with back off", 2)
    calls = run.events(type="call", series="first_seen")
    assert [it["task"] for it in calls] == ["door", "retry", "door", "retry", "drink"]
    seconds = [it["elapsed_ns"] / 1e9 for it in calls[2:]]
    assert (run.code, run.arm()["latency"]["first_seen"]["seconds"]) == (0, seconds)
    seals = map(json.loads, (run.directory / "a/seals.jsonl").read_text().splitlines())
    assert [it["kind"] for it in seals if it.get("workload")] == ["cut_short", "finished"]
