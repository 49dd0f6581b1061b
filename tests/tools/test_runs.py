"""Whole runs of tools other than trufflepig."""

import json
import shutil

import pytest

from tests.project import SHORT_LATENCY, slow_in_docker
from tests.tools.made_up import COMMAND_BUILD, MCP_BUILD, TOOL, arm


def fault(name):
    return arm(f'env = {{ FAULT = "{name}" }}')


@slow_in_docker
@pytest.mark.parametrize("build", [COMMAND_BUILD, MCP_BUILD], ids=["command", "mcp"])
def test_a_tool_is_scored_timed_and_graded_again_from_the_run_alone(bench, sandbox_kind, build):
    bench.configure('workloads = ["retrieval", "latency"]' + SHORT_LATENCY)
    bench.add(build + arm())
    run = bench.run(sandbox=sandbox_kind)
    assert run.code == 0, run.stderr + run.stdout
    retrieval = run.arm()["retrieval"]
    assert retrieval["mrr"] == pytest.approx(5 / 6)
    assert retrieval["mean_label_coverage"] == 1  # with CRLF, and with bytes that are not UTF-8
    assert retrieval["usage"]["emitted_tokens"] > 0
    assert retrieval["mean_latency_seconds"] is None  # the runner's reading takes no time
    assert run.arm()["latency"]["concurrent"]["requests"] == 2
    assert "Not proven for a: that the index holds every file" in run.stdout

    before = run.summary
    shutil.rmtree(bench.root / "corpora")
    assert bench.command("grade", run.directory).code == 0
    assert run.summary == before


@pytest.mark.parametrize(
    ("build", "name", "cause"),
    [
        (COMMAND_BUILD, "outside", "the hit '/etc/hostname' is no file inside"),
        (COMMAND_BUILD, "prose", "Error: the index is locked"),
        (COMMAND_BUILD, "offsets", "starts at line 4000, past its end"),
        (COMMAND_BUILD, "forgets", "gives none from the index's copy"),
        (MCP_BUILD, "text", "Failed to index: disk on fire"),
        (MCP_BUILD, "dies", "out of luck"),
    ],
    ids=["outside", "prose", "offsets", "forgets", "text", "dies"],
)
def test_a_reply_that_cannot_be_read_fails_the_arm_and_is_no_miss(bench, build, name, cause):
    bench.add(build + fault(name))
    run = bench.run("--task", "retry")
    assert (run.code, run.arm()["status"]) == (1, "failed")
    assert cause in run.arm()["reason"]
    assert run.arm()["retrieval"]["mrr"] is None


@pytest.mark.parametrize(
    ("build", "name", "cause"),
    [
        (COMMAND_BUILD, "crash", "exited with 1: it broke"),
        (MCP_BUILD, "error", "disk on fire"),
        pytest.param(MCP_BUILD, "hangs", "gave no answer", marks=pytest.mark.slow),
    ],
    ids=["crash", "error", "hangs"],
)
def test_one_search_that_fails_is_named_and_the_others_count(bench, build, name, cause):
    bench.configure("[timeouts]\ncall_seconds = 3")
    bench.add(build + fault(name))
    rows = bench.run().rows()
    assert rows["retry"]["status"] == "unavailable"
    assert cause in rows["retry"]["reason"]
    assert rows["drink"]["reciprocal_rank"] == 1


@slow_in_docker
def test_a_tool_that_writes_into_its_corpus_gets_a_copy(bench, sandbox_kind):
    bench.add(COMMAND_BUILD + "writes_to_corpus = true\n" + fault("writes"))
    run = bench.run(sandbox=sandbox_kind)
    assert run.arm()["retrieval"]["mrr"] == pytest.approx(5 / 6), run.stdout
    assert not list((bench.root / "corpora").rglob("made"))
    assert run.arm()["index_bytes"] == 0  # its own files are empty


def test_an_empty_page_with_a_message_on_stderr_is_quoted(bench):
    bench.add(COMMAND_BUILD + fault("piped"))
    run = bench.run("--task", "retry")
    assert "it broke" in run.rows()["retry"]["reason"]
    assert "their search may have failed" in run.stdout


def test_a_changed_program_of_the_host_indexes_again(bench):
    build = COMMAND_BUILD.replace('binary = "tool"', "")
    bench.add(build.replace("{binary}", str(bench.root / "tool")) + arm())
    bench.run("--task", "retry")
    (bench.root / "tool").write_text(TOOL + "# a new release")
    assert not bench.run("--task", "retry").events(type="cache_ready")[0]["reused"]


def test_an_arms_settings_reach_its_tool_and_only_those_of_indexing_index_again(bench):
    words = '"{query}", "{depth}", "{limit}", "{budget}", "{{x}}", "--"]'
    bench.add(COMMAND_BUILD.replace('"{query}"]', words) + "params = { depth = 1 }")
    bench.add(arm('args = ["-v"]\nlimit = 3\nbudget = 700'))
    bench.add('[arms.b]\nbuild = "a"\nparams = { depth = 2.5 }')
    run = bench.run("--task", "door")
    searches = [run.events(it, operation="search", task="door")[0]["argv"][2:] for it in "ab"]
    assert searches == [
        ["open a door", "1", "3", "700", "{x}", "-v", "--"],
        ["open a door", "2.5", "10", "600", "{x}", "--"],
    ]
    assert "The searches of b are sent a budget of 600 tokens" in run.stderr
    assert sorted(run.events(it, type="cache_ready")[0]["reused"] for it in "ab") == [False, True]

    again = bench.command("reproduce", run.directory, "--out", bench.root / "again")
    assert again.code == 0, again.stdout + again.stderr


def test_trufflepig_takes_an_arms_settings_too_and_may_only_rank(project):
    project.configure("[retrieval]\nread_hits = false")
    project.add_double(arm='budget = 800\nlimit = 1\nargs = ["--no-daemon"]')
    run = project.run("--task", "retry")
    [search] = run.events(type="call", task="retry")
    assert "--budget 800 --limit 1" in " ".join(search["argv"])
    assert "--no-daemon" in search["argv"]
    row = run.rows()["retry"]
    assert (row["hits_emitted"], row["label_coverage"], row["source_evidenced"]) == (1, None, None)


@slow_in_docker
def test_real_ripgrep_ranks_as_the_built_in_grep_does(project, sandbox_kind):
    project.add('[builds.a]\ntool = "ripgrep"\n' + arm())
    project.add('[builds.b]\nbaseline = "grep"\n[arms.b]\nbuild = "b"')
    run = project.run(sandbox=sandbox_kind)
    assert run.code == 0, run.stdout + run.stderr
    ours, built_in = ({key: it["ranking"] for key, it in run.rows(name).items()} for name in "ab")
    assert ours == built_in
    assert ours["retry"] == ["alpha/src/net.rs"]
    record = json.loads((run.directory / "run.json").read_text())["arms"]["a"]["build"]
    assert record["tool"] == "ripgrep"
    assert list(record["packages"]) == ["apt:ripgrep"]
