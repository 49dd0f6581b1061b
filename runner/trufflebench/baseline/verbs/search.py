"""`search` and `more`: choosing members, merging their hits and printing a page."""

import itertools
import os
import re
from typing import NamedTuple

from trufflebench.baseline import lines, result_sets
from trufflebench.baseline.arguments import ParsedCall
from trufflebench.baseline.client import Reply
from trufflebench.baseline.errors import CallError, describe
from trufflebench.baseline.index import open_index
from trufflebench.baseline.rankers import RANKERS
from trufflebench.baseline.replies import Body, longest_reply
from trufflebench.baseline.result_sets import SET_ID, ResultSet, StoredHit
from trufflebench.baseline.workspace import Member, OpenWorkspace
from trufflebench.subjects.trufflepig.wire import encode_uri
from trufflebench.support.tokens import TOKENIZER

_MOST_HITS_PER_MEMBER = 100
_SELECTOR = re.compile(r"(?<!\S)(?:in:\S+|ws:home|ws:all)(?!\S)")
_CURSOR = re.compile(SET_ID + r"@(?P<offset>[0-9]{1,9})")


class _Findings(NamedTuple):
    """What one member gave."""

    hits: list[StoredHit]
    truncated: bool
    generation: int
    coverage: dict[str, int]
    lane_fields: dict[str, str]  # how --sem and --rerank fared


def search(call: ParsedCall, workspace: OpenWorkspace) -> Reply:
    if workspace.name is None:
        found = _search_member(call, workspace.members[0], call.argument)
        heading = {
            "generation": found.generation,
            "truncated": found.truncated,
            "coverage": {**found.coverage, **found.lane_fields},
        }
        results = ResultSet(call.argument, heading, found.hits)
    else:
        results = _search_workspace(call, workspace)
    result_sets.store(call, results)
    return _page(call, results, offset=0)


def more(call: ParsedCall, workspace: OpenWorkspace) -> Reply:
    cursor = _CURSOR.fullmatch(call.argument)
    if cursor is None:
        raise CallError("invalid_cursor", "pass the `next` of a page, which reads SET@N")
    results = result_sets.load(call, cursor["set"])
    offset = int(cursor["offset"])
    if offset > len(results.hits):
        raise CallError("invalid_cursor", f"the set has only {len(results.hits)} hits")
    return _page(call, results, offset)


def _search_workspace(call: ParsedCall, workspace: OpenWorkspace) -> ResultSet:
    query = _SELECTOR.sub("", call.argument)
    selected = _selected_members(call, workspace)
    if selected is None:
        scope, outcomes = _search_home_first(call, workspace, query)
    else:
        scope, outcomes = None, _search_members(call, selected, query)
    searched = [outcome for outcome in outcomes.values() if isinstance(outcome, _Findings)]
    if not searched:
        raise CallError("workspace_unavailable", "; ".join(map(str, outcomes.values())))
    heading: dict[str, object] = {
        "workspace": workspace.name,
        "home": workspace.home.name if workspace.home else None,
        "scope": scope,
        "truncated": any(found.truncated for found in searched),
        "coverage": [_coverage_row(member, outcome) for member, outcome in outcomes.items()],
    }
    # Scores from different indexes do not compare, so the members take turns.
    turns = itertools.zip_longest(*(found.hits for found in searched))
    return ResultSet(query, heading, [hit for turn in turns for hit in turn if hit])


def _selected_members(call: ParsedCall, workspace: OpenWorkspace) -> list[Member] | None:
    """The members that --member and the query's selectors name, if there are any."""
    choices = [[workspace.member(call.member)]] if call.member else []
    for selector in _SELECTOR.findall(call.argument):
        if selector == "ws:all":
            choices.append(workspace.members)
        elif selector == "ws:home":
            choices.append([workspace.member_or_home(None)])
        else:
            choices.append([workspace.member(selector.removeprefix("in:"))])
    if any(choice != choices[0] for choice in choices):
        raise CallError("invalid_scope", "the selectors and --member must name the same members")
    return choices[0] if choices else None


