"""Ranking, scope, pages and budgets."""

import pytest

ROOMS = [f"alpha/rooms/{number:02}.txt" for number in range(12)]


def test_a_workspace_page(bm25):
    page = bm25.ask("search", "bolt")
    set_id = page["hits"][0]["handle"][:32]
    assert page == {
        "workspace": "house",
        "home": "alpha",
        "scope": "home (ws:all adds 1 member)",
        "tokenizer": "o200k_base",
        "next": None,
        "truncated": False,
        "coverage": [
            {
                "member": "alpha",
                "state": "searched",
                "generation": 1,
                "retained": 1,
                "truncated": False,
                "partial": False,
                "issues": {},
            }
        ],
        "hits": [
            {
                "handle": f"{set_id}:1",
                "member": "alpha",
                "file": f"file://{bm25.corpus}/alpha/latch.rs",
                "start_line": 1,
                "end_line": 3,
                "name": "release_latch",
            }
        ],
    }


@pytest.mark.parametrize(
    ("query", "files"),
    [
        ("where is the door opened", ["alpha/door.py", "alpha/hall.py"]),
        ("sliding bolts", ["alpha/latch.rs"]),
        ("hall", ["alpha/hall.py"]),
        ("lantern", ROOMS),
        ("zeppelin", []),
    ],
)
def test_both_rankers_find_words_and_paths_and_break_ties_by_path(either, query, files):
    assert either.files(query) == files


@pytest.mark.parametrize("query", ["open_door", "OpenDoor", "opendoor"])
def test_bm25_matches_any_spelling_of_an_identifier(bm25, query):
    assert bm25.files(query) == ["alpha/door.py", "alpha/hall.py"]


def test_grep_prefers_the_rarer_word_and_points_at_it(grep):
    assert grep.files("lantern bolt")[:2] == ["alpha/latch.rs", ROOMS[0]]
    [hit] = grep.ask("search", "150")["hits"]
    assert (hit["start_line"], hit["end_line"]) == (148, 169)


@pytest.mark.parametrize(
    "query", ['"bolt', "bolt* NOT (", "NEAR(bolt", "body:bolt ^", "[bolt\\", "bolt \udcff İ²"]
)
def test_query_syntax_is_only_punctuation(either, query):
    assert either.files(query) == ["alpha/latch.rs"]


def test_stop_words_count_only_when_alone(either):
    assert either.files("it") == ["alpha/door.py"]
    assert either.files("it bolt") == ["alpha/latch.rs"]
    assert either.files("?! __") == []


@pytest.mark.parametrize(
    ("arguments", "scope", "members"),
    [
        (["lantern"], "home (ws:all adds 1 member)", ["alpha"] * 3),
        (["barrels"], "all (no home hits)", ["beta"]),
        (["lantern ws:all"], None, ["alpha", "beta", "alpha"]),
        (["ws:home barrels"], None, []),
        (["in:beta lantern"], None, ["beta"]),
        (["--member", "beta", "lantern"], None, ["beta"]),
        (["--root", "/", "lantern"], "all", ["alpha", "beta", "alpha"]),
    ],
)
def test_scope(bm25, arguments, scope, members):
    page = bm25.ask("--limit", "3", "search", *arguments)
    assert (page["scope"], [hit["member"] for hit in page["hits"]]) == (scope, members)


def test_a_selector_must_agree_with_member(bm25):
    assert bm25.error("--member", "beta", "search", "in:alpha x").startswith("invalid_scope: ")


def test_pages_are_as_full_as_the_budget_allows(bm25, tokenizer):
    three_hits = bm25.run("--limit", "3", "search", "lantern").stdout
    exact = tokenizer.count(three_hits)
    assert bm25.run("--budget", str(exact), "search", "lantern").stdout == three_hits
    assert len(bm25.ask("--budget", str(exact - 1), "search", "lantern")["hits"]) == 2
    assert bm25.error("--budget", "60", "search", "lantern").startswith("budget_too_small: ")


def test_more_walks_through_every_hit(bm25):
    pages = [bm25.ask("-n", "5", "search", "lantern")]
    while pages[-1]["next"]:
        pages.append(bm25.ask("-n", "5", "more", pages[-1]["next"]))
    numbers = [[int(hit["handle"][33:]) for hit in page["hits"]] for page in pages]
    assert numbers == [[1, 2, 3, 4, 5], [6, 7, 8, 9, 10], [11, 12]]


@pytest.mark.parametrize("fresh", ["bm25", "grep"], indirect=True)
def test_a_hostile_single_root(fresh):
    fresh.target = ["--no-workspace", "--root", fresh.corpus / "odd"]
    coverage = fresh.ask("index")["coverage"]
    assert [coverage[f"{kind}_files"] for kind in ("total", "indexed", "excluded")] == [8, 6, 2]
    assert fresh.ask("search", "secret") == {
        "generation": 1,
        "truncated": False,
        "coverage": coverage,
        "tokenizer": "o200k_base",
        "next": None,
        "hits": [],
    }

    def rows(query):
        lines = fresh.ask("show", fresh.handle(query))["lines"]
        return [(row["start"], row["end"], row["text"], row["encoding"]) for row in lines]

    assert fresh.files("latin") == ["odd/caf%E9%2050%25%40%3F.txt"]
    assert fresh.files("wrapped") == ["odd/new%0Aline.txt"]
    assert fresh.files("afterwards") == ["odd/spaces.txt"]
    assert rows("latin") == [(0, 9, "latin \\xe9\\x5c\\x0a", "byte-escaped")]
    assert rows("windows") == [
        (0, 7, "first\r\n", "utf8"),
        (7, 26, "windows\rsame line\r\n", "utf8"),
        (26, 35, "no ending", "utf8"),
    ]
    assert rows("vacant") == []
    assert fresh.ask("show", "path:spaces.txt:2-2")["start"] == 2**20 + 1
    assert fresh.error("show", "path:spaces.txt:1-1").startswith("budget_too_small: ")
    for name in ("picture", "enormous"):
        assert fresh.error("show", fresh.handle(name)).startswith("source_excluded: ")
