"""Semantic arms of the newest trufflepig, on a corpus of more than 128 files."""

import json
import re
import signal
from pathlib import Path

import pytest

from tests.project import HITS, manifest_data, slow_in_docker
from tests.sandbox.commands import wait_for

BOTH_LANES = 'semantic = true\nrerank = true\ninference = "inference.toml"\n'
ALPHA_FILES = 133
ONE_OF_EACH = "[latency]\nserial = 1\nwaves = 1\n"
ASK_AGAIN = [("preparation_wait_deadline", 40), ("preparation_daemon_stopped", 40)]


@pytest.fixture(autouse=True)
def large_corpus(project):
    for number in range(ALPHA_FILES - 3):
        project.file(f"alpha/src/part_{number:03}.rs").write_text(f"fn part_{number}() {{}}\n")
    (project.root / "models").mkdir()
    (project.root / "inference.toml").write_text(
        'model_dir = "models"\nrerank_model_dir = "models"'
    )
    project.write_manifest(with_queries())


def with_queries(**queries):
    """Two calls a task, since shows are most of a run's time."""
    data = manifest_data()
    data["limits"]["maximum_tool_calls"] = 2
    for task in data["tasks"]:
        task["query"] = queries.get(task["id"], task["query"])
    return data


def embedding(run):
    return {it["name"]: it["detail"] for it in run.arm()["checks"]}["embeddings of alpha"]


def test_an_honest_arm_is_scored_and_a_declined_query_is_counted_beside_the_figure(project):
    long_query = "open a door " * 400 + "now"
    project.write_manifest(with_queries(door=long_query, drink="file:menu"))
    hits = HITS | {long_query: HITS["open a door"]}
    project.add_double(arm=BOTH_LANES, hits=hits, preparations=ASK_AGAIN)
    run = project.run()
    assert len(run.events(operation="semantic prepare", argument="alpha")) == 3
    assert embedding(run) == "completed, 133 of 133 regions embedded, missing: 0, failures: 0"
    [search] = run.events(operation="search", task="retry")
    assert json.loads(search["stdout"])["coverage"][0]["issues"]["semantic_status"] == "partial"
    retrieval = run.arm()["retrieval"]
    assert (run.code, retrieval["mrr"], retrieval["declined_tasks"]) == (0, pytest.approx(5 / 6), 2)
    assert {task: row["declined_by"] for task, row in run.rows().items()} == {
        "door": ["too_long_to_rerank"],
        "retry": [],
        "drink": ["filters_only"],
    }
    assert "Tasks that a lane declined 2 of 3" in " ".join(run.stdout.split())
    assert "1 of 3 tasks were not reranked, as their query has over 4,096 bytes" in run.stdout
    assert "Tasks that a lane declined" in (run.directory / "report.html").read_text()

    kept = (project.root.parent / "cache/prepared").glob("*/**/*")
    on_disk = sum(path.stat().st_size for path in kept if path.is_file())
    assert run.arm()["index_bytes"] == on_disk > 0


@pytest.mark.parametrize(("clients", "refused"), [(4, 0), (6, 2)])
def test_a_wave_is_refused_only_past_two_clients_for_each_corpus(project, clients, refused):
    gates = "serial_p95_seconds = 60\nconcurrent_p95_seconds = 60"
    project.configure(
        f'workloads = ["latency"]\n[latency]\nserial = 1\nwaves = 1\nclients = {clients}\n{gates}'
    )
    # Long enough for a whole wave to arrive while the first two are at work.
    slow = dict.fromkeys(HITS, 2 if refused else 0)
    project.add_double(arm=BOTH_LANES, search_seconds=slow)
    run = project.run("--task", "d*")
    series = run.arm()["latency"]["concurrent"]
    assert (series["root_limit_refusals"], series["ready"]["requests"]) == (refused, 4)
    assert (run.code, "refused with root_limit" in run.stdout) == (bool(refused), bool(refused))
    assert run.stderr.count("admits only 4") == bool(refused)
    assert ("(n=4 of 6)" in run.stdout) == bool(refused)