def _search_home_first(
    call: ParsedCall, workspace: OpenWorkspace, query: str
) -> tuple[str, dict[Member, _Findings | str]]:
    """The scope that was searched, in words, and what each member in it gave."""
    if workspace.home is None:
        return "all", _search_members(call, workspace.members, query)
    home, *others = workspace.members
    outcomes = _search_members(call, [home], query)
    if not others:
        return "home", outcomes
    at_home = outcomes[home]
    # If home could not be searched, hits from elsewhere would hide that failure.
    if isinstance(at_home, _Findings) and not at_home.hits:
        return "all (no home hits)", outcomes | _search_members(call, others, query)
    return f"home (ws:all adds {len(others)} member{'s' if len(others) > 1 else ''})", outcomes


def _search_members(
    call: ParsedCall, members: list[Member], query: str
) -> dict[Member, _Findings | str]:
    """Each member's findings, or the reason that it has none."""
    outcomes: dict[Member, _Findings | str] = {}
    for member in members:
        try:
            outcomes[member] = _search_member(call, member, query)
        except CallError as error:
            outcomes[member] = describe(error)
    return outcomes


def _search_member(call: ParsedCall, member: Member, query: str) -> _Findings:
    with open_index(call.state_directory, member) as index:
        ranking = RANKERS[call.ranker].rank(index, query)
        regions = list(itertools.islice(ranking, _MOST_HITS_PER_MEMBER))
        lane_fields: dict[str, str] = {}
        if call.semantic or call.rerank:
            from trufflebench.baseline.semantic.lanes import apply_lanes

            regions, lane_fields = apply_lanes(call, member, index, query, regions)
        hits = [
            StoredHit(member, index.generation, region)
            for region in regions[:_MOST_HITS_PER_MEMBER]
        ]
        truncated = len(regions) > len(hits) or next(ranking, None) is not None
        return _Findings(hits, truncated, index.generation, index.coverage, lane_fields)


def _coverage_row(member: Member, outcome: _Findings | str) -> Body:
    if isinstance(outcome, str):
        return {"member": member.name, "state": "unavailable", "reason": outcome}
    counts = outcome.coverage
    left_out = {key: counts[key] for key in ("excluded_files", "walk_failures") if counts[key]}
    return {
        "member": member.name,
        "state": "searched",
        "generation": outcome.generation,
        "retained": len(outcome.hits),
        "truncated": outcome.truncated,
        "partial": counts["walk_failures"] > 0,
        "issues": {**left_out, **outcome.lane_fields},
    }


def _page(call: ParsedCall, results: ResultSet, offset: int) -> Reply:
    set_id = results.id()
    in_workspace = "workspace" in results.heading
    render = lines.hit_line if call.in_lines else _compact_hit
    hits = [
        render(f"{set_id}:{number}", hit, in_workspace)
        for number, hit in enumerate(results.hits[offset : offset + call.limit], start=offset + 1)
    ]

    def page_with(count: int) -> Body | str:
        cursor = f"{set_id}@{offset + count}" if offset + count < len(results.hits) else None
        page = {**results.heading, "tokenizer": TOKENIZER, "next": cursor, "hits": hits[:count]}
        return lines.page_text(page, offset == 0, call.limit) if call.in_lines else page

    return longest_reply(page_with, 1, len(hits), call.budget)


def _compact_hit(handle: str, hit: StoredHit, in_workspace: bool) -> Body:
    fields = {
        "handle": handle,
        "member": hit.member.name if in_workspace else None,
        "file": encode_uri(os.fsencode(hit.member.root / hit.region.path)),
        "start_line": hit.region.start_line,
        "end_line": hit.region.end_line,
        "name": hit.region.name,
    }
    return {key: value for key, value in fields.items() if value is not None}
