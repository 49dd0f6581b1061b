"""The real Codex and mini-swe-agent, in containers whose only network is a mock's loopback."""

import json
import re
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.doubles import model_endpoint
from tests.doubles.model_endpoint import ANSWER, KEY, PORT
from tests.images import shared_runtime
from tests.project import LIMITS, TASKS, task_entry
from trufflebench.builds.jobs import temporary_container
from trufflebench.record.journal import read_events
from trufflebench.sandbox.container import DockerBackend
from trufflebench.sandbox.interface import ContainerConfig
from trufflebench.support.errors import InputError
from trufflebench.workloads.trials.agents.interface import brief
from trufflebench.workloads.trials.agents.setup import make_agent
from trufflebench.workloads.trials.events import ModelTurn, ToolCall, total_usage
from trufflebench.workloads.trials.options import TrialsOptions

pytestmark = pytest.mark.docker

ROOT = Path(__file__).parents[2]
URL = f"http://127.0.0.1:{PORT}/v1"
VIEW = {**task_entry("door", *TASKS["door"]), "limits": LIMITS}
KINDS = ["codex", "mini-swe-agent"]
slow = pytest.mark.slow


@contextmanager
def mock_model(engine, **faults):
    """Yields the network to join, and a function that gives the requests so far."""
    command = ["python3", "-c", Path(model_endpoint.__file__).read_text(), json.dumps(faults)]
    image = shared_runtime(engine).id
    with temporary_container(
        engine, image, command=command, network_mode="none", log_config={"type": "json-file"}
    ) as mock:
        mock.start()
        next(mock.logs(stream=True))  # it listens
        yield (
            f"container:{mock.id}",
            lambda: [json.loads(it) for it in mock.logs(stderr=False).splitlines()[1:]],
        )


def billed(requests):
    bills = sum((Counter(it["bill"]) for it in requests if it.get("bill")), Counter())
    return [bills[it] for it in ("input", "cached", "output", "reasoning")]


def counts(usage):
    return [usage[f"{it}_tokens"] for it in ("prompt", "cached", "completion", "reasoning")]


def agent_of(engine, network, kind, **settings):
    agent = {"kind": kind, "model": "mock", "base_url": URL, "network": network}
    agent |= {"secret_variables": ["MODEL_KEY"], **settings}
    # The mock is also the proxy, so a call to any other host is among its requests.
    agent["environment"] = dict.fromkeys(("http_proxy", "https_proxy"), URL.removesuffix("/v1"))
    return make_agent(TrialsOptions(agent=agent), DockerBackend(engine), ContainerConfig())


@pytest.fixture
def trial(engine, open_tool, tmp_path, monkeypatch):
    """One trial, whose shell tool runs in `tmp_path`."""
    monkeypatch.setenv("MODEL_KEY", KEY)

    def trial(kind, faults, limits=(), **settings):
        with mock_model(engine, **faults) as (network, requests):
            agent = agent_of(engine, network, kind, **settings)
            tool = open_tool(**dict(limits))
            ending = agent.solve(brief(VIEW, agent.phrasing), tool)
            calls, turns = (
                [it for _, it in read_events(tmp_path / "arm", type)]
                for type in (ToolCall, ModelTurn)
            )
            return ending, calls, total_usage([it.usage for it in turns]), requests()

    return trial


@pytest.mark.parametrize(
    ("kind", "model"),
    [
        ("codex", "gpt-6.2-sol"),  # which Codex knows, and gives its tools through JavaScript
        pytest.param("codex", "mock", marks=slow),
        pytest.param("mini-swe-agent", "mock", marks=slow),
    ],
)
def test_its_own_shell_is_the_budgeted_one_and_its_tokens_are_the_mocks(
    trial, tmp_path, kind, model
):
    (tmp_path / "it's").write_text("in the corpus\n")
    commands = ["""cat "it's"; echo "key:$MODEL_KEY" """, "echo too many"]
    ending, calls, usage, requests = trial(
        kind, {"commands": commands}, {"maximum_tool_calls": 1}, model=model
    )
    assert (ending.outcome, ending.answer) == ("answered", ANSWER), ending
    assert [(it.command, it.admitted) for it in calls] == [
        (commands[0], True),
        (commands[1], False),
    ]
    assert calls[0].stdout == "in the corpus\nkey:\n"
    shown, refused = requests[-1]["results"]
    assert ("in the corpus" in shown, "refused" in refused) == (True, True)
    assert counts(usage.model_dump()) == billed(requests)
    assert [it["path"] for it in requests if it["status"] != 200] == []
    assert len(requests) == 3
    assert requests[0]["prompt"].count(VIEW["prompt"]) == 1
    assert not re.search("web|spawn|image", " ".join(requests[0]["tools"]))


@slow
def test_codex_gets_no_other_shell_by_naming_one(trial):
    commands = [{"cmd": "pwd", "shell": it} for it in ("sh", "/bin/dash", "/usr/bin/bash")]
    commands += [{"cmd": "pwd", "workdir": "/usr", "login": False}]
    _, calls, _, _ = trial("codex", {"commands": commands})
    assert [it.stdout == "/usr\n" for it in calls] == [False, False, False, True]


