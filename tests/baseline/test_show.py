"""Following a hit: `show` and `ctx`."""

import hashlib

import pytest


def test_a_handle_shows_its_verified_region(bm25):
    content = (bm25.corpus / "alpha/hall.py").read_bytes()
    assert bm25.ask("show", bm25.handle("enter")) == {
        "path": "hall.py",
        "revision": hashlib.sha256(content).hexdigest(),
        "verified": True,
        "start": 0,
        "end": 33,
        "tokenizer": "o200k_base",
        "lines": [
            {"line": 1, "start": 0, "end": 13, "text": "def enter():\n", "encoding": "utf8"},
            {
                "line": 2,
                "start": 13,
                "end": 33,
                "text": "    openDoor(front)\n",
                "encoding": "utf8",
            },
        ],
        "truncated": False,
        "next": None,
        "workspace": "house",
        "member": "alpha",
        "repository": str(bm25.corpus / "alpha"),
    }


@pytest.mark.parametrize("by_handle", [True, False])
def test_continuations_deliver_every_line_once(bm25, by_handle):
    target = bm25.handle("corridor") if by_handle else "path:long.txt:1-999"
    rows = []
    while target:
        excerpt = bm25.ask("--budget", "3000", "show", target)
        target = excerpt["next"]
        assert (excerpt["verified"], excerpt["truncated"]) == (by_handle, target is not None)
        rows += [(row["line"], row["text"]) for row in excerpt["lines"]]
    assert rows == [(number, f"corridor {number}\n") for number in range(1, 301)]


def test_show_keeps_to_its_budget_and_to_200_rows(bm25, tokenizer):
    handle = bm25.handle("corridor")
    assert tokenizer.count(bm25.run("--budget", "900", "show", handle).stdout) <= 900
    excerpt = bm25.ask("--budget", "100000", "show", handle)
    assert (len(excerpt["lines"]), excerpt["next"]) == (200, f"read:{handle}@2492")


def test_a_path_shows_the_current_file(bm25):
    excerpt = bm25.ask("--member", "beta", "show", "path:cellar.c:2-2")
    assert (excerpt["source"], excerpt["start"], excerpt["end"]) == ("current_file", 4, 26)


@pytest.mark.parametrize(
    "target", ["../beta/cellar.c:1-1", "rooms:1-1", "%00:1-1", "hall.py:0-1", "hall.py:3-4"]
)
def test_a_path_must_name_lines_inside_the_member(bm25, target):
    assert bm25.error("show", f"path:{target}").startswith("invalid_target: ")


def test_a_handle_is_checked_against_its_set_and_member(bm25):
    handle = bm25.handle("bolt")
    message = bm25.error("--member", "beta", "show", handle)
    assert message == "invalid_member: the handle belongs to alpha"
    assert bm25.error("show", f"{handle}0") == "invalid_handle: there is no hit 10 in a set of 1"
    assert bm25.error("show", f"read:{handle}@99") == "invalid_target: byte 99 lies outside the hit"


def test_ctx_relates_a_hit_to_what_it_uses_and_what_mentions_it(either):
    edges = either.ask("--budget", "2000", "ctx", either.handle("swings"))["relationships"]
    assert [
        (edge["kind"], edge["path"], edge["start"], edge["end"], edge["target"]["name"])
        for edge in edges
    ] == [("uses", "door.py", 63, 76, "release_latch"), ("mentions", "hall.py", 17, 25, "openDoor")]
    assert {(edge["provenance"], edge["resolution"]) for edge in edges} == {
        ("lexical", "unique_name")
    }


def test_ctx_drops_edges_to_fit(bm25, tokenizer):
    handle = bm25.handle("swings")
    whole = tokenizer.count(bm25.run("--budget", "2000", "ctx", handle).stdout)
    context = bm25.ask("--budget", str(whole - 1), "ctx", handle)
    assert (len(context["relationships"]), context["truncated"]) == (1, True)
