"""Runs whose tasks each have a commit of their own."""

import hashlib
import json
import shutil

import pytest

from tests.project import SHORT_LATENCY, manifest_data
from tests.runs.interrupting import cut_after, resume
from tests.sources.trees import commit
from trufflebench.execution.preflight import validate
from trufflebench.execution.selection import Request
from trufflebench.support.errors import InputError
from trufflebench.support.locations import cache_directory

# Its hits are the files that held the query when they were indexed.
SUBJECT = r"""#!/bin/sh
case "$*" in *--help*) echo "--workspace --member --no-daemon"; exit ;; esac
root=$4 member=${13} index=$6/members/${13}
for query; do :; done
case "$*" in
*" index") mkdir -p "$index" "$6/workspace"; cp -r "$root/." "$index"; echo $$ > "$6/workspace/x" ;;
*" search crash"*) exit 3 ;;
*" search "*)
    hit="{\"member\": \"$member\", \"path\": \"&\"}"
    echo "{\"hits\": [$(cd "$index" && grep -l "$query" * | sed "s|.*|$hit|" | paste -sd,)]}" ;;
*) echo '{"generation": 1, "coverage": {"indexed_files": 2}}' ;;
esac
"""


def give_tasks(project, *queries):
    """Task `tN` is about commit N, the only one in which src/N.rs holds `answerN`."""
    data, repository = manifest_data(), project.root / "app"
    data |= {"snapshots": {}, "tasks": [], "corpus_sources": {}}
    data["corpora"] = {"app": {"root": "app", "parent_revision": "v1", "language": "mixed"}}
    data["corpus_sources"]["app"] = {"source": "app", "revision": "manifest"}
    for number, query in enumerate(queries):
        shutil.rmtree(repository / "src", ignore_errors=True)
        content, name = f"answer{number}\n".encode(), f"app-{number}"
        revision = commit(repository, {f"src/{number}.rs": content, "src/lib.rs": b"same\n"})
        file = {"path": f"{number}.rs", "sha256": hashlib.sha256(content).hexdigest()}
        data["snapshots"][name] = {"corpus": "app", "revision": revision, "subfolder": "src"}
        data["tasks"].append(
            manifest_data()["tasks"][0]
            | {"id": f"t{number}", "corpus": "app", "query": query}
            | {"labels": [file | {"provenance": "made up"}]}
            | {"snapshot": {"name": name, "parent_revision": revision, "files": [file]}}
        )
    project.write_manifest(data)


@pytest.fixture
def many(project):
    (project.root / "subject").write_text(SUBJECT)
    project.add('[builds.sh]\nbinary = "subject"\n[arms.a]\nbuild = "sh"')
    return project


def finished(run, arm="a"):
    seals = map(json.loads, (run.directory / arm / "seals.jsonl").read_text().splitlines())
    return [it for it in seals if it["kind"] == "finished"]


def kept(area):
    return [it for it in cache_directory(area).iterdir() if it.is_dir()]


def test_each_task_sees_its_own_commit_and_an_added_one_indexes_nothing_else(many):
    give_tasks(many, "answer0", "answer1", "crash")
    first = many.run("--task", "t[01]")
    assert (first.code, first.summary["corpora"]) == (0, ["app"]), first.stderr
    assert [it["ranking"] for it in first.rows().values()] == [["app/0.rs"], ["app/1.rs"]]
    assert [list(it["roots"]) for it in first.events(type="pass_start")] == [["app"]] * 4
    ends = first.events("a", "samples.jsonl", type="phase_end", phase="index")
    seconds = first.arm()["resources"]["phases"]["index"]["seconds"]
    assert (len(ends), seconds) == (2, pytest.approx(sum(it["seconds"] for it in ends)))

    second = many.run()
    arm = second.arm()
    assert (len(second.events(operation="index")), arm["indexes_made"]) == (1, 1)
    assert arm["index_bytes"] == sum(it["size_bytes"] for it in second.events(type="cache_ready"))
    # The time of one index would pass for that of all three.
    assert "index" not in arm["resources"]["phases"]
    assert "2 of 3 indexes were kept" in arm["resources"]["unknown"]["phases.index"]
    # The only search of a snapshot is a miss like any other.
    assert (arm["status"], arm["retrieval"]["mrr"]) == ("ok", pytest.approx(2 / 3))
    assert list(arm["retrieval"]["by_corpus"]) == ["app"]


def test_an_arm_that_answers_in_no_snapshot_fails(many):
    give_tasks(many, "crash", "crash again")
    reason = many.run().arm()["reason"]
    assert reason == "searches: not one gave a page (it had reached the snapshot app-1)"


def test_with_no_room_each_snapshot_is_indexed_once_and_the_run_resumes_and_reproduces(many):
    give_tasks(many, "answer0", "answer1")
    many.configure("rounds = 2")
    run = many.run(TRUFFLEBENCH_CACHE_LIMIT="1")
    order = [(it.get("snapshot"), it.get("round")) for it in finished(run)]
    assert order == [(it and f"app-{n}", it) for n in (0, 1) for it in (None, 1, 2)], run.stderr
    assert kept("exports") + kept("snapshots") + kept("prepared") == []

    last_but_one = finished(run)[-2]
    cut_after(run, str(run.events(type="pass_end")[-2]["monotonic_ns"]))
    with (run.directory / "a/seals.jsonl").open("a") as seals:  # it stopped between two passes
        seals.write(json.dumps(last_but_one) + "\n")
    assert many.command("grade", run.directory).code == 1
    again = resume(many, run)
    assert (again.code, again.arm()["retrieval"]["search_latency"]["requests"]) == (0, 4)
    assert len(again.events(type="attempt_end")) == 4

    many.manifest.unlink()
    done = many.command("reproduce", run.directory, "--out", "again")
    assert (done.code, done.stdout.endswith("was reproduced.\n")) == (0, True), done.stderr


def test_a_workspace_is_joined_from_the_indexes_of_its_snapshots(many):
    give_tasks(many, "answer0", "answer1")
    many.configure('workloads = ["latency"]' + SHORT_LATENCY)
    run = many.run()
    assert (run.code, len(run.events(operation="index"))) == (0, 2), run.stderr
    assert list(run.events(type="pass_start")[-1]["roots"]) == ["app-0", "app-1"]
    found = [json.loads(it["stdout"])["hits"] for it in run.events(series="first_seen")]
    assert found == [[{"member": f"app-{n}", "path": f"{n}.rs"}] for n in (0, 1)]


def test_a_workspace_beyond_the_tools_limit_is_refused_before_anything_is_copied(many):
    give_tasks(many, "answer0")
    data = json.loads(many.manifest.read_text())
    [task], names = data["tasks"], [f"s{number}" for number in range(33)]
    data["snapshots"] = dict.fromkeys(names, data["snapshots"]["app-0"])
    data["tasks"] = [task | {"id": it, "snapshot": task["snapshot"] | {"name": it}} for it in names]
    many.write_manifest(data)
    many.configure('workloads = ["latency"]')
    with pytest.raises(InputError, match="latency mounts all 33 together, but trufflepig takes 32"):
        validate(Request(many.config))
    assert kept("exports") == []
