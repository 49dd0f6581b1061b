"""The oracle-assisted navigation replay: each call is the one that the navigator asks for."""

from collections.abc import Callable, Mapping, Sequence

from trufflebench.record.events import Call
from trufflebench.subjects.trufflepig.provenance import Provenance
from trufflebench.support.progress import Step
from trufflebench.support.tokens import Tokenizer
from trufflebench.tasks.navigation_manifest import NavigationTask
from trufflebench.workloads.attempts import attempt_each, why_unready
from trufflebench.workloads.interface import AnySubject
from trufflebench.workloads.navigation.navigator import CALL_SECONDS, REPLY_BUDGET, Navigator


def run_navigation(
    subject: AnySubject,
    tasks: Sequence[NavigationTask],
    home: str,
    labelled: Mapping[str, bytes],
    tokenizer: Tokenizer | None,
    step: Step,
) -> None:
    def replay(task: NavigationTask) -> str | None:
        navigator = Navigator(task, Provenance(subject.seen_roots), labelled, tokenizer)
        return navigate(subject, navigator, home, lambda call: why_unready(subject, task, call))

    with subject.phase("measure"):
        attempt_each(subject, tasks, replay, step)


def navigate(
    subject: AnySubject, navigator: Navigator, home: str, objection: Callable[[Call], str | None]
) -> str | None:
    """Stops at the first search to which there is an objection, and gives that."""
    while move := navigator.next_move:
        call = subject.call(move.operation, move.argument, home, REPLY_BUDGET, CALL_SECONDS)
        if move.operation == "search" and (unready := objection(call)):
            return unready
        navigator.observe(call)
    return None