@slow
@pytest.mark.parametrize(
    ("command", "answer", "charged"), [("", "I will look.", 0), ("; echo Here.", "Here.", 1)]
)
def test_mini_swe_agent_may_submit_in_its_own_way(trial, command, answer, charged):
    commands = [f"echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT{command}"]
    ending, calls, _, _ = trial("mini-swe-agent", {"commands": commands})
    assert (ending.answer, len(calls)) == (answer, charged)


@slow
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("statuses", "outcome"),
    [
        ([429, 503], "answered"),
        ([429] * 3, "endpoint_error"),
        ([503] * 3, "endpoint_error"),
        ([400], "token_limit"),
    ],
)
def test_an_outage_is_the_hosts_and_a_full_context_the_agents(trial, kind, statuses, outcome):
    ending, _, usage, requests = trial(kind, {"statuses": statuses}, retries=2)
    assert ending.outcome == outcome, ending
    assert [it["status"] for it in requests if it["status"] != 200] == statuses
    assert counts(usage.model_dump()) == billed(requests)


@slow
@pytest.mark.parametrize("kind", KINDS)
def test_a_filter_that_declines_is_no_outage(trial, kind):
    ending, _, _, _ = trial(kind, {"statuses": ["filter"]}, retries=0)
    assert ending.outcome == "refused", ending


@slow
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("retries", "ended"), [(0, ("endpoint_error", None)), (1, ("answered", ANSWER))]
)
def test_a_reply_that_failed_halfway_is_no_answer(trial, kind, retries, ended):
    ending, _, _, _ = trial(kind, {"halves": 1}, retries=retries)
    assert (ending.outcome, ending.answer) == ended, ending


@slow
def test_a_context_that_the_server_cut_voids_mini_swe_agents_trial(trial):
    ending, _, _, _ = trial("mini-swe-agent", {"context": 520, "commands": ["seq 200"] * 3})
    assert (ending.outcome, ending.answer) == ("context_cut", None), ending


@slow
@pytest.mark.parametrize("kind", KINDS)
def test_the_model_is_shown_every_line_that_counts_as_delivered(trial, kind):
    limits = dict.fromkeys(("maximum_output_tokens_per_call", "maximum_emitted_tokens"), 30_000)
    command = "seq -f 'this is the line with the number %g of the file' 700"
    _, [call], _, requests = trial(kind, {"commands": [command]}, limits)
    [shown] = requests[-1]["results"]
    assert shown.count("this is the line") == call.stdout.count("this is the line") == 700


@slow
@pytest.mark.parametrize("kind", KINDS)
def test_tokens_that_the_endpoint_does_not_count_are_unknown(trial, kind):
    ending, _, usage, _ = trial(kind, {"usage": False})
    assert (ending.answer, usage) == (ANSWER, None)


@slow
@pytest.mark.parametrize("kind", KINDS)
def test_a_wrong_key_fails_the_check_and_is_not_repeated(engine, monkeypatch, kind):
    monkeypatch.setenv("MODEL_KEY", "sk-wrong-0123456789")
    with mock_model(engine) as (network, _), pytest.raises(InputError) as raised:
        agent_of(engine, network, kind, retries=0).check()
    assert "Incorrect API key" in str(raised.value)
    assert "0123456789" not in str(raised.value)


@slow
@pytest.mark.parametrize("kind", KINDS)
def test_paired_trials_of_the_demo_have_full_uptake_and_the_mocks_count(
    engine, project, tmp_path, monkeypatch, kind
):
    monkeypatch.setenv("MODEL_KEY", KEY)
    demo = (ROOT / "configs/demo-trials.toml").read_text()
    py_spy = re.search(r'package = "py-spy.*\nsha256.*', demo)[0].replace("\n", ", ")
    with mock_model(engine) as (network, requests):
        lines = [
            f'manifest = "{ROOT / "manifests/demo.json"}"',
            'workloads = ["trials"]',
            f"corpora.py-spy = {{ {py_spy} }}",
            'builds.bm25.baseline = "bm25"',
            'arms.bm25.build = "bm25"',
            f'agent.kind = "{kind}"',
            'agent.model = "mock"',
            'agent.secret_variables = ["MODEL_KEY"]',
            f'agent.base_url = "{URL}"',
            f'agent.network = "{network}"',
        ]
        (config := tmp_path / "ten.toml").write_text("\n".join(lines))
        tasks = ["--task=py-spy-new-children", "--task=py-spy-idle-guess"]
        run = project.command("run", config, *tasks, "--out", tmp_path / "run")
        requests = requests()
    assert run.code == 0, run.stderr
    trials = json.loads((tmp_path / "run/summary.json").read_text())["arms"]["bm25"]["trials"]
    ordinary, assisted = trials["solver_arms"].values()
    assert assisted["uptake_trials"] == assisted["trials"] == ordinary["trials"] == 2
    assert {it["answer"] for it in trials["trials"]} == {ANSWER}
    assert [it["status"] for it in requests] == [200] * (2 + 3 * len(trials["trials"]))
    assert [it["is_check"] for it in requests[:3]] == [True, True, False]
    for totals, has_tool in ((ordinary, False), (assisted, True)):
        own = [it for it in requests[2:] if ("`trufflepig`" in it["prompt"]) == has_tool]
        assert counts(totals["model_token_usage"]) == billed(own)
    assert KEY not in "".join(it.read_text() for it in (tmp_path / "run").glob("**/*.json*"))
