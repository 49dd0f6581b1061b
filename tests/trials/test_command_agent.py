"""What a command agent is given, and what is made of what it prints."""

import json

import pytest
from pydantic import ValidationError

from tests.images import shared_runtime
from tests.project import LIMITS, TASKS, task_entry
from trufflebench.sandbox.container import DockerBackend
from trufflebench.sandbox.interface import ContainerConfig
from trufflebench.support.errors import InputError
from trufflebench.workloads.trials.agents.check import CheckTool
from trufflebench.workloads.trials.agents.interface import brief
from trufflebench.workloads.trials.agents.output import EventOutput
from trufflebench.workloads.trials.agents.setup import make_agent
from trufflebench.workloads.trials.options import AgentConfig, TrialsOptions

VIEW = {**task_entry("door", *TASKS["door"]), "limits": LIMITS}
TURN = {"type": "turn", "usage": {"prompt_tokens": 9, "completion_tokens": 1}}
RETRY = {"type": "retry", "reason": "429 for KEY"}
ANSWER = {"type": "answer", "text": " é KEY "}


class SteppedClock:
    seconds = 0

    def now(self):
        return self.seconds

    def set_back(self, reading):
        self.seconds = min(self.seconds, reading)


@pytest.fixture
def tool():
    tool = CheckTool(1)
    tool.clock = SteppedClock()
    return tool


def lines(*events):
    return "".join(f"{json.dumps(it, ensure_ascii=False)}\n" for it in events).encode()


@pytest.mark.parametrize(
    ("events", "ending"),
    [
        ([TURN, RETRY, TURN, ANSWER], ("answered", None, "é -")),
        ([TURN], ("no_answer", "it gave no final message", None)),
        ([TURN, RETRY], ("endpoint_error", "429 for -", None)),
        ([{"type": "failure", "outcome": "refused", "reason": "No."}], ("refused", "No.", None)),
        (["text", {"type": "failure", "outcome": "answered"}, ANSWER], ("answered", None, "é -")),
    ],
)
def test_events_give_the_ending_however_the_output_is_cut(tool, events, ending):
    output = EventOutput(lambda text: text.replace("KEY", "-"), tool)
    for byte in lines(*events).rstrip():
        output.add(bytes([byte]))
    assert output.ending()[:3] == ending
    assert [it.usage.total_tokens for it in tool.turns] == [10] * events.count(TURN)
    assert ("text" in output.stray_text) == ("text" in events)


@pytest.mark.parametrize(("extends", "outcome"), [(True, "context_cut"), (False, "answered")])
def test_input_must_grow_only_where_the_program_sent_all_of_it_again(tool, extends, outcome):
    output = EventOutput(str, tool)
    first = TURN | {"usage": {"prompt_tokens": 900, "completion_tokens": 1}}
    output.add(lines(first, TURN | {"extends": extends}, ANSWER))
    assert (output.ending().outcome, bool(output.keep_time())) == (outcome, extends)


def test_the_clock_stands_still_for_an_outage_but_not_for_ever(tool):
    output = EventOutput(str, tool)
    for seconds, event, charged in [(5, TURN, 5), (30, RETRY, 5), (800, TURN, 5), (7, TURN, 12)]:
        tool.clock.seconds += seconds
        output.add(lines(event))
        assert (output.keep_time(), tool.clock.seconds) == (None, charged)
    output.add(lines(RETRY))
    tool.clock.seconds += 901
    assert output.keep_time().outcome == "endpoint_error"


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"kind": "codex", "secret_variables": ["K"]}, "needs model"),
        ({"kind": "codex", "model": "m"}, "needs a key"),
        ({"kind": "mini-swe-agent", "model": "m", "command": ["a"]}, "command has no meaning"),
        (
            {"kind": "command", "image": "i", "command": ["a"]}
            | {"prices": {"input": 1, "cached_input": 1, "output": 1}},
            'output = "events"',
        ),
    ],
)
def test_an_agent_that_could_not_work_is_refused(table, message):
    with pytest.raises(ValidationError, match=message):
        AgentConfig(**table)


def agent_running(engine, *command, **settings):
    agent = {"kind": "command", "image": shared_runtime(engine).id, "network": "none", **settings}
    options = TrialsOptions(agent=agent | {"command": list(command)})
    return make_agent(options, DockerBackend(engine), ContainerConfig())


@pytest.mark.docker
def test_a_prompt_that_is_an_argument_is_not_on_stdin_too(engine, tool):
    agent = agent_running(engine, "sh", "-c", 'echo "$0"; cat', "{prompt}")
    assert agent.solve(brief(VIEW, agent.phrasing), tool).answer.count(VIEW["prompt"]) == 1


@pytest.mark.docker
def test_an_agent_that_makes_no_call_fails_its_check_with_its_own_words(engine):
    agent = agent_running(engine, "sh", "-c", "echo bwrap: No permissions >&2; echo Done.")
    with pytest.raises(InputError, match=r"made no call.*Done.*bwrap.*its own sandbox"):
        agent.check()


@pytest.mark.docker
def test_an_agent_that_crashes_after_its_call_fails_its_check(engine):
    script = "run 'cat README'; echo no signature >&2; exit 1"
    with pytest.raises(InputError, match=r"after its call.*exited with 1.*no signature"):
        agent_running(engine, "sh", "-c", script, output="events").check()
