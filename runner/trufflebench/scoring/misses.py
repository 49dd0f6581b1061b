"""Why a label was not shown whole, judged from one search and the shows of its hits."""

from collections.abc import Sequence
from typing import Literal

from trufflebench.scoring.evidence import Evidence, span_of_hit
from trufflebench.scoring.replies import Excerpt, Exchange, Hit, Reply, location_of
from trufflebench.tasks.task import Label, Span

MissKind = Literal[
    "not_indexed", "below_page", "cut_by_budget", "wrong_lines", "call_failed", "not_read"
]

MISS_WORDS: dict[MissKind, str] = {
    "not_indexed": "not indexed",
    "below_page": "ranked below the page",
    "cut_by_budget": "cut by the budget",
    "wrong_lines": "right file, wrong lines",
    "call_failed": "a call failed",
}
UNKNOWN = "unknown"  # where a run does not record enough to tell


def miss_in_words(kind: str) -> str:
    if kind == "not_read":  # which is no fault of the tool's, so no table counts it
        return "on the page, but no hit was read"
    return next((words for it, words in MISS_WORDS.items() if it == kind), "not shown whole")


def kind_of_miss(
    label: Label,
    hits: Sequence[Hit] | None,
    shows: Sequence[Exchange],
    evidence: Evidence,
    is_indexed: bool | None,
) -> MissKind | None:
    """`hits` is None for a failed search. Gives None if it takes the index to tell, unrecorded."""
    if hits is None:
        return "call_failed"
    location = location_of(label)
    own = [hit for hit in hits if hit.location == location]
    if not own:
        return None if is_indexed is None else "below_page" if is_indexed else "not_indexed"
    replies = {show.call.argument: show.reply for show in shows}
    unshown = evidence.unshown(label)
    kinds = {_kind_for(hit, replies.get(hit.handle), unshown, evidence) for hit in own}
    # The hit that came nearest decides.
    nearest: tuple[MissKind, ...] = ("cut_by_budget", "call_failed")
    return next((kind for kind in nearest if kind in kinds), "wrong_lines")


def _kind_for(hit: Hit, shown: Reply | None, unshown: list[Span], evidence: Evidence) -> MissKind:
    assert hit.location
    span = span_of_hit(hit, evidence.sources[hit.location])
    if span and not any(span[0] < end and start < span[1] for start, end in unshown):
        return "wrong_lines"
    if shown is None:  # the task's calls or time ran out, unless there was no handle to ask by
        return "cut_by_budget" if hit.handle else "call_failed"
    if not isinstance(shown, Excerpt):
        return "call_failed"
    if (shown.lines or shown.numbered) and not evidence.verified(shown):
        return "call_failed"
    return "cut_by_budget" if span and shown.next else "wrong_lines"
