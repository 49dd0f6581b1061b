"""The oracle-assisted navigation replay: each call is the one that the navigator asks for."""

from collections.abc import Callable

from trufflebench.scoring.replies import Exchange
from trufflebench.subjects.subject import Subject
from trufflebench.workloads.navigation.navigator import CALL_SECONDS, REPLY_BUDGET, Navigator


def navigate(
    subject: Subject, navigator: Navigator, home: str, objection: Callable[[Exchange], str | None]
) -> str | None:
    """Stops at the first search to which there is an objection, and gives that."""
    while move := navigator.next_move:
        exchange = subject.call(move.operation, move.argument, home, REPLY_BUDGET, CALL_SECONDS)
        if move.operation == "search" and (unready := objection(exchange)):
            return unready
        navigator.observe(exchange)
    return None
