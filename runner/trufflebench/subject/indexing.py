"""Indexing and embedding each member, where failure can exit 0 and pass for an honest miss."""

from collections.abc import Mapping

from trufflebench import progress
from trufflebench.errors import ArmError
from trufflebench.formats.replies import (
    IndexStatus,
    Prepared,
    WorkerStatus,
    describe_failure,
    read_reply,
)
from trufflebench.sources.fingerprints import Fingerprint
from trufflebench.subject.client import Client


def index_members(client: Client, arm: str) -> None:
    for corpus in client.layout.roots:  # one `index` call covers one member
        with progress.step(f"{arm}: indexing {corpus}"):
            call = client.control("index", corpus, "--no-daemon", slow=True)
        if call.return_code != 0:
            advice = " (raise timeouts.index_seconds)" if call.ending == "timeout" else ""
            raise ArmError(f"{corpus}: {describe_failure(call)}{advice}")


def check_published(client: Client, fingerprints: Mapping[str, Fingerprint]) -> None:
    for corpus, fingerprint in fingerprints.items():
        name = f"index of {corpus}"
        call = client.control("status", corpus, "--no-daemon")
        _, status = read_reply(call, IndexStatus)
        if status is None:
            client.journal.check(name, False, describe_failure(call), otherwise=ArmError)
            continue
        indexed = (status.coverage and status.coverage.indexed_files) or 0
        published = status.generation > 0 and (indexed > 0 or fingerprint.text_files == 0)
        counts = f"{indexed} of {fingerprint.text_files} text files"
        detail = f"{'' if published else 'not published: '}generation {status.generation}, {counts}"
        client.journal.check(name, published, detail, otherwise=ArmError)
        if indexed < fingerprint.text_files / 2:
            client.journal.warn(f"the {name} holds only {counts}")


def embed_members(client: Client, arm: str) -> None:
    for corpus in client.layout.roots:
        with progress.step(f"{arm}: embedding {corpus}"):
            passed, detail = _embed(client, corpus)
        if not passed:  # the cause of a broken runtime shows only here
            _, worker = read_reply(client.control("semantic worker status", corpus), WorkerStatus)
            detail += f"; the worker reports: {worker.error}" if worker and worker.error else ""
        client.journal.check(f"embeddings of {corpus}", passed, detail, otherwise=ArmError)


def _embed(client: Client, corpus: str) -> tuple[bool, str]:
    call = client.control("semantic prepare", corpus, "--wait", slow=True)
    _, reply = read_reply(call, Prepared)
    waited = {row.member: row.status for row in reply.waited} if reply else {}
    if corpus not in waited:
        return False, describe_failure(call)
    state, counts = waited[corpus].state, waited[corpus].status
    if counts is None:
        return False, f"{state}, with no counts"
    detail = f"{state}, {counts.missing} of {counts.total} regions missing"
    detail += f" ({counts.error})" if counts.error else ""
    return state == "completed" and counts.missing == 0, detail
