"""From a tool's output to hits, and from a hit to the lines that are read."""

import json

import pytest

from trufflebench.record.events import Call
from trufflebench.scoring.replies import Page, Readiness
from trufflebench.subjects.client import Request
from trufflebench.subjects.command.mcp import _unwrapped
from trufflebench.subjects.command.options import Output
from trufflebench.subjects.command.parser import UNREADABLE, OutputParser
from trufflebench.subjects.command.placeholders import fill, fill_json
from trufflebench.subjects.command.reading import (
    excerpt_of,
    handle_of,
    read_hit,
    starts_past_the_end,
)

JSON = {"json": "results[].{path: file, start_line: line}"}


def search(stdout, code=0, stderr=b""):
    return Call(
        argv=[],
        ending="exited",
        return_code=code,
        stdout=stdout,
        stderr=stderr,
        started_ns=0,
        elapsed_ns=1,
        max_rss_bytes=None,
        operation="search",
        budget=None,
        corpus="c",
    )


def reply(output, stdout, code=0, stderr=b""):
    call = search(stdout, code, stderr)
    return OutputParser(Output.model_validate(output), {"c": "/x:y/c"})(call)


@pytest.mark.parametrize(
    ("output", "stdout", "hits"),
    [
        ("lines", b"a.rs\n\n./b c.rs:3\r\n", [(b"a.rs", None), (b"b c.rs", (3, 3))]),
        ("lines", b"/x:y/c/a.rs:2-5:x:9:\x0cy\n", [(b"a.rs", (2, 5))]),
        ("lines", b"a.rs:12 monkeys\nb.rs:text\n", [(b"a.rs", None), (b"b.rs", None)]),
        ("lines", b"a.rs:2-5 score=0.9\nb.rs:7\tx:1\n", [(b"a.rs", (2, 5)), (b"b.rs", (7, 7))]),
        ({"json_lines": "[].p"}, b'{\n "p": "a"\n}\n{"p": "b"}\n', [(b"a", None), (b"b", None)]),
        ("lines", b"caf\xe9.rs:1:\xff\n", [(b"caf\xe9.rs", (1, 1))]),
        ({"lines_from": 0}, b"a.rs:0-1", [(b"a.rs", (1, 2))]),
        ({"no_hits": "Nothing found"}, b"Nothing found.\n", []),
        (JSON, b'{"results": [{"file": "a:b.rs", "line": 4}]}', [(b"a:b.rs", (4, 4))]),
        (JSON, b'{"results": []}', []),
        (JSON | {"no_hits": '{"error": "No results'}, b'{"error": "No results found."}', []),
        (
            {"json_lines": "[?type=='match'].file"},
            b'{}\n{"type": "match", "file": "a"}',
            [(b"a", None)],
        ),
    ],
)
def test_hits_are_read_as_printed(output, stdout, hits):
    assert [(it.location.path, it.lines) for it in reply(output, stdout).hits] == hits


@pytest.mark.parametrize(
    ("output", "stdout", "cause"),
    [
        ("lines", b"../other/a.rs", "'../other/a.rs' is no file inside /x:y/c"),
        ("lines", b"a.rs:0", "add lines_from = 0"),
        ("lines", b":3", "does not start with a path"),
        (JSON, b"", "is not JSON"),
        (JSON | {"no_hits": "No results"}, b'{"results": [{"text": "No results"}]}', "no path"),
        ({"json_lines": "[].p"}, b'{"p": "a"}\npanic', "is not JSON"),
        (JSON, b"Loading...\n{}", "The output began: 'Loading..."),
        (JSON, b'{"hits": []}', "gives None, and no list of hits"),
        (JSON, b'{"results": [{"path": "a"}]}', "a hit with no path"),
        (JSON, b'{"results": [{"file": "/x:y/cc/a", "line": 1}]}', "is no file inside"),
        (JSON, b'{"results": [{"file": "a", "start": 1}]}', "finds no start_line in any hit"),
        (JSON, b'{"results": [{"file": "a", "line": "1"}]}', "is no whole number"),
        (JSON, b'{"results": [{"file": "\\ud800", "line": 1}]}', "is no file's name"),
        ({"json": "[].{path: a, line: b}"}, b'[{"a": "a", "b": 1}]', "a hit has 'line'"),
    ],
)
def test_output_that_may_be_misread_is_quoted(output, stdout, cause):
    failure = reply(output, stdout)
    assert failure.status == UNREADABLE
    assert cause in failure.cause