def cached_at_start(run):
    return json.loads(run.events(operation="semantic status")[0]["stdout"])["members"][0]["cached"]


def test_embedding_done_before_a_failure_is_kept_unless_the_run_reindexes(project):
    project.add_double(arm=BOTH_LANES, preparations=[("the disk hiccuped", 90)])
    failed = project.run("--task", "door")
    assert (failed.code, failed.arm()["status"]) == (1, "failed")
    assert embedding(failed).startswith("failed (the disk hiccuped), 90 of 133 regions embedded")
    assert cached_at_start(project.run("--task", "door", "--reindex")) == 0

    run = project.run("--task", "door")
    arm = run.arm()
    assert (run.code, cached_at_start(run), arm["index_continued"]) == (0, 90, True)
    # The time of the last third would pass for that of the whole.
    assert list(arm["resources"]["phases"]) == ["warmup", "measure"]
    assert sum(it.is_dir() for it in (project.root.parent / "cache/prepared").iterdir()) == 1


@slow_in_docker
def test_embedding_done_before_ctrl_c_is_kept(project, sandbox_kind):
    project.add_double(arm=BOTH_LANES, preparations=[("hang", 90)])
    options = ("--task", "door", "--sandbox", sandbox_kind, "--out", "stopped")
    first = project.start("run", project.config, *options)
    events = project.root / "stopped/a/events.jsonl"
    wait_for(lambda: events.exists() and '"semantic status"' in events.read_text())
    local_cache = Path(re.search(r'"--cache", "([^"]*)"', events.read_text())[1])
    place = project.root.parent / "cache/scratch" if sandbox_kind == "docker" else local_cache
    wait_for(lambda: any(place.rglob("preparation.json")))
    first.send_signal(signal.SIGINT)
    first.communicate()

    run = project.run("--task", "door", sandbox=sandbox_kind)
    assert (first.returncode, run.code, cached_at_start(run)) == (130, 0, 90)


def test_an_older_build_that_finds_every_vector_kept_need_not_load_its_model(project):
    script = {"generation": 5, "preparations": [("the daemon hiccuped", ALPHA_FILES)]}
    project.add_double(arm=BOTH_LANES, **script)
    assert project.run("--task", "door").code == 1
    assert project.run("--task", "door").code == 0


def test_vectors_of_a_void_arm_are_not_kept(project):
    project.add_double(arm=BOTH_LANES, faults=["foreign_daemon"])
    arm = project.run("--task", "door").arm()
    assert (arm["status"], "not the measured binary" in arm["reason"]) == ("void", True)
    assert not list((project.root.parent / "cache/prepared").iterdir())


def test_a_search_that_passes_trufflepigs_own_deadline_is_timed(project):
    project.configure(f'workloads = ["retrieval", "latency"]\n{ONE_OF_EACH}')
    project.add_double(search_seconds={"open a door": 60}, deadline_seconds=0.01)
    arm = project.run("--task", "d*").arm()
    assert [row["search_timed_out"] for row in arm["retrieval"]["tasks"]] == [True, False]
    searches, first_seen = arm["retrieval"]["search_latency"], arm["latency"]["first_seen"]
    assert (searches["requests"], searches["errors"]) == (2, 1)
    assert (first_seen["ready"]["requests"], first_seen["errors"]) == (2, 1)


def test_declined_searches_are_counted_beside_the_times(project):
    project.configure('workloads = ["latency"]\n[latency]\nserial = 3\nwaves = 1\nclients = 2')
    project.write_manifest(with_queries(door="file:door", drink="file:menu"))
    project.add_double(arm=BOTH_LANES)
    run = project.run()
    for shown in (run.stdout, project.command("compare", run.directory).stdout):
        assert "Serial (repeated queries), declined by a lane 2 of 3" in " ".join(shown.split())
        assert "Concurrent, declined by a lane 2 of 2" in " ".join(shown.split())
    assert "First seen, declined by a lane 2 of 3" in " ".join(run.stdout.split())
    page = (run.directory / "report.html").read_text()
    assert "<th>Declined by a lane</th>" in page
    assert "Serial (repeated queries), declined by a lane" in page
