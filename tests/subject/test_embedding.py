"""Embedding a member, from replies written out here. Every failed preparation exits 0."""

import queue
from types import SimpleNamespace

import pytest

from tests.replies import error
from tests.subject.scripted import READY_WORKER, ScriptedSubject
from trufflebench.subjects.trufflepig import embedding
from trufflebench.subjects.trufflepig.replies import PreparationCounts
from trufflebench.support import progress
from trufflebench.support.errors import ArmError, VoidArmError

TOTAL = 133
DEADLINE, STOPPED = "preparation_wait_deadline", "preparation_daemon_stopped"
WORKER_TIMEOUT = "preparation_worker_timeout: retry window exhausted"
LOCKED = error("database is locked")


def counts(state, cached, failures=0, total=TOTAL, error=None):
    numbers = {"cursor": cached, "total": total, "cached": cached, "failures": failures}
    missing = total - cached - failures
    return {"generation": 1, "state": state, **numbers, "missing": missing, "error": error}


def status(cached, failures=0):
    row = counts("running", cached, failures) | {"member": "alpha"}
    return {"workspace": "bench", "command": "status", "members": [row]}


def wait(state, cached=0, **changes):
    """The reply to `semantic prepare --wait`, which says `scheduled` however the wait ended."""
    scheduled = {"member": "alpha", "status": "scheduled", "captured_generation": 1}
    ending = {"captured_generation": 1, "state": state, "status": counts(state, cached, **changes)}
    waited = [{"member": "alpha", "status": ending}]
    return {"workspace": "bench", "command": "prepare", "members": [scheduled], "waited": waited}


def gave_up(reason):
    """Its counts are all 0, whatever was embedded."""
    return wait("failed", total=0, error=reason)


def subject_with(directory, waits, statuses, worker=READY_WORKER, **timeouts):
    replies = {"semantic prepare": waits, "semantic status": [status(0), *statuses]}
    return ScriptedSubject(directory, replies | {"semantic worker status": [worker]}, **timeouts)


def failure_of(subject):
    with pytest.raises(ArmError) as raised:
        subject.embed()
    assert raised.type is ArmError
    return subject.checks["embeddings of alpha"]


@pytest.mark.parametrize(
    ("unfinished", "statuses"),
    [
        ([], []),
        (
            [
                *map(gave_up, (DEADLINE, STOPPED, DEADLINE)),
                wait("superseded", 80),
                gave_up(DEADLINE),
            ],
            [status(cached) for cached in (40, 80, 80, 80, 120)],
        ),
        ([gave_up(DEADLINE)] * 4, [LOCKED]),
    ],
    ids=["at once", "two stalls between gains", "no status"],
)
def test_a_wait_that_gave_up_is_made_again(tmp_path, clock, unfinished, statuses):
    subject = subject_with(tmp_path, [*unfinished, wait("completed", TOTAL)], statuses)
    subject.embed()
    said = "completed, 133 of 133 regions embedded, missing: 0, failures: 0"
    assert subject.checks["embeddings of alpha"] == said
    assert subject.calls["semantic prepare"] == len(unfinished) + 1


