"""What a run records of an agent's settings."""

import json

import pytest

from trufflebench.workloads.trials.agents.secrets import recorded_settings, written_keys
from trufflebench.workloads.trials.options import AgentConfig


def command_agent(*command, **environment):
    return AgentConfig(kind="command", image="i", command=["a", *command], environment=environment)


@pytest.mark.parametrize(
    ("written", "recorded"),
    [
        (["--url=https://me:KEY@h.invalid/v1"], ["--url=https://h.invalid/v1"]),
        (["https://KEY@h.invalid"], ["https://h.invalid"]),
        (["https://me:a/KEY@h.invalid/"], ["https://h.invalid/"]),
        (["a http://h/?k=KEY 'http://u:KEY@i' b?"], ["a http://h/ 'http://i' b?"]),
        (["https://h.invalid/0123456789abcdefghijKEY/v1"], ["https://h.invalid/[redacted]/v1"]),
        (["--api-key", "KEY", "--model", "m"], ["--api-key", "[redacted]", "--model", "m"]),
        (["MY_TOKEN=KEY a --password 'KEY'"], ["MY_TOKEN=[redacted] a --password '[redacted]'"]),
        (["-H", "Authorization: Bearer KEY"], ["-H", "Authorization: Bearer [redacted]"]),
        (["-H", "Authorization: Basic KEY"], ["-H", "Authorization: Basic [redacted]"]),
        (['{"apiKey": "KEY"}'], ['{"apiKey": "[redacted]"}']),
        (["curl -u me:KEY"], ["curl -u me:[redacted]"]),
        (["a --password 'correct KEY horse'"], ["a --password '[redacted]'"]),
    ],
)
def test_a_key_in_the_command_is_left_out_and_a_change_of_it_shows(written, recorded):
    first, second = (
        recorded_settings(command_agent(*(it.replace("KEY", key) for it in written)))
        for key in ("canary-one", "canary-two")
    )
    assert first["command"] == second["command"] == ["a", *recorded]
    assert first != second


def test_a_command_with_no_key_is_recorded_as_it_is():
    words = ["--max-tokens", "40000000", "Name the key functions", "K=1 a --key $MY_API_KEY"]
    words += ["http://127.0.0.1:80/@scope/v1", "claude-sonnet-4-5-20250929", "{prompt}"]
    agent = command_agent(*words, MODE="production", API_KEY="none", MAX_TOKENS="40000000")
    assert recorded_settings(agent)["command"] == ["a", *words]
    assert written_keys(agent) == set()


def test_a_short_key_and_one_in_the_endpoints_path_are_left_out_too():
    assert (
        recorded_settings(command_agent("--api-key=sk-1"))["command"][1] == "--api-key=[redacted]"
    )
    url = "https://h.invalid/0123456789abcdefghij/v1"
    recorded = recorded_settings(AgentConfig(kind="chat", base_url=url, model="m"))
    assert recorded["base_url"] == "https://h.invalid/[redacted]/v1"


def test_a_key_in_the_address_of_a_programs_endpoint_is_struck_from_its_errors(monkeypatch):
    monkeypatch.setenv("GATEWAY", "0123456789abcdefghij")
    agent = AgentConfig(kind="codex", model="m", base_url="https://h.invalid/${GATEWAY}/v1")
    assert written_keys(agent) == {"0123456789abcdefghij"}


def test_an_ordinary_word_is_never_struck_from_what_is_measured():
    words = ["--sort-key", "file_path", "--no-auth", "trufflepig", "Bearer authentication"]
    agent = command_agent(*words, "0123456789" * 3 + "abcdefabcd", PROXY_BYPASS="127.0.0.1")
    assert written_keys(agent) == set()


def test_variables_are_recorded_by_name_and_a_change_shows():
    first, again, changed = (
        recorded_settings(command_agent(A="canary", B=value))["environment"] for value in "112"
    )
    assert first == again
    assert [name for name in first if first[name] != changed[name]] == ["B"]
    assert "canary" not in json.dumps(first)


def test_a_key_among_a_chat_models_parameters_is_left_out():
    parameters = {"max_tokens": 9, "provider": {"api_key": "canary"}}
    agent = AgentConfig(kind="chat", base_url="http://h", model="m", parameters=parameters)
    recorded = recorded_settings(agent)["parameters"]
    assert recorded == {"max_tokens": 9, "provider": {"api_key": "[redacted]"}}
