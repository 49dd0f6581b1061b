"""Attempts each task, again after a fallback or a pause, and notes labelled files that change."""

from collections.abc import Callable, Mapping, Sequence

from trufflebench.record.events import AttemptEnd
from trufflebench.scoring.replies import Exchange
from trufflebench.subjects.subject import Subject
from trufflebench.support.progress import Step
from trufflebench.tasks.labelled import LabelledFiles, snapshot_error
from trufflebench.tasks.task import Task

MOST_ATTEMPTS = 3

# Makes a task's calls, given its labelled files by SHA-256. If a search was not ready, it stops
# there and gives the reason.
Policy = Callable[[Task, Mapping[str, bytes]], str | None]


def attempt_each(subject: Subject, tasks: Sequence[Task], policy: Policy, step: Step) -> None:
    for number, task in enumerate(tasks, start=1):
        step.detail = f"task {number} of {len(tasks)}"
        _run_task(subject, task, policy)
    subject.check_answered()


def why_unready(subject: Subject, task: Task, search: Exchange) -> str | None:
    """Why the task must be tried again. A search that failed outright is a miss, and gives None.

    If the run goes on with a void arm, its tasks get no more tries and this gives None too.
    """
    journal = subject.journal
    if fallback := search.readiness.fallback:
        is_last_try = journal.is_void or journal.stamp.attempt == MOST_ATTEMPTS
        if not (journal.keeps_going and is_last_try) or search.call.paused_ns:
            return fallback
        if not journal.is_void:
            journal.void_for_last_search("searches", _never_ready(task, fallback))
    for corpus in search.readiness.timed_out_corpora:
        subject.journal.warn(f"task {task.id} is graded without {corpus}, whose search timed out")
    return None


def _run_task(subject: Subject, task: Task, policy: Policy) -> None:
    for attempt in range(1, MOST_ATTEMPTS + 1):
        if attempt > 1:
            subject.warm_up()
        with subject.journal.at(task=task.id, attempt=attempt):
            end = _unpaused_attempt(subject, task, policy)
        if end.is_final:
            return
    subject.journal.check("searches", False, _never_ready(task, end.unready))


def _never_ready(task: Task, fallback: str | None) -> str:
    return f"task {task.id} was not ready in {MOST_ATTEMPTS} tries: {fallback}"


def _unpaused_attempt(subject: Subject, task: Task, policy: Policy) -> AttemptEnd:
    """A pause is the host's doing, so it uses up none of the subject's attempts."""
    pauses = 0
    while True:
        end = _attempt(subject, task, policy)
        subject.journal.event(end)
        if end.is_final or not end.paused:
            return end
        pauses += 1
        subject.note_pause(f"task {task.id}", pauses)


def _attempt(subject: Subject, task: Task, policy: Policy) -> AttemptEnd:
    labelled = LabelledFiles([task], subject.roots)
    if stale := labelled.stale.get(task.id):
        return AttemptEnd(snapshot_error=stale)
    paused_before = subject.paused_calls
    unready = policy(task, labelled.by_sha256)
    paused = subject.paused_calls > paused_before
    return AttemptEnd(
        snapshot_error=snapshot_error(task, subject.roots),
        unready="the job was paused" if paused else unready,
        paused=paused,
    )
