"""Seals: the count and hash of the lines that each pass added to an arm's two journals.

Every line belongs to one seal, so any loss is noticed. Only lines after the last seal have none,
and those are what a killed run left.
"""

import hashlib
import json
import os
from pathlib import Path
from typing import Any, BinaryIO, Literal, NamedTuple

from pydantic import Field

from trufflebench.record import format_1
from trufflebench.record.events import Record, Stamp
from trufflebench.record.journal import (
    EVENTS_FILE,
    SAMPLES_FILE,
    append_line,
    drop_torn_line,
    lines_of,
)
from trufflebench.record.run import Hardware, RunRecord
from trufflebench.support.errors import InputError

SEALS_FILE = "seals.jsonl"
JOURNALS = (EVENTS_FILE, SAMPLES_FILE)
LOSS_ADVICE = "Restore it from a copy of the run, or start a new run."

_CHUNK_BYTES = 1 << 20


class SealedLines(Record):
    count: int = Field(ge=0)
    size_bytes: int = Field(ge=0)
    sha256: str


class Seal(Record):
    # `notes` are the controller's own lines between two passes.
    kind: Literal["opened", "notes", "finished", "cut_short", "resumed"]
    number: int  # its place in the file, from 1
    lines: dict[str, SealedLines]  # by journal
    record_sha256: str | None = None  # of what `run.json` says is to be graded; only when opened
    pass_number: int | None = Field(default=None, alias="pass")
    round: int | None = None
    workload: str | None = None
    snapshot: str | None = None  # its name, if the round took the snapshots one at a time
    part: str | None = None  # which of a round's passes it is, or what it indexed
    host: str | None = None
    hardware: Hardware | None = None  # only on a cluster
    seed: int | None = None
    snapshots: dict[str, str] = {}  # by corpus; one that is mounted in place has its fingerprint


class _Sealed(NamedTuple):
    """How far an arm's seals reach."""

    seals: int
    sizes: dict[str, int]  # by journal


# For each file of seals, its version and what it last sealed. Without this cache, each pass
# would read the seals of all earlier passes.
_last_written: dict[Path, tuple[object, _Sealed]] = {}


def open_seals(arm_directory: Path, run: RunRecord) -> None:
    """For an arm that has not begun."""
    (arm_directory / SEALS_FILE).write_bytes(b"")
    seal(arm_directory, "opened", record_sha256=_digest_of(run))


def seal(arm_directory: Path, kind: str, **about: Any) -> None:
    """Seals the lines that have been added since the last seal. Empty notes need none."""
    path = arm_directory / SEALS_FILE
    drop_torn_line(path)
    earlier, lines = _sealed(arm_directory), {}
    for name in JOURNALS:
        with (arm_directory / name).open("a+b") as file:
            start = file.seek(earlier.sizes[name])
            lines[name] = _next_lines(file, os.fstat(file.fileno()).st_size - start)
            if lines[name].size_bytes:
                os.fsync(file.fileno())  # or a power cut could keep the seal and lose its lines
    if kind != "notes" or any(it.count for it in lines.values()):
        made = Seal.model_validate(
            {"kind": kind, "number": earlier.seals + 1, "lines": lines, **about}
        )
        append_line(path, made.model_dump(exclude_defaults=True))
        with path.open("ab") as file:
            os.fsync(file.fileno())
        sizes = {name: earlier.sizes[name] + it.size_bytes for name, it in lines.items()}
        _last_written[path] = _version_of(path), _Sealed(made.number, sizes)


def seal_leftovers(arm_directory: Path) -> None:
    """Seals what has no seal yet. Lines of a pass are sealed as one that was cut short."""
    number = 0
    for name in JOURNALS:
        stamps, end = _unsealed_in(arm_directory, name)
        number = max([number, *(it.pass_number or 0 for it in stamps)])
        os.truncate(arm_directory / name, end)
    seal(arm_directory, "cut_short" if number else "notes", pass_number=number or None)


def read_seals(arm_directory: Path) -> list[Seal]:
    """None for an arm of format 1."""
    path = arm_directory / SEALS_FILE
    return [line.parsed(Seal) for line in lines_of(path)] if path.exists() else []


