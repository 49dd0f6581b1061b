"""Whether an assisted trial really searched through its arm."""

from collections.abc import Iterable

from trufflebench.formats.events import Call, ToolCall
from trufflebench.formats.replies import Page, describe_failure, read_reply
from trufflebench.formats.trial_summary import Uptake
from trufflebench.subject.readiness import page_problem, timed_out_members
from trufflebench.subject.setup import Lanes


def why_not_ready(search: Call, lanes: Lanes) -> str | None:
    _, page = read_reply(search, Page)
    if page is None:
        return describe_failure(search)
    if timed_out_members(page):
        return "the search timed out"
    return page_problem(page, search.argument or "", lanes)


def uptake(calls: Iterable[ToolCall], lanes: Lanes) -> Uptake:
    searches = [it for call in calls for it in call.subject_calls if it.operation == "search"]
    ready = sum(why_not_ready(search, lanes) is None for search in searches)
    return Uptake(searches=len(searches), ready_searches=ready)
