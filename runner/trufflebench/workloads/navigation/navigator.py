"""The oracle-assisted policy: what to call next, given the replies so far and the labels.

It is pure, so the workload that follows it and the grader that reads its calls back cannot differ.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from trufflebench.record.events import Call
from trufflebench.scoring.evidence import Evidence, EvidenceStep, span_of_hit
from trufflebench.scoring.replies import (
    Excerpt,
    Exchange,
    Failure,
    Hit,
    Location,
    Page,
    Relations,
    Reply,
    location_of,
)
from trufflebench.scoring.usage import Usage, total, usage_of
from trufflebench.support.tokens import Tokenizer
from trufflebench.tasks.task import Label, Task
from trufflebench.workloads.navigation.summary import StopReason

REPLY_BUDGET = 600
MOST_PAGES = 3
MOST_CALLS = 8
CALL_SECONDS = 30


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
    labels: list[Label]


@dataclass
class NavigationStep:
    """A call, and what the policy made of it."""

    exchange: Exchange
    status: str
    usage: Usage  # of stdout alone, which is what the budget covers
    reply: Reply | None  # None unless it was accepted
    lead: Lead | None = None  # what a `show` or `ctx` was about
    ranks: list[int] = field(default_factory=list)  # of a page's hits
    found: list[Location | None] = field(default_factory=list)  # likewise

    @property
    def call(self) -> Call:
        return self.exchange.call


class Navigator:
    def __init__(
        self,
        task: Task,
        queries: Sequence[str],
        by_sha256: Mapping[str, bytes],
        tokenizer: Tokenizer | None,
    ) -> None:
        self.task, self._tokenizer = task, tokenizer
        self.evidence = Evidence(task, by_sha256)
        self.evidence_steps: list[EvidenceStep] = []
        self.turns: list[NavigationStep] = []
        self.discovered: set[Label] = set()
        self.context_satisfied = not task.requires_ctx
        query, *self._followups = queries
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

    def observe(self, exchange: Exchange) -> None:
        """Take in the call that was made for `next_move`, and choose the one after it."""
        assert self.next_move
        self._made.add(self.next_move)
        call, turn = exchange.call, self._accept(exchange)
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

    def _accept(self, exchange: Exchange) -> NavigationStep:
        call, reply = exchange.call, exchange.reply
        usage = usage_of(call.model_copy(update={"stderr": b""}), self._tokenizer)
        usage = usage.model_copy(update={"stderr_bytes": len(call.stderr)})
        if usage.emitted_tokens_lower_bound > REPLY_BUDGET:
            return NavigationStep(exchange, "budget_exceeded", usage, None)
        if isinstance(reply, Failure):
            return NavigationStep(exchange, reply.status, usage, None)
        return NavigationStep(exchange, "ok", usage, reply)

    def _read_page(self, turn: NavigationStep) -> None:
        self._pages += 1
        if turn.call.operation == "search":
            self._rank = 0
        self._cursor = None
        if not isinstance(page := turn.reply, Page):
            return
        self._cursor = page.next
        for hit in page.hits:
            self._rank += 1
            location = hit.location
            turn.ranks.append(self._rank)
            turn.found.append(location)
            if location and (labels := self._labels_matching(hit, location)):
                self.discovered.update(labels)
                if hit.handle:
                    self._queue.append(Lead(hit, hit.handle, self._rank, location, labels))

    def _labels_matching(self, hit: Hit, location: Location) -> list[Label]:
        labels = [it for it in self.task.labels if location_of(it) == location]
        # A workspace manifest matches a compact hit by its file; a single root's, by its lines.
        if not labels or (hit.span is None and self.task.allows_new_files):
            return labels
        span = span_of_hit(hit, self.evidence.sources[location])
        return [label for label in labels if span and label.overlaps(span)]

    def _read_source(self, turn: NavigationStep) -> None:
        lead = turn.lead = self._selected
        assert lead
        self._continuation = None
        if not isinstance(shown := turn.reply, Excerpt) or (
            shown.location != lead.location
            or shown.handle not in (None, lead.handle)
            or lead.hit.revision not in (None, shown.revision)
        ):
            return
        if spans := self.evidence.add_excerpt(shown):
            self._continuation = shown.next
            step = self.evidence.step(shown, spans, len(self.turns), self.usage.emitted_tokens)
            self.evidence_steps.append(step)

    def _read_context(self, turn: NavigationStep) -> None:
        lead = turn.lead = self._selected
        assert lead
        # A compact hit has no revision, so the first verified `show` fixes it.
        revision = lead.hit.revision or self.evidence.revisions.get(lead.location)
        is_known = revision or lead.location in self.evidence.revisions  # a format may name none
        if isinstance(relations := turn.reply, Relations) and is_known:
            is_about_it = relations.location == lead.location and revision in (
                None,
                relations.revision,
            )
            self.context_satisfied = is_about_it and relations.is_whole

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