def check_seals(arm_directory: Path, run: RunRecord, at_least: int = 1) -> None:
    """Raises InputError if anything that was sealed is missing or changed."""
    if run.format == 1:
        return
    path, seals = arm_directory / SEALS_FILE, read_seals(arm_directory)
    is_in_order = all(
        it.number == n and set(it.lines) == set(JOURNALS) for n, it in enumerate(seals, start=1)
    )
    if not is_in_order or len(seals) < max(1, at_least):
        raise InputError(f"{path}: is missing, or has lost lines. {LOSS_ADVICE}")
    if seals[0].record_sha256 != _digest_of(run):
        raise InputError(
            f"{arm_directory.with_name('run.json')}: its arms, tasks, workloads or rounds are not "
            f"those that were run. {LOSS_ADVICE}"
        )
    for name in JOURNALS:
        _check_journal(arm_directory / name, seals)
    # A killed run leaves at most one pass without a seal.
    if len({it.pass_number for it in _unsealed(arm_directory)} - {None}) > 1:
        raise InputError(f"{path}: has lost lines. {LOSS_ADVICE}")


def is_cut_short(arm_directory: Path) -> bool:
    """Whether the arm's last pass did not finish, and no resumed run has set it aside."""
    kinds = [it.kind for it in read_seals(arm_directory) if it.kind != "notes"]
    return bool(kinds) and (kinds[-1] == "cut_short" or any(_unsealed(arm_directory)))


def dropped_passes(arm_directory: Path) -> set[int]:
    """The numbers of those that count in no figure, because their work was done again."""
    seals = read_seals(arm_directory)
    if not seals:
        return format_1.redone_passes(arm_directory)
    dropped, cut_short = set(), set()
    tries: dict[object, set[int | None]] = {}
    for it in seals:
        earlier = tries.setdefault((it.round, it.workload, it.snapshot, it.part), set())
        if it.kind == "cut_short":
            cut_short.add(it.pass_number)
            earlier.add(it.pass_number)
        elif it.kind == "resumed":
            dropped |= cut_short
        elif it.kind == "finished":
            dropped |= earlier
            earlier.add(it.pass_number)
    return {number for number in dropped if number}


def _check_journal(path: Path, seals: list[Seal]) -> None:
    first_line = 1
    try:
        with path.open("rb") as file:
            for it in seals:
                sealed = it.lines[path.name]
                if _next_lines(file, sealed.size_bytes) != sealed:
                    what = f"pass {it.pass_number}" if it.pass_number else "the controller"
                    raise InputError(
                        f"{path}: the {sealed.count:,} lines that {what} wrote from line "
                        f"{first_line:,} on are not all there, or have changed. {LOSS_ADVICE}"
                    )
                first_line += sealed.count
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). {LOSS_ADVICE}") from error


def _sealed(arm_directory: Path) -> _Sealed:
    path = arm_directory / SEALS_FILE
    if path in _last_written and _last_written[path][0] == _version_of(path):
        return _last_written[path][1]
    seals = read_seals(arm_directory)
    sizes = {name: sum(it.lines[name].size_bytes for it in seals) for name in JOURNALS}
    return _Sealed(len(seals), sizes)


def _version_of(path: Path) -> object:
    seen = path.stat() if path.exists() else None
    return seen and (seen.st_ino, seen.st_size, seen.st_ctime_ns)


def _unsealed(arm_directory: Path) -> list[Stamp]:
    return [it for name in JOURNALS for it in _unsealed_in(arm_directory, name)[0]]


def _unsealed_in(arm_directory: Path, name: str) -> tuple[list[Stamp], int]:
    """The lines after the last seal, and where they end. A kill or a power cut may leave junk."""
    path, stamps = arm_directory / name, []
    end = _sealed(arm_directory).sizes[name]
    for line in lines_of(path, end):
        try:
            stamps.append(line.parsed(Stamp))
        except InputError:
            break
        end += len(line.text)
    return stamps, min(end, path.stat().st_size)


def _next_lines(file: BinaryIO, size_bytes: int) -> SealedLines:
    digest, count, read = hashlib.sha256(), 0, 0
    while read < size_bytes and (chunk := file.read(min(_CHUNK_BYTES, size_bytes - read))):
        digest.update(chunk)
        count, read = count + chunk.count(b"\n"), read + len(chunk)
    return SealedLines(count=count, size_bytes=read, sha256=digest.hexdigest())


def _digest_of(run: RunRecord) -> str:
    graded = (run.manifest_sha256, run.task_ids, list(run.stale_tasks), run.workloads, run.rounds)
    return hashlib.sha256(json.dumps([*graded, list(run.arms)]).encode()).hexdigest()
