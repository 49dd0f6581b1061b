"""Runs that are cut short, and taken up again."""

import errno
import fcntl
import json
import os
import random
import resource
import shutil
import signal
from collections import Counter

import pytest

from tests.doubles.install import install_double
from tests.project import HITS, Outcome, manifest_data
from tests.runs.engine_relay import EngineRelay
from tests.sandbox.commands import wait_for
from trufflebench.experiment.controller import conduct
from trufflebench.experiment.selection import Request
from trufflebench.formats.events import Caution
from trufflebench.formats.journal import Journal, read_events
from trufflebench.telemetry.presence import present

BOTH = 'workloads = ["retrieval", "latency"]\n[latency]\nserial = 2\nclients = 2\nwaves = 1\n'
KILLS_A_SEED = 10


def grades(summary):
    wanted = ("task_id", "status", "ranking", "reciprocal_rank", "source_evidenced", "attempts")
    arm = summary["arms"]["a"]
    rows = [[row[key] for key in wanted] for row in arm["retrieval"]["tasks"]]
    return arm["status"], rows, arm["retrieval"]["search_latency"]["requests"]


def resume(project, run, *arguments, sandbox="local"):
    options = ("--sandbox", sandbox, "--out", run.directory, "--resume")
    outcome = project.command("run", project.config, *options, *arguments)
    outcome.directory = run.directory
    return outcome


def run_until_killed(project, directory, lines, torn):
    """SIGKILL a real controller as it is about to write an event. False if it finished first."""
    if pid := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert status in (0, -signal.SIGKILL)
        return status != 0
    write, left = Journal.event, iter(range(lines))

    def write_or_die(journal, event):
        if next(left, None) is None:
            with (journal.directory / "events.jsonl").open("a") as file:
                file.write(torn)
            os.kill(os.getpid(), signal.SIGKILL)
        write(journal, event)

    Journal.event = write_or_die
    try:
        conduct(Request(project.config, sandbox="local", out=directory, resume=True))
        os._exit(0)
    finally:
        os._exit(1)


def cut_after(run, marker):
    events = run.directory / "a/events.jsonl"
    lines = events.read_text().splitlines(keepends=True)
    last = next(index for index, line in enumerate(lines) if marker in line)
    events.write_text("".join(lines[: last + 1]))


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_seeded_kills_lose_no_task_and_count_none_twice(project, tokenizer, seed):
    project.configure(BOTH)
    project.add_double()
    unbroken = grades(project.run().summary)
    chance, kills, runs = random.Random(seed), 0, 0
    while kills < KILLS_A_SEED:
        runs += 1
        shutil.rmtree(project.root.parent / "cache/prepared")
        run, finished = Outcome(0, "", "", project.root / f"killed{runs}"), set()
        while run_until_killed(
            project,
            run.directory,
            chance.randrange(40) if kills < KILLS_A_SEED else 10_000,
            chance.choice(["", '{"type": "attempt_e']),
        ):
            kills += 1
            ends = (
                at.task for at, it in read_events(run.directory / "a") if it.type == "attempt_end"
            )
            assert finished <= (finished := set(ends))
        assert grades(run.summary) == unbroken
        assert Counter(it["task"] for it in run.events(type="attempt_end")) == Counter(
            ["door", "retry", "drink"]
        )
        latency = run.arm()["latency"]
        assert [latency[it]["requests"] for it in ("first_seen", "serial", "concurrent")] == [
            3,
            2,
            2,
        ]


def test_a_resumed_arm_says_so_and_gives_no_total_that_has_a_gap(project):
    project.add_double()
    run = project.run("--task", "d*")
    cut_after(run, "attempt_end")
    again = resume(project, run)  # the selection is the run's own
    assert (again.code, list(again.rows())) == (0, ["door", "drink"])
    assert "a: it was resumed after: an interruption" in again.stdout
    resources = again.arm()["resources"]
    assert resources["cpu_seconds"] is None
    assert "cut short and resumed" in resources["unknown"]["cpu_seconds"]
    assert resources["peak_rss_bytes"] > 0


def test_resume_refuses_what_has_changed_and_writes_nothing(project):
    project.add_double()
    run = project.run("--task", "drink")
    cut_after(run, "pass_start")
    events = (run.directory / "a/events.jsonl").read_bytes()
    changes = {
        project.config: (
            lambda: project.configure("rounds = 2"),
            "config.rounds was 1, and is now 2",
        ),
        project.root / "a.bin": (
            lambda: install_double(project.root / "a.bin", hits=HITS, generation=6),
            "arms.a.build.binary_sha256 was",
        ),
        project.manifest: (
            lambda: project.write_manifest(manifest_data() | {"label": "new"}),
            "manifest_sha256 was",
        ),
        project.file("beta/new"): (project.file("beta/new").touch, "corpora.beta.fingerprint was"),
    }
    for file, (change, message) in changes.items():
        original = file.read_bytes() if file.exists() else b""
        change()
        refused = resume(project, run)
        assert refused.code == 2
        assert message in refused.stderr
        file.write_bytes(original)
    assert (run.directory / "a/events.jsonl").read_bytes() == events


