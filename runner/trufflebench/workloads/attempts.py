"""Going through tasks so that no fallback is graded, and no answer from a changed file."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from trufflebench.record.events import AttemptEnd, Call
from trufflebench.subjects.trufflepig.readiness import page_problem, timed_out_members
from trufflebench.subjects.trufflepig.replies import Page, read_reply
from trufflebench.support.errors import ArmError
from trufflebench.support.progress import Step
from trufflebench.tasks.any_manifest import AnyTask
from trufflebench.tasks.labelled import snapshot_error
from trufflebench.workloads.interface import AnySubject

MOST_ATTEMPTS = 3

_Task = TypeVar("_Task", bound=AnyTask)
# Makes a task's calls. If a search was not ready it stops there, and gives the reason.
Policy = Callable[[_Task], str | None]


def attempt_each(
    subject: AnySubject, tasks: Sequence[_Task], policy: Policy[_Task], step: Step
) -> None:
    for number, task in enumerate(tasks, start=1):
        step.detail = f"task {number} of {len(tasks)}"
        _run_task(subject, task, policy)
    check_answered(subject)


def check_answered(subject: AnySubject) -> None:
    detail = "no fallback was graded" if subject.has_answered else "not one gave a page"
    subject.journal.check("searches", subject.has_answered, detail, otherwise=ArmError)


def why_unready(subject: AnySubject, task: AnyTask, search: Call) -> str | None:
    """None for a search that failed outright too: that is a miss, and no fallback."""
    _, page = read_reply(search, Page)
    if page is None:
        return None
    if unready := page_problem(page, search.argument or "", subject.setup.lanes):
        return unready
    for member in timed_out_members(page):
        subject.journal.warn(f"task {task.id} is graded without {member}, whose search timed out")
    return None


def _run_task(subject: AnySubject, task: _Task, policy: Policy[_Task]) -> None:
    for attempt in range(1, MOST_ATTEMPTS + 1):
        if attempt > 1:
            subject.warm_up()
        with subject.journal.at(task=task.id, attempt=attempt):
            end = _attempt(subject, task, policy)
            subject.journal.event(end)
        if end.is_final:
            return
    detail = f"task {task.id} was not ready in {MOST_ATTEMPTS} tries: {end.unready}"
    subject.journal.check("searches", False, detail)


def _attempt(subject: AnySubject, task: _Task, policy: Policy[_Task]) -> AttemptEnd:
    if stale := snapshot_error(task, subject.setup.roots):
        return AttemptEnd(snapshot_error=stale)
    unready = policy(task)
    return AttemptEnd(snapshot_error=snapshot_error(task, subject.setup.roots), unready=unready)
