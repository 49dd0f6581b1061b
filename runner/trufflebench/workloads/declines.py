"""The tasks whose query a lane declined by a fixed rule. They are graded as they came."""

from collections.abc import Sequence
from typing import TypeVar

from trufflebench.record.events import Call
from trufflebench.record.summary import DeclineRule, NavigationRow, TaskRow
from trufflebench.subjects.setup import Lanes
from trufflebench.subjects.trufflepig.readiness import declined_by
from trufflebench.subjects.trufflepig.replies import Page, read_reply

_Row = TypeVar("_Row", TaskRow, NavigationRow)

_CONSEQUENCES: dict[DeclineRule, str] = {
    "too_long_to_rerank": "were not reranked, as their query has over 4,096 bytes",
    "too_long_to_embed": "had no semantic search, as their query has over 4,096 model tokens",
    "filters_only": "were searched lexically, as their query has only filters",
    "exact_search": "were searched lexically, as their query starts with sym:, re: or refs:",
    "quoted_literal": "had no semantic search, as their query is a quoted literal",
}


def with_declines(row: _Row, calls: Sequence[Call], lanes: Lanes) -> _Row:
    rules: list[DeclineRule] = []
    for call in calls if lanes != Lanes() else ():
        if call.operation == "search" and (page := read_reply(call, Page)[1]):
            rules += declined_by(page, call.argument or "", lanes)
    return row.model_copy(update={"declined_by": list(dict.fromkeys(rules))}) if rules else row


def decline_troubles(rows: Sequence[_Row]) -> dict[str, list[_Row]]:
    return {
        consequence: [row for row in rows if rule in row.declined_by]
        for rule, consequence in _CONSEQUENCES.items()
    }
