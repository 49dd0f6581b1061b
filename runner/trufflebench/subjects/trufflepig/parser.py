"""From trufflepig's replies to the ones that are graded."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from trufflebench.record.events import Call
from trufflebench.scoring.replies import (
    Excerpt,
    Failure,
    Hit,
    Location,
    Page,
    Relations,
    Reply,
    SourceLine,
)
from trufflebench.subjects.client import describe_failure
from trufflebench.subjects.trufflepig import lines
from trufflebench.subjects.trufflepig.options import Lanes
from trufflebench.subjects.trufflepig.readiness import (
    readiness_of_failure,
    readiness_of_lines,
    readiness_of_page,
)
from trufflebench.subjects.trufflepig.replies import (
    Located,
    RawContext,
    RawHit,
    RawPage,
    RawReply,
    RawShow,
    names_root,
    read_reply,
    reported_status,
)
from trufflebench.subjects.trufflepig.wire import decode_line

SHAPES: dict[str, type[RawReply]] = {
    "search": RawPage,
    "more": RawPage,
    "show": RawShow,
    "ctx": RawContext,
}


@dataclass(frozen=True)
class ReplyParser:
    roots: Mapping[str, str]  # as the subject sees them
    lanes: Lanes = field(default_factory=Lanes)
    must_name_root: bool = False  # otherwise a member's name is enough
    in_workspace: bool = True  # outside one there is one root, and replies do not name it
    allows_other_lanes: bool = False

    def __call__(self, call: Call) -> Reply:
        lanes = Lanes() if call.operation in ("refs", "map") else self.lanes  # they take none
        if call.operation in lines.VERBS and call.return_code == 0 and lines.is_in_lines(call.argv):
            return self._from_lines(call, lanes) or _failure(call, "invalid_response")
        status, raw = read_reply(call, SHAPES.get(call.operation, RawPage))
        if isinstance(raw, RawPage):
            readiness = readiness_of_page(call, raw, lanes, self.allows_other_lanes)
            hits = [self.hit(it, raw) if it else Hit() for it in raw.hits]
            return Page(hits, raw.next, readiness, bool(raw.truncated))
        if isinstance(raw, RawShow):
            return self.excerpt(raw)
        if isinstance(raw, RawContext):
            hit = raw.hit or RawHit()
            is_whole = bool(raw.relationships) and not raw.truncated
            return Relations(self._proven_by_reply(raw, hit), hit.revision, is_whole)
        return _failure(call, reported_status(call, status))

    def _from_lines(self, call: Call, lanes: Lanes) -> Reply | None:
        """This format names no root, so a member's name has to do."""
        if call.operation == "show":
            if (shown := lines.read_show(call.stdout)) is None:
                return None
            location = shown.file.locate(self.roots) if shown.is_verified else None
            return Excerpt(location, (), shown.next, shown.file.revision, numbered=shown.lines)
        if (page := lines.read_page(call.stdout)) is None:
            return None
        hits = [self.hit(it) if it else Hit() for it in page.hits]
        return Page(hits, page.next, readiness_of_lines(call, page, lanes), bool(page.truncated))

    def hit(self, raw: RawHit, page: RawPage | None = None) -> Hit:
        return Hit(
            self._proven_by_page(page, raw)
            if page and self.must_name_root
            else raw.locate(self.roots),
            raw.handle,
            (raw.start_line, raw.end_line) if raw.start_line and raw.end_line else None,
            None if raw.start is None or raw.end is None else (raw.start, raw.end),
            raw.revision,
        )

    def excerpt(self, raw: RawShow) -> Excerpt:
        revision = raw.revision or (raw.content_revision if self.must_name_root else None)
        location = self._proven_by_reply(raw, raw) if raw.verified is True and revision else None
        rows = [
            SourceLine(row.start, row.end, content, row.line)
            for row in raw.lines
            if row and (content := decode_line(row.text, row.encoding)) is not None
        ]
        handle = None if raw.handle is None else str(raw.handle)
        absent = [name for name in ("member", "repository") if getattr(raw, name) is None]
        return Excerpt(location, rows, raw.next, revision, handle, absent)

    def _proven_by_page(self, page: RawPage, hit: RawHit) -> Location | None:
        """The root is named by the page's map of members, by the hit, or by an absolute path."""
        location = self._locate(hit, hit.member or page.member)
        if location is None:
            return None
        claimed = (page.members or {}).get(location.corpus, hit.repository)
        if claimed is None:
            return location if hit.is_absolute or not self.in_workspace else None
        return location if names_root(claimed, self.roots[location.corpus]) else None

    def _proven_by_reply(self, reply: RawShow | RawContext, file: Located) -> Location | None:
        location = self._locate(file, reply.member or file.member)
        may_omit_root = not (self.must_name_root and self.in_workspace)
        if location is None or (reply.repository is None and may_omit_root):
            return location
        return location if names_root(reply.repository, self.roots[location.corpus]) else None

    def _locate(self, file: Located, member: str | None) -> Location | None:
        if not self.in_workspace:
            [member] = self.roots
        location = file.locate(self.roots, member)
        return location if location and member in (None, location.corpus) else None


def _failure(call: Call, status: str) -> Failure:
    cause = describe_failure(call)
    has_no_text = call.operation == "show" and "source_excluded: " in cause
    return Failure(status, cause, readiness_of_failure(call, cause), has_no_text)
