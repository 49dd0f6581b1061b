import json

from trufflebench.record.events import AttemptEnd, Call, Stamp
from trufflebench.record.gpu import GpuSample
from trufflebench.record.journal import Journal, event_lines
from trufflebench.report.html.stored import read_excerpts
from trufflebench.report.html.timeline import lay_out, thin
from trufflebench.scoring.evidence import EvidenceStep
from trufflebench.subjects.trufflepig.parser import ReplyParser


def power(seconds, watts, phase="measure", number=1, **fields):
    stamp = Stamp(monotonic_ns=int(seconds * 1e9), phase=phase, pass_number=number)
    return stamp, GpuSample(card="GPU-0", power_watts=watts, **fields)


def test_thinning_hours_of_samples_keeps_every_spike_dip_and_gap():
    rare = {7: 900, 100_001: 901, 150_003: 1, 200_005: None}
    points = [(at, rare.get(at, 100 + at % 7)) for at in range(6 * 36_000)]
    kept = thin(points, 600)
    assert len(kept) < 1300
    assert {*rare.items(), points[0], points[-1]} <= set(kept)
    assert kept == sorted(kept, key=lambda point: point[0])


def test_a_short_phase_keeps_its_own_peak_beside_a_long_one():
    long = [power(at, 300, "index") for at in range(3000)]
    points = lay_out([*long, power(3000, 5), power(3001, 9), power(3002, 7)]).lines("power_watts")
    assert [watts for _, watts in points["GPU-0"][-5:]] == [None, 5, 9, 7, None]


def test_passes_lie_end_to_end_and_only_an_explained_null_is_a_gap():
    timeline = lay_out(
        [
            power(10, 1),
            power(11, None),
            power(12, None, lost="GPU is lost"),
            power(500, 2, number=3),
            power(501, 0, number=3),
        ]
    )
    assert timeline.lines("power_watts") == {
        "GPU-0": [(0, 1), (2, None), (2, None), (2, 2), (3, 0), (3, None)]
    }
    assert timeline.unknown["power_watts"] == "GPU is lost"


def attempt(rows, *, round=1, unready=None):
    stamp = Stamp(round=round, workload="retrieval", phase="measure", task="t")
    lines = [{"start": a, "end": b, "text": text, "encoding": "utf8"} for a, b, text in rows]
    show = Call(
        operation="show",
        budget=900,
        argv=[],
        ending="exited",
        return_code=0,
        stdout=json.dumps({"lines": lines}).encode(),
        stderr=b"",
        started_ns=0,
        elapsed_ns=0,
        max_rss_bytes=None,
    )
    return [(stamp, show), (stamp, AttemptEnd(unready=unready))]


def test_only_the_graded_attempts_verified_lines_are_quoted(tmp_path):
    step = EvidenceStep(
        call=1,
        member="m",
        path="p",
        spans=[(0, 4), (6, 10)],
        emitted_tokens=1,
        label_overlap_count=1,
        source_evidenced=0,
    )
    graded = [(0, 2, "a"), (2, 4, "b"), (2, 4, "b"), (4, 6, "unverified"), (6, 8, "c")]
    events = [
        *attempt([(0, 2, "unready")], unready="warming up"),
        *attempt([*graded, (8, 10, "true"), (8, 10, "false")]),
        *attempt([(0, 2, "round 2")], round=2),
    ]
    journal = Journal(tmp_path)
    for journal.stamp, event in events:
        journal.event(event)
    steps = {("retrieval", "t"): [step]}
    [(_, [excerpt])] = read_excerpts(event_lines(tmp_path), steps, ReplyParser({}), lambda *_: None)
    assert [line.content for line in excerpt] == [b"a", b"b", b"c"]


def test_lines_without_offsets_are_placed_by_the_stored_file(tmp_path):
    counts = {"emitted_tokens": 1, "label_overlap_count": 1, "source_evidenced": 0}
    steps = {("retrieval", "t"): [EvidenceStep(call=1, member="m", path="p", spans=[], **counts)]}
    (stamp, show), end = attempt([])
    printed = b"p (m) lines 2-3\n2\tb\n3\tfalse\nverified: true\n"
    changes = {"stdout": printed, "argv": ["--format", "lines"]}
    journal = Journal(tmp_path)
    for journal.stamp, event in [(stamp, show.model_copy(update=changes)), end]:
        journal.event(event)
    parser, events = ReplyParser({}), event_lines(tmp_path)
    [(_, [excerpt])] = read_excerpts(events, steps, parser, lambda *_: b"a\nb\nc\n")
    assert excerpt == ((2, 4, b"b\n", 2),)
