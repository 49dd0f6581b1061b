"""Indexing and embedding each member, where failure can exit 0 and pass for an honest miss."""

import math
import time
from collections.abc import Mapping

from trufflebench import progress
from trufflebench.errors import ArmError
from trufflebench.formats.replies import (
    IndexCoverage,
    IndexStatus,
    Prepared,
    WorkerStatus,
    describe_failure,
    read_reply,
)
from trufflebench.sources.fingerprints import Fingerprint
from trufflebench.subject.client import Client

_PLAUSIBLE_SHARE = 0.9  # builds differ a little in what they take for text
_MOST_STALLS = 2


def index_members(client: Client, arm: str) -> None:
    for corpus in client.layout.roots:  # one `index` call covers one member
        with progress.step(f"{arm}: indexing {corpus}"):
            call = client.control(
                "index", corpus, "--no-daemon", timeout=client.setup.timeouts.index_seconds
            )
        if call.return_code != 0:
            advice = " (raise timeouts.index_seconds)" if call.ending == "timeout" else ""
            raise ArmError(f"{corpus}: {describe_failure(call)}{advice}")


def check_published(client: Client, fingerprints: Mapping[str, Fingerprint], *options: str) -> None:
    for corpus, fingerprint in fingerprints.items():
        name = f"index of {corpus}"
        call = client.control("status", corpus, *options)
        _, status = read_reply(call, IndexStatus)
        if status is None:
            client.journal.check(name, False, describe_failure(call), otherwise=ArmError)
            continue
        coverage = status.coverage or IndexCoverage()
        indexed = coverage.indexed_files or 0
        published = status.generation > 0 and (indexed > 0 or fingerprint.text_files == 0)
        counts = f"{indexed} of {fingerprint.text_files} text files"
        detail = f"{'' if published else 'not published: '}generation {status.generation}, {counts}"
        client.journal.check(name, published, detail, otherwise=ArmError)
        if indexed < _PLAUSIBLE_SHARE * fingerprint.text_files:
            client.journal.warn(f"the {name} holds only {counts}")
        if coverage.walk_failures:
            client.journal.warn(f"the {name} lacks {coverage.walk_failures} unreadable paths")


def embed_members(client: Client, arm: str) -> None:
    for corpus in client.layout.roots:
        with progress.step(f"{arm}: embedding {corpus}") as step:
            passed, detail = _embed(client, corpus, step)
        if not passed:  # the cause of a broken runtime shows only here
            _, worker = read_reply(client.control("semantic worker status", corpus), WorkerStatus)
            detail += f"; the worker reports: {worker.error}" if worker and worker.error else ""
        client.journal.check(f"embeddings of {corpus}", passed, detail, otherwise=ArmError)


def _embed(client: Client, corpus: str, step: progress.Step) -> tuple[bool, str]:
    """Asks again while it gains: `--wait` gives up after an hour, and a rescan supersedes it."""
    deadline = time.monotonic() + client.setup.timeouts.index_seconds
    fewest_missing, stalls = math.inf, 0
    while (seconds_left := deadline - time.monotonic()) > 0:
        call = client.control("semantic prepare", corpus, "--wait", timeout=seconds_left)
        if call.ending == "timeout":
            break
        _, reply = read_reply(call, Prepared)
        waited = {row.member: row.status for row in reply.waited}.get(corpus) if reply else None
        if waited is None or (counts := waited.status) is None:
            return False, describe_failure(call)
        step.detail = f"{waited.state}, {counts.missing} of {counts.total} regions missing"
        step.detail += f" ({counts.error})" if counts.error else ""
        stalls = stalls + 1 if counts.missing >= fewest_missing else 0
        fewest_missing = min(fewest_missing, counts.missing)
        if waited.state in ("completed", "failed", "capacity") or stalls == _MOST_STALLS:
            return waited.state == "completed" and counts.missing == 0, step.detail
    return False, "not done in time (raise timeouts.index_seconds)"
