"""A model's tokens and their cost, from an endpoint's reply to the verdict."""

import csv
import json

import pytest

from tests.answers.trial_runs import make_trials, trial
from trufflebench.workloads.trials.agents.usage import reported_usage
from trufflebench.workloads.trials.bill import Prices
from trufflebench.workloads.trials.events import ModelUsage, total_usage

PLAIN = {"prompt_tokens": 1000, "completion_tokens": 50}


@pytest.mark.parametrize(
    ("reported", "changes"),
    [
        ({"prompt_tokens_details": None, "total_tokens": 1050}, {}),
        ({"prompt_tokens_details": {"cached_tokens": 0}}, {"cached_tokens": 0}),
        ({"prompt_cache_hit_tokens": 64}, {"cached_tokens": 64}),
        ({"cache_creation_input_tokens": 9}, {"cache_write_tokens": 9}),
        ({"completion_tokens_details": {"reasoning_tokens": 30}}, {"reasoning_tokens": 30}),
        ({"cached_tokens": 8, "reasoning_tokens": 3}, {"cached_tokens": 8, "reasoning_tokens": 3}),
        ({"total_tokens": 1250}, {"completion_tokens": 250}),
        ({"prompt_tokens": 0, "completion_tokens": 0}, None),
        ({"prompt_tokens": "1000"}, None),
        ({"completion_tokens": -1, "prompt_tokens": -1}, None),
        ({"cached_tokens": 1001}, None),
    ],
)
def test_usage_is_what_was_reported_or_else_unknown(reported, changes):
    expected = None if changes is None else ModelUsage(**PLAIN | changes)
    assert reported_usage(PLAIN | reported) == expected


def test_a_part_that_one_turn_lacks_is_unknown_in_the_sum():
    turns = [ModelUsage(**PLAIN, cached_tokens=1, reasoning_tokens=it) for it in (5, None)]
    total = total_usage(turns)
    assert (total.total_tokens, total.cached_tokens, total.reasoning_tokens) == (2100, 2, None)


@pytest.mark.parametrize(
    ("prices", "counts", "millionths"),
    [
        ({}, {"cached_tokens": 600, "reasoning_tokens": 40}, 400 * 2 + 600 * 0.5 + 50 * 10),
        ({}, {}, None),
        ({"cached_input": 2}, {}, 1000 * 2 + 50 * 10),
        ({"cache_write": 3}, {"cached_tokens": 600, "cache_write_tokens": 100}, 1700),
        ({"cache_write": 3}, {"cached_tokens": 600}, None),
    ],
)
def test_each_token_has_its_own_price_once(prices, counts, millionths):
    prices = Prices(**{"input": 2, "cached_input": 0.5, "output": 10} | prices)
    cost = prices.cost(ModelUsage(**PLAIN, **counts))
    assert cost == (millionths and pytest.approx(millionths / 1e6))


def dearer_when_assisted(**last):
    """The tool saves tool tokens, and its longer instructions cost more than that."""
    rows = []
    for task in range(6):
        for letter, tool_tokens, sent in (("B", 900, 20_000), ("A", 300, 30_000 + task)):
            usage = ModelUsage(prompt_tokens=sent, completion_tokens=500, cached_tokens=sent - 100)
            fields = {"model_token_usage": usage, "model_cost": sent / 1e6}
            fields |= last if (letter, task) == ("A", 5) else {}
            rows.append(trial(f"{letter}0{task}", task, "x", tokens=tool_tokens, **fields))
    return rows


def test_the_bill_leads_the_verdicts_on_cost(project, tmp_path):
    run = make_trials(tmp_path / "run", bm25=dearer_when_assisted())
    [effect] = json.loads(project.command("compare", run, "--json").stdout)["trials"]
    assert [(it["metric"], it["verdict"]) for it in effect["comparisons"][1:]] == [
        ("model_cost", "worse"),
        ("model_tokens", "worse"),
        ("input_tokens", "worse"),
        ("uncached_input_tokens", "cannot_tell"),
        ("output_tokens", "cannot_tell"),
        ("emitted_tool_tokens", "better"),
    ]
    rows = csv.DictReader(project.command("export", run, "--format", "csv").stdout.splitlines())
    first = next(rows)
    assert [first[it] for it in ("model_cost", "model_tokens", "reasoning_tokens")] == [
        *("0.02", "20500", "")
    ]


@pytest.mark.parametrize(
    ("last", "reason"),
    [
        ({"model_token_usage": None, "model_cost": None}, "not known for every trial"),
        ({"outcome": "timeout"}, "only a lower bound for task-5"),
    ],
)
def test_a_bill_with_a_gap_gets_no_verdict(project, tmp_path, last, reason):
    run = make_trials(tmp_path / "run", bm25=dearer_when_assisted(**last))
    [effect] = json.loads(project.command("compare", run, "--json").stdout)["trials"]
    assert reason in {it["metric"]: it["reason"] for it in effect["withheld"]}["model_cost"]
    assert not any(it["metric"].startswith("model") for it in effect["comparisons"])


@pytest.mark.parametrize("outcome", ["no_answer", "refused", "turn_limit", "timeout"])
def test_a_trial_that_ended_with_no_answer_earns_no_verdict_on_cost(project, tmp_path, outcome):
    run = make_trials(tmp_path / "run", bm25=dearer_when_assisted(outcome=outcome))
    [effect] = json.loads(project.command("compare", run, "--json").stdout)["trials"]
    assert [it["metric"] for it in effect["comparisons"]] == ["line_recall"]
