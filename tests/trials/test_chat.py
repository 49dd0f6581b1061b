"""Chat models that misbehave, and endpoints that do, against the real door."""

import logging
import re
import socket
import threading

import pytest

from tests.project import LIMITS, TASKS, task_entry
from tests.trials.endpoint import completion, function_call, in_turn, runs, says
from trufflebench.record.journal import read_events
from trufflebench.support.errors import InputError
from trufflebench.workloads.registry import event_kinds
from trufflebench.workloads.trials.agents import chat_client
from trufflebench.workloads.trials.agents.chat import ChatAgent
from trufflebench.workloads.trials.agents.chat_client import ChatClient, Endpoint
from trufflebench.workloads.trials.agents.interface import brief
from trufflebench.workloads.trials.events import ModelTurn, ToolCall

KEY = "sk-test/0123456789abcdef"
VIEW = {**task_entry("door", *TASKS["door"]), "limits": LIMITS}


@pytest.fixture
def solve(endpoint, open_tool, tmp_path, monkeypatch):
    monkeypatch.setenv("MODEL_KEY", KEY)

    def solve(policy, **limits):
        endpoint.policy = policy
        agent = ChatAgent(Endpoint(endpoint.url, "m", "MODEL_KEY", retries=2), None)
        briefing = brief(VIEW, agent.phrasing)
        ending = agent.solve(briefing, open_tool(agent.redactor.output, **limits))
        steps = [event for _, event in read_events(tmp_path / "arm", *event_kinds())]
        calls, turns = ([it for it in steps if type(it) is kind] for kind in (ToolCall, ModelTurn))
        return ending, calls, turns

    return solve


def told(endpoint):
    return [it["content"] for it in endpoint.requests[-1]["messages"] if it["role"] == "tool"]


def test_a_parameter_that_is_named_like_a_key_changes_no_command(endpoint):
    parameters = {"prompt_cache_key": "trufflepig-1"}
    agent = ChatAgent(Endpoint(endpoint.url, "m", None, parameters=parameters), None)
    assert agent.redactor.text("rg trufflepig-1") == "rg trufflepig-1"


def test_a_loop_runs_twelve_calls_and_is_stopped_by_its_turns(solve, tmp_path):
    ending, calls, turns = solve(in_turn(runs("echo >> ran")))
    assert (tmp_path / "ran").read_text() == "\n" * 12
    assert [call.status for call in calls] == ["ok"] * 12 + ["maximum_tool_calls"] * 4
    assert (ending.outcome, len(turns)) == ("turn_limit", 16)


def test_parallel_calls_are_charged_one_by_one_and_an_answer_may_follow(solve, endpoint, tmp_path):
    ending, _, _ = solve(in_turn(runs(*["echo >> ran"] * 20), says(" done ")))
    assert (tmp_path / "ran").read_text() == "\n" * 12
    assert (ending.outcome, ending.answer) == ("answered", "done")
    assert ["refused" in result for result in told(endpoint)] == [False] * 12 + [True] * 8
    assert len({it.get("tool_call_id") for it in endpoint.requests[-1]["messages"][3:]}) == 20


def test_a_flood_of_refused_calls_ends_the_trial(solve):
    ending, calls, _ = solve(in_turn(runs(*["true"] * 500)))
    assert (ending.outcome, len(calls)) == ("ignored_refusal", 12 + 24)


def test_no_token_beyond_the_budget_is_delivered(solve, endpoint, tokenizer):
    _, calls, _ = solve(
        in_turn(runs(*["seq 2000; seq 2000 >&2"] * 15), says("x")), maximum_tool_calls=50
    )
    counts = [tokenizer.count((call.stdout + call.stderr).encode()) for call in calls]
    assert counts == [900] * 13 + [300, 0]
    received = [re.sub(r"\n?\[[^\n]*\]\Z", "", it) for it in told(endpoint)]  # less each notice
    assert sum(tokenizer.count(it.encode()) for it in received) == 12_000
    assert calls[-1].status == "maximum_emitted_tokens"


def test_malformed_calls_run_nothing_and_the_model_is_told(solve, endpoint):
    malformed = [
        *map(function_call, ['{"command": "ls', "[]", '{"cmd": "ls"}', '{"command": 1}', None]),
        function_call('{"command": "ls"}', name="bash"),
        "ls",
    ]
    as_object = function_call({"command": "echo fine"})
    ending, calls, turns = solve(
        in_turn(completion({"tool_calls": [*malformed, as_object]}), says("x"))
    )
    assert [call.stdout for call in calls] == ["fine\n"]
    assert [it.startswith("Nothing was run") for it in told(endpoint)] == [True] * 7 + [False]
    assert turns[0].calls[0].arguments == '{"command": "ls'
    assert ending.outcome == "answered"