def test_resume_finds_the_newest_run_and_refuses_a_live_one_or_a_strangers_folder(project):
    project.add_double()
    arguments = ("run", project.config, "--sandbox", "local", "--task", "drink")
    assert "holds no run of" in project.command(*arguments, "--resume").stderr
    project.command(*arguments)
    [directory] = (project.root / "results").iterdir()
    (directory / "summary.json").unlink()
    descriptor = os.open(directory, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    assert "in use by a live run" in project.command(*arguments, "--resume").stderr
    os.close(descriptor)
    assert project.command(*arguments, "--resume").code == 0
    assert (directory / "summary.json").exists()

    (project.root / "mine").mkdir()
    (project.root / "mine/manifest.json").write_text("mine")
    assert project.command(*arguments, "--resume", "--out", "mine").code == 2
    assert (project.root / "mine/manifest.json").read_text() == "mine"


def test_a_void_arm_stays_void_even_if_the_run_died_before_saying_so(project):
    project.add_double(faults=["foreign_daemon"])
    run = project.run("--task", "drink")
    cut_after(run, '"passed": false')
    again = resume(project, run)
    assert (again.code, again.arm()["status"], again.events(type="resumed")) == (1, "void", [])


@pytest.mark.docker
def test_a_killed_container_and_then_a_lost_engine_cost_no_finished_task(project, engine, tmp_path):
    def interrupt(finished_tasks, fault, **environment):
        options = ("--out", run.directory, "--resume")
        process = project.start("run", project.config, *options, **environment)
        wait_for(
            lambda: events.exists() and events.read_text().count("attempt_end") == finished_tasks
        )
        container = run.events(type="pass_start")[-1]["sandbox"]["container_id"]
        fault(container)
        assert "--resume" in process.communicate()[1]
        assert (process.returncode, run.arm()["status"]) == (1, "failed")
        wait_for(lambda: not engine.api.containers(all=True, filters={"id": container}))

    project.add_double(search_seconds={"retry with back off": 1.5, "which drink": 1.5})
    run = Outcome(0, "", "", project.root / "run")
    events = run.directory / "a/events.jsonl"
    interrupt(1, engine.api.kill)
    relay = EngineRelay(tmp_path / "e", engine.api._custom_adapter.socket_path)
    interrupt(2, lambda _: relay.cut(), DOCKER_HOST=relay.address)

    again = resume(project, run, sandbox="docker")
    assert (again.code, again.arm()["retrieval"]["mrr"]) == (0, pytest.approx(5 / 6))
    assert [it["task"] for it in again.events(type="attempt_end")] == ["door", "retry", "drink"]


@pytest.mark.docker
def test_an_out_of_memory_kill_is_named_and_is_no_miss(project, engine):
    project.configure('container.memory = "96MiB"')
    project.add_double(call_spike_mib=200)
    run = project.run("--task", "drink", sandbox="docker")
    assert (run.code, run.arm()["status"], run.events(type="attempt_end")) == (1, "failed", [])
    assert run.arm()["reason"].startswith("out of memory")


def test_a_write_that_finds_no_room_leaves_no_half_line(tmp_path):
    journal = Journal(tmp_path / "a")
    journal.event(Caution(message="before"))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    if not (pid := os.fork()):  # the limit holds for every file of a process
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        try:
            journal.event(Caution(message="x" * 2000))
        except OSError as error:
            os._exit(error.errno)
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == errno.EFBIG
    journal.event(Caution(message="after"))
    assert [event.message for _, event in read_events(tmp_path / "a")] == ["before", "after"]


def test_a_run_that_came_and_went_is_still_seen(project):
    with present("first.toml") as first:
        with present("second.toml") as second:
            assert ["first.toml" in it for it in second.others()] == [True]
        assert ["second.toml" in it for it in first.others()] == [True]
        assert first.others() == []


def test_two_runs_at_once_share_one_index_and_each_records_the_other(project):
    project.add_double(search_seconds=0.2)
    arguments = ("run", project.config, "--sandbox", "local", "--reindex", "--out")
    runs = {name: project.start(*arguments, name) for name in ("one", "two")}
    for name, other in (("one", "two"), ("two", "one")):
        runs[name].communicate()
        arm = json.loads((project.root / name / "summary.json").read_text())["arms"]["a"]
        assert (runs[name].returncode, arm["retrieval"]["mean_file_recall_at_5"]) == (0, 1)
        assert [f"(PID {runs[other].pid})" in it for it in arm["other_runs"]] == [True]
    kept = [it for it in (project.root.parent / "cache/prepared").iterdir() if it.is_dir()]
    assert len(kept) == 1