@pytest.mark.parametrize(
    ("reply", "true_status", "said"),
    [
        (
            wait("failed", 131, failures=2, error="one or more content units failed inference"),
            status(131, failures=2),
            "failed (one or more content units failed inference), "
            "131 of 133 regions embedded, missing: 0, failures: 2",
        ),
        (
            wait("failed", 7, total=7, error=WORKER_TIMEOUT),
            status(7),
            f"failed ({WORKER_TIMEOUT}), 7 of 133 regions embedded, missing: 126, failures: 0",
        ),
        (
            wait("capacity", 100),
            status(100),
            "capacity, 100 of 133 regions embedded, missing: 33, failures: 0",
        ),
        (
            wait("completed", 132),
            status(132),
            "completed, 132 of 133 regions embedded, missing: 1, failures: 0",
        ),
        (
            gave_up(STOPPED),
            status(5),
            "failed (preparation_daemon_stopped), 5 of 133 regions embedded, missing: 128, "
            "failures: 0, and 3 tries in a row added none",
        ),
        (
            gave_up(STOPPED),
            LOCKED,
            "failed (preparation_daemon_stopped), its counts unknown (semantic status exited "
            "with 2: database is locked), and 3 tries in a row showed no gain",
        ),
        (error("index_warming"), status(0), "semantic prepare exited with 2: index_warming"),
    ],
)
def test_a_preparation_that_cannot_finish_fails_with_its_true_counts(
    tmp_path, reply, true_status, said
):
    assert failure_of(subject_with(tmp_path, [reply], [true_status])) == said


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"handshake_match": False}, "the worker's handshake_match is False, not True"),
        ({"state": "Loading", "error": "bad checksum"}, "the worker reports: bad checksum"),
        ({"state": "NotRunning"}, "the worker's state is NotRunning"),
    ],
)
def test_a_broken_worker_is_named_as_the_cause(tmp_path, changes, cause):
    waits = [wait("failed", error=WORKER_TIMEOUT)]
    subject = subject_with(tmp_path, waits, [], READY_WORKER | changes)
    assert failure_of(subject).endswith(f"; {cause}")


def test_vectors_from_another_provider_void_the_arm(tmp_path):
    worker = READY_WORKER | {"provider": "cpu"}
    subject = subject_with(tmp_path, [wait("completed", TOTAL)], [], worker)
    with pytest.raises(VoidArmError, match="after embedding: the worker's provider is cpu"):
        subject.embed()


@pytest.fixture
def clock(monkeypatch):
    """Time passes only in the pauses between waits, which this lists."""
    pauses = []
    fake = SimpleNamespace(monotonic=lambda: round(sum(pauses), 6), sleep=pauses.append)
    monkeypatch.setattr(embedding, "time", fake)
    return pauses


def test_waits_that_end_at_once_are_spaced_out_until_the_time_is_up(tmp_path, clock):
    subject = subject_with(tmp_path, [gave_up(DEADLINE)], [LOCKED], index_seconds=3)
    said = failure_of(subject)
    assert said.startswith("not done in time (raise timeouts.index_seconds), its counts unknown")
    # The interval doubles from 0.05 s, and each wait takes up 0.1 s of it.
    assert clock == pytest.approx([0, 0, 0.1, 0.3, 0.7, 1.5, 0.4])
    assert subject.calls["semantic prepare"] == len(clock)


def test_a_paused_job_does_not_use_up_the_time_for_embedding(tmp_path, clock, monkeypatch):
    waits = [gave_up(STOPPED), wait("completed", TOTAL)]
    subject = subject_with(tmp_path, waits, [status(40)], index_seconds=3)
    run = subject.run

    def run_with_a_pause(commands, *arguments, **options):
        [ran] = run(commands, *arguments, **options)
        if "prepare" not in commands[0]:
            return [ran]
        clock.append(60)
        return [ran.model_copy(update={"paused_ns": 60 * 10**9})]

    monkeypatch.setattr(subject, "run", run_with_a_pause)
    subject.embed()
    assert subject.checks["embeddings of alpha"].startswith("completed, 133 of 133")


def test_progress_moves_during_one_wait(tmp_path, monkeypatch):
    lines = queue.SimpleQueue()
    monkeypatch.setattr(progress, "HEARTBEAT_SECONDS", 0.01)
    monkeypatch.setattr(progress.log, "info", lambda _, line: lines.put(line))
    (tmp_path / "index").write_bytes(bytes(1 << 20))
    counts = PreparationCounts(total=1500, cached=100, missing=1400, failures=0)
    with progress.step("embedding") as step:
        step.detail = embedding.progress_since(counts, tmp_path)
        (tmp_path / "member").mkdir()
        (tmp_path / "member/vectors").write_bytes(bytes(2 << 20))
        said = (lines.get(timeout=10) for _ in range(1000))
        assert any(it.endswith("2.0 MiB stored so far for 1,400 regions to do") for it in said)
