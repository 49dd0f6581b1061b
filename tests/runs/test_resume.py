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
from types import SimpleNamespace

import pytest

from tests.doubles.install import install_double
from tests.project import HITS, SHORT_LATENCY, Outcome, manifest_data
from tests.runs.engine_relay import EngineRelay
from tests.runs.interrupting import cut_after, resume
from tests.sandbox.commands import wait_for
from tests.sources.trees import commit
from trufflebench.execution import executor
from trufflebench.execution.controller import conduct
from trufflebench.execution.resume import Progress, aimed_at_its_run
from trufflebench.execution.schedule import Schedule
from trufflebench.execution.selection import Request, Selection
from trufflebench.passes.subject import SandboxedSubject
from trufflebench.record.events import Caution
from trufflebench.record.journal import Journal, read_events
from trufflebench.record.run import read_run_record
from trufflebench.record.seals import open_seals, seal
from trufflebench.support.errors import Problems
from trufflebench.telemetry.presence import claim_latency, present
from trufflebench.workloads.registry import event_kinds

BOTH = 'workloads = ["retrieval", "latency"]' + SHORT_LATENCY
KILLS = 30


def grades(summary):
    wanted = ("task_id", "status", "ranking", "reciprocal_rank", "source_evidenced", "attempts")
    arm = summary["arms"]["a"]
    rows = [[row[key] for key in wanted] for row in arm["retrieval"]["tasks"]]
    return arm["status"], rows, arm["retrieval"]["search_latency"]["requests"]


def place_of(stamp, event, seen):
    """Names an event alike in an unbroken run and in a resumed one."""
    if event.type == "pass_start":
        seen["corpora", stamp.pass_number] = tuple(event.roots)
    kind = (stamp.workload, stamp.task, event.type, seen["corpora", stamp.pass_number])
    seen[kind] += 1
    return kind, seen[kind]


def run_forked(project, directory, dying_at=None, torn=""):
    """A real controller, which gets SIGKILL as it is about to write that event. Its exit code."""
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    write, seen = Journal.event, Counter()

    def write_or_die(journal, event):
        if place_of(journal.stamp, event, seen) == dying_at:
            with (journal.directory / "events.jsonl").open("a") as file:
                file.write(torn)
            os.kill(os.getpid(), signal.SIGKILL)
        write(journal, event)

    try:
        Journal.event = write_or_die
        SandboxedSubject._wait_until_idle = lambda *_: None  # it only sleeps, and writes no event
        conduct(Request(project.config, sandbox="local", out=directory, resume=True))
        os._exit(0)
    finally:
        os._exit(1)


def assert_counts_its_last_passes(run):
    """Its CPU time is that of the last pass of each workload and corpus, and of no other."""
    starts = run.events(type="pass_start")
    last = {(it["workload"], *it["roots"]): it["pass"] for it in starts}.values()
    ends = run.events("a", "samples.jsonl", type="phase_end", phase="measure")
    counted = sum(it["cpu_seconds"] for it in ends if it["pass"] in last)
    assert run.arm()["resources"]["cpu_seconds"] == pytest.approx(counted)


