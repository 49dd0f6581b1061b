"""What earlier releases stored must open whole. Never edit or regenerate a sample: add another.

`format-1` is a retrieval run from before the first release. `0.1.0` was written by that release's
own code (commit 558d25d), with its tests' project, doubles and scripted chat endpoint, in
/srv/bench, with the host and its engine reporting the name `bench`. Only reports and a lock file
were left out. `0.1.0/expected` holds what the same code gave for `export`, and for `grade` of the
run that has no summary. `format-2` is a sweep with retrieval, latency and trials, without its
report and its copy of the vocabulary.
"""

import csv
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.trials.endpoint import in_turn, says, serving
from trufflebench.tools.bisect import readings
from trufflebench.tools.bisect.directory import Directory
from trufflebench.tools.bisect.record import Bisection, Conditions
from trufflebench.tools.bisect.rendering import render_bisection

HERE = Path(__file__).parent
EXPECTED = HERE / "0.1.0/expected"

# Each run, with the exit code of `grade`.
RUNS = {
    "format-1": 0,
    "0.1.0/resumed": 0,  # retrieval and latency, killed once in each
    "0.1.0/navigation": 0,  # of a version-1 manifest
    "0.1.0/cuda": 1,  # a CUDA arm with a retried search, and a void arm
    "0.1.0/trials": 0,  # with a rerun, and answers scored by a model and from a sheet
    "0.1.0/interrupted": 1,  # killed in the second of three arms, and never finished
    "0.1.0/bisection/runs/cb22bdd848a0-1": 0,  # of a build that was compiled from source
}

# Figures that 0.1.0's `compare` gave for the first arm.
COMPARED = {
    "resumed": {
        "means": {"file_recall_at_5": 1, "reciprocal_rank": 0.75, "emitted_tokens": 489},
        "search_p50_seconds": 0.093702391,
        "serial_p50_seconds": 0.101028744,
        "serial_p95_seconds": 0.104249894,
        "concurrent_p95_seconds": 0.207941241,
        "latency_passed": True,
        "peak_rss_bytes": 40153088,
    },
    "navigation": {
        "means": {"completed": 2 / 3, "evidence_recall": 2 / 3},
        "navigation_tokens": 1511 / 3,
        "peak_rss_bytes": 34615296,
    },
    "cuda": {
        "means": {"file_recall_at_5": 1, "reciprocal_rank": 0.75, "emitted_tokens": 526},
        "peak_gpu_memory_bytes": 900 << 20,
        "peak_gpu_memory_source": "process",
        "gpu_joules_per_query": 105.71,
    },
    "trials": {"means": {"score": 3.5, "line_recall": 1, "emitted_tool_tokens": 372}},
    "interrupted": {
        "means": {"file_recall_at_5": 1, "reciprocal_rank": 0.75, "emitted_tokens": 490},
        "peak_rss_bytes": 33107968,
    },
}


@pytest.fixture
def copy_of(project):
    def copy(sample):
        stored = shutil.copytree(HERE / sample, project.root / "stored")
        if (stored / "summary.json").exists():  # then it had a report, too large to keep here
            (stored / "report.html").write_text("an earlier release's report")
        return stored

    return copy


def read_json(path):
    return json.loads(path.read_text())


def roots_of(run):
    names = read_json(run / "run.json")["corpora"]
    return [f"--root={name}={HERE / 'corpora' / name}" for name in names]


def stdout_of(outcome, code=0):
    assert outcome.code == code, outcome.stderr
    return outcome.stdout


def figures(value, place=()):
    if not (value and isinstance(value, dict | list)):
        return {place: value}
    if isinstance(value, dict):
        found, parts = {}, value.items()
    else:
        found, parts = {(*place, "length"): len(value)}, enumerate(value)
    for key, part in parts:
        found |= figures(part, (*place, key))
    return found


def assert_keeps(now, then):
    """A later release may add keys, but no items to a list."""
    now, then = figures(now), figures(then)
    # An empty table of reasons gains those for the figures that its release lacked.
    then = {place: it for place, it in then.items() if (place[-1], it) != ("unknown", {})}
    assert {place: now.get(place, "absent") for place in then} == then


@pytest.mark.parametrize(("sample", "code"), RUNS.items())
def test_grading_a_run_again_gives_every_figure_that_it_had(project, copy_of, sample, code):
    stored = copy_of(sample)
    summary = stored / "summary.json"
    then = read_json(summary if summary.exists() else EXPECTED / "interrupted.summary.json")
    summary.unlink(missing_ok=True)
    stdout_of(project.command("grade", stored, *roots_of(stored)), code)
    assert_keeps(read_json(summary), then)


