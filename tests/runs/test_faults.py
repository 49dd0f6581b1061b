"""A subject that misbehaves costs a call; one that is not what it claims costs its arm.

Each outcome has one whole run here. tests/subject and tests/grading have the other replies.
"""

import base64
import json

import pytest

from tests.project import FILES, manifest_data, slow_in_docker, task_entry

DOOR = "alpha/src/door lock.rs"


def one_task_for_each(project, names):
    """Tasks that all want the same file, each with a query of its own name."""
    tasks = [task_entry(name, name, DOOR, 2, 4) for name in names]
    project.write_manifest(manifest_data() | {"tasks": tasks})
    return {name: [f"{DOOR}:2-4"] for name in names}


@slow_in_docker
def test_a_broken_search_is_a_miss_whose_bytes_are_kept(project, sandbox_kind):
    faults = ["crash", "flood", "non_utf8", "error", "wedge_daemon"]
    hits = one_task_for_each(project, [*faults, "sound"])
    project.configure("timeouts.call_seconds = 4")
    project.add_double(generation=4, hits=hits, search_faults={name: name for name in faults})
    run = project.run(sandbox=sandbox_kind)

    rows, retrieval = run.rows(), run.arm()["retrieval"]
    assert run.code == 0
    assert {name: (row["status"], row["file_recall_at_10"]) for name, row in rows.items()} == {
        **dict.fromkeys(faults, ("unavailable", 0)),
        "sound": ("ok", 1),
    }
    assert retrieval["mean_file_recall_at_10"] == pytest.approx(1 / 6)
    assert "5 of 6 tasks had their search fail" in run.stdout
    assert "killed by signal 11" in rows["crash"]["reason"]

    stdout = {call["task"]: call["stdout"] for call in run.events(operation="search")}
    assert stdout["wedge_daemon"].startswith("{")
    assert len(stdout["flood"]) == 1 << 20
    with pytest.raises(UnicodeDecodeError):
        base64.b64decode(stdout["non_utf8"]["base64"]).decode()
    censored = {name for name, row in rows.items() if row["usage"]["emitted_tokens"] is None}
    assert censored == {"flood", "non_utf8", "wedge_daemon"}
    assert ">= " in run.stdout


def test_odd_hits_cost_their_ranks_and_nothing_else(project):
    faults = ["escaping_paths", "malformed_hits", "noisy_stderr", "warming_once"]
    hits = one_task_for_each(project, faults)
    project.add_double(hits=hits, search_faults={name: name for name in faults})
    run = project.run()
    rows = run.rows()
    assert [rows[name]["reciprocal_rank"] for name in faults] == [1 / 3, 1 / 5, 1, 1]
    assert [rows[name]["source_evidenced"] for name in faults] == [1, 1, 1, 1]
    assert rows["escaping_paths"]["ranking"][:2] == [None, None]
    assert rows["noisy_stderr"]["usage"]["stderr_bytes"] > 0
    # Both tries are kept, and only the ready one is graded.
    assert [call["attempt"] for call in run.events(operation="search", task="warming_once")] == [
        1,
        2,
    ]
    assert "state is warming" in run.events(type="attempt_end", task="warming_once")[0]["unready"]
    assert (rows["warming_once"]["attempts"], rows["warming_once"]["usage"]["tool_calls"]) == (2, 2)


def test_a_bad_show_costs_the_evidence_and_not_the_recall(project, monkeypatch):
    files = {name: f"alpha/{name}.rs" for name in ("wrong_text", "error", "wedge_daemon", "sound")}
    for file in files.values():
        monkeypatch.setitem(FILES, file, b"fn main() {}\n")
        project.file(file).write_bytes(FILES[file])
    tasks = [task_entry(name, name, file, 1, 1) for name, file in files.items()]
    project.write_manifest(manifest_data() | {"tasks": tasks})
    project.configure("timeouts.call_seconds = 4")
    project.add_double(
        hits={name: [f"{file}:1-1"] for name, file in files.items()},
        show_faults={file: name for name, file in files.items() if name != "sound"},
    )
    run = project.run()
    assert run.arm()["retrieval"]["mean_file_recall_at_5"] == 1
    assert {name: (row["status"], row["source_evidenced"]) for name, row in run.rows().items()} == {
        "wrong_text": ("ok", 0),
        "error": ("error", 0),
        "wedge_daemon": ("error", 0),
        "sound": ("ok", 1),
    }


def test_an_unproven_arm_has_no_means_and_the_others_go_on(project):
    expected = {
        "index_error": ("failed", "index exited with 2"),
        "every_search_fails": ("failed", "searches: not one gave a page"),
        "foreign_member_daemon": ("void", "'serve' runs"),
        "always_warming": ("void", "not ready in 1 s: beta: state is warming"),
    }
    for fault in expected:
        project.add_double(fault, arm="warmup_seconds = 1", faults=[fault], member_daemons=True)
    project.add_double("never_ready", search_faults={"which drink": "warming"})
    expected["never_ready"] = ("void", "task drink was not ready in 3 tries")
    project.add_double("sound")
    run = project.run("--task", "drink")

    assert run.code == 1
    assert run.arm("sound")["retrieval"]["mean_file_recall_at_5"] == 1
    for name, (status, reason) in expected.items():
        arm = run.arm(name)
        assert (name, arm["status"]) == (name, status)
        assert reason in arm["reason"]
        assert arm["reason"] in run.stdout
        assert (arm["retrieval"]["mrr"], arm["resources"]["peak_rss_bytes"]) == (None, None)
        assert run.rows(name)["drink"]["file_recall_at_5"] is None


def test_a_first_answer_that_is_slower_than_any_call_may_be_is_waited_for(project):
    project.configure("timeouts.call_seconds = 3")
    project.add_double(generation=1, rescan_seconds=4, faults=["rescan_blocks"])
    arm = project.run("--task", "drink").arm()
    assert (arm["status"], arm["retrieval"]["mrr"], arm["warnings"]) == ("ok", 1, [])


def test_a_member_that_times_out_or_a_daemon_that_dies_is_a_warning(project):
    project.configure('scope = "all"')
    faults = {"which drink": "other_member_timed_out", "open a door": "daemon_dies"}
    project.add_double(search_faults=faults)
    project.add_double("sound")
    run = project.run()
    arm = run.arm()
    assert (arm["status"], arm["retrieval"]["mean_file_recall_at_5"]) == ("ok", 1)
    compared = json.loads(project.command("compare", run.directory, "--json").stdout)
    assert "emitted_tokens" in [it["metric"] for it in compared["withheld"]]  # giving up is cheap
    assert arm["warnings"] == [
        "task drink is graded without alpha, whose search timed out",
        "a daemon ended while it was measured: workspace-serve",
    ]


@pytest.mark.docker
@pytest.mark.usefixtures("engine")
def test_a_foreign_daemon_is_found_in_a_container_too(project):
    project.add_double(faults=["foreign_daemon"])
    arm = project.run("--task", "drink", sandbox="docker").arm()
    assert arm["status"] == "void"
    assert "runs /arm/cache/" in arm["reason"]
