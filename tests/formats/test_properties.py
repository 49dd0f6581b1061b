"""What is written comes back from the small parsers that read people's files."""

import io
import json
from pathlib import Path
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from trufflebench.support import json_stream
from trufflebench.support.fields import as_written, expand_variables
from trufflebench.tasks.importers import rows
from trufflebench.tasks.source import WrittenLabel, parse_label

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)

texts = st.text('a "\\\r\n\0\x85\u2028é🦀[{')
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)
tables = st.lists(st.dictionaries(texts, values, max_size=2), max_size=3)
encodings = st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])


@seeded
@given(st.lists(st.sampled_from(["$", "${", "}", ":-", "PATH", "/"])).map("".join))
def test_no_part_of_a_path_as_written_is_a_variable(path):
    assert expand_variables(as_written(path)) == path


@seeded
@given(st.text("a:-1 é\n", min_size=1), st.integers(1, 99), st.integers(0, 99))
def test_a_label_keeps_any_path_before_its_lines(name, first, more):
    label = WrittenLabel(f"src/{name}", (first, first + more))
    assert parse_label(str(label)) == label


@seeded
@given(tables, encodings, st.sampled_from(["\n", "\r\n", "\r"]), st.integers(1, 9))
def test_rows_keep_their_values_and_lines_in_any_chunks(
    tmp_path_factory, table, encoding, end, size
):
    path = tmp_path_factory.getbasetemp() / "rows.jsonl"
    text = "".join(json.dumps(it, ensure_ascii=False) + end for it in table)
    path.write_bytes(text.encode(encoding))
    with patch.object(rows, "_CHUNK_BYTES", size):
        read = list(rows.rows_of(path))
    assert read == [rows.Row(f"rows.jsonl, line {n}", it) for n, it in enumerate(table, 1)]


@seeded
@given(st.lists(values, max_size=4), encodings, st.integers(1, 9))
def test_a_streamed_list_is_the_same_in_any_chunks(entries, encoding, size):
    content = json.dumps(entries, ensure_ascii=False).encode(encoding)
    with patch.object(json_stream, "_CHUNK_BYTES", size):
        stream = json_stream.JsonStream(Path("trace.json"), io.BytesIO(content))
        assert [stream.value() for _ in stream.entries()] == entries
        stream.expect_end()
