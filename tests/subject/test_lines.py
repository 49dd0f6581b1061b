"""Replies in `--format lines`, written out as trufflepig's source prints them."""

import pytest

from tests.replies import error, exchange, execution
from trufflebench.scoring.evidence import faithful_lines
from trufflebench.scoring.replies import Failure, Location
from trufflebench.subjects.trufflepig.options import Lanes
from trufflebench.subjects.trufflepig.parser import ReplyParser

SET = "0123456789abcdef" * 2
ROOTS = {"alpha": "/corpus/alpha", "beta": "/corpus/beta"}
LEXICAL, BOTH = Lanes(), Lanes(semantic=True, rerank=True)
HIT = f"{SET}:1\talpha/src/a%20b.rs:3-9\trun\n"
READY = {"semantic_status": "ready", "rerank_status": "ready"}
RECHECKED = READY | {
    "semantic_status": "partial",
    "semantic_regions": 900,
    "semantic_total_regions": 900,
    "current_source_semantic": {"status": "unverified", "files": 872},
}
LARGE = "alpha partial (872 unsearched: current_source_recheck) truncated; semantic partial"


def read(operation, reply, lanes=LEXICAL, **changes):
    reply = reply.encode() if isinstance(reply, str) else reply
    parser = ReplyParser(ROOTS, lanes, must_name_root=True)
    return exchange(
        parser, operation, reply, argument="open a door", argv=["--format", "lines"], **changes
    ).reply


def in_json(issues, hits=({"handle": f"{SET}:1"},)):
    return {"hits": hits, "coverage": [{"member": "alpha", "state": "searched", "issues": issues}]}


@pytest.mark.parametrize(
    "following",
    [
        f"{SET}@4",
        f"more {SET}@4\nhint: -n N raises the page size",
        f"more {SET}@4 (-b N raises the token budget)",
    ],
)
def test_a_page_gives_its_hits_in_order(following):
    page = read(
        "search",
        f"{HIT}  4: coverage: not the footer\x0c\n"
        f"{SET}:2\tbeta/menu.luau:1-1\tdiffers\n"
        f"{SET}:3\talpha//etc/passwd:1-1\n"
        f"{SET}:4\tcommit:abc\tFix it\n"
        f"coverage: alpha complete; beta complete\nnext: {following}\ntruncated: true\n",
    )
    assert [(hit.location, hit.lines) for hit in page.hits] == [
        (Location("alpha", b"src/a b.rs"), (3, 9)),
        (Location("beta", b"menu.luau"), (1, 1)),
        (None, (1, 1)),
        (None, None),
    ]
    assert (page.hits[0].handle, page.next, page.is_truncated) == (f"{SET}:1", f"{SET}@4", True)


@pytest.mark.parametrize("operation", ["search", "show"])
@pytest.mark.parametrize(
    "reply",
    [b"", HIT, "coverage: alpha comp", b"\xff\n", in_json({}), error("expired_result: gone")],
)
def test_a_reply_that_is_cut_or_in_json_is_a_failure(operation, reply):
    assert isinstance(read(operation, reply), Failure)


@pytest.mark.parametrize(
    ("coverage", "problem"),
    [
        ("alpha complete; scope home; ws:all adds 1 member", None),
        ("alpha partial (3 unsearched: walk_error) truncated; scope all (no home hits)", None),
        ("alpha complete; beta complete; alpha, beta: file:x matched 0 files; try map", None),
        ("alpha complete; index scanning (retained preparation: 1 files; reused 0 extracts)", None),
        ("alpha complete; beta warming", "beta: state is warming"),
        ("alpha complete; beta unavailable (gone; a (b))", "beta: state is unavailable"),
        ("alpha complete; beta timed out", "beta: state is timed_out"),
        ("alpha complete; beta timed_out", "beta: state is timed_out"),
        ("", "unknown: state is unknown"),
        (
            "alpha complete; rerank unavailable",
            "alpha: the rerank lane is on, although it was switched off",
        ),
    ],
)
def test_a_lexical_search_is_judged_by_its_footer(coverage, problem):
    assert read("search", f"{HIT}coverage: {coverage}\n").readiness.problem == problem


@pytest.mark.parametrize(
    ("hits", "coverage", "witness", "fallback"),
    [
        (HIT, "alpha complete", in_json(READY), None),
        (HIT, LARGE, in_json(RECHECKED), None),
        ("", "alpha complete", in_json(READY, []), None),
        # The lines are the same for each of these.
        (HIT, LARGE, in_json(RECHECKED | {"semantic_regions": 7}), "7 of 900 regions embedded"),
        (HIT, "alpha complete", in_json({"semantic_status": "ready"}), "rerank_status is absent"),
        (HIT, "alpha complete", in_json({"semantic_status": "unavailable"}), "is unavailable"),
        (HIT, "alpha complete", None, "no lane is proven"),
        (HIT, "alpha complete", error("expired_result: gone"), "expired_result: gone"),
        # A second search that was ready does not vouch for a first that was not.
        ("", "alpha complete", in_json(READY), "another answer"),
        ("", "alpha complete; semantic unavailable", in_json(READY, []), "another answer"),
        ("", "alpha warming", in_json(READY, []), "another answer"),
    ],
)
def test_lanes_are_proven_only_by_the_same_search_in_json(hits, coverage, witness, fallback):
    text = f"{hits}coverage: {coverage}\n"
    found = read("search", text, BOTH, witness=witness and execution(witness)).readiness.fallback
    assert found is None if fallback is None else fallback in found


SOURCE = b"  fn a() {\r\n\n\\xff\n\xff\\\n} // a a"


@pytest.mark.parametrize(
    ("rows", "footer", "shown"),
    [
        (["1\t  fn a() {\r", "2\t"], "", [b"  fn a() {\r\n", b"\n"]),
        (["1\tfn a() {\r", "2\t", "5\t}"], "", [b"fn a() {\r\n", b"\n", b"}"]),
        (["5\t} // a a"], "", [b"} // a a"]),
        (["5\t//"], "", [b"//"]),
        (["5\ta"], "", []),  # it could be either
        (["1\tfn a()"], f"next: show read:{SET}:1@9\n", []),  # a budget cuts only whole lines
        (["2\t", "3\t\\xf", "5\t// a a"], "", [b"\n"]),
        (["3\t\\xff", "4\t\\xff\\x5c"], "encoding: byte-escaped\n", [b"\\xff\n", b"\xff\\\n"]),
        (["3\t\\xff", "4\t\\xff\\x5c"], "", [b"\\xff\n"]),
        (["2\t  fn a() {\r", "0\t} // a a", "6\t"], "", []),
    ],
)
def test_only_the_bytes_that_were_printed_count_as_shown(rows, footer, shown):
    text = "\n".join(["a%20b.rs (alpha) lines 1-5", *rows, f"{footer}verified: true\n"])
    excerpt = read("show", text)
    assert excerpt.location == Location("alpha", b"a b.rs")
    lines = list(faithful_lines(excerpt, SOURCE))
    assert [SOURCE[it.start : it.end] for it in lines] == shown


@pytest.mark.parametrize("verified", ["false", "current file"])
def test_source_that_is_not_verified_is_no_evidence(verified):
    assert read("show", f"a.rs (alpha) lines 1-1\n1\tx\nverified: {verified}\n").location is None
