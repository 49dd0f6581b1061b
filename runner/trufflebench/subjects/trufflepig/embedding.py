"""Embedding each member. `semantic prepare` exits 0 even if it fails or is unfinished."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from trufflebench.subjects.client import describe_failure
from trufflebench.subjects.trufflepig.control import Control
from trufflebench.subjects.trufflepig.options import Lanes
from trufflebench.subjects.trufflepig.replies import (
    PreparationCounts,
    PreparationStatus,
    Prepared,
    read_reply,
)
from trufflebench.support import progress
from trufflebench.support.errors import ArmError
from trufflebench.support.sizes import mebibytes

# The client gave up after its hour, or the daemon went away. The vectors so far are on disk.
_STILL_AT_WORK = "preparation_wait_deadline"
_ASK_AGAIN = (_STILL_AT_WORK, "preparation_daemon_stopped")
_FINAL_STATES = ("completed", "failed", "capacity")
_MOST_STALLS = 3
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.05, 60.0

_Counts = PreparationCounts | str  # a string says why they are unknown


def embed_members(control: Control) -> bool:
    """False if the cache already held every vector, so that no model had to be loaded."""
    had_work = False
    for corpus in control.layout.roots:
        with progress.step(f"{control.client.journal.name}: embedding {corpus}") as step:
            before = _true_counts(control, corpus)
            had_work = had_work or isinstance(before, str) or before.cached < before.total
            passed, detail = _embed(control, corpus, before, step)
        # The cause of a broken runtime shows only in the worker's status.
        if not passed and (cause := control.worker_problem(Lanes(semantic=True))):
            detail += f"; {cause}"
        control.client.journal.check(f"embeddings of {corpus}", passed, detail, otherwise=ArmError)
    return had_work


def _embed(control: Control, corpus: str, counts: _Counts, step: progress.Step) -> tuple[bool, str]:
    """Repeats `semantic prepare` until it ends, or until it stops adding vectors."""
    deadline = time.monotonic() + control.setup.timeouts.index_seconds
    most_cached, stalls, pause = _cached(counts), 0, _FIRST_PAUSE_SECONDS
    while (seconds_left := deadline - time.monotonic()) > 0:
        step.detail = progress_since(counts, control.layout.cache_on_host)
        call = control.ask("semantic prepare", corpus, "--wait", timeout=seconds_left)
        if call.ending == "timeout":
            break
        deadline += call.paused_ns / 1e9  # a pause is the host's doing, so no timeout counts it
        _, reply = read_reply(call, Prepared)
        waited = {row.member: row.status for row in reply.waited}.get(corpus) if reply else None
        if waited is None or (told := waited.status) is None:
            return False, describe_failure(call)
        if waited.state == "completed":
            return not (told.missing or told.failures), f"completed, {_described(told)}"

        counts = _true_counts(control, corpus)
        outcome = f"{waited.state}{f' ({told.error})' if told.error else ''}, {_described(counts)}"
        if waited.state in _FINAL_STATES and told.error not in _ASK_AGAIN:
            return False, outcome
        if isinstance(counts, str) and told.error == _STILL_AT_WORK:
            # Without counts no stall can be seen, so pause in case every wait ends at once.
            time.sleep(max(0, min(pause - call.seconds, deadline - time.monotonic())))
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
            continue
        cached = _cached(counts)
        stalls, most_cached = 0 if cached > most_cached else stalls + 1, max(cached, most_cached)
        if stalls == _MOST_STALLS:
            seen = "showed no gain" if isinstance(counts, str) else "added none"
            return False, f"{outcome}, and {_MOST_STALLS} tries in a row {seen}"
    counts = _true_counts(control, corpus)
    return False, f"not done in time (raise timeouts.index_seconds), {_described(counts)}"


def progress_since(counts: _Counts, cache: Path) -> Callable[[], str]:
    """Reports the cache's growth, since polling trufflepig would add to the measured cost."""
    before = _size_of(cache)
    left = "" if isinstance(counts, str) else f" for {counts.total - counts.cached:,} regions to do"
    return lambda: f"{mebibytes(max(0, _size_of(cache) - before), 1)} stored so far{left}"


def _size_of(cache: Path) -> int:
    size = 0
    for folder, _, names in os.walk(cache):
        for name in names:
            with suppress(OSError):  # files come and go
                size += Path(folder, name).lstat().st_size
    return size


def _true_counts(control: Control, corpus: str) -> _Counts:
    """From `semantic status`, since an unfinished wait's own counts are zero or partial."""
    call = control.ask("semantic status", corpus)
    _, status = read_reply(call, PreparationStatus)
    members = status.members if status else []
    return next((it for it in members if it.member == corpus), None) or describe_failure(call)


def _cached(counts: _Counts) -> int:
    return 0 if isinstance(counts, str) else counts.cached


def _described(counts: _Counts) -> str:
    if isinstance(counts, str):
        return f"its counts unknown ({counts})"
    return (
        f"{counts.cached} of {counts.total} regions embedded, "
        f"missing: {counts.missing}, failures: {counts.failures}"
    )
