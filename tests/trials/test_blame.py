"""What is the agent's doing, what is the arm's, and what is ours."""

import pytest

from tests.replies import exchange
from trufflebench.sandbox.interface import ContainerConfig, Spec
from trufflebench.sandbox.local import LocalBackend
from trufflebench.subjects.trufflepig.bound_command import is_search
from trufflebench.subjects.trufflepig.options import Lanes
from trufflebench.subjects.trufflepig.parser import ReplyParser
from trufflebench.support.errors import ArmError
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
