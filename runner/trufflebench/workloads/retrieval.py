"""One search for each task, then a `show` of each hit. Labels play no part in the choice."""

from collections.abc import Sequence

from trufflebench.errors import ArmError
from trufflebench.formats.events import AttemptEnd
from trufflebench.formats.manifest import Limits, Task
from trufflebench.formats.replies import Page, read_reply
from trufflebench.progress import Step
from trufflebench.sources.labelled import snapshot_error
from trufflebench.subject.client import PAGE_BUDGET, SHOW_BUDGET
from trufflebench.subject.command_line import HIT_LIMIT
from trufflebench.subject.readiness import page_problem, timed_out_members
from trufflebench.subject.running import Subject

MOST_ATTEMPTS = 3


def run_retrieval(subject: Subject, tasks: Sequence[Task], limits: Limits, step: Step) -> None:
    for number, task in enumerate(tasks, start=1):
        step.detail = f"task {number} of {len(tasks)}"
        _run_task(subject, task, limits)
    detail = "no fallback was graded" if subject.has_answered else "not one gave a page"
    subject.journal.check("searches", subject.has_answered, detail, otherwise=ArmError)


def _run_task(subject: Subject, task: Task, limits: Limits) -> None:
    for attempt in range(1, MOST_ATTEMPTS + 1):
        if attempt > 1:
            subject.warm_up()
        with subject.journal.at(task=task.id, attempt=attempt):
            end = _attempt(subject, task, limits)
            subject.journal.event(end)
        if end.snapshot_error or not end.unready:
            return
    detail = f"task {task.id} was not ready in {MOST_ATTEMPTS} tries: {end.unready}"
    subject.journal.check("searches", False, detail)


def _attempt(subject: Subject, task: Task, limits: Limits) -> AttemptEnd:
    root = subject.setup.roots[task.corpus]
    if stale := snapshot_error(task, root):
        return AttemptEnd(snapshot_error=stale)
    unready = _search_and_show(subject, task, limits)
    return AttemptEnd(snapshot_error=snapshot_error(task, root), unready=unready)


def _search_and_show(subject: Subject, task: Task, limits: Limits) -> str | None:
    """Gives the reason if the search was not ready, in which case nothing is shown."""
    per_call, seconds_left = limits.maximum_output_tokens_per_call, limits.task_timeout_seconds
    search = subject.call(
        "search", task.query, task.corpus, min(PAGE_BUDGET, per_call), seconds_left
    )
    _, page = read_reply(search, Page)
    if page is None:
        return None
    if unready := page_problem(page, task.query, subject.setup.lanes):
        return unready
    for member in timed_out_members(page):
        subject.journal.warn(f"task {task.id} is graded without {member}, whose search timed out")
    seconds_left -= search.seconds
    handles = dict.fromkeys(hit.handle for hit in page.hits[:HIT_LIMIT] if hit and hit.handle)
    for handle in list(handles)[: limits.maximum_tool_calls - 1]:
        if seconds_left <= 0:
            break
        show = subject.call("show", handle, task.corpus, min(SHOW_BUDGET, per_call), seconds_left)
        seconds_left -= show.seconds
    return None