def test_commands_that_cannot_start_are_charged(solve):
    commands = ["echo \0", "echo " + "x" * 200_000, "echo \ud800"]
    _, calls, _ = solve(in_turn(runs(*commands), says("x")))
    assert [call.status for call in calls] == ["command_error", "command_error", "ok"]


def test_a_byte_that_is_not_utf8_does_not_cost_the_lines_around_it(solve):
    commands = [r"printf 'caf\351\nreturn drink\n'", "echo café | head -c 4 >&2"]
    _, calls, _ = solve(in_turn(runs(*commands), says("x")))
    assert [it.stdout + it.stderr for it in calls] == ["caf\ufffd\nreturn drink\n", "caf\ufffd"]


def test_a_background_job_gets_no_output_past_the_door(solve):
    late = "(until [ -e go ]; do sleep 0.01; done; trap '' PIPE; echo late; touch said) &"
    _, calls, _ = solve(
        in_turn(runs(late, "touch go; until [ -e said ]; do sleep 0.01; done"), says("x"))
    )
    assert [(call.status, call.stdout + call.stderr) for call in calls] == [("ok", "")] * 2


def test_a_command_that_hangs_is_ended_with_the_trials_time(solve):
    policy = in_turn(runs("sleep 60", "echo more"), says("best guess"))
    ending, calls, _ = solve(policy, task_timeout_seconds=0.2, answer_seconds=60)
    assert [call.status for call in calls] == ["timeout", "task_timeout_seconds"]
    assert ending.answer == "best guess"


def test_a_model_that_never_answers_times_out(solve):
    released = threading.Event()
    ending, _, _ = solve(lambda _: released.wait() and says("late"), task_timeout_seconds=0.2)
    released.set()
    assert (ending.outcome, ending.answer) == ("timeout", None)


@pytest.mark.parametrize(
    ("reply", "outcome", "requests"),
    [
        (says(""), "no_answer", 1),
        (completion({"refusal": "I cannot."}), "refused", 1),
        (says("x", finish_reason="content_filter"), "refused", 1),
        ((400, {"error": {"code": "content_filter", "message": "Filtered."}}), "refused", 1),
        ((400, {"error": "the context is too long"}), "token_limit", 1),
        (says("It is in", finish_reason="length"), "token_limit", 1),
        ((400, {"error": "no such model"}), "endpoint_error", 1),
        ((429, {}, ("Retry-After", "Fri, 01 Jan 2100 00:00:00 GMT")), "endpoint_error", 1),
        ((429, {}), "endpoint_error", 3),
    ],
)
def test_each_way_of_not_answering_has_its_outcome(solve, endpoint, reply, outcome, requests):
    ending, _, _ = solve(in_turn(reply))
    assert (ending.outcome, ending.answer, len(endpoint.requests)) == (outcome, None, requests)


@pytest.mark.parametrize(
    "fault",
    [
        (200, {"choices": []}),
        (200, "<html>"),
        (*says("cut off"), ("Content-Length", "9999")),
        (200, {"error": {"message": "overloaded"}}),
        (200, says("It is")[1] | {"error": {"message": "overloaded"}}),
        says("It is", finish_reason="error"),
    ],
)
def test_a_broken_reply_is_asked_for_again(solve, fault, monkeypatch):
    monkeypatch.setattr(chat_client, "_LONGEST_WAIT_SECONDS", 0)
    ending, _, [turn] = solve(in_turn(fault, says("whole")))
    assert (ending.answer, turn.retries) == ("whole", 1)


def test_a_wait_that_the_endpoint_asks_for_is_not_the_trials_time(solve):
    policy = in_turn(runs("true"), (429, {}, ("Retry-After", "1.9")), runs("true"), says("x"))
    ending, calls, _ = solve(policy, task_timeout_seconds=1.8)
    assert (ending.outcome, [it.status for it in calls]) == ("answered", ["ok", "ok"])


def test_a_usage_of_zeros_is_unknown(solve):
    _, _, [turn] = solve(in_turn(says("x", usage={"prompt_tokens": 0, "completion_tokens": 0})))
    assert turn.usage is None


