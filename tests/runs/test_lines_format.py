"""Arms that are measured in `--format lines`, beside the same arms in JSON."""

import pytest

from tests.runs.test_navigation_and_latency import ACROSS, MENU, navigating

LINES = 'format = "lines"\n'
SEMANTIC = 'semantic = true\ninference = "inference.toml"\nwarmup_seconds = 1\n'
SCORES = ("ranking", "hit_lines", "label_coverage", "source_evidenced", "missed_evidence")


def scores(run, arm):
    return {task: [row[it] for it in SCORES] for task, row in run.rows(arm).items()}


@pytest.mark.slow
def test_the_built_in_engine_shows_the_same_source_for_fewer_tokens(project, tokenizer):
    project.add('[builds.e]\nbaseline = "bm25"\n[arms.json]\nbuild = "e"')
    project.add(f'[arms.a]\nbuild = "e"\n{LINES}')
    run = project.run()
    assert (run.code, scores(run, "a")) == (0, scores(run, "json"))
    lines, json = (run.arm(it)["retrieval"] for it in ("a", "json"))
    assert lines["mean_label_coverage"] == 1
    calls = run.events(type="call", phase="measure")
    printed = sum(tokenizer.count(it["stdout"].encode()) for it in calls)
    assert lines["usage"]["emitted_tokens"] == printed < json["usage"]["emitted_tokens"]
    assert not any(it["witness"] for it in calls)
    assert run.arm()["resources"]["cpu_seconds"] is not None


def test_a_lane_is_proven_although_lines_hide_it(project):
    (project.root / "models").mkdir()
    (project.root / "inference.toml").write_text('model_dir = "models"')
    project.add_double(arm=LINES + SEMANTIC.replace("= 1", "= 60"))
    project.add_double("hidden", arm=LINES + SEMANTIC, faults=["unconfigured_embedder"])
    run = project.run("--task", "drink")
    assert (run.arm()["status"], run.rows()["drink"]["label_coverage"]) == ("ok", 1)
    [search] = run.events(operation="search", task="drink")
    assert search["witness"]["argv"][-2:] == ["more", f"{search['stdout'][:32]}@0"]
    assert run.rows()["drink"]["usage"]["tool_calls"] == 2
    assert "prove each search's lanes" in run.arm()["resources"]["unknown"]["cpu_seconds"]

    assert run.events("hidden", operation="search")[-1]["stdout"] == "coverage: beta complete\n"
    assert run.arm("hidden")["status"] == "void"
    assert "set model_dir" in run.arm("hidden")["reason"]


@pytest.mark.slow
def test_a_build_without_the_format_is_named(project):
    project.add_double(arm=LINES, generation=4)
    assert "this build has no --format" in project.run().arm()["reason"]


@pytest.mark.parametrize("generation", [pytest.param(5, marks=pytest.mark.slow), 6])
def test_navigation_follows_cursors_and_handles_in_lines(project, generation):
    context = {"id": "context", "query": "which drink", "requires_ctx": True, "expected": [MENU]}
    navigating(project, ACROSS, context)
    project.add_double(arm=LINES, generation=generation, show_rows=2, page_hits=1)
    rows = project.run().arm()["navigation"]["tasks"]
    assert [(row["operations"], row["stop_reason"]) for row in rows] == [
        (["search", "more", "show", "show", "search", "show"], "complete_evidence"),
        (["search", "show", "ctx"], "complete_evidence"),
    ]


@pytest.mark.slow
@pytest.mark.docker
def test_an_agent_is_given_lines_and_its_searches_are_proven(project, engine):
    (project.root / "models").mkdir()
    (project.root / "inference.toml").write_text('model_dir = "models"')
    project.configure('workloads = ["trials"]\ntasks = ["door"]\n[agent]\nkind = "scripted"')
    project.add_double(arm=LINES + SEMANTIC.replace("= 1", "= 60"))
    run = project.run(sandbox="docker")
    assert run.code == 0, run.stdout + run.stderr
    [assisted] = (it for it in run.arm()["trials"]["trials"] if it["uptake"])
    assert assisted["uptake"] == {"searches": 1, "ready_searches": 1}
    assert assisted["evidence"]["line_recall"] == 1
    assert not (run.directory / "a/trace.json").exists()