@pytest.mark.slow
def test_seeded_kills_lose_no_task_and_count_none_twice(project, tokenizer):
    project.configure(BOTH)
    project.add_double()
    unbroken, run = (Outcome(0, "", "", project.root / name) for name in ("unbroken", "killed"))
    assert run_forked(project, unbroken.directory) == 0
    shutil.rmtree(project.root.parent / "cache/prepared")
    chance, seen = random.Random(1), Counter()
    life = [place_of(*line, seen) for line in read_events(unbroken.directory / "a", *event_kinds())]
    # These vary, and so does whatever lies outside a pass.
    life = [it for it in life if it[0][2] not in ("corpus_state", "warning") and it[0][3]]
    for part in range(KILLS):  # one in each part of its life, from indexing to the last pass's end
        place = chance.choice(life[len(life) * part // KILLS : len(life) * (part + 1) // KILLS])
        torn = chance.choice(["", '{"type": "attempt_e'])
        assert run_forked(project, run.directory, place, torn) == -signal.SIGKILL, place
    assert run_forked(project, run.directory) == 0
    assert grades(run.summary) == grades(unbroken.summary)
    assert_counts_its_last_passes(run)
    latency = run.arm()["latency"]
    assert [latency[it]["requests"] for it in ("first_seen", "serial", "concurrent")] == [3, 2, 2]


def test_a_round_that_an_interruption_split_is_timed_again_by_every_arm(project):
    project.configure(BOTH.replace('"retrieval", ', ""))
    project.add_double()
    project.add_double("b")
    run = project.run("--task", "drink")
    cut_after(run, '"serial"', "b")
    again = resume(project, run)
    ends = again.events(type="pass_end", workload="latency")
    assert (again.code, len(ends)) == (0, 2)
    for arm in "ab":
        last = {"pass": again.events(arm, type="pass_end")[-1]["pass"]}
        events = read_events(run.directory / arm, *event_kinds())
        timed = [it.seconds for at, it in events if at.series == "serial"][-2:]
        serial = again.arm(arm)["latency"]["serial"]
        assert (serial["requests"], serial["p95_seconds"]) == (2, max(timed))
        parts = again.events(arm, "samples.jsonl", type="phase_end", phase="measure", **last)
        used = sum(it["cpu_seconds"] for it in parts)
        assert again.arm(arm)["resources"]["cpu_seconds"] == pytest.approx(used)
    assert len(resume(project, run).events(type="pass_end", workload="latency")) == 2


@pytest.mark.parametrize(
    ("passes", "failing", "expected"),
    [
        ({"a": [1, 4], "b": [2, 3]}, "", ""),
        ({"a": [1, 4], "b": [2]}, "", "2b 2a"),
        ({"a": [1, 2], "b": []}, "", "1a 1b 2b 2a"),
        ({"a": [1, 4], "b": [2, 11]}, "", "2b 2a"),  # stopped again before `a` had redone it
        ({"a": [1, 2], "b": []}, "b", "1a 1b"),
        ({"a": [1, 4], "b": [], "c": [2, 3]}, "b", "1a 1b 1c"),
    ],
)
def test_only_split_rounds_are_redone(passes, failing, expected):
    done = {
        arm: Progress(
            {(n, "latency", None): it for n, it in enumerate(numbers, 1)}, resumed_after_passes=[10]
        )
        for arm, numbers in passes.items()
    }
    config = SimpleNamespace(rounds=2, workloads=["latency"])
    workset = SimpleNamespace(is_split=lambda _: False, workspace=["alpha"])
    schedule = Schedule(SimpleNamespace(config=config, workset=workset), done)
    live, taken = set(done), []
    for turn in schedule.turns_left(live):
        taken.append(f"{turn.round}{turn.arm}")
        if turn.arm == failing:
            live.remove(failing)
        else:
            schedule.note_done(turn)
    assert " ".join(taken) == expected


def test_an_index_is_made_and_counted_once(project):
    project.add_double()
    run = project.run("--task", "drink", "--reindex")
    indexing = run.arm()["resources"]["phases"]["index"]
    cut_after(run, "cache_ready")
    again = resume(project, run, "--reindex").arm()
    assert (again["index_reused"], again["resources"]["phases"]["index"]) == (False, indexing)

    cut_after(run, "cache_ready")
    shutil.rmtree(project.root.parent / "cache/prepared")
    seconds = resume(project, run).arm()["resources"]["phases"]["index"]["seconds"]
    assert (
        seconds == run.events("a", "samples.jsonl", type="phase_end", phase="index")[-1]["seconds"]
    )


def test_a_seeded_arm_goes_on_with_its_seeded_index_or_not_at_all(project):
    project.add_double()
    project.run("--task", "drink")
    install_double(project.root / "a.bin", hits=HITS, generation=5)
    run = project.run("--task", "drink", "--reuse-cache")
    cut_after(run, "cache_ready")
    first, second = resume(project, run).events(type="cache_ready")
    assert first["seeded_from"]
    assert (second["key"], second["reused"]) == (first["key"], True)

    cut_after(run, "cache_ready")
    shutil.rmtree(project.root.parent / "cache/prepared" / first["key"])
    assert "cannot be made again" in resume(project, run).arm()["reason"]


def test_resume_needs_no_option_repeated_and_outlasts_a_moved_branch_and_a_reboot(project):
    commit(project.file("beta"), {})
    project.add('[corpora.beta]\nsource = "corpora/beta"\nrevision = "main"')
    project.add_double()
    project.add_double("b")
    project.command("run", project.config, "--sandbox", "local", "--task", "drink", "--arm", "a")
    [directory] = (project.root / "results").iterdir()
    run, record = Outcome(0, "", "", directory), json.loads((directory / "run.json").read_text())
    cut_after(run, "cache_ready")
    commit(project.file("beta"), {"later": b"later"})
    record["host"]["memory_bytes"] -= 8192
    (directory / "run.json").write_text(json.dumps(record))
    newer = shutil.copytree(directory, directory.with_name("newer"))
    record["arms"] = {"b": record["arms"]["a"]}
    record["arms"]["b"]["build"] |= {"name": "b", "commit": "c" * 40}
    record |= {"started_at": "9999", "options": {"added_arms": {"c": {"build": "b"}}}}
    (newer / "a").rename(newer / "b")
    (newer / "run.json").write_text(json.dumps(record))

    assert project.command("run", project.config, "--resume", "--arm", "a").code == 0
    assert len(run.events(type="attempt_end")) == 1
    assert "is a run of a. Leave out --arm" in resume(project, run, "--arm", "b").stderr

    project.config.write_text(
        project.config.read_text().replace('binary = "b.bin"', 'source = "."\nrevision = "main"')
    )
    open_seals(newer / "b", read_run_record(newer))
    request = aimed_at_its_run(Request(project.config, out=newer))
    selection = Selection(request, Problems())
    assert [it.builds["b"].revision for it in (selection, selection.config)] == ["c" * 40, "main"]
    assert list(request.added_arms) == ["c"]


def test_a_cut_pass_is_run_again_whole_so_the_peak_is_an_unbroken_runs(project):
    project.add_double(growth_mib=16)
    run = project.run()
    unbroken = run.arm()["resources"]["peak_rss_bytes"]
    whole = grades(run.summary)
    for _ in range(2):
        cut_after(run, str(run.events(type="attempt_end", task="door")[-1]["monotonic_ns"]))
        assert project.command("grade", run.directory).code == 1
        assert run.arm()["retrieval"]["mrr"] is None
        again = resume(project, run)
    assert (again.code, grades(again.summary)) == (0, whole)
    assert "a: it was resumed after: an interruption" in again.stdout
    assert again.arm()["resources"]["peak_rss_bytes"] == pytest.approx(unbroken, abs=8 << 20)
    assert_counts_its_last_passes(again)


def test_a_pass_that_was_killed_before_its_seal_does_not_count(project):
    project.add_double()
    run = project.run("--task", "drink")
    cut_after(run, str(run.events(type="pass_end")[-1]["monotonic_ns"]))
    assert project.command("grade", run.directory).code == 1
    assert resume(project, run).code == 0
    assert len(run.events(type="pass_end", workload="retrieval")) == 2
    assert_counts_its_last_passes(run)


def test_ctrl_c_while_a_pass_is_sealed_never_counts_it_twice(project, monkeypatch):
    def interrupted(out, kind, **about):
        if about.get("workload"):
            raise KeyboardInterrupt
        seal(out, kind, **about)

    project.add_double()
    run = Outcome(0, "", "", project.root / "run")
    monkeypatch.setattr(executor, "seal", interrupted)
    with pytest.raises(KeyboardInterrupt):
        conduct(Request(project.config, tasks=["drink"], sandbox="local", out=run.directory))
    with (run.directory / "a/samples.jsonl").open("ab") as samples:
        samples.write(b"\0" * 100 + b"\n")  # as a power cut can leave
    assert resume(project, run).code == 0
    assert run.arm()["retrieval"]["search_latency"]["requests"] == 1
    assert_counts_its_last_passes(run)


@pytest.mark.parametrize("entry", ['{{ path = "{}" }}', '{{ path = "{}", in_place = true }}'])
def test_a_corpus_that_only_moved_is_accepted(project, entry):
    project.add_double()
    project.configure(f"corpora.beta = {entry.format('corpora/beta')}")
    run = project.run("--task", "drink")
    cut_after(run, "cache_ready")
    project.file("beta").rename(project.root / "moved")
    shutil.rmtree(project.root.parent / "cache/snapshots", ignore_errors=True)
    project.configure(f"corpora.beta = {entry.format('moved')}")
    again = resume(project, run)
    assert (again.code, again.arm()["retrieval"]["mrr"]) == (0, 1), again.stderr
    last = run.events("a", "samples.jsonl", type="phase_end", phase="index")[-1]
    assert run.arm()["resources"]["phases"]["index"]["seconds"] == last["seconds"]


def test_only_the_release_that_began_a_run_resumes_it(project):
    project.add_double()
    run = project.run("--task", "drink")
    cut_after(run, "cache_ready")
    record = run.directory / "run.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"trufflebench": "0.0.1"}))
    refused = resume(project, run)
    assert (refused.code, "begun by another release (0.0.1" in refused.stderr) == (2, True)


def test_resume_refuses_what_has_changed_and_writes_nothing(project):
    project.add('[corpora]\nbeta = { path = "corpora/beta", in_place = true }')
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
            lambda: install_double(project.root / "a.bin", hits=HITS, generation=5),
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
@pytest.mark.slow
def test_a_killed_container_and_then_a_lost_engine_cost_no_figure(project, engine, tmp_path):
    def interrupt(finished_tasks, fault, **environment):
        options = ("--out", run.directory, "--resume")
        process = project.start("run", project.config, *options, **environment)
        wait_for(
            lambda: events.exists() and events.read_text().count("attempt_end") == finished_tasks
        )
        process.send_signal(signal.SIGSTOP)  # so that a slow engine lets no further task finish
        try:
            container = run.events(type="pass_start")[-1]["sandbox"]["container_id"]
            fault(container)
        finally:
            process.send_signal(signal.SIGCONT)
        assert "--resume" in process.communicate()[1]
        assert (process.returncode, run.arm()["status"]) == (1, "failed")
        wait_for(lambda: not engine.api.containers(all=True, filters={"id": container}))

    project.add_double(search_seconds={"retry with back off": 1.5, "which drink": 1.5})
    run = Outcome(0, "", "", project.root / "run")
    events = run.directory / "a/events.jsonl"
    interrupt(1, engine.api.kill)
    relay = EngineRelay(tmp_path / "e", engine.api._custom_adapter.socket_path)
    interrupt(3, lambda _: relay.cut(), DOCKER_HOST=relay.address)

    again = resume(project, run, sandbox="docker")
    assert (again.code, again.arm()["retrieval"]["mrr"]) == (0, pytest.approx(5 / 6))
    assert again.arm()["resources"]["peak_rss_bytes"] > 0
    assert_counts_its_last_passes(again)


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
    assert [event.message for _, event in read_events(tmp_path / "a", *event_kinds())] == [
        "before",
        "after",
    ]


def test_a_run_that_came_and_went_is_still_seen(project):
    with present("first.toml") as first:
        with present("second.toml") as second:
            assert ["first.toml" in it for it in second.others()] == [True]
        assert ["second.toml" in it for it in first.others()] == [True]
        assert first.others() == []


def test_two_runs_at_once_share_one_index_and_each_records_the_other(project):
    project.configure(BOTH)
    project.add_double()
    arguments = ("run", project.config, "--sandbox", "local", "--task", "drink", "--reindex")
    with claim_latency():  # so that neither can end before the other has begun
        runs = {name: project.start(*arguments, "--out", name) for name in ("one", "two")}
        assert all(any("latency lock" in line for line in it.stderr) for it in runs.values())
    for name, other in (("one", "two"), ("two", "one")):
        runs[name].communicate()
        arm = json.loads((project.root / name / "summary.json").read_text())["arms"]["a"]
        assert (runs[name].returncode, arm["retrieval"]["mean_file_recall_at_5"]) == (0, 1)
        assert [f"(PID {runs[other].pid})" in it for it in arm["other_runs"]] == [True]
    kept = [it for it in (project.root.parent / "cache/prepared").iterdir() if it.is_dir()]
    assert len(kept) == 1
