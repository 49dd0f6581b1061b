"""Embedding each member. A preparation that fails exits 0, and so does one that is only slow."""

import time

from trufflebench import progress
from trufflebench.errors import ArmError
from trufflebench.formats.replies import (
    PreparationCounts,
    PreparationStatus,
    Prepared,
    describe_failure,
    read_reply,
)
from trufflebench.subject.client import Client
from trufflebench.subject.proof import find_worker_problem
from trufflebench.subject.setup import Lanes

# The client gave up after its hour, or the daemon went away. The vectors so far are on disk.
_ASK_AGAIN = ("preparation_wait_deadline", "preparation_daemon_stopped")
_FINAL_STATES = ("completed", "failed", "capacity")
_MOST_STALLS = 3


def embed_members(client: Client, arm: str) -> bool:
    """False if the cache already held every vector, so that no model had to be loaded."""
    had_work = False
    for corpus in client.layout.roots:
        with progress.step(f"{arm}: embedding {corpus}") as step:
            before = _true_counts(client, corpus)
            had_work = had_work or before is None or before.cached < before.total
            passed, detail = _embed(client, corpus, before, step)
        # The cause of a broken runtime shows only in the worker's status.
        if not passed and (cause := find_worker_problem(client, Lanes(semantic=True))):
            detail += f"; {cause}"
        client.journal.check(f"embeddings of {corpus}", passed, detail, otherwise=ArmError)
    return had_work


def _embed(
    client: Client, corpus: str, counts: PreparationCounts | None, step: progress.Step
) -> tuple[bool, str]:
    """Asks again for as long as that gains vectors."""
    deadline = time.monotonic() + client.setup.timeouts.index_seconds
    most_cached, stalls = counts.cached if counts else 0, 0
    while (seconds_left := deadline - time.monotonic()) > 0:
        step.detail = f"{_described(counts)} when last asked"
        call = client.control("semantic prepare", corpus, "--wait", timeout=seconds_left)
        if call.ending == "timeout":
            break
        _, reply = read_reply(call, Prepared)
        waited = {row.member: row.status for row in reply.waited}.get(corpus) if reply else None
        if waited is None or (told := waited.status) is None:
            return False, describe_failure(call)
        if waited.state == "completed":
            return not (told.missing or told.failures), f"completed, {_described(told)}"

        counts = _true_counts(client, corpus)
        outcome = f"{waited.state}{f' ({told.error})' if told.error else ''}, {_described(counts)}"
        if waited.state in _FINAL_STATES and told.error not in _ASK_AGAIN:
            return False, outcome
        cached = counts.cached if counts else 0
        stalls, most_cached = 0 if cached > most_cached else stalls + 1, max(cached, most_cached)
        if stalls == _MOST_STALLS:
            return False, f"{outcome}, and {_MOST_STALLS} tries in a row added none"
    counts = _true_counts(client, corpus)
    return False, f"not done in time (raise timeouts.index_seconds), {_described(counts)}"


def _true_counts(client: Client, corpus: str) -> PreparationCounts | None:
    """Those in the reply to an unfinished wait are zeros, or cover only a part of the corpus."""
    _, status = read_reply(client.control("semantic status", corpus), PreparationStatus)
    return next((it for it in status.members if it.member == corpus), None) if status else None


def _described(counts: PreparationCounts | None) -> str:
    if counts is None:
        return "its counts unknown"
    return (
        f"{counts.cached} of {counts.total} regions embedded, "
        f"missing: {counts.missing}, failures: {counts.failures}"
    )
