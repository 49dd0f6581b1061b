"""The subject's replies, in every generation's shape.

A subject may print anything, so a field of the wrong type reads as absent rather than failing.
"""

from collections.abc import Mapping
from typing import Any, Literal, TypeVar

from pydantic import ValidationError, field_validator

from trufflebench.record.events import Call
from trufflebench.scoring.replies import Location
from trufflebench.subjects.trufflepig.wire import decode_path
from trufflebench.support.documents import json_object
from trufflebench.support.fields import Maybe, OpenTable

CallStatus = Literal["ok", "error", "crashed", "timeout", "output_limit", "invalid_response"]

_Reply = TypeVar("_Reply", bound="RawReply")


class Located(OpenTable):
    """A hit or a `show`: something that names a file."""

    member: Maybe[str] = None
    path: Maybe[str] = None
    file: Maybe[str] = None
    uri: Maybe[str] = None
    revision: Maybe[str] = None

    @field_validator("path", "file", "uri", mode="before")
    @classmethod
    def _unwrap(cls, value: Any) -> Any:
        return (value.get("uri") or value.get("path")) if isinstance(value, dict) else value

    @property
    def is_absolute(self) -> bool:
        return (self._decoded() or b"").startswith(b"/")

    def _decoded(self) -> bytes | None:
        return decode_path(self.path or self.file or self.uri or "")

    def locate(self, roots: Mapping[str, str], member: str | None = None) -> Location | None:
        """The corpus file that this names, or None if its path lies outside every root."""
        path, member = self._decoded(), member or self.member
        if path is None:
            return None
        member = member if member in roots else None
        if path.startswith(b"/"):
            for candidate in [member] if member else roots:
                prefix = roots[candidate].encode(errors="surrogateescape") + b"/"
                if path.startswith(prefix):
                    member, path = candidate, path.removeprefix(prefix)
                    break
        parts = [part for part in path.split(b"/") if part != b"."]
        if member is None or not parts or b"" in parts or b".." in parts:
            return None
        return Location(member, b"/".join(parts))


class RawReply(OpenTable):
    pass


class RawHit(Located):
    handle: Maybe[str] = None
    repository: Any = None  # not Maybe: a malformed root must not pass as an absent one
    start: Maybe[int] = None
    end: Maybe[int] = None
    start_line: Maybe[int] = None
    end_line: Maybe[int] = None


class LaneStatus(OpenTable):
    semantic_status: Maybe[str] = None
    # Not Maybe: these count against a page, so a malformed one must not pass as absent.
    semantic_reason: Any = None
    semantic_pending: Any = None
    semantic_failures: Any = None
    semantic_regions: Maybe[int] = None
    semantic_total_regions: Maybe[int] = None
    current_source_semantic: Any = None
    rerank_status: Maybe[str] = None
    rerank_reason: Maybe[str] = None


class Coverage(OpenTable):
    member: Maybe[str] = None
    state: Maybe[str] = None
    retained: Maybe[int] = None
    issues: Maybe[LaneStatus] = None


class RawPage(RawReply):
    hits: list[Maybe[RawHit]]  # an entry that is no hit still takes up its rank
    next: Maybe[str] = None
    truncated: Maybe[bool] = None
    coverage: Maybe[list[Coverage]] = None
    member: Maybe[str] = None
    members: Maybe[dict[str, Any]] = None  # older builds' map of each member to its root

    @field_validator("coverage", mode="before")
    @classmethod
    def _single_root_is_one_row(cls, value: Any) -> Any:
        return [{"state": "searched", "issues": value}] if isinstance(value, dict) else value


class RawLine(OpenTable):
    line: Maybe[int] = None
    start: int
    end: int
    text: str
    encoding: str


class RawShow(RawReply, Located):
    verified: Maybe[bool] = None
    repository: Any = None
    handle: Any = None
    content_revision: Maybe[str] = None
    next: Maybe[str] = None
    lines: list[Maybe[RawLine]]


class RawContext(RawReply):
    member: Maybe[str] = None
    repository: Any = None
    hit: Maybe[RawHit] = None
    relationships: Maybe[list[Any]] = None
    truncated: Any = None


class IndexCoverage(OpenTable):
    indexed_files: Maybe[int] = None
    walk_failures: Maybe[int] = None


class IndexStatus(RawReply):
    generation: int
    coverage: Maybe[IndexCoverage] = None


class PreparationCounts(OpenTable):
    member: Maybe[str] = None
    total: int
    cached: int
    missing: int
    failures: int
    error: Maybe[str] = None


class PreparationStatus(RawReply):
    members: list[PreparationCounts]


class Preparation(OpenTable):
    state: str
    status: Maybe[PreparationCounts] = None


class MemberPreparation(OpenTable):
    member: str
    status: Preparation


class Prepared(RawReply):
    status: Maybe[str] = None  # "scheduled", even if the preparation failed
    waited: list[MemberPreparation]


class SemanticCheck(RawReply):
    status: str
    provider: Maybe[str] = None


class WorkerStatus(RawReply):
    state: str
    provider: Maybe[str] = None
    gpu_uuid: Maybe[str] = None
    handshake_match: Maybe[bool] = None
    error: Maybe[str] = None
    rerank_loaded: Maybe[bool] = None
    rerank_gpu_uuid: Maybe[str] = None
    rerank_error: Maybe[str] = None


def read_reply(call: Call, shape: type[_Reply]) -> tuple[CallStatus, _Reply | None]:
    """The call's status, with its reply only if it was whole, successful and of this shape."""
    if call.ending in ("timeout", "output_limit"):
        return call.ending, None
    if call.return_code is None:
        return "error", None
    if call.return_code < 0:
        return "crashed", None
    body = json_object(call.stdout)
    if body is None:
        return "invalid_response", None
    if call.return_code != 0 or _reports_failure(body, shape):
        return "error", None
    try:
        return "ok", shape.model_validate(body)
    except ValidationError:
        return "invalid_response", None


def reported_status(call: Call, status: CallStatus) -> str:
    """The `status` that a failed reply gives, unless the call timed out or crashed."""
    own = (json_object(call.stdout) or {}).get("status") if status == "error" else None
    return own if own and isinstance(own, str) and own not in ("ok", "success") else status


def names_root(repository: object, root: str) -> bool:
    """Whether a reply's `repository` is exactly this root."""
    expected = root.encode(errors="surrogateescape")
    return isinstance(repository, str) and decode_path(repository) == expected


def _reports_failure(body: dict[str, Any], shape: type[RawReply]) -> bool:
    """Whether `error` or `status` shows a failure. A key that `shape` declares is ignored."""
    said = {
        it: body[it] for it in ("error", "status") if it in body and it not in shape.model_fields
    }
    return bool(said.get("error")) or said.get("status") not in (None, "ok", "success")
