"""What an agent types, and the command line that its arm runs for it."""

import shlex

import pytest

from trufflebench.subjects.adapter import RefusedCallError
from trufflebench.subjects.trufflepig.bound_command import bind

ARM = "bin --workspace /w --root /c --cache /k --sem --no-rerank --depth -1 --mode=a"


def bound(typed, flags=("--format",)):
    def arm_argv(verb, budget):
        return shlex.split(f"{ARM} --json --limit 10 --budget {budget} {verb}")

    return bind(shlex.split(typed), arm_argv, frozenset(flags), {"search": 600, "show": 900}, 800)


@pytest.mark.parametrize(
    ("typed", "run"),
    [
        ("search open a door", "--json --limit 10 --budget 600 search open a door"),
        ("show 0:1", "--json --limit 10 --budget 800 show 0:1"),
        ("", "--json --limit 10 --budget 800 status"),
        ("-n 3 refs open -b700", "--json --limit 3 --budget 700 refs open"),
        ("map src/ --budget=5000", "--json --limit 10 --budget 800 map src/"),
        ("-b 1 -b 9000 search x", "--json --limit 10 --budget 800 search x"),
        ("--format lines search x", "--limit 10 --format lines --budget 600 search x"),
        ("search '-file:a x' -- -v", "--json --limit 10 --budget 600 search ' -file:a x' ' -v'"),
        ("--sem --no-rerank --root . search x", "--json --limit 10 --budget 600 search x"),
        ("search stop --new 3", "--json --limit 10 --budget 600 search stop --new 3"),
        ("--new x stop", "--json --limit 10 --budget 800 x --new stop"),
        ("blame a --raw", "--json --limit 10 --budget 800 blame a --raw"),
        ("diff HEAD --target index", "--json --limit 10 --target index --budget 800 diff HEAD"),
        ("semantic worker status", "--json --limit 10 --budget 800 semantic worker status"),
    ],
)
def test_what_only_reads_reaches_the_arm_within_the_allowance(typed, run):
    assert bound(f"trufflepig {typed}").argv == shlex.split(f"{ARM} {run}")


@pytest.mark.parametrize("typed", ["--help", "help", "search -h", "index --help"])
def test_help_is_the_binarys_own(typed):
    assert bound(f"trufflepig {typed}").argv == ["bin", "--help", "--budget", "800"]


def test_upstreams_wrapper_asks_for_lines_where_the_build_has_them():
    assert "lines" in bound("trufflepig-agent search x").argv
    assert "lines" not in bound("trufflepig-agent --json search x").argv
    assert "lines" not in bound("trufflepig-agent search x", flags=()).argv


@pytest.mark.parametrize(
    "typed",
    [
        *("index", "init", "stop", "-n 3 stop", "-- stop", "system-serve", "serve", "system stop"),
        *("semantic prepare", "semantic worker stop", "semantic-check /m", "forget-logs"),
        *("hist-index", "session start", "board post P7 note x", "feedback bug x"),
        *(f"search x {it}" for it in ("--no-sem", "--rerank", "--no-daemon", "--no-cache")),
        "search x --depth 3",
        *(f"search x {it}" for it in ("--cache=/tmp", "--root /", "--workspace w", "-b -1")),
    ],
)
def test_what_would_change_the_arm_is_refused(typed):
    with pytest.raises(RefusedCallError):
        bound(f"trufflepig {typed}")
