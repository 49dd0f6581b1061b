"""A run while people go on working, and while other runs use its cache."""

import json
import shutil
import signal
from pathlib import Path

import pytest

from tests.project import FILES, Outcome
from tests.sandbox.commands import wait_for
from tests.sources.trees import commit, git, write_tree
from trufflebench.execution.preflight import plan_run
from trufflebench.execution.selection import Request
from trufflebench.sources.snapshots import KEPT_FOR_EACH_ORIGIN
from trufflebench.subjects.trufflepig.files import INDEXED
from trufflebench.support.locations import cache_directory

BM25 = '[builds.bm25]\nbaseline = "bm25"\n[arms.a]\nbuild = "bm25"\n'
IN_PLACE = '[corpora]\nalpha = { path = "corpora/alpha", in_place = true }'
SEMANTIC = 'semantic = true\ninference = "inference.toml"'

# Lists the files of its corpus as it indexed them, and stops at a verb for as long as it is told.
GATED = r"""#!/bin/sh
pause() { while [ -e "GATES/$1" ]; do touch "GATES/$1.reached"; sleep 0.02; done; }
case "$*" in *--help*) echo "--workspace --member --no-daemon"; exit ;; esac
root=$4 cache=$6
case "$*" in
*" index") pause index; (cd "$root"; find . -type f | sort) > "$cache/files" ;;
*" search retry"*) pause search ;;
esac
case "$*" in
*" search "*)
    hits=$(sed 's|^\./\(.*\)|{"member": "alpha", "path": "\1"}|' "$cache/files" | paste -sd,)
    echo "{\"hits\": [$hits]}" ;;
*) echo '{"generation": 1, "coverage": {"indexed_files": 3}}' ;;
esac
"""
RANKING = ["alpha/README.md", "alpha/src/door%20lock.rs", "alpha/src/net.rs"]


@pytest.fixture
def gated(project):
    (project.root / "gated").write_text(GATED.replace("GATES", str(project.root)))
    project.add('[builds.gated]\nbinary = "gated"\n[arms.a]\nbuild = "gated"')
    project.configure('tasks = ["door", "retry"]')
    return project


def meanwhile(project, gate, work, *arguments, out="run"):
    """A run that waits at a gate for `work`, which is given its process."""
    (project.root / gate).touch()
    run = project.start("run", project.config, "--sandbox", "local", "--out", out, *arguments)
    wait_for(lambda: (project.root / f"{gate}.reached").exists() or run.poll() is not None)
    try:
        work(run)
    finally:
        (project.root / gate).unlink(missing_ok=True)
    stdout, stderr = run.communicate()
    (project.root / f"{gate}.reached").unlink()
    return Outcome(run.returncode, stdout, stderr, project.root / out)


def resumed(project):
    done = project.command("run", project.config, "--out", "run", "--sandbox", "local", "--resume")
    done.directory = project.root / "run"
    return done


def rankings(run, arm="a"):
    return [row["ranking"] for row in run.rows(arm).values()]


def kept_indexes():
    return [it for it in cache_directory("prepared").iterdir() if it.is_dir()]


def edit_and_undo(project):
    project.file("alpha/src/net.rs").write_text("stashed")
    project.file("alpha/src/net.rs").write_bytes(FILES["alpha/src/net.rs"])


def test_work_in_the_checkout_reaches_no_arm_of_a_live_or_resumed_run(gated):
    commit(gated.file("alpha"), {})
    gated.add('[arms.b]\nbuild = "gated"')

    def work_and_stop(run):
        commit(gated.file("alpha"), {"a_new.rs": b"new", "src/net.rs": b"edited"})
        run.send_signal(signal.SIGINT)
        run.wait()

    assert meanwhile(gated, "search", work_and_stop).code == 130
    run = resumed(gated)
    assert (run.code, rankings(run, "a"), rankings(run, "b")) == (0, [RANKING] * 2, [RANKING] * 2)


def test_a_stopped_run_keeps_its_snapshot_through_later_ones_and_needs_no_checkout(gated):
    def stop(run):
        run.send_signal(signal.SIGINT)
        run.wait()

    assert meanwhile(gated, "search", stop).code == 130
    for number in range(KEPT_FOR_EACH_ORIGIN + 1):
        gated.file("alpha/README.md").write_text(f"edit {number}")
        assert gated.command("validate", gated.config).code == 0
    shutil.rmtree(gated.file("alpha"))
    run = resumed(gated)
    assert (run.code, rankings(run)) == (0, [RANKING] * 2)
    assert list(cache_directory("snapshots").glob("*.pin")) == []


def test_no_arm_can_list_what_git_does_not_track(gated):
    commit(gated.file("alpha"), {})
    gated.file("alpha/.env").write_text("PASSWORD=made-up")
    assert rankings(gated.run()) == [RANKING] * 2


def test_a_label_that_is_left_out_says_how_to_bring_it_in(gated):
    commit(gated.file("alpha"), {})
    git(gated.file("alpha"), "rm", "--cached", "src/net.rs")
    run = gated.run()
    assert (run.code, list(run.summary["void_tasks"])) == (1, ["retry"])
    assert "alpha/src/net.rs is left out of the snapshot with the files not tracked" in run.stdout
    assert "`git add` it" in run.stdout
    git(gated.file("alpha"), "add", "src/net.rs")
    again = gated.command("run", gated.config, "--out", run.directory, "--resume")
    assert (again.code, "was not in the run's snapshot" in again.stderr) == (1, True)