def test_only_a_silent_exit_1_means_no_hits():
    assert isinstance(reply(JSON, b"", 1), Page)
    assert "Traceback" in reply(JSON, b"", 1, b"Traceback").cause
    assert reply("lines", b"a.rs", 2).status == "error"


def test_a_tool_may_say_that_it_has_no_hits_on_either_stream_and_exit_with_1():
    output = {"no_hits": "No match"}
    for streams in ((b"No matches\n", 1, b""), (b"", 1, b"No matches"), (b"", 0, b"No matches")):
        assert reply(output, *streams) == Page([], None, Readiness())
    assert reply(output, b"No matches", 2).status == "error"


@pytest.mark.parametrize(
    ("result", "text"),
    [
        ({"content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]}, "a\nb"),
        ({"content": []}, ""),
        ({"content": [], "structuredContent": {"result": []}}, '{"result": []}'),
        ({"content": [{"type": "resource_link"}]}, '{"type": "resource_link"}'),
        ({"results": ["a"]}, '{"results": ["a"]}'),
    ],
)
def test_no_part_of_an_mcp_result_is_dropped(result, text):
    assert _unwrapped(search(json.dumps({"result": result}).encode())).stdout == text.encode()


@pytest.mark.parametrize(("line", "is_past"), [(2, False), (4, False), (5, True)])
def test_a_line_is_past_the_end_only_by_every_count(tmp_path, line, is_past):
    (tmp_path / "a").write_bytes(b"one\rtwo\x0cthree\n")
    assert starts_past_the_end(tmp_path, b"a", line) == is_past


def test_a_query_is_never_read_for_placeholders():
    values = {"query": "fn {limit} {} $x", "limit": 3, "on": True}
    assert fill("-e{query} ${HOME} a{2} {on}", values) == "-efn {limit} {} $x ${HOME} a{2} true"
    assert fill_json({"k": "{limit}", "q": ["{limit}!"]}, values) == {"k": 3, "q": ["3!"]}


def read(root, tokenizer, name, lines, budget=900):
    call = read_hit(Request("show", handle_of(name, lines), "c", budget), root, tokenizer)
    return call, excerpt_of(call)


def test_whole_lines_are_read_up_to_the_budget(tmp_path, tokenizer):
    source = b"".join(b"let line_%d = 1;\n" % it for it in range(1, 500))
    (tmp_path / "a:%.rs").write_bytes(source)
    call, excerpt = read(tmp_path, tokenizer, b"a:%.rs", (7, 9))
    assert call.stdout == b"let line_7 = 1;\nlet line_8 = 1;\nlet line_9 = 1;\n"
    assert [it.number for it in excerpt.lines] == [7, 8, 9]
    assert excerpt.next is None

    call, excerpt = read(tmp_path, tokenizer, b"a:%.rs", None, budget=100)
    assert 90 < tokenizer.count(call.stdout) <= 100
    assert excerpt.next
    assert all(source[it.start : it.end] == it.content for it in excerpt.lines)
    assert excerpt.lines[-1].content.endswith(b"\n")


def test_a_link_out_of_the_corpus_is_not_read(tmp_path, tokenizer):
    (tmp_path / "secret").write_text("hidden")
    (tmp_path / "c").mkdir()
    (tmp_path / "c/link").symlink_to("../secret")
    assert read(tmp_path / "c", tokenizer, b"link", None)[0].stdout == b""
