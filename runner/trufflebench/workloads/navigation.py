"""The oracle-assisted navigation replay: each call is the one that the navigator asks for."""

from collections.abc import Mapping, Sequence

from trufflebench.formats.navigation_manifest import NavigationTask
from trufflebench.grading.navigator import CALL_SECONDS, REPLY_BUDGET, Navigator
from trufflebench.grading.provenance import Provenance
from trufflebench.progress import Step
from trufflebench.subject.running import Subject
from trufflebench.tokens import Tokenizer
from trufflebench.workloads.attempts import attempt_each, why_unready


def run_navigation(
    subject: Subject,
    tasks: Sequence[NavigationTask],
    home: str,
    labelled: Mapping[str, bytes],
    tokenizer: Tokenizer | None,
    step: Step,
) -> None:
    def replay(task: NavigationTask) -> str | None:
        navigator = Navigator(task, Provenance(subject.seen_roots), labelled, tokenizer)
        return navigate(subject, navigator, home)

    with subject.phase("measure"):
        attempt_each(subject, tasks, replay, step)


def navigate(subject: Subject, navigator: Navigator, home: str) -> str | None:
    """Gives the reason if a search was not ready, in which case it stops there."""
    while move := navigator.next_move:
        call = subject.call(move.operation, move.argument, home, REPLY_BUDGET, CALL_SECONDS)
        if move.operation == "search" and (unready := why_unready(subject, navigator.task, call)):
            return unready
        navigator.observe(call)
    return None
