"""Whether an assisted trial really searched through its arm."""

from collections.abc import Iterable

from trufflebench.record.events import Call, ToolCall
from trufflebench.subjects.setup import Lanes
from trufflebench.subjects.trufflepig.readiness import page_problem, timed_out_members
from trufflebench.subjects.trufflepig.replies import Page, describe_failure, read_reply
from trufflebench.workloads.trials.summary import Uptake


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
