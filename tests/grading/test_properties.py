"""Seeded properties of the reply parser, path decoding and span coverage."""

import json
import os
from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.replies import exchange
from trufflebench.scoring.evidence import Evidence, covers, joined
from trufflebench.scoring.replies import Location
from trufflebench.subjects.trufflepig import replies, wire
from trufflebench.subjects.trufflepig.parser import ReplyParser
from trufflebench.subjects.trufflepig.replies import RawHit, RawPage, RawShow, read_reply
from trufflebench.support.paths import encode_path
from trufflebench.tasks.task import Label, Task

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)

ROOTS = {"app": "/corpus/my é", "app2": "/corpus/my é2"}
SHAPES = [
    it for it in vars(replies).values() if isinstance(it, type) and replies.RawReply in it.__bases__
]
KEYS = sorted({key for model in (*SHAPES, RawHit, replies.RawLine) for key in model.model_fields})
SCALARS = st.sampled_from([None, True, 0, -1, 10**30, 1.5, "", "ok", "app", "file://x", "\ud800"])
VALUES = st.recursive(
    SCALARS,
    lambda it: st.lists(it, max_size=3) | st.dictionaries(st.sampled_from(KEYS), it, max_size=4),
    max_leaves=6,
)
PIECES = [b"a", b" ", b"%", b"%41", b":", b"@", b"#", b"?", b"\xff", b"\xc3\xa9", b"\\", b"file:"]
NAMES = st.lists(st.sampled_from(PIECES), min_size=1, max_size=4).map(b"".join)
PATHS = st.lists(NAMES, min_size=1, max_size=3).map(b"/".join)
SPANS = st.tuples(st.integers(0, 11), st.integers(1, 6)).map(lambda it: (it[0], sum(it)))
SOURCE = b"caf\xc3\xa9\r\n\\x41\xff\nab\n\n"


def call(stdout, return_code=0):
    return exchange(ReplyParser(ROOTS), "x", stdout, return_code=return_code).call


def bytes_of(spans):
    return {at for span in spans for at in range(*span)}


@seeded
@given(st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=3), st.lists(VALUES, max_size=3))
def test_a_reply_is_given_only_if_it_was_whole_and_successful(fields, entries):
    stdout = json.dumps({"hits": entries, "lines": entries, **fields}).encode()
    for shape in SHAPES:
        status, reply = read_reply(call(stdout), shape)
        assert (status == "ok") == isinstance(reply, shape)
        assert read_reply(call(stdout, return_code=1), shape) == ("error", None)
        assert read_reply(call(stdout[:-1]), shape) == ("invalid_response", None)


@seeded
@given(st.lists(VALUES, max_size=4), PATHS)
def test_junk_before_a_hit_keeps_its_rank(junk, path):
    hits = [*junk, {"member": "app", "path": encode_path(path)}]
    _, page = read_reply(call(json.dumps({"hits": hits}).encode()), RawPage)
    found = [hit and hit.locate(ROOTS) for hit in page.hits]
    assert found[len(junk) :] == [Location("app", path)]


@seeded
@given(PATHS, st.sampled_from(sorted(ROOTS)))
def test_every_spelling_of_a_path_locates_the_same_file(path, member):
    absolute = os.fsencode(ROOTS[member]) + b"/" + path
    for fields in (
        {"member": member, "path": encode_path(path)},
        {"member": member, "file": f"file:./{encode_path(path)}"},
        {"path": encode_path(absolute)},
        {"file": {"uri": wire.encode_uri(absolute)}},
    ):
        assert RawHit.model_validate(fields).locate(ROOTS) == Location(member, path)


@seeded
@given(
    PATHS, st.sampled_from(["../", "%2e%2E/", "a/..%2F", "/", "file://host/", f"{ROOTS['app2']}/"])
)
def test_no_path_outside_a_members_root_is_located(path, way_out):
    assert RawHit(member="app", path=way_out + encode_path(path)).locate(ROOTS) is None


@seeded
@given(st.lists(SPANS, max_size=6), SPANS)
def test_spans_behave_as_sets_of_bytes(spans, label):
    merged = joined(spans)
    assert bytes_of(merged) == bytes_of(spans)
    assert all(before[1] < after[0] for before, after in pairwise(merged))
    assert covers(spans, *label) == (bytes_of([label]) <= bytes_of(spans))


@seeded
@given(st.lists(st.lists(st.tuples(SPANS, st.booleans()), max_size=4), max_size=3), SPANS)
def test_a_label_is_covered_by_faithful_rows_alone(shows, span):
    label = Label("app", "a", "hash", span)
    evidence = Evidence(Task("t", "q", [label]), {"hash": SOURCE})
    for rows in shows:
        lines = []
        for (start, end), faithful in rows:
            text, encoding = wire.encode_line(SOURCE[start:end] + (b"" if faithful else b"!"))
            lines.append({"start": start, "end": end, "text": text, "encoding": encoding})
        reply = {"member": "app", "path": "a", "revision": "r", "verified": True, "lines": lines}
        evidence.add_excerpt(ReplyParser(ROOTS).excerpt(RawShow.model_validate(reply)))
    delivered = bytes_of(it for rows in shows for it, faithful in rows if faithful)
    assert evidence.is_covered(label) == (bytes_of([span]) <= delivered)
    assert evidence.overlapped() == bool(bytes_of([span]) & delivered)
