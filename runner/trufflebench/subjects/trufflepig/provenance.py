"""Whether a reply is about the corpus that was configured, and where in it."""

import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass

from trufflebench.scoring.evidence import Span
from trufflebench.subjects.trufflepig.replies import (
    Context,
    Hit,
    Located,
    Location,
    Page,
    Shown,
    names_root,
)


@dataclass(frozen=True)
class Provenance:
    roots: Mapping[str, str]  # as the subject sees them
    in_workspace: bool = True  # outside one there is one root, and replies do not name it

    def of_hit(self, hit: Hit, page: Page) -> Location | None:
        """The root is shown by the page's map of members, by the hit, or by an absolute path."""
        location = self._locate(hit, hit.member or page.member)
        if location is None:
            return None
        claimed = (page.members or {}).get(location.member, hit.repository)
        if claimed is None:
            return location if hit.is_absolute or not self.in_workspace else None
        return location if names_root(claimed, self.roots[location.member]) else None

    def of_reply(self, reply: Shown | Context, subject: Located) -> Location | None:
        """`subject` is the part of the reply that names the file."""
        location = self._locate(subject, reply.member or subject.member)
        if location is None or (reply.repository is None and not self.in_workspace):
            return location
        return location if names_root(reply.repository, self.roots[location.member]) else None

    def _locate(self, located: Located, member: str | None) -> Location | None:
        if not self.in_workspace:
            [member] = self.roots
        location = located.model_copy(update={"member": member}).locate(self.roots)
        return location if location and member in (None, location.member) else None


def span_of_hit(hit: Hit, source: bytes) -> Span | None:
    """Its bytes, or else those of its lines. As in trufflepig, only LF ends a line."""
    if hit.start is not None and hit.end is not None:
        return hit.start, hit.end
    lengths = (len(line) for line in re.findall(rb"[^\n]*\n|[^\n]+", source))
    starts = [0, *itertools.accumulate(lengths)]
    if hit.start_line and hit.end_line and 1 <= hit.start_line <= hit.end_line < len(starts):
        return starts[hit.start_line - 1], starts[hit.end_line]
    return None