def test_the_tasks_own_files_take_no_rank_even_with_the_results_beside_them(project):
    project.add(BM25)
    project.configure('tasks = ["door"]\ncorpora.alpha = "."')
    data = json.loads(project.manifest.read_text())
    for file in (*data["tasks"][0]["labels"], *data["tasks"][0]["snapshot"]["files"]):
        file["path"] = f"corpora/alpha/{file['path']}"
    project.write_manifest(data)
    (project.root / "tasks.toml").write_text('[[tasks]]\nid = "door"\nquery = "open a door"')
    write_tree(project.root, {"results/model.py": b"honest = True"})
    snapshots = set()
    for _ in range(2):
        run = project.command("run", project.config, "--sandbox", "local", "--json")
        [row] = json.loads(run.stdout)["arms"]["a"]["retrieval"]["tasks"]
        assert row["reciprocal_rank"] == 1
        assert "holding the tasks, or earlier results: manifest.json, tasks.toml" in run.stderr
    for record in project.root.glob("results/*/run.json"):
        snapshots.add(json.loads(record.read_text())["corpora"]["alpha"]["snapshot"])
    assert len(snapshots) == 1
    assert (
        list(cache_directory("snapshots").glob("*/results/*"))
        == [*cache_directory("snapshots").glob("*/results/model.py")]
        != []
    )


def test_in_place_a_change_that_was_undone_fails_the_pass_and_keeps_no_index(gated):
    gated.add(IN_PLACE)
    run = meanwhile(gated, "index", lambda _: edit_and_undo(gated))
    assert (run.code, run.arm()["status"], kept_indexes()) == (1, "failed", [])
    assert "inputs: alpha changed while it was mounted in place" in run.arm()["reason"]
    assert run.events(type="pass_start")[0]["roots"] == {"alpha": str(gated.file("alpha"))}
    assert resumed(gated).code == 0


def test_in_place_no_task_of_a_pass_that_saw_a_change_is_kept(gated):
    gated.add(IN_PLACE + '\n[arms.b]\nbuild = "gated"')

    def add_and_remove(_):
        gated.file("alpha/passing.rs").touch()
        gated.file("alpha/passing.rs").unlink()

    run = meanwhile(gated, "search", add_and_remove)
    assert [run.arm(name)["status"] for name in "ab"] == ["failed", "ok"]
    run = resumed(gated)
    assert (run.code, len(run.events(type="attempt_end", task="door"))) == (0, 2)
    assert run.arm()["retrieval"]["search_latency"]["requests"] == 2


def test_a_snapshot_that_is_changed_in_mid_run_fails_the_pass_and_is_made_again(gated):
    def damage(_):
        next(cache_directory("snapshots").glob("*/README.md")).unlink()

    run = meanwhile(gated, "index", damage)
    assert "the snapshot of alpha was changed in the cache" in run.arm()["reason"]
    assert rankings(resumed(gated)) == [RANKING] * 2


def test_a_kept_index_that_was_changed_is_made_again(gated):
    gated.run()
    [index] = kept_indexes()
    (index / "files").write_text("./README.md\n")
    run = gated.run()
    assert (run.arm()["index_reused"], rankings(run)) == (False, [RANKING] * 2)


def test_one_run_makes_an_index_while_the_other_waits(gated):
    other = []

    def start_another(_):
        other.append(gated.start("run", gated.config, "--sandbox", "local", "--out", "other"))
        wait_for(lambda: "make the same index" in other[0].stderr.readline())

    first = meanwhile(gated, "index", start_another)
    said = other[0].communicate()
    second = Outcome(other[0].returncode, *said, gated.root / "other")
    assert (first.code, second.code) == (0, 0)
    assert [run.arm()["index_reused"] for run in (first, second)] == [False, True]


def test_a_live_run_keeps_its_index_whatever_becomes_of_the_kept_one(gated):
    gated.configure('tasks = ["retry"]\nrounds = 2')
    run = meanwhile(gated, "search", lambda _: shutil.rmtree(*kept_indexes()))
    assert (run.code, len(run.events(operation="index"))) == (0, 1)


@pytest.fixture
def semantic(project):
    (project.root / "model").mkdir()
    (project.root / "model/model.onnx").write_text("weights")
    (project.root / "inference.toml").write_text('model_dir = "model"\narena_bytes = 1024')
    project.add_double(arm=SEMANTIC)
    project.configure('tasks = ["drink"]')
    return project


def test_a_model_is_mounted_as_it_was_hashed(semantic):
    [arm] = plan_run(Request(semantic.config, sandbox="local")).arms
    (semantic.root / "model/model.onnx").write_text("another")
    mounted = Path(arm.setup.settings["model_dir"], "model.onnx")
    assert (mounted.read_text(), all(it.holds(INDEXED) for it in arm.model_watches)) == (
        "weights",
        True,
    )
    mounted.unlink()
    assert not all(it.holds(INDEXED) for it in arm.model_watches)


def test_every_inference_setting_is_recorded_keyed_and_checked_on_resume(semantic):
    first = semantic.run()
    settings = json.loads((first.directory / "run.json").read_text())["arms"]["a"]["settings"]
    assert (settings["arena_bytes"], len(settings["runtime_library_sha256"])) == (1024, 64)
    (semantic.root / "inference.toml").write_text('model_dir = "model"\narena_bytes = 2048')
    refused = semantic.command("run", semantic.config, "--out", first.directory, "--resume")
    assert "arms.a.settings.arena_bytes was 1024, and is now 2048" in refused.stderr
    assert not semantic.run().arm()["index_reused"]
