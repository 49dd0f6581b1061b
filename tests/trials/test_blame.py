"""What is the agent's doing, what is the arm's, and what is ours."""

from types import SimpleNamespace

import pytest

from tests.replies import exchange
from tests.trials.endpoint import in_turn, says
from trufflebench.sandbox.interface import ContainerConfig, Spec
from trufflebench.sandbox.local import LocalBackend
from trufflebench.subjects.trufflepig.bound_command import is_search
from trufflebench.subjects.trufflepig.options import Lanes
from trufflebench.subjects.trufflepig.parser import ReplyParser
from trufflebench.support.errors import ArmError, InputError
from trufflebench.workloads.trials.agents.chat import ChatAgent
from trufflebench.workloads.trials.agents.chat_client import Endpoint
from trufflebench.workloads.trials.agents.interface import OUT_OF_TIME, Ending
from trufflebench.workloads.trials.blame import with_agent_checked, with_sandbox_lost
from trufflebench.workloads.trials.budget import clock
from trufflebench.workloads.trials.events import ToolCall
from trufflebench.workloads.trials.grading import uptake
from trufflebench.workloads.trials.shell import Shell


@pytest.fixture
def sandbox():
    with LocalBackend().start(Spec([], {}, ContainerConfig())) as sandbox:
        yield sandbox


def test_a_command_that_garbles_the_probes_frames_loses_its_own_sandbox(sandbox):
    shell = Shell(sandbox, "/", lambda: None)
    done = shell.run("echo noise > /proc/$PPID/fd/1", 60, 900)
    assert (done.ending, done.stdout) == ("not_started", b"")
    assert "wrote into the probe's own output" in shell.lost


def test_a_sandbox_that_is_lost_with_the_engine_is_not_the_agents_doing(sandbox):
    def check_host():
        raise ArmError("the Docker engine went away")

    shell = Shell(sandbox, "/", check_host)
    with pytest.raises(ArmError, match="engine went away"):
        shell.run("kill -9 $PPID", 60, 900)
    assert shell.lost is None


@pytest.mark.parametrize(
    ("command", "outcome"),
    [
        ("kill -9 $PPID", "sandbox_lost"),
        ("echo noise > /proc/$PPID/fd/1", "sandbox_lost"),
        ("rg skill src/oom_kill.c", "killed"),
        ("rg -n 'kill|/proc/' psutil | head; grep -r killpg .", "killed"),
        ("cd src && trufflepig search 'who reads /proc/stat'", "killed"),
        ("rg -l x\npkill python", "sandbox_lost"),
        ("rg -l x | xargs kill", "sandbox_lost"),
        ('rg "$(kill -9 -1)"', "sandbox_lost"),
        ("cat a >/proc/1/fd/1", "sandbox_lost"),
        ("echo $'it\\'s'; kill 1", "sandbox_lost"),
    ],
)
def test_a_sandbox_is_the_agents_loss_only_if_a_command_could_end_it(command, outcome):
    assert with_sandbox_lost(Ending("answered"), "gone", ["ls", command]).outcome == outcome


@pytest.mark.parametrize(
    ("outcome", "in_an_outage"),
    [
        *((it, "endpoint_error") for it in ("timeout", "crashed", "endpoint_error")),
        *((it, it) for it in ("answered", "turn_limit", "token_limit", "killed")),
    ],
)
def test_a_failure_counts_only_if_the_agent_still_works(outcome, in_an_outage):
    def fail():
        raise InputError("down")

    ending = Ending(outcome)
    assert with_agent_checked(ending, SimpleNamespace(check=lambda: None)) == (ending, None)
    assert with_agent_checked(ending, SimpleNamespace(check=fail))[0].outcome == in_an_outage


def test_a_model_that_skips_the_call_of_a_later_check_keeps_its_own_timeout(endpoint):
    endpoint.check_policy = in_turn(says("I need no tool."))
    agent = ChatAgent(Endpoint(endpoint.url, "m"), None)
    assert with_agent_checked(OUT_OF_TIME, agent) == (OUT_OF_TIME, None)


def test_a_cut_context_stops_the_arm_and_is_not_tried_again():
    ending = Ending("context_cut", "it was cut")
    assert with_agent_checked(ending, SimpleNamespace(check=lambda: None)) == (ending, "it was cut")


def test_the_clock_leaves_out_a_pause_of_the_job(monkeypatch):
    host = SimpleNamespace(seconds=50.0, monotonic=lambda: host.seconds, sleep=clock.time.sleep)
    monkeypatch.setattr(clock, "time", host)
    trials, readings = clock.Clock(), []
    for step in (1, 3600, 0.5):
        host.seconds += step
        readings.append(trials.now())
    assert readings == [1, 1, 1.5]


def search(semantic_status, code=0):
    coverage = [{"state": "searched", "issues": {"semantic_status": semantic_status}}]
    return exchange(
        None, "search", {"hits": [], "coverage": coverage}, argument="q", return_code=code
    ).call


def test_a_search_that_fell_back_or_failed_is_no_uptake():
    searches = [search("ready"), search("unavailable"), search("ready", code=2)]
    found = uptake(
        [ToolCall.model_construct(subject_calls=searches)],
        ReplyParser({}, Lanes(semantic=True)),
        is_search,
    )
    assert (found.searches, found.ready_searches) == (3, 1)


@pytest.mark.parametrize(
    ("verb", "argument", "counted"),
    [("refs", "open", 1), ("map", "src/", 1), ("more", "0@3", 0), ("show", "path:a.rs:1-2", 0)],
)
def test_any_lookup_is_uptake_though_it_takes_no_lane(verb, argument, counted):
    page = {"hits": [], "coverage": [{"state": "searched"}]}
    calls = [exchange(None, verb, page, argument=argument).call]
    parser = ReplyParser({}, Lanes(semantic=True, rerank=True))
    found = uptake([ToolCall.model_construct(subject_calls=calls)], parser, is_search)
    assert (found.searches, found.ready_searches) == (counted, counted)
