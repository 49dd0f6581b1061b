"""`index` and `status`."""

import contextlib
import fcntl
import hashlib
import json
import os
import sqlite3
from pathlib import Path

from trufflebench.baseline.arguments import ParsedCall, has_lanes
from trufflebench.baseline.client import Reply
from trufflebench.baseline.index import SCHEMA, index_file, open_index, require_root
from trufflebench.baseline.rankers import RANKERS, Ranker
from trufflebench.baseline.regions import split_into_regions
from trufflebench.baseline.replies import Body, whole_reply
from trufflebench.baseline.source_files import Region, name_only_region, read_text_file
from trufflebench.baseline.workspace import Member, OpenWorkspace
from trufflebench.sources.walk import indexable_files
from trufflebench.subjects.trufflepig.files import INDEXED
from trufflebench.support.tokens import TOKENIZER

_COUNTERS = ("total_files", "indexed_files", "excluded_files", "walk_failures", "indexed_bytes")


def index(call: ParsedCall, workspace: OpenWorkspace) -> Reply:
    member = workspace.member_or_home(call.member)
    require_root(member)
    published = index_file(call.state_directory, member)
    published.parent.mkdir(parents=True, exist_ok=True)
    draft = published.with_suffix(".draft")
    with published.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        draft.unlink(missing_ok=True)  # left by a run that failed
        with contextlib.closing(sqlite3.connect(draft)) as database, database:
            database.executescript(f"PRAGMA journal_mode = OFF; BEGIN; {SCHEMA}")
            fingerprint, coverage = _add_files(database, RANKERS[call.ranker], member.root)
            row = (_generation_for(call, member, fingerprint), fingerprint, json.dumps(coverage))
            database.execute("INSERT INTO summary VALUES (?, ?, ?)", row)
        draft.replace(published)
    return whole_reply({**_summary(call, member), **workspace.origin(member)}, call.budget)


def status(call: ParsedCall, workspace: OpenWorkspace) -> Reply:
    member = workspace.member_or_home(call.member)
    require_root(member)
    abilities = {"semantic_feature": has_lanes(call.ranker), "tokenizer": TOKENIZER}
    body = {**_summary(call, member), **abilities, **workspace.origin(member)}
    return whole_reply(body, call.budget)


def _summary(call: ParsedCall, member: Member) -> Body:
    if not index_file(call.state_directory, member).exists():
        return {"generation": 0, "coverage": dict.fromkeys(_COUNTERS, 0)}
    with open_index(call.state_directory, member) as published:
        return {"generation": published.generation, "coverage": published.coverage}


def _generation_for(call: ParsedCall, member: Member, fingerprint: str) -> int:
    """Indexing the same files again keeps the generation, and with it every set's id."""
    if not index_file(call.state_directory, member).exists():
        return 1
    with open_index(call.state_directory, member) as previous:
        return previous.generation + (0 if previous.fingerprint == fingerprint else 1)


def _add_files(
    database: sqlite3.Connection, ranker: Ranker, root: Path
) -> tuple[str, dict[str, int]]:
    """Returns a fingerprint of what was added, and the coverage."""
    ranker.begin_index(database)
    fingerprint = hashlib.sha256()
    coverage = dict.fromkeys(_COUNTERS, 0)
    for path in sorted(indexable_files(root, INDEXED), key=os.fsencode):
        coverage["total_files"] += 1
        try:
            source = read_text_file(root, path)
        except OSError:
            coverage["walk_failures"] += 1
            continue
        if source is None:
            coverage["excluded_files"] += 1
            content, regions = b"", [name_only_region(path)]
        else:
            coverage["indexed_files"] += 1
            coverage["indexed_bytes"] += len(source.content)
            content, regions = source.content, split_into_regions(source)
        fingerprint.update(os.fsencode(f"{path}\0{regions[0].revision}\0"))
        for region in regions:
            text = content[region.start : region.end].decode(errors="replace")
            ranker.add(database, _insert(database, region), region, text)
    return fingerprint.hexdigest(), coverage


def _insert(database: sqlite3.Connection, region: Region) -> int:
    row = (os.fsencode(region.path), *region[1:])
    region_id = database.execute("INSERT INTO regions VALUES (?, ?, ?, ?, ?, ?, ?)", row).lastrowid
    assert region_id is not None
    return region_id
