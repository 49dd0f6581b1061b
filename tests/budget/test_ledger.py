"""The ledger and its clipping, with commands that are only their outcomes."""

import base64
import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trufflebench.dropins.log_conversion import trace_events
from trufflebench.support.errors import InputError
from trufflebench.workloads.trials.budget.delivery import Finished
from trufflebench.workloads.trials.budget.ledger import Budget, Ledger

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)
# Letters of up to four bytes, several of which take more than one token.
texts = st.text("ab 1\n\ré語𓀀🦀\u200d", max_size=30).map(str.encode)


def words(count):
    return b" a" * count


class Account:
    def __init__(self, directory, tokenizer, **limits):
        self.state_file, self.log_file = directory / "a/state.json", directory / "b/log.jsonl"
        self.ledger = Ledger(self.state_file, self.log_file, Budget(**limits), tokenizer)
        self.ran = []

    def call(self, stdout=b"", stderr=b"", ending="exited", code=0, sizes=None):
        def run(seconds):
            self.ran.append(seconds)
            return Finished(ending, code, stdout, stderr, 0.5, sizes)

        return self.ledger.call(["tool"], run)

    def start_from(self, text):
        self.state_file.parent.mkdir(exist_ok=True)
        self.state_file.write_text(text if isinstance(text, str) else json.dumps(text))

    @property
    def state(self):
        return json.loads(self.state_file.read_text())

    @property
    def log(self):
        return [json.loads(line) for line in self.log_file.read_text().splitlines()]


@pytest.fixture
def account(tmp_path, tokenizer):
    return Account(tmp_path, tokenizer)


@seeded
@given(texts, st.integers(0, 25))
def test_a_clip_is_a_recounted_prefix_of_whole_characters(tokenizer, text, limit):
    clipped, count = tokenizer.clip(text, limit)
    assert text.decode().startswith(clipped.decode())
    assert tokenizer.count(clipped) == count <= limit
    assert (clipped == text) == (tokenizer.count(text) <= limit)


def test_a_clip_inside_a_character_drops_it(tokenizer):
    assert tokenizer.count("𓀀".encode()) == 4
    assert tokenizer.clip("a𓀀".encode(), 4) == (b"a", 1)


@seeded
@given(st.lists(st.tuples(texts, texts), min_size=1, max_size=6))
def test_no_sequence_of_calls_overdraws(tmp_path_factory, tokenizer, outputs):
    limits = {"maximum_emitted_tokens": 40, "maximum_output_tokens_per_call": 15}
    account = Account(tmp_path_factory.mktemp("t"), tokenizer, maximum_tool_calls=4, **limits)
    deliveries = [account.call(*output) for output in outputs]
    counts = [tokenizer.count(it.stdout) + tokenizer.count(it.stderr) for it in deliveries]
    assert max(counts) <= 15
    assert sum(counts) == account.state["emitted_tokens"] <= 40
    assert len(account.ran) == account.state["calls"] == len(trace_events(account.log_file)) <= 4
    assert [line["delivered_emitted_tokens"] for line in account.log] == counts
    assert [line["sequence"] for line in account.log] == list(range(1, len(outputs) + 1))


def test_stdout_takes_the_allowance_first_and_the_log_keeps_all(account):
    delivery = account.call(words(901), words(901))
    assert (delivery.stdout, delivery.stderr, delivery.exit_code) == (words(900), b"", 0)
    assert "clipped to the 900 tokens" in delivery.notice
    (line,) = account.log
    assert (
        base64.b64decode(line["stdout_b64"]) == base64.b64decode(line["stderr_b64"]) == words(901)
    )
    expected = {
        "status": "truncated",
        "observed_emitted_tokens": 1802,
        "delivered_stdout_bytes": 1800,
        "complete_delivery": False,
        "output_truncated": True,
        "token_cost_censored": False,
    }
    assert expected.items() <= line.items()
    account.call(words(1))
    assert (account.state["calls"], account.state["emitted_tokens"]) == (2, 901)


def test_exactly_the_allowance_is_not_clipped(account):
    assert account.call(words(899), words(1))[:-1] == ("ok", 0, None, words(899), words(1), 900)
    assert account.log[0]["complete_delivery"]


@pytest.mark.parametrize("step", [3600, -3600])
def test_a_step_of_the_wall_clock_neither_takes_nor_gives_time(account, monkeypatch, step):
    account.start_from({"started_at": time.time() - 500})
    account.call()
    monkeypatch.setattr(time, "time", lambda wall=time.time: wall() + step)
    assert account.call().status == "ok"
    assert 0 < account.ran[1] < account.ran[0] <= 100


