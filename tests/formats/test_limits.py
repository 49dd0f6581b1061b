import io
import json
import os
from pathlib import Path

import pytest

from tests.project import manifest_data
from trufflebench.support import json_stream, saved
from trufflebench.support.documents import parse_json, parse_toml, read_bytes
from trufflebench.support.errors import InputError, Problems
from trufflebench.tasks.manifest import load_manifest
from trufflebench.workloads.trials.budget.ledger import read_state

FILE = Path("file")


def streamed(path, content):
    return json_stream.JsonStream(path, io.BytesIO(content)).value()


@pytest.mark.parametrize("read", [read_bytes, saved.open_file, read_state])
def test_what_is_no_file_of_a_sane_size_is_refused_unread(tmp_path, read):
    os.mkfifo(tmp_path / "pipe")
    with (tmp_path / "huge").open("wb") as sparse:
        sparse.truncate(saved.MOST_STREAMED_BYTES + 1)
    for path, said in [
        (tmp_path / "pipe", "is a pipe that nothing writes to"),
        (tmp_path / "huge", "is larger than the limit of"),
        (Path("/dev/zero"), "is a device"),
        (tmp_path, "Is a directory"),
    ]:
        with pytest.raises(InputError, match=said):
            read(path)
    (tmp_path / "huge").unlink()


def test_a_pipe_with_a_writer_is_read_up_to_the_limit():
    reader, writer = os.pipe()
    os.write(writer, b"12345")
    os.close(writer)
    assert read_bytes(Path(f"/dev/fd/{reader}")) == b"12345"
    with open(f"/dev/fd/{reader}", "wb") as again:
        again.write(b"12345")
    with pytest.raises(InputError, match="larger than the limit"):
        read_bytes(Path(f"/dev/fd/{reader}"), most_bytes=4)
    os.close(reader)


@pytest.mark.parametrize(
    ("parse", "nested"),
    [
        (parse_json, lambda levels: "[" * levels + "]" * levels),
        (streamed, lambda levels: '{"a":' * levels + "1" + "}" * levels),
        (parse_toml, lambda levels: "a = " + "[" * (levels - 1) + "]" * (levels - 1)),
        (parse_toml, lambda levels: "a." * (levels - 1) + "a = 1"),
        (parse_toml, lambda levels: "[" + "'a' . " * (levels - 2) + "a]"),
        (parse_toml, lambda levels: "a = {" + '"a".' * (levels - 2) + "a = 1}"),
    ],
)
def test_nesting_is_legal_up_to_its_limit(parse, nested):
    assert parse(FILE, nested(100).encode())
    for levels in (101, 200_000):
        with pytest.raises(InputError, match="beyond the limit of 100 levels"):
            parse(FILE, nested(levels).encode())


@pytest.mark.parametrize("many", [b'["a", "b", 1, 2, 3]', b"a=1\nb=1\nc=1\nd=1\ne=1\nf=1"])
def test_values_are_counted_before_parsing_but_not_within_a_text(many):
    saved.check_values(FILE, b'["a, [b], {c}, \\", d = e,,,", 2]', 2)
    with pytest.raises(InputError, match="limit of 2 values"):
        saved.check_values(FILE, many, 2)


def test_too_much_toml_and_too_long_a_list_are_refused(monkeypatch):
    with pytest.raises(InputError, match="limit of 8 MiB"):
        parse_toml(FILE, b"#" * (9 << 20))
    monkeypatch.setattr(saved, "MOST_ENTRIES", 2)
    with pytest.raises(InputError, match="limit of 2 entries"):
        parse_json(FILE, b'{"tasks": [1, 2, 3]}')


@pytest.mark.parametrize(
    ("start", "said"), [('{"a": oops', "Expecting value: line 1"), ('\n"', "line 2: starts a")]
)
def test_a_broken_trace_is_not_read_to_its_end(monkeypatch, start, said):
    monkeypatch.setattr(json_stream, "MOST_VALUE_CHARACTERS", 1 << 19)
    file = io.BytesIO(start.encode() + b" " * (1 << 22))
    with pytest.raises(InputError, match=said):
        json_stream.JsonStream(FILE, file).value()
    assert file.tell() <= 1 << 20


def test_a_trace_may_be_cut_into_chunks_anywhere(monkeypatch):
    value = ["🦀\\", -1.5e-10, False, None, {"é": float("-inf")}]
    for size in range(1, 70):
        monkeypatch.setattr(json_stream, "_CHUNK_BYTES", size)
        assert streamed(FILE, json.dumps(value).encode()) == value


def test_a_flood_of_faults_is_counted_and_not_listed():
    problems = Problems()
    content = json.dumps(manifest_data() | {"tasks": [7] * 10_000}).encode()
    assert load_manifest(FILE, content, problems) is None
    assert problems.found[50:] == ["file: has 9,950 more faults. Mend those above first."]


def test_a_flood_of_problems_of_any_kind_is_cut_short():
    error = InputError(*map(str, range(100_000)))
    assert error.problems[99:] == ("99", "and 99,900 more. Mend those above first.")


@pytest.mark.parametrize("parse", [parse_json, parse_toml, streamed])
def test_utf16_without_its_mark_is_named(parse):
    with pytest.raises(InputError, match="is UTF-16 with no byte order mark"):
        parse(FILE, "[1]".encode("utf-16-le"))
