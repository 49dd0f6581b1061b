"""How files are cut and identifiers split. Both are pure, so they are tested in this process."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trufflebench.baseline.regions import split_into_regions
from trufflebench.baseline.source_files import TextFile
from trufflebench.baseline.words import search_terms


@pytest.mark.parametrize(
    ("path", "content", "expected"),
    [
        (
            "a.py",
            b"class A:\n  @cached\n  def b(\n  ):\n    def inner(): ...\n  async def c(): ...\n",
            [(1, 1, "A"), (2, 5, "b"), (6, 6, "c")],
        ),
        (
            "a.rs",
            b"use x;\n/// Doc.\npub(crate) struct A {}\nimpl A {\n  pub const fn b<T>() {}\n}\n",
            [(1, 1, None), (2, 4, "A"), (5, 6, "b")],
        ),
        (
            "a.c",
            b"int declared(void);\nstatic int *a(int x) {\n  struct stat s;\n  call(x,\n y);\n}\n",
            [(1, 1, None), (2, 6, "a")],
        ),
        ("a.dm", b"/obj/door/proc/open(mob/user)\n\treturn\n", [(1, 2, "open")]),
        ("a.luau", b"local function a()\nend\nfunction M.b()\nend\n", [(1, 2, "a"), (3, 4, "b")]),
        ("a.md", b"class names are prose here\nprint(x)\n", [(1, 2, None)]),
    ],
)
def test_regions_begin_at_definitions(path, content, expected):
    regions = split_into_regions(TextFile(path, content))
    assert [(region.start_line, region.end_line, region.name) for region in regions] == expected


@given(st.lists(st.sampled_from([b"def a():", b"# c", b"\n", b"\r", b" ", b"\xff", b"x" * 3000])))
def test_regions_cover_every_byte_once_and_know_their_lines(pieces):
    content = b"".join(pieces)
    regions = split_into_regions(TextFile("a.py", content))
    assert b"".join(content[region.start : region.end] for region in regions) == content
    for region in regions:
        assert region.end - region.start <= 4096
        assert region.start_line == content[: region.start].count(b"\n") + 1
        assert region.end_line == content[: region.end - 1].count(b"\n") + 1


@pytest.mark.parametrize(
    ("identifier", "terms"),
    [
        ("door", ["door"]),
        ("__open_door", ["open", "door", "opendoor"]),
        ("parseHTTPHeader", ["parse", "http", "header", "parsehttpheader"]),
        ("PIDs", ["pids"]),
    ],
)
def test_identifiers_split_into_parts_and_their_join(identifier, terms):
    assert search_terms(identifier) == terms