@pytest.mark.parametrize("sample", COMPARED)
def test_a_run_is_compared_exported_and_reported_without_its_corpora(project, copy_of, sample):
    stored = copy_of(f"0.1.0/{sample}")
    if sample == "interrupted":  # only a run with a summary opens without its corpora
        shutil.copy(EXPECTED / "interrupted.summary.json", stored / "summary.json")

    compared = json.loads(stdout_of(project.command("compare", stored, "--json")))
    assert_keeps(compared["arms"][0]["figures"], COMPARED[sample])
    assert compared["unreadable"] == []

    rows = list(csv.DictReader((EXPECTED / f"{sample}.csv").read_text().splitlines()))
    exported = stdout_of(project.command("export", stored, "--format", "csv"))
    assert_keeps(list(csv.DictReader(exported.splitlines())), rows)

    stdout_of(project.command("report", stored))
    page = (stored / "report.html").read_text()
    assert [row["query"] for row in rows if row["query"] not in page] == []


def test_a_summed_rss_is_never_shown_as_peak_memory(project, copy_of):
    stored = copy_of("0.1.0/navigation")
    table = stdout_of(project.command("compare", stored))
    assert ("Peak RSS, summed" in table, "Peak memory" in table) == (True, False)
    stdout_of(project.command("grade", stored, *roots_of(stored)))
    resources = next(iter(read_json(stored / "summary.json")["arms"].values()))["resources"]
    assert resources["peak_memory_bytes"] is None
    assert "only the summed RSS" in resources["unknown"]["peak_memory_bytes"]
    page = (stored / "report.html").read_text()
    assert ("RSS, summed over processes" in page, "Resident memory" in page) == (True, False)


def test_the_oldest_run_is_compared_reported_and_exported_without_its_corpora(project, copy_of):
    stored = copy_of("format-1")
    compared = json.loads(project.command("compare", stored, "--json").stdout)["comparisons"]
    [recall] = [row for row in compared if row["metric"] == "file_recall_at_5"]
    assert (recall["n"], recall["difference"]) == (3, pytest.approx(1 / 3))
    assert project.command("report", stored).code == 0
    assert "which drink" in (stored / "report.html").read_text()
    assert (
        ",drink,which drink,ok,,1.0," in project.command("export", stored, "--format", "csv").stdout
    )


def test_a_report_ends_a_line_that_is_not_utf8_like_any_other(project, copy_of):
    stored = copy_of("format-1")
    project.command("grade", stored, *roots_of(stored))
    page = (stored / "report.html").read_text()
    assert re.search(r"local drink = .{1,6}caf\\\\xe9", page)
    assert not re.search(r"xe9.{1,6}\\\\x0a", page)


def test_trials_keep_their_effect_their_trace_and_their_result(project, copy_of):
    stored = copy_of("0.1.0/trials")
    [effect] = json.loads(stdout_of(project.command("compare", stored, "--json")))["trials"]
    differences = {row["metric"]: row["difference"] for row in effect["comparisons"]}
    assert_keeps(differences, {"score": 1, "line_recall": 0.75, "emitted_tool_tokens": 359.5})

    derived = ("lexical/trace.json", "agent_result.json")
    for name in derived:
        (stored / name).unlink()
    stdout_of(project.command("grade", stored, *roots_of(stored)))
    stdout_of(project.command("export", stored, "--format", "agent-result"))
    for name in derived:
        assert_keeps(read_json(stored / name), read_json(HERE / "0.1.0/trials" / name))


def test_answers_keep_their_ids_and_scores_and_can_be_scored_again(project, copy_of):
    stored = copy_of("0.1.0/trials")
    key, scores = read_json(stored / "answer_key.json"), read_json(stored / "answer_scores.json")
    stdout_of(project.command("answers", "export", stored, *roots_of(stored)))
    sheet = (stored / "answers.blinded/scores.csv").read_text()
    assert [row["id"] for row in csv.DictReader(sheet.splitlines())] == sorted(key["answers"])

    with serving() as endpoint:
        endpoint.policy = in_turn(says('{"assessment": "In part.", "score": 2}'))
        grade = ("answers", "grade", stored, *roots_of(stored), "--base-url", endpoint.url)
        stdout_of(project.command(*grade, "--model", "scripted-judge"))  # which has scored them all
        assert_keeps(read_json(stored / "answer_scores.json"), scores)
        assert_keeps(
            read_json(stored / "agent_result.json"),
            read_json(HERE / "0.1.0/trials/agent_result.json"),
        )
        stdout_of(project.command(*grade, "--model", "another"))

    assert_keeps(read_json(stored / "answer_key.json"), key)
    now, earlier = read_json(stored / "answer_scores.json")["scores"], len(scores["scores"])
    assert_keeps(now[:earlier], scores["scores"])
    assert [it["score"] for it in now[earlier:]] == [2] * len(key["answers"])
    # The score of 3 from the sheet still counts before any model's. Two models are averaged.
    arms = read_json(stored / "agent_result.json")["arms"]
    assert [arm["total_score"] for arm in arms.values()] == [4.5, 6]


