import json

import pytest

from trufflebench.record.events import Call, Caution
from trufflebench.record.journal import EVENTS_FILE, Journal, event_lines, read_events
from trufflebench.support.errors import InputError

DECOY = '{"type": "call", "phase": "measure"}'
CALL = Call(
    **dict.fromkeys(("return_code", "started_ns", "elapsed_ns", "max_rss_bytes", "budget"), 0),
    argv=[DECOY],
    ending="exited",
    stdout=DECOY.encode(),
    stderr=b"",
    operation="search",
)


@pytest.fixture
def events(tmp_path):
    journal = Journal(tmp_path)
    journal.event(CALL)
    with journal.at(phase="warmup", task=DECOY):
        journal.event(Caution(message=DECOY))
    with journal.at(phase="measure"):
        journal.event(CALL)
    return tmp_path / EVENTS_FILE


@pytest.mark.parametrize("style", [{}, {"sort_keys": True}, {"separators": (",", ":")}])
def test_a_lines_kind_is_known_however_it_is_spelt_and_whatever_it_quotes(events, style):
    lines = [json.dumps(json.loads(it), **style) + "\n" for it in events.read_text().splitlines()]
    events.write_text("".join(lines))
    kinds = [line.kind() for line in event_lines(events.parent)]
    assert kinds == [("call", None), ("warning", "warmup"), ("call", "measure")]
    assert [it for _, it in read_events(events.parent, Caution)] == [Caution(message=DECOY)]


def test_a_damaged_call_is_named_by_whoever_reads_it(events):
    events.write_text(events.read_text().replace('"exited"', '"lost"'))
    assert len(list(read_events(events.parent, Caution))) == 1
    with pytest.raises(InputError, match=r"line 1 is damaged \(ending"):
        list(read_events(events.parent, Call))