def test_a_call_gets_only_the_tokens_and_time_that_are_left(account):
    account.start_from({"emitted_tokens": 11_998, "started_at": time.time() - 500, "mine": [1]})
    assert account.call(words(5)).stdout == words(2)
    assert 0 < account.ran[0] <= 100
    assert account.state["mine"] == [1]


@pytest.mark.parametrize(
    ("state", "status", "reason"),
    [
        ({"calls": 12, "emitted_tokens": 12_000}, "maximum_tool_calls", "12 calls"),
        ({"emitted_tokens": 12_000, "started_at": 1}, "maximum_emitted_tokens", "12,000 tokens"),
        ({"started_at": 1}, "task_timeout_seconds", "600 seconds"),
        ({"started_at": 2**40, "elapsed_seconds": 600}, "task_timeout_seconds", "600 seconds"),
    ],
)
def test_a_refusal_says_why_and_uses_nothing(account, state, status, reason):
    account.start_from(state)
    first, _ = account.call(), account.call()
    assert (first.status, first.exit_code, account.ran) == (status, 124, [])
    assert reason in first.notice
    assert state.items() <= account.state.items()
    one, two = account.log
    assert (two["sequence"] - one["sequence"], one["refused_command"]) == (1, ["tool"])


@pytest.mark.parametrize(
    ("outcome", "status", "exit_code", "stdout", "censored"),
    [
        ((b"a", b"", "exited", 3), "error", 3, b"a", False),
        ((b"a", b"", "exited", -9), "error", 137, b"a", False),
        ((b"a\xc3", b"", "timeout", None), "timeout", 124, b"a", True),
        ((b"a\xc3", b"", "output_limit", None, (2**21, 0)), "output_limit", 124, b"a", True),
        ((b"a", b"\xc3"), "tokenizer_error", 124, b"", True),
        ((b"\xffa", b"", "timeout", None), "tokenizer_error", 124, b"", True),
        ((b"", b"no such file", "not_started", None), "command_error", 124, b"", True),
    ],
)
def test_every_ending_uses_a_call(account, outcome, status, exit_code, stdout, censored):
    delivery = account.call(*outcome)
    assert (delivery.status, delivery.exit_code, delivery.stdout) == (status, exit_code, stdout)
    assert (account.state["calls"], account.log[0]["token_cost_censored"]) == (1, censored)
    assert delivery.notice or exit_code == 3
    if status != "command_error":
        assert base64.b64decode(account.log[0]["stderr_b64"]) == outcome[1]


def test_text_that_has_no_count_is_still_clipped_exactly(account, tokenizer):
    delivery = account.call(b" " * 2**20)
    assert delivery.status == "truncated"
    assert 0 < delivery.tokens == tokenizer.count(delivery.stdout) <= 900
    assert account.log[0]["observed_emitted_tokens"] is None


@pytest.mark.parametrize(
    "text",
    [
        "",
        '{"calls": 1',
        "[]",
        '{"calls": -1}',
        '{"calls": null}',
        '{"calls": true}',
        '{"calls": 12, "calls": 0}',
        '{"emitted_tokens": "5"}',
        '{"started_at": NaN}',
    ],
)
def test_a_damaged_state_is_never_reset(account, text):
    account.start_from(text)
    with pytest.raises(InputError, match=r"state\.json: .*nothing was run"):
        account.call()
    assert (account.state_file.read_text(), account.ran, account.log) == (text, [], [])


def test_a_call_that_was_never_settled_is_logged_by_the_next(account):
    account.start_from({"calls": 1, "started_at": time.time(), "call_in_flight": ["slow"]})
    account.log_file.parent.mkdir()
    account.log_file.write_text('{"half a li')
    account.call(b"a")
    events = [(it["command"], it["status"]) for it in trace_events(account.log_file)]
    assert events == [(["slow"], "interrupted"), (["tool"], "ok")]


def test_a_log_with_a_line_missing_is_not_converted(account):
    account.call(), account.call()
    account.log_file.write_text(json.dumps(account.log[1]))
    with pytest.raises(InputError, match=r"log\.jsonl:1: sequence: is 2, not 1"):
        trace_events(account.log_file)


def test_a_start_in_the_future_does_not_stop_the_trials_clock(account):
    account.start_from({"started_at": time.time() * 1000, "elapsed_seconds": 100})
    account.call()
    assert account.state["started_at"] <= time.time() - 100
