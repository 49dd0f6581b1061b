"""The oracle-assisted policy: what to call next, given the replies so far and the labels.

It is pure, so the workload that follows it and the grader that reads its calls back cannot differ.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from trufflebench.record.events import Call
from trufflebench.record.summary import EvidenceStep, StopReason, Usage
from trufflebench.scoring.evidence import Evidence, location_of, overlaps
from trufflebench.scoring.usage import total, usage_of
from trufflebench.subjects.trufflepig.provenance import Provenance, span_of_hit
from trufflebench.subjects.trufflepig.replies import (
    Context,
    Hit,
    Location,
    Page,
    Reply,
    Shown,
    own_status,
    read_reply,
)
from trufflebench.support.tokens import Tokenizer
from trufflebench.tasks.navigation_manifest import NavigationLabel, NavigationTask

REPLY_BUDGET = 600
MOST_PAGES = 3
MOST_CALLS = 8
CALL_SECONDS = 30

_SHAPES: dict[str, type[Reply]] = {"search": Page, "more": Page, "show": Shown, "ctx": Context}


def reported_status(call: Call, status: str) -> str:
    """A reply's own word for its failure is kept, but never outranks a timeout or a crash."""
    return (status == "error" and own_status(call)) or status


class Move(NamedTuple):
    operation: str
    argument: str


@dataclass(frozen=True)
class Lead:
    """A hit that matches a label."""

    hit: Hit
    handle: str
    rank: int
    location: Location
    labels: list[NavigationLabel]


@dataclass
class Turn:
    """A call, and what the policy made of it."""

    call: Call
    status: str
    usage: Usage  # of stdout alone, which is what the budget covers
    reply: Reply | None  # None unless it was accepted
    lead: Lead | None = None  # what a `show` or `ctx` was about
    ranks: list[int] = field(default_factory=list)  # of a page's hits
    found: list[Location | None] = field(default_factory=list)  # likewise


class Navigator:
    def __init__(
        self,
        task: NavigationTask,
        provenance: Provenance,
        by_sha256: Mapping[str, bytes],
        tokenizer: Tokenizer | None,
    ) -> None:
        self.task, self._provenance, self._tokenizer = task, provenance, tokenizer
        self.evidence = Evidence(task, provenance.roots, by_sha256)
        self.evidence_steps: list[EvidenceStep] = []
        self.turns: list[Turn] = []
        self.discovered: set[NavigationLabel] = set()
        self.context_satisfied = not task.requires_ctx
        query, *self._followups = task.sent_queries
        self.next_move: Move | None = Move("search", query)
        self.stop_reason: StopReason | None = None

        self._pages = self._rank = 0
        self._cursor: str | None = None
        self._queue: list[Lead] = []
        self._selected: Lead | None = None
        self._continuation: str | None = None
        self._made: set[Move] = set()

    @property
    def usage(self) -> Usage:
        return total([turn.usage for turn in self.turns])

    def observe(self, call: Call) -> None:
        """Take in the call that was made for `next_move`, and choose the one after it."""
        assert self.next_move
        self._made.add(self.next_move)
        turn = self._accept(call)
        self.turns.append(turn)
        if call.operation in ("search", "more"):
            self._read_page(turn)
        elif call.operation == "show":
            self._read_source(turn)
        else:
            self._read_context(turn)

        self.next_move = None
        if self.context_satisfied and not self.evidence.missed():
            self.stop_reason = "complete_evidence"
        elif (move := self._choose()) is None:
            self.stop_reason = "page_limit" if self._cursor or self._followups else "exhausted"
        elif len(self.turns) == MOST_CALLS:
            self.stop_reason = "call_limit"
        else:
            self.next_move = move

    def _accept(self, call: Call) -> Turn:
        usage = usage_of(call.model_copy(update={"stderr": b""}), self._tokenizer)
        usage = usage.model_copy(update={"stderr_bytes": len(call.stderr)})
        if usage.emitted_tokens_lower_bound > REPLY_BUDGET:
            return Turn(call, "budget_exceeded", usage, None)
        status, reply = read_reply(call, _SHAPES[call.operation])
        return Turn(call, reported_status(call, status), usage, reply)

    def _read_page(self, turn: Turn) -> None:
        self._pages += 1
        if turn.call.operation == "search":
            self._rank = 0
        self._cursor = None
        if not isinstance(page := turn.reply, Page):
            return
        self._cursor = page.next
        for hit in page.hits:
            self._rank += 1
            location = self._provenance.of_hit(hit, page) if hit else None
            turn.ranks.append(self._rank)
            turn.found.append(location)
            if hit and location and (labels := self._labels_matching(hit, location)):
                self.discovered.update(labels)
                if hit.handle:
                    self._queue.append(Lead(hit, hit.handle, self._rank, location, labels))

    def _labels_matching(self, hit: Hit, location: Location) -> list[NavigationLabel]:
        labels = [it for it in self.task.labels if location_of(self.task, it) == location]
        # A workspace manifest matches a compact hit by its file; a single root's, by its lines.
        if not labels or (hit.start is None and self.task.tree is None):
            return labels
        span = span_of_hit(hit, self.evidence.sources[location])
        return [label for label in labels if span and overlaps(span, label)]

    def _read_source(self, turn: Turn) -> None:
        lead = turn.lead = self._selected
        assert lead
        self._continuation = None
        if not isinstance(shown := turn.reply, Shown):
            return
        shown = shown.model_copy(update={"revision": shown.revision or shown.content_revision})
        if (
            self._provenance.of_reply(shown, shown) != lead.location
            or shown.handle not in (None, lead.handle)
            or lead.hit.revision not in (None, shown.revision)
        ):
            return
        shown = shown.model_copy(update={"member": lead.location.member})
        if spans := self.evidence.add_show(shown):
            self._continuation = shown.next
            step = self.evidence.step(shown, spans, len(self.turns), self.usage.emitted_tokens)
            self.evidence_steps.append(step)

    def _read_context(self, turn: Turn) -> None:
        lead = turn.lead = self._selected
        assert lead
        # A compact hit has no revision, so the first verified `show` fixes it.
        revision = lead.hit.revision or self.evidence.revisions.get(lead.location)
        if isinstance(context := turn.reply, Context) and context.hit and revision:
            self.context_satisfied = (
                self._provenance.of_reply(context, context.hit) == lead.location
                and context.hit.revision == revision
                and bool(context.relationships)
                and not context.truncated
            )

    def _choose(self) -> Move | None:
        if lead := self._selected:
            if not self.context_satisfied and (move := self._unmade("ctx", lead.handle)):
                return move
            if self._is_wanted(lead) and (move := self._unmade("show", self._continuation)):
                return move
        for lead in self._queue:
            if self._is_wanted(lead) and (move := self._unmade("show", lead.handle)):
                self._selected = lead
                return move
        if self._cursor and self._pages + len(self._followups) < MOST_PAGES:
            return Move("more", self._cursor)
        if self._followups and self._pages < MOST_PAGES:
            self._selected = None
            return Move("search", self._followups.pop(0))
        return None

    def _unmade(self, operation: str, argument: str | None) -> Move | None:
        move = Move(operation, argument) if argument else None
        return None if move in self._made else move

    def _is_wanted(self, lead: Lead) -> bool:
        return not all(map(self.evidence.is_covered, lead.labels))
