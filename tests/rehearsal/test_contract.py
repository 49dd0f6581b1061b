"""Every adapter holds to what a rehearsal assumes, and a rehearsal notices one that does not."""

import shutil

import pytest

from tests.runs.test_navigation_and_latency import ACROSS, navigating

ANY_TOOL = {"warm-up", "search", "show", "at once"}
TRUFFLEPIG = ANY_TOOL | {"flags", "index of rehearsal", "more", "ctx", "budget"}
LINES = 'format = "lines"\n'
LANES = 'semantic = true\nrerank = true\ninference = "inference.toml"\n'
OWN = 'binary = "grep"\noutput = "lines"\n'
COMMAND = OWN + 'tool = "command"\nsearch = ["{binary}", "{query}"]'
MCP = (
    OWN
    + 'tool = "mcp"\nserver = ["{binary}"]\ncall = { name = "search", arguments.query = "{query}" }'
)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def add(project, build, arm=""):
    project.add(f'[builds.a]\n{build}\n[arms.a]\nbuild = "a"\n{arm}')


def assert_all_hold(outcome, expected):
    code, lines = outcome
    assert [it for it in lines if it["status"] != "ok"] == []
    assert code == 0
    assert {it["check"] for it in lines} >= expected
    assert any("rehearsal/src/odd%20name/" in hit for it in lines for hit in it["hits"])


@pytest.mark.parametrize(
    ("generation", "arm"),
    [
        (6, ""),
        *(slow(it, "") for it in range(1, 6)),
        *(slow(*it) for it in [(5, LINES), (6, LINES), (3, LANES), (6, LANES), (6, LANES + LINES)]),
    ],
)
def test_trufflepig(project, rehearsed, generation, arm):
    navigating(project, ACROSS)
    project.add_double(arm=arm, generation=generation, show_rows=20, page_hits=4)
    of_lanes = {"embeddings of rehearsal", "worker after measuring"} if LANES in arm else set()
    assert_all_hold(rehearsed(), TRUFFLEPIG | of_lanes)


@pytest.mark.slow
@pytest.mark.parametrize(("ranker", "arm"), [("grep", ""), ("bm25", ""), ("bm25", LINES)])
def test_the_built_in_engine(project, rehearsed, ranker, arm):
    navigating(project, ACROSS)
    add(project, f'baseline = "{ranker}"', arm)
    assert_all_hold(rehearsed(), TRUFFLEPIG)


@pytest.mark.parametrize("build", [slow(COMMAND), MCP], ids=["command", "mcp"])
def test_any_tool(project, rehearsed, build):
    add(project, build)
    assert_all_hold(rehearsed(), ANY_TOOL)


@pytest.mark.slow
def test_the_ripgrep_recipe(project, rehearsed, sandbox_kind):
    if sandbox_kind == "local" and not shutil.which("rg"):
        pytest.skip("ripgrep is not installed")
    add(project, 'tool = "ripgrep"')
    assert_all_hold(rehearsed(sandbox_kind), ANY_TOOL)


@pytest.mark.parametrize(
    ("fault", "message", "printed"),
    [
        ("early", "leave out that line", "stdout: src/ice.rs:2"),
        slow("prose", "is no file of rehearsal", "stdout: Nothing was found."),
        slow("blind", "no search found its word", None),
    ],
)
def test_a_misread_tool_fails_with_its_raw_reply(project, rehearsed, fault, message, printed):
    add(project, MCP, f'env.FAULT = "{fault}"')
    code, lines = rehearsed()
    [failure] = (it for it in lines if it["status"] == "failure")
    assert code == 2
    assert message in failure["message"]
    assert printed is None or printed in failure["reply"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arm", "script", "check", "printed"),
    [
        (LANES + "warmup_seconds = 3", {"faults": ["lexical_fallback"]}, "warm-up", "cannot load"),
        ("", {"show_faults": {"rehearsal/src/ice.rs": "wrong_text"}}, "show", "XXXX"),
        ("", {"search_faults": {"walrus": "escaping_paths"}}, "search", "/etc/passwd"),
        ("", {"search_faults": {"invoice": "warming"}}, "search", "warming"),
    ],
)
def test_a_broken_trufflepig_fails(project, rehearsed, arm, script, check, printed):
    project.add_double(arm=arm, **script)
    code, lines = rehearsed()
    failure = next(it for it in lines if it["status"] == "failure")
    assert (code, failure["check"]) == (2, check)
    assert printed in "".join(failure["reply"])
