"""The ranked hits that handles and cursors point into, kept in the cache as one file a set."""

import contextlib
import hashlib
import json
import os
import threading
import time
from pathlib import Path
from typing import NamedTuple

from trufflebench.baseline.arguments import ParsedCall
from trufflebench.baseline.errors import CallError
from trufflebench.baseline.source_files import Region
from trufflebench.baseline.workspace import Member, OpenWorkspace

SET_ID = r"(?P<set>[0-9a-f]{32})"
HANDLE = SET_ID + r":(?P<number>[0-9]{1,9})"

_LIFETIME_SECONDS = 600
_MOST_SETS = 50


class StoredHit(NamedTuple):
    member: Member
    generation: int | None  # None for lines that were asked for by path, not found by a search
    region: Region


class ResultSet(NamedTuple):
    query: str
    heading: dict[str, object]  # what every page repeats: scope, coverage and the like
    hits: list[StoredHit]

    def id(self) -> str:
        """A hash, since a random id would vary in tokens, and so in the hits that fit a page."""
        return hashlib.sha256(_serialise(self)).hexdigest()[:32]


def store(call: ParsedCall, results: ResultSet) -> None:
    """Storing a set again renews it."""
    directory = _directory(call)
    directory.mkdir(parents=True, exist_ok=True)
    draft = directory / f"{threading.get_native_id()}.draft"
    draft.write_bytes(_serialise(results))
    now = time.time_ns()
    os.utime(draft, ns=(now, now))  # the kernel's own stamps are too coarse to order sets by
    draft.replace(directory / f"{results.id()}.json")
    _evict_oldest(directory)


def load(call: ParsedCall, set_id: str) -> ResultSet:
    with (
        contextlib.suppress(FileNotFoundError),
        (_directory(call) / f"{set_id}.json").open("rb") as file,
    ):
        if time.time() - os.fstat(file.fileno()).st_mtime <= _LIFETIME_SECONDS:
            return _deserialise(file.read())
    raise CallError("expired_result", "these results are no longer kept; search again")


def load_hit(call: ParsedCall, workspace: OpenWorkspace, set_id: str, number: int) -> StoredHit:
    hits = load(call, set_id).hits
    if not 1 <= number <= len(hits):
        raise CallError("invalid_handle", f"there is no hit {number} in a set of {len(hits)}")
    hit = hits[number - 1]
    if hit.member not in workspace.members:
        text = "the handle is from another root; pass the search's --workspace or --root"
        raise CallError("member_unavailable", text)
    if call.member not in (None, hit.member.name):
        raise CallError("invalid_member", f"the handle belongs to {hit.member.name}")
    return hit


def _directory(call: ParsedCall) -> Path:
    return call.state_directory / "results"


def _serialise(results: ResultSet) -> bytes:
    return json.dumps(results, default=os.fspath).encode()


def _deserialise(stored: bytes) -> ResultSet:
    query, heading, rows = json.loads(stored)
    hits = [
        StoredHit(Member(name, Path(root)), generation, Region(*region))
        for (name, root), generation, region in rows
    ]
    return ResultSet(query, heading, hits)


def _evict_oldest(directory: Path) -> None:
    dated = []
    for file in directory.glob("*.json"):
        with contextlib.suppress(FileNotFoundError):  # another call is evicting too
            dated.append((file.stat().st_mtime_ns, file))
    for _, file in sorted(dated)[:-_MOST_SETS]:
        file.unlink(missing_ok=True)