def test_a_bisection_is_read_and_its_runs_give_the_values_that_it_had(copy_of):
    stored = copy_of("0.1.0/bisection")
    then = read_json(stored / "bisect.json")
    bisection = Bisection.model_validate_json((stored / "bisect.json").read_text())
    assert_keeps(bisection.model_dump(mode="json"), then)
    assert f"First bad commit: {then['first_bad']}" in render_bisection(bisection)

    conditions = Conditions.model_validate_json((stored / "conditions.json").read_text())
    directory = Directory(stored, conditions)
    good, bad, skipped, _ = bisection.steps
    for end, values in ((good, [1, 1]), (bad, [0, 0])):
        runs = directory.runs_of(end.binary_sha256)
        assert [readings.value(run, bisection.metric) for run in runs] == end.values == values
    assert "cannot find value `oops`" in directory.skip_reason(skipped.commit)


# A trial's time runs by the wall clock, so the command is given the time at which to go on.
AT_TIME = """
import runpy, sys, time
now = float(sys.argv.pop(1))
time.time = lambda: now
runpy.run_module("trufflebench", run_name="__main__")
"""


@pytest.mark.parametrize(
    ("seconds_later", "code", "status", "calls", "tokens"),
    [(60, 0, "ok", 4, 918), (601, 124, "task_timeout_seconds", 3, 909)],
)
def test_a_ledger_goes_on_from_its_three_calls_and_909_tokens(
    copy_of, seconds_later, code, status, calls, tokens
):
    stored = copy_of("0.1.0/ledger")
    state, log = stored / "state.json", stored / "log.jsonl"
    started_at, logged = read_json(state)["started_at"], log.read_text()
    python = [sys.executable, "-c", AT_TIME, str(started_at + seconds_later)]
    call = ["trial-tool", "--state", state, "--log", log, "cat", HERE / "corpora/alpha/src/net.rs"]
    done = subprocess.run([*python, *call], capture_output=True)
    assert done.returncode == code, done.stderr
    totals = {"calls": calls, "emitted_tokens": tokens, "started_at": started_at}
    assert_keeps(read_json(state), totals)
    assert log.read_text().startswith(logged)
    assert_keeps(json.loads(log.read_text()[len(logged) :]), {"sequence": 4, "status": status})


@pytest.mark.parametrize(
    ("name", "marker", "said"),
    [
        ("samples.jsonl", '"processes"', "fewer samples"),
        ("events.jsonl", '"operation": "show"', "fewer tool calls"),
        ("events.jsonl", '"type": "check"', "fewer checks"),
        ("events.jsonl", '"attempt_end"', "would turn from ok to failed"),
    ],
)
def test_a_run_without_seals_keeps_its_summary_when_lines_are_lost(
    project, copy_of, name, marker, said
):
    stored = copy_of("format-1")
    journal, before = stored / "after" / name, (stored / "summary.json").read_bytes()
    lines = journal.read_text().splitlines(keepends=True)
    journal.write_text("".join(it for it in lines if marker not in it))
    refused = project.command("grade", stored, *roots_of(stored))
    assert (refused.code, (stored / "summary.json").read_bytes()) == (2, before)
    assert said in refused.stderr


def test_a_run_of_format_2_is_graded_to_the_same_figures_with_no_corpus(project, copy_of):
    stored = copy_of("format-2")
    then = read_json(stored / "summary.json")
    assert_keeps(json.loads(stdout_of(project.command("grade", stored, "--json"))), then)
    ranking = json.loads(stdout_of(project.command("compare", stored, "--json")))["ranking"]
    assert [(it["name"], it["mean"]) for it in ranking["arms"]] == [
        ("a-limit-10", 1),
        ("a-limit-1", 0.5),
    ]
    assert ranking["chosen"][0]["arm"] == "a-limit-10"
