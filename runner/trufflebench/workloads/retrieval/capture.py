"""One search for each task, then a `show` of each hit. Labels play no part in the choice."""

from collections.abc import Sequence

from trufflebench.subjects.setup import HIT_LIMIT
from trufflebench.subjects.trufflepig.client import PAGE_BUDGET, SHOW_BUDGET
from trufflebench.subjects.trufflepig.replies import Page, read_reply
from trufflebench.support.progress import Step
from trufflebench.tasks.manifest import Limits, Task
from trufflebench.workloads.attempts import attempt_each, why_unready
from trufflebench.workloads.interface import AnySubject


def run_retrieval(subject: AnySubject, tasks: Sequence[Task], limits: Limits, step: Step) -> None:
    with subject.phase("measure"):
        attempt_each(subject, tasks, lambda task: search_and_show(subject, task, limits), step)


def search_and_show(subject: AnySubject, task: Task, limits: Limits) -> str | None:
    """Gives the reason if the search was not ready, in which case nothing is shown."""
    per_call, seconds_left = limits.maximum_output_tokens_per_call, limits.task_timeout_seconds
    [query] = task.sent_queries
    search = subject.call("search", query, task.corpus, min(PAGE_BUDGET, per_call), seconds_left)
    _, page = read_reply(search, Page)
    if page is None:
        return None
    if unready := why_unready(subject, task, search):
        return unready
    seconds_left -= search.seconds
    handles = dict.fromkeys(hit.handle for hit in page.hits[:HIT_LIMIT] if hit and hit.handle)
    unread = list(handles)[: limits.maximum_tool_calls - 1]
    while unread and seconds_left > 0:
        shows = subject.show_in_turn(unread, task.corpus, min(SHOW_BUDGET, per_call), seconds_left)
        seconds_left -= sum(show.seconds for show in shows)
        del unread[: len(shows)]
    return None
