from collections import Counter

import pytest

from trufflebench.execution.config import ConfigFile
from trufflebench.support.errors import Problems
from trufflebench.workloads.trials.events import ASSISTED
from trufflebench.workloads.trials.options import TrialsConfig
from trufflebench.workloads.trials.pairing import assign


def slots(tasks, arms, **settings):
    return list(assign({f"t{n}": n for n in range(1, tasks + 1)}, TrialsConfig(**settings), arms))


def order(tasks, **settings):
    return [it.assignment for it in slots(tasks, ["a"], **settings)]


def test_four_arms_share_their_ordinary_trials_and_take_each_place_in_turn():
    assert len(slots(12, list("abcd"))) == 60
    made = slots(10, list("abcd"))
    for first in range(0, 50, 5):
        group = made[first : first + 5]
        assert len({it.assignment.task_id for it in group}) == 1
        assert sorted("".join(it.arms) for it in group) == ["a", "abcd", "b", "c", "d"]
    places = Counter((place % 5, "".join(it.arms)) for place, it in enumerate(made))
    assert list(places.values()) == [2] * 25


@pytest.mark.parametrize("tasks", [1, 5, 12])
@pytest.mark.parametrize("seed", range(3))
def test_pairs_are_neighbours_and_their_order_is_balanced(tasks, seed):
    trials = order(tasks, seed=seed, repeats=2)
    assert len({it.trial for it in trials}) == len(trials) == tasks * 4
    for first, second in zip(trials[::2], trials[1::2], strict=True):
        assert (first.task_id, first.repeat) == (second.task_id, second.repeat)
        assert first.solver_arm != second.solver_arm
    led = [it for it in trials[::2] if it.solver_arm == ASSISTED]
    assert sorted(it.task_id for it in led) == sorted({it.task_id for it in trials})
    assert sum(it.repeat == 1 for it in led) in (tasks // 2, (tasks + 1) // 2)


def test_the_seed_alone_fixes_the_order():
    assert order(12, seed=1) == order(12, seed=1) != order(12, seed=2)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("", "agent: is missing, and trials need one"),
        ('[agent]\nkind = "chat"', "needs base_url and model"),
        ('[agent]\nkind = "scripted"\nmodel = "m"', "model has no meaning"),
        ('[agent]\nkind = "command"\nimage = "i"\ncommand = []', "agent.command"),
        (
            '[agent]\nkind = "chat"\nbase_url = "u"\nmodel = "m"\napi_key_variable = "sk-s3cret"',
            "not its value",
        ),
        (
            '[agent]\nkind = "chat"\nbase_url = "u"\nmodel = "m"\napi_key = "sk-s3cret"',
            "api_key_variable",
        ),
        (
            '[agent]\nkind = "chat"\nbase_url = "u"\nmodel = "m"\nparameters.stream = true',
            "stream is set by",
        ),
        ('[agent]\nkind = "scripted"\n[trials]\nrepeats = 0', "trials.repeats"),
        ('[agent]\nkind = "scripted"\n[trials]\nmaximum_model_tokens = 9', "reports no tokens"),
    ],
)
def test_a_faulty_agent_table_is_named(tmp_path, table, message):
    path, problems = tmp_path / "c.toml", Problems()
    arms = 'builds.b.baseline = "grep"\narms.a.build = "b"'
    path.write_text(f'manifest = "m.json"\nworkloads = ["trials"]\n{arms}\n{table}')
    ConfigFile(path, problems)
    [problem] = problems.found
    assert message in problem
    assert "s3cret" not in problem
