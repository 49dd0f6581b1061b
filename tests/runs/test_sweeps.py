import json
import shlex
import sys

import pytest

from tests.project import manifest_data
from trufflebench.execution.config import ConfigFile
from trufflebench.support.errors import Problems

# It finds the answer only at a depth of 2 or more, and says more the deeper it goes.
SEARCH = """
import sys
depth, query = int(sys.argv[1]), sys.argv[2]
answers = {"open a door": "src/door lock.rs", "retry with back off": "src/net.rs"}
if depth > 1 and query in answers:
    print(answers[query] + ":1-4:" + " word" * 10 * depth)
print("README.md:1")
"""
BUILD = '[builds.b]\nbinary = "b"\n[arms.a]\nbuild = "b"\n'


def expanded(tmp_path, arm):
    (tmp_path / "c.toml").write_text(f'manifest = "m.json"\n{BUILD}{arm}')
    problems = Problems()
    return ConfigFile(tmp_path / "c.toml", problems).config.arms, problems.found


def test_each_combination_is_an_arm(tmp_path):
    arms, problems = expanded(tmp_path, "sweep = { budget = [300, 600], limit = [5, 10] }")
    assert not problems
    assert {name: (it.budget, it.limit, it.from_sweep) for name, it in arms.items()} == {
        f"a-budget-{budget}-limit-{limit}": (budget, limit, "a")
        for budget in (300, 600)
        for limit in (5, 10)
    }


def test_a_lane_that_is_swept_off_takes_its_settings_with_it(tmp_path):
    lanes = "sweep = { semantic = [false, true], rerank = [false, true] }"
    arms, problems = expanded(tmp_path, f'provider = "cuda"\nrerank_gpu = 1\n{lanes}')
    assert not problems
    assert {name: (it.provider, it.rerank_gpu) for name, it in arms.items()} == {
        "a-semantic-false-rerank-false": (None, None),
        "a-semantic-false-rerank-true": ("cuda", "1"),
        "a-semantic-true-rerank-false": ("cuda", None),
        "a-semantic-true-rerank-true": ("cuda", "1"),
    }


@pytest.mark.parametrize(
    ("arm", "said"),
    [
        ("sweep = [1, 2]", "arms.a.sweep: should be a table of lists"),
        ("sweep = {}", "should be a table of lists"),
        ("sweep.limit = 5", "limit should be a list of values"),
        ("sweep.limit = []", "limit should be a list of values"),
        ("sweep.limit = [[5]]", "limit should be a list of values"),
        ("sweep.limit = [5, 5]", "two arms that are named a-limit-5"),
        ('sweep.limit = [5]\n[arms.a-limit-5]\nbuild = "b"', "two arms that are named a-limit-5"),
        ("limit = 3\nsweep.limit = [5]", "limit is also set in the arm itself"),
        ("sweep = { limit = [3], params.limit = [4] }", "limit is listed both in params and"),
        ("sweep.limit = [0]", "arms.a-limit-0.limit: should be greater than 0"),
        ("sweep.depth = [1]", "trufflepig has none"),
        (f"sweep = {{ limit = {[*range(1, 18)]}, budget = {[*range(1, 17)]} }}", "makes 272 arms"),
    ],
)
def test_a_faulty_sweep_is_named(tmp_path, arm, said):
    [problem] = expanded(tmp_path, arm)[1]
    assert said in problem


@pytest.fixture
def swept(project):
    search = json.dumps([sys.executable, "-ISc", SEARCH])
    project.add(f"""
        [builds.mine]
        tool = "command"
        index = ["true"]
        search = {search[:-1]}, "{{depth}}", "{{query}}"]
        output = "lines"
        [arms.mine]
        build = "mine"
        sweep = {{ depth = [1, 2, 4] }}""")
    project.configure('tasks = ["door", "retry"]')
    return project


def indexes(project, *options):
    return project.command("validate", "bench.toml", *options).stdout.splitlines()[1:]


def test_a_sweep_shares_an_index_is_ranked_and_its_best_arm_is_confirmed(swept):
    assert indexes(swept, "--sandbox", "local") == [
        "Passes of each arm: 1 of retrieval, and one for each index that it makes.",
        "Indexes of mine-depth-1: 1 to make.",
        "Indexes of mine-depth-2: 1 shared with mine-depth-1.",
        "Indexes of mine-depth-4: 1 shared with mine-depth-1.",
    ]
    held_out = manifest_data() | {"split": "held-out"}
    held_out["tasks"] = [held_out["tasks"][0] | {"id": "unseen"}]
    (swept.root / "manifest.held-out.json").write_text(json.dumps(held_out))
    run = swept.run("--arm", "mine")
    assert [it["indexes_made"] for it in run.summary["arms"].values()] == [1, 0, 0]
    assert indexes(swept, "--sandbox", "local")[-1] == "Indexes of mine-depth-4: 1 kept."
    assert swept.run("--arm", "mine", "--resume", "--out", run.directory).code == 0

    ranking = json.loads(swept.command("compare", run.directory, "--json").stdout)["ranking"]
    assert [(it["name"], it["rank"], it["mean"]) for it in ranking["arms"]] == [
        ("mine-depth-2", 1, 1),
        ("mine-depth-4", 1, 1),
        ("mine-depth-1", 3, 0),
    ]
    assert ranking["costs"][0]["front"] == ["mine-depth-1", "mine-depth-2"]
    said = "mine-depth-2 was chosen on these tasks, as the best of the 3 arms"
    assert said in run.stdout
    assert said in (run.directory / "report.html").read_text()

    pair = (f"{run.directory}:mine-depth-{it}" for it in (1, 4))
    assert "was chosen" not in swept.command("compare", *pair).stdout

    [command] = (it for it in run.stdout.splitlines() if "--manifest" in it)
    confirmed = swept.command(*shlex.split(command)[1:], "--json")
    summary = json.loads(confirmed.stdout)
    assert (summary["split"], list(summary["arms"])) == (
        "held-out",
        ["mine-depth-1", "mine-depth-2"],
    )
    assert not json.loads(swept.command("compare", "latest", "--json").stdout)["ranking"]["chosen"]


def test_a_held_out_split_that_does_not_exist_is_not_named(swept):
    printed = swept.run("--arm", "mine-depth-1", "--arm", "mine-depth-2").stdout
    assert "To confirm it on other tasks:" in printed
    assert "--manifest OTHER_TASKS.json --arm mine-depth-1 --arm mine-depth-2" in printed


@pytest.mark.docker
def test_validate_builds_no_image_and_finds_what_a_run_has_kept(project, engine):
    project.add_double(hits={"never built before": [str(project.root)]})
    project.configure('tasks = ["drink"]')
    assert "Indexes of a: not known, since it is not built" in indexes(project)[1]
    project.run(sandbox="docker")
    assert indexes(project)[1] == "Indexes of a: 1 kept."


def test_a_page_that_reaches_its_limit_was_not_cut_short_by_the_budget(project):
    project.add_double(arm="limit = 1")
    run = project.run("--task", "door")
    assert (run.rows()["door"]["has_next_page"], run.arm()["retrieval"]["short_pages"]) == (True, 0)
