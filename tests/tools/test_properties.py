"""Whatever a tool prints, and whatever a query holds."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tools.test_output import JSON, reply
from trufflebench.scoring.replies import Failure
from trufflebench.subjects.command.placeholders import fill

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
names = st.text(st.characters(codec="utf-8", exclude_characters="/:\n\r\0"), min_size=1).filter(
    lambda it: it.strip(".").strip()
)
hits = st.lists(st.tuples(names, st.integers(1, 10**9)), max_size=4)


@seeded
@given(hits, st.text(st.characters(codec="utf-8", exclude_characters="\n")))
def test_printed_hits_come_back_in_either_format(printed, text):
    as_lines = "".join(f"{path}:{line}:{text}\n" for path, line in printed)
    as_json = json.dumps({"results": [{"file": path, "line": line} for path, line in printed]})
    for output, stdout in (("lines", as_lines), (JSON, as_json)):
        found = reply(output, stdout.encode()).hits
        assert [(it.location.path.decode(), it.lines[0]) for it in found] == printed


@seeded
@given(st.lists(st.sampled_from([b"/", b"..", b".", b":", b"1", b"-", b"\n", b"\xff", b"/x:y/c"])))
def test_no_output_gives_a_hit_outside_the_corpus(pieces):
    found = reply("lines", b"".join(pieces))
    for hit in () if isinstance(found, Failure) else found.hits:
        assert not {b"", b".", b".."} & set(hit.location.path.split(b"/"))


@seeded
@given(st.text("{}$queryx"))
def test_a_query_arrives_as_it_is(query):
    assert fill("-e{query}", {"query": query}) == f"-e{query}"
