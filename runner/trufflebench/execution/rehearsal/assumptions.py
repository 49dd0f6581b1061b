"""What the workloads assume of any tool's replies, each tried on a live subject."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field

from trufflebench.execution.host_health import Status
from trufflebench.execution.rehearsal.corpus import (
    ABSENT_WORD,
    CALLER,
    COMMON_WORD,
    ELSEWHERE,
    LONG,
    MAIN,
    PLANTED,
    Planted,
)
from trufflebench.execution.rehearsal.observations import Observation, parsed_hits, raw_reply
from trufflebench.scoring.evidence import covers, faithful_lines
from trufflebench.scoring.replies import Excerpt, Exchange, Failure, Hit, Relations
from trufflebench.subjects.subject import HIT_LIMIT, SHOW_BUDGET, Search, Subject
from trufflebench.support.tokens import Tokenizer
from trufflebench.tasks.task import Span

AT_ONCE = "at once"  # named like a verb, among those that a run needs

_AWKWARD_QUERY = '--why isn\'t the "naïve" invoice {kept}?'
_SMALL_BUDGET = 300  # so that the long function may come in parts
_MOST_PARTS = 3
_ANY_TIME = float("inf")  # the arm's own limit for a call still holds


@dataclass
class Assumptions:
    subject: Subject
    verbs: Set[str]  # those that the tool has
    needed: Set[str]  # those that the run uses; a fault in another is only a warning
    clients: int
    crosses_corpora: bool
    tokenizer: Tokenizer | None
    _found: dict[Planted, Hit] = field(default_factory=dict)

    def observe(self) -> Iterator[Observation]:
        yield from self._searches()
        yield from self._other_queries()
        if "show" in self.verbs:
            yield from (self._show(it, hit, SHOW_BUDGET) for it, hit in self._found.items())
            if LONG in self._found:
                yield self._show(LONG, self._found[LONG], _SMALL_BUDGET)
        if "ctx" in self.verbs and CALLER in self._found:
            yield self._context(self._found[CALLER])
        yield from self._pages()
        yield self._together()

    def _searches(self) -> Iterator[Observation]:
        """A miss may be the tool's ranking. If all are missed, its replies are probably misread."""
        asked = [(it, it.corpus) for it in PLANTED]
        for planted, corpus in [*asked, (ELSEWHERE, MAIN)] if self.crosses_corpora else asked:
            search = self._call("search", planted.word, corpus)
            trait = planted.trait if corpus == planted.corpus else "a search across corpora"
            claim = f"{planted.word!r} finds {planted.path}:{planted.line} ({trait})"
            own = _hits_in(planted, search)
            fitting = [it for it in own if _holds_line(it, planted.line)]
            if fitting:
                self._found[planted] = fitting[0]
            if problem := _page_problem(search):
                yield self._seen("search", claim, problem, search)
            elif own and not fitting:  # only a long file has other parts that a tool may prefer
                status: Status = "warning" if planted is LONG else "failure"
                yield self._seen("search", claim, "its hits leave out that line", search, status)
            else:
                missed = None if own else f"the file is not among the first {HIT_LIMIT} hits"
                yield self._seen("search", claim, missed, search, "warning")
        if not self._found:
            yield Observation("search", "failure", "no search found its word, so all would score 0")

    def _other_queries(self) -> Iterator[Observation]:
        search = self._call("search", ABSENT_WORD)
        claim = "a word that no file has gives a page, and no error"
        yield self._seen("search", claim, _page_problem(search), search)
        search = self._call("search", _AWKWARD_QUERY)
        claim = "a query may hold dashes, quotes and braces"
        status: Status = "failure" if search.page else "warning"  # a failed search is an honest 0
        yield self._seen("search", claim, _page_problem(search), search, status)

    def _pages(self) -> Iterator[Observation]:
        search = self._call("search", COMMON_WORD)
        yield self._seen("search", "a word may be in 200 files", _page_problem(search), search)
        if search.page is None:
            return
        if search.call.budget and self.tokenizer:
            budget, tokens = search.call.budget, self.tokenizer.count(search.call.stdout)
            problem = None if tokens is not None and tokens <= budget else f"it has {tokens}"
            claim = f"a page keeps to its {budget} tokens"
            yield self._seen("budget", claim, problem, search, "warning", shows_hits=False)
        if "more" in self.verbs:
            claim = "a page's cursor leads to further hits"
            if search.page.next is None:
                yield self._seen("more", claim, "the page has no cursor", search)
                return
            more = self._call("more", search.page.next)
            is_new = set(parsed_hits(more.page)) - set(parsed_hits(search.page))
            problem = _failure(more) or (None if is_new else "it gave no new hit")
            yield self._seen("more", claim, problem, more)

    def _show(self, planted: Planted, hit: Hit, budget: int) -> Observation:
        """Follows its first continuations, as navigation does."""
        claim = f"the hit in {planted.path} is shown as the file has it, {budget} tokens at a time"
        if hit.handle is None:
            return Observation("show", self._fault("show"), f"{claim}? No: it has no handle")
        spans: list[Span] = []
        argument = hit.handle
        problem: str | None
        for _ in range(_MOST_PARTS):
            show = self._call("show", argument, planted.corpus, budget)
            shown = show.reply
            if not isinstance(shown, Excerpt) or shown.location != planted.location:
                problem = _failure(show) or "the reply does not vouch for that file"
                return self._seen("show", claim, problem, show)
            lines = list(faithful_lines(shown, planted.content))
            if len(lines) < len(shown.lines) + len(shown.numbered):
                return self._seen("show", claim, "a line differs from the file's", show)
            if all(covers(spans, it.start, it.end) for it in lines):
                return self._seen("show", claim, "the reply holds no new line", show)
            spans += [(it.start, it.end) for it in lines]
            if shown.next is None or "more" not in self.verbs:
                break
            argument = shown.next
        start = planted.content.index(planted.word.encode())
        end = max([start + len(planted.word), *(end for _, end in spans)])
        problem = None if covers(spans, start, end) else "the word or a later line is left out"
        return self._seen("show", claim, problem, show)

    def _context(self, hit: Hit) -> Observation:
        ctx = self._call("ctx", hit.handle or "", budget=SHOW_BUDGET)
        is_about_it = isinstance(ctx.reply, Relations) and ctx.reply.location == CALLER.location
        problem = _failure(ctx) or (None if is_about_it else "it is not about that hit")
        return self._seen(
            "ctx", f"it gives the relations of the hit in {CALLER.path}", problem, ctx
        )

    def _together(self) -> Observation:
        asked = PLANTED[: self.clients]
        claim = f"{len(asked)} searches at once are each ready, with their own hits"
        searches = [Search(it.word, it.word, it.corpus) for it in asked]
        made = self.subject.search_together(searches, self.subject.page_budget, _ANY_TIME)
        for planted, search in zip(asked, made, strict=True):
            is_lost = planted in self._found and not _hits_in(planted, search)
            lost = f"{planted.word!r} no longer finds its file" if is_lost else None
            if problem := _page_problem(search) or lost:
                return self._seen(AT_ONCE, claim, problem, search)
        return Observation(AT_ONCE, "ok", claim)

    def _call(self, verb: str, argument: str, corpus: str = MAIN, budget: int = 0) -> Exchange:
        with self.subject.journal.at(task=argument):
            budget = budget or self.subject.page_budget
            return self.subject.call(verb, argument, corpus, budget, _ANY_TIME)

    def _fault(self, check: str) -> Status:
        return "failure" if check in self.needed else "warning"

    def _seen(
        self,
        check: str,
        claim: str,
        problem: str | None,
        exchange: Exchange,
        otherwise: Status | None = None,
        *,
        shows_hits: bool = True,
    ) -> Observation:
        hits = parsed_hits(exchange.page) if shows_hits else []
        if problem is None:
            return Observation(check, "ok", claim, hits=hits)
        status, reply = otherwise or self._fault(check), raw_reply(exchange.call)
        return Observation(check, status, f"{claim}? No: {problem}", hits=hits, reply=reply)


def _failure(exchange: Exchange) -> str | None:
    return exchange.reply.cause if isinstance(exchange.reply, Failure) else None


def _page_problem(search: Exchange) -> str | None:
    hits = search.page.hits if search.page else ()
    strays = "a hit names no file of a corpus" if not all(it.location for it in hits) else None
    return search.readiness.problem or strays


def _hits_in(planted: Planted, search: Exchange) -> Sequence[Hit]:
    hits = search.page.hits[:HIT_LIMIT] if search.page else ()
    return [it for it in hits if it.location == planted.location]


def _holds_line(hit: Hit, line: int) -> bool:
    return hit.lines is None or hit.lines[0] <= line <= hit.lines[1]