def test_a_rate_limit_is_retried_and_usage_is_only_what_was_reported(solve):
    _, _, turns = solve(in_turn((429, {}), (503, {}), runs("true"), says("x", usage=None)))
    assert [turn.retries for turn in turns] == [2, 0]
    assert (turns[0].usage.prompt_tokens, turns[1].usage) == (100, None)


@pytest.mark.parametrize("last", [says(f"it is {KEY}"), (401, {"error": "x" * 280 + KEY})])
def test_the_key_reaches_no_record_though_it_is_echoed(solve, endpoint, tmp_path, caplog, last):
    caplog.set_level(logging.INFO, "trufflebench")
    (tmp_path / "env").write_text(KEY)
    ending, calls, _ = solve(in_turn((429, {"error": KEY}), runs(f"echo {KEY}", "cat env"), last))
    assert set(endpoint.keys) == {f"Bearer {KEY}"}
    assert [call.stdout.strip() for call in calls] == ["[redacted]"] * 2
    assert KEY[:7] not in repr(ending) + caplog.text + (tmp_path / "arm/events.jsonl").read_text()


def test_a_key_in_the_endpoints_path_is_in_no_error(endpoint, open_tool, monkeypatch):
    monkeypatch.setenv("GATEWAY", "0123456789abcdefghij")
    endpoint.policy = in_turn((503, {}))
    agent = ChatAgent(Endpoint(endpoint.url + "/${GATEWAY}", "m", retries=0), None)
    ending = agent.solve(brief(VIEW, agent.phrasing), open_tool())
    assert "/v1/[redacted] answered 503" in ending.reason


def test_a_key_that_was_not_named_is_not_sent(endpoint, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    ChatClient(Endpoint(endpoint.url, "m")).check()
    assert endpoint.keys == ["Bearer none"]


def test_an_unreachable_endpoint_is_bad_input():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        client = ChatClient(Endpoint(f"http://127.0.0.1:{unused.getsockname()[1]}/v1", "m"))
        with pytest.raises(InputError, match=r"cannot be reached.*Check that the server is up"):
            client.check()


@pytest.mark.parametrize(
    ("url", "variable", "message"),
    [
        ("127.0.0.1:8080/v1", None, "no web address"),
        ("http://127.0.0.1:port/v1", None, "no web address"),
        (f"http://me:{KEY[8:]}@127.0.0.1/v1", None, "holds a login"),
        ("http://127.0.0.1/v1", "UNSET_KEY", "UNSET_KEY is not set"),
        ("http://127.0.0.1/v1", "TORN_KEY", "a character that no key has"),
    ],
)
def test_settings_that_cannot_work_are_refused_unsent(url, variable, message, monkeypatch):
    monkeypatch.setenv("TORN_KEY", f"{KEY}\n{KEY}")
    with pytest.raises(InputError, match=message) as raised:
        ChatClient(Endpoint(url, "m", variable))
    assert KEY[8:] not in str(raised.value)


def test_the_models_message_goes_back_as_it_came(solve, endpoint):
    call = function_call('{"command":"true"}', id="c1") | {"extra_content": {"signature": "s"}}
    message = {"content": None, "reasoning_content": "Hm.", "tool_calls": [call]}
    solve(in_turn(completion(message, "tool_calls"), says("x")))
    assert endpoint.requests[-1]["messages"][2] == {"role": "assistant", **message}


@pytest.mark.parametrize(
    ("counts", "outcome"),
    [
        ([323, 1153, 900], "context_cut"),
        ([323, 4096, 4096], "context_cut"),
        ([1153, 0, 900], "context_cut"),
        ([323, 0, 900], "answered"),
    ],
)
def test_a_count_of_input_that_stops_growing_voids_the_trial(solve, counts, outcome):
    replies = [runs("true"), runs("true"), says("x")]
    for (_, body), count in zip(replies, counts, strict=True):
        body["usage"] = {"prompt_tokens": count, "completion_tokens": 7}
    ending, _, _ = solve(in_turn(*replies))
    assert (ending.outcome, ending.answer) == (outcome, "x" if outcome == "answered" else None)


@pytest.mark.parametrize(
    ("replies", "message"),
    [
        ([says("I have no tools.")], "made no call.*I have no tools.*chat template"),
        ([runs("cat README"), (400, {"error": "no signature"})], "failed its check.*no signature"),
    ],
)
def test_the_check_needs_a_call_and_the_turn_after_it(endpoint, replies, message):
    endpoint.check_policy = in_turn(*replies)
    with pytest.raises(InputError, match=message):
        ChatAgent(Endpoint(endpoint.url, "m"), None).check()
