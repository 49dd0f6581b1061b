"""Each generation's replies, as trufflepig's source and docs give them, and what they parse to."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.replies import Ended, error, exchange
from trufflebench.scoring.replies import Excerpt, Hit, Location, Relations, SourceLine
from trufflebench.subjects.trufflepig.parser import ReplyParser
from trufflebench.subjects.trufflepig.wire import decode_line, encode_line

ROOTS = {"alpha": "/corpus/alpha", "beta": "/corpus/beta"}
DOOR = Location("alpha", b"src/door lock.rs")
REVISION = "b3" * 32
OWNER = {"workspace": "bench", "member": "alpha", "repository": "/corpus/alpha"}
ROW = {"member": "alpha", "state": "searched", "generation": 1, "retained": 1, "issues": {}}
PAGE = {"workspace": "bench", "home": "alpha", "tokenizer": "o200k_base", "coverage": [ROW]}
SINGLE_ROOT_PAGE = {"generation": 1, "coverage": {"total_files": 40, "indexed_files": 39}}
NAMED = {"handle": "SET:1", "start_line": 10, "end_line": 24, "name": "open_door"}
COMPACT_HIT = NAMED | {"file": "file:///corpus/alpha/src/door%20lock.rs"}
FILE = {"path": "src/door%20lock.rs", "revision": REVISION, "start": 210, "end": 655}
FULL_HIT = NAMED | FILE | {"entry": "live_source", "member": "alpha", "provenance": "lexical"}
LINE = {"line": 10, "start": 210, "end": 231, "text": "pub fn open_door() {\n", "encoding": "utf8"}
SHOW = FILE | OWNER | {"verified": True, "lines": [LINE], "next": "read:SET:1@231"}
EDGE = {"kind": "calls", "resolution": "unresolved", "source": FILE, "target": None}
CONTEXT = OWNER | {"generation": 1, "hit": FULL_HIT, "relationships": [EDGE], "truncated": False}
SNIPPET = {"snippet": {"line": 10, "text": "pub fn open_door() {"}}


def parsed(operation, reply, **options):
    return exchange(ReplyParser(ROOTS, **options), operation, reply).reply


@pytest.mark.parametrize("operation", ["search", "more"])
@pytest.mark.parametrize(
    ("header", "hit", "span", "revision"),
    [
        (PAGE | {"members": ROOTS}, FULL_HIT, (210, 655), REVISION),
        (SINGLE_ROOT_PAGE, COMPACT_HIT, None, None),
        (PAGE, COMPACT_HIT | {"member": "alpha"}, None, None),
        (PAGE | {"scope": "home"}, COMPACT_HIT | SNIPPET | {"differs": True}, None, None),
    ],
    ids=["first generation", "single root", "workspace", "newest"],
)
def test_every_dialect_gives_the_same_page(operation, header, hit, span, revision):
    page = parsed(operation, header | {"hits": [hit], "next": "SET@1", "truncated": True})
    assert page.hits == [Hit(DOOR, "SET:1", (10, 24), span, revision)]
    assert (page.next, page.is_truncated, page.readiness.problem) == ("SET@1", True, None)


@pytest.mark.parametrize(
    "odd",
    [
        None,
        7,
        {"handle": 1, "member": [], "file": 2, "path": {}, "start_line": "one", "end_line": None},
        {"member": "alpha", "file": "file:///corpus/alpha/../outside.txt"},
        {"member": "alpha", "file": "file:///etc/passwd"},
    ],
)
def test_a_hit_that_names_no_file_of_a_corpus_keeps_its_rank(odd):
    page = parsed("search", PAGE | {"hits": [odd, COMPACT_HIT]})
    assert [hit.location for hit in page.hits] == [None, DOOR]


def test_a_show_gives_its_lines_as_bytes():
    escaped = {"line": 11, "start": 231, "end": 236, "encoding": "byte-escaped"}
    rows = [LINE, escaped | {"text": r"caf\xe9\x0a"}, escaped | {"text": "caf\xe9\n"}, None]
    lines = [SourceLine(210, 231, b"pub fn open_door() {\n", 10), (231, 236, b"caf\xe9\n", 11)]
    shown = parsed("show", SHOW | {"lines": rows, "truncated": True, "freshness": "current"})
    assert shown == Excerpt(DOOR, lines, "read:SET:1@231", REVISION, absent_fields=[])


@pytest.mark.parametrize(
    ("changes", "location", "absent"),
    [
        ({"verified": False, "source": "current_file"}, None, []),
        ({"member": "impostor"}, None, []),
        ({"member": "beta"}, None, []),
        ({"repository": "/somewhere/else"}, None, []),
        ({"repository": None}, DOOR, ["repository"]),
    ],
)
def test_a_show_has_a_location_only_if_it_vouches_for_its_file(changes, location, absent):
    shown = parsed("show", SHOW | changes)
    assert (shown.location, shown.absent_fields) == (location, absent)


def test_a_single_roots_show_has_no_workspace_keys():
    reply = {key: value for key, value in SHOW.items() if key not in OWNER}
    parser = ReplyParser({"alpha": "/corpus/alpha"}, must_name_root=True, in_workspace=False)
    assert exchange(parser, "show", reply).reply.location == DOOR


@pytest.mark.parametrize(
    ("changes", "relations"),
    [
        ({}, Relations(DOOR, REVISION, is_whole=True)),
        ({"relationships": []}, Relations(DOOR, REVISION, is_whole=False)),
        ({"truncated": True}, Relations(DOOR, REVISION, is_whole=False)),
        ({"member": "impostor"}, Relations(None, REVISION, is_whole=True)),
        ({"repository": "/somewhere/else"}, Relations(None, REVISION, is_whole=True)),
        ({"hit": None}, Relations(None, None, is_whole=True)),
    ],
)
def test_ctx_gives_its_subject_and_whether_every_edge_came(changes, relations):
    assert parsed("ctx", CONTEXT | changes) == relations


@pytest.mark.parametrize(("operation", "sound"), [("search", {"hits": []}), ("show", SHOW)])
@pytest.mark.parametrize(
    ("reply", "status", "cause"),
    [
        (error("daemon: stale_source"), "error", "exited with 2: daemon: stale_source"),
        (error("expired_result: SET"), "error", "exited with 2: expired_result: SET"),
        (Ended({"error": "budget_too_small"}, 2, b"real text\n"), "error", "with 2: real text"),
        (Ended(b"", 2, b"real text\n"), "invalid_response", "exited with 2: real text"),
        (Ended(b"error: unexpected argument\n", 2), "invalid_response", "2: error: unexpected"),
        (Ended(b'{"hits', -11), "crashed", "was killed by signal 11"),
        (Ended(b'{"hits', None, ending="timeout"), "timeout", "gave no answer in"),
        (Ended(b"x", None, ending="output_limit"), "output_limit", "flooded its output"),
        (Ended(b"", None, ending="not_started"), "error", "could not start: no output"),
        (b"no results today\n", "invalid_response", "gave no usable reply: no results today"),
        (b'{"hits":"\xff\xfe"}\n', "invalid_response", "gave no usable reply"),
        (lambda sound: [sound], "invalid_response", "gave no usable reply"),
        (lambda sound: Ended(sound, 2), "error", "exited with 2"),
    ],
)
def test_a_broken_reply_is_a_failure_with_its_cause(operation, sound, reply, status, cause):
    failure = parsed(operation, reply(sound) if callable(reply) else reply)
    assert (failure.status, failure.readiness.problem) == (status, failure.cause)
    assert failure.cause.startswith(operation)
    assert cause in failure.cause


@pytest.mark.parametrize(
    ("text", "encoding", "line"),
    [
        ("café\r\n", "utf8", b"caf\xc3\xa9\r\n"),
        (r"\x41", "utf8", rb"\x41"),
        (r"\xff\x5c%41 ~\x7f\x0a", "byte-escaped", b"\xff\\%41 ~\x7f\n"),
        (r"\xFF", "byte-escaped", None),
        (r"\x41", "byte-escaped", None),
        (r"\xf", "byte-escaped", None),
        ("\\", "byte-escaped", None),
        ("\n", "byte-escaped", None),
        ("é", "byte-escaped", None),
        ("\ud800", "byte-escaped", None),
        ("\ud800", "utf8", None),
        ("a", "latin1", None),
    ],
)
def test_a_line_is_decoded_only_as_trufflepig_spells_it(text, encoding, line):
    assert decode_line(text, encoding) == line


PIECES = st.sampled_from([b"\\x41", b"%41", b"\\", b"%", b"\xff", b"\xc3\xa9", b"\r\n"])


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(PIECES | st.binary(max_size=3), max_size=6).map(b"".join))
def test_any_line_survives_its_encoding(line):
    assert decode_line(*encode_line(line)) == line
