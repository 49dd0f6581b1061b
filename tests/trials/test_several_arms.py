"""Arms that share their ordinary trials, side by side and under a limit, in real containers."""

import json
import signal
import threading

import pytest

from tests.project import Outcome
from tests.runs.interrupting import resume
from tests.sandbox.commands import wait_for
from tests.trials.endpoint import USAGE, runs, says

pytestmark = [pytest.mark.docker, pytest.mark.slow]

TRIAL_TOKENS = 2 * sum(USAGE.values())


def configure(project, endpoint, trials, more=""):
    agent = f'kind = "chat"\nbase_url = "{endpoint.url}"\nmodel = "m"\n{more}'
    project.configure(f'workloads = ["trials"]\n[agent]\n{agent}\n[trials]\n{trials}')


def reading(request):
    if len(request["messages"]) == 2:
        return runs("trufflepig search open a door; cat src/door*")
    return says("It is in the door.")


def is_trial(request):
    return "open a door?" in str(request)


def begun(endpoint):
    return sum(len(it["messages"]) == 2 and is_trial(it) for it in endpoint.requests)


def rows_of(run, arm):
    return {it["trial"]: it for it in run.arm(arm)["trials"]["trials"]}


@pytest.fixture
def two_arms(project, engine, endpoint):
    project.add_double("a")
    project.add_double("b")
    endpoint.policy = reading
    return project


def test_a_limit_stops_the_run_and_a_higher_one_finishes_it_side_by_side(two_arms, endpoint):
    configure(two_arms, endpoint, f"maximum_model_tokens = {TRIAL_TOKENS}")
    run = two_arms.run("--task", "door", sandbox="docker")
    assert (run.code, begun(endpoint)) == (1, 1), run.stderr
    assert f"used {TRIAL_TOKENS} model tokens" in run.stdout

    both = threading.Barrier(2, timeout=300)  # neither is answered until the other has asked
    endpoint.policy = lambda it: (is_trial(it) and both.wait(), reading(it))[1]
    configure(two_arms, endpoint, "maximum_model_tokens = 9999\nparallel = 2")
    run = resume(two_arms, run, sandbox="docker")
    assert (run.code, begun(endpoint)) == (0, 3), run.stderr
    a, b = rows_of(run, "a"), rows_of(run, "b")
    assert b["B01"] == a["B01"] | {"run_by": "a"}
    assert [it["A01"]["uptake"]["ready_searches"] for it in (a, b)] == [1, 1]
    phases = [run.arm(it)["resources"]["phases"]["trial"] for it in "ab"]
    assert all(it["peak_memory_bytes"] for it in phases)
    assert any("side by side" in it["unknown"].get("pss_bytes", "") for it in phases)

    before = run.summary
    assert two_arms.command("grade", run.directory).code == 0
    assert run.summary == before
    exported = two_arms.command("answers", "export", run.directory)
    assert exported.code == 0, exported.stderr
    assert len(json.loads((run.directory / "answer_key.json").read_text())["answers"]) == 3
    shown = two_arms.command("compare", run.directory, "--transcript", "b:B01").stdout
    assert ("paid for once" in shown, "pub fn open_door" in shown) == (True, True)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_leaves_no_container_and_replaces_its_lost_trials(
    two_arms, endpoint, engine, ending
):
    configure(two_arms, endpoint, "parallel = 3")
    released, out = threading.Event(), two_arms.root / "run"
    endpoint.policy = lambda it: (is_trial(it) and released.wait(), reading(it))[1]
    process = two_arms.start("run", two_arms.config, "--task", "door", "--out", out)
    try:
        while begun(endpoint) < 3 and process.poll() is None:
            released.wait(0.1)
        starts = [json.loads(it) for it in _lines(out) if '"pass_start"' in it]
        process.send_signal(ending)
        _, stderr = process.communicate()  # which the workers hold open too
    finally:
        released.set()
    assert (process.returncode, "Traceback" in stderr) in [(130, False), (-9, False)], stderr
    started = {it["sandbox"]["container_id"] for it in starts}
    wait_for(lambda: not started & {it["Id"] for it in engine.api.containers(all=True)})

    run = resume(two_arms, Outcome(0, "", "", out), sandbox="docker")
    assert (run.code, begun(endpoint), len(started) >= 3) == (0, 6, True), run.stderr
    for arm in "ab":
        assert [len(it["replaced"]) for it in rows_of(run, arm).values()] == [1, 1]
    assert not list(out.glob("*/*/"))


def test_an_arm_outlives_a_broken_one_and_the_kill_of_a_trials_shell(project, endpoint, engine):
    project.add_double("a", faults=["index_error"])
    project.add_double("b")
    configure(project, endpoint, "")
    killed = []

    def killing(request):
        if is_trial(request) and "trufflepig" not in str(request) and not killed:
            starts = [json.loads(it) for it in _lines(project.root) if '"pass_start"' in it]
            killed.append(max(starts, key=lambda it: it["pass"])["sandbox"]["container_id"])
            engine.api.kill(killed[0])
        return reading(request)

    endpoint.policy = killing
    run = project.run("--task", "door", sandbox="docker")
    assert [run.arm(it)["status"] for it in "ab"] == ["failed", "ok"], run.stderr
    ordinary = rows_of(run, "b")["B01"]
    assert (ordinary["evidence"]["line_recall"], ordinary["run_by"]) == (1, None)
    assert ["it was killed" in it for it in ordinary["replaced"]] == [True]


def _lines(run):
    return [line for it in run.rglob("events.jsonl") for line in it.read_text().splitlines()]
