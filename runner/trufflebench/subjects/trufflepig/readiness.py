"""Whether a reply came from the arm as configured, or from a quiet fallback."""

import re
from dataclasses import replace
from typing import NamedTuple

from trufflebench.record.events import Call
from trufflebench.scoring.replies import Readiness
from trufflebench.subjects.client import describe_failure
from trufflebench.subjects.trufflepig import queries
from trufflebench.subjects.trufflepig.config_files import InferenceSettings
from trufflebench.subjects.trufflepig.options import Lanes
from trufflebench.subjects.trufflepig.replies import (
    Coverage,
    LaneStatus,
    RawPage,
    WorkerStatus,
    read_reply,
)

_MOST_RERANK_BYTES = 4096
_MOST_MODEL_TOKENS = 4096
_ADDED_TOKENS = 2  # the model adds one at each end of a text
_OVER_MODEL_TOKENS = re.compile(rf"exceeds {_MOST_MODEL_TOKENS} model tokens")
_OWN_LIMIT_SECONDS = 20  # trufflepig's deadline for a query, shorter than the runner's
_SAYS_TIMED_OUT = re.compile(rb"\btimed_out\b")
# Waiting cannot end the built-in engine's not_indexed, as it never indexes by itself.
_SAYS_STARTING = re.compile(rb"warming|_loading|daemon_busy|workspace_unavailable(?!: not_indexed)")
_UNFINISHED_STATES = ("warming", "pending", "partial")

# The fixed rules by which a lane leaves a query alone, and what each means for the tasks.
DECLINE_RULES = {
    "too_long_to_rerank": "were not reranked, as their query has over 4,096 bytes",
    "too_long_to_embed": "had no semantic search, as their query has over 4,096 model tokens",
    "filters_only": "were searched lexically, as their query has only filters",
    "exact_search": "were searched lexically, as their query starts with sym:, re: or refs:",
    "quoted_literal": "had no semantic search, as their query is a quoted literal",
}


class _Fallback(NamedTuple):
    what: str
    is_loading: bool = False


def readiness_of_page(
    call: Call, page: RawPage, lanes: Lanes, allows_other_lanes: bool
) -> Readiness:
    query, rows = call.argument or "", page.coverage or []
    late = [row.member or "" for row in rows if row.state == "timed_out"]
    answered = [row for row in rows if row.state != "timed_out"]
    fallbacks = (
        found._replace(what=f"{row.member or 'the corpus'}: {found.what}")
        for row in answered
        if (found := _fallback_in(row, page, query, lanes, allows_other_lanes))
    )
    fallback = next(fallbacks, None)
    if not rows and lanes != Lanes():
        fallback = _Fallback("the reply has no coverage, so no lane is proven")
    what = fallback.what if fallback else None
    statuses = [row.issues or LaneStatus() for row in answered]
    return Readiness(
        problem=f"{late[0]}: state is timed_out" if late else what,
        fallback=what,
        timed_out_corpora=late,
        is_loading=bool(fallback and fallback.is_loading),
        ran_out_of_time=bool(late) or call.seconds >= _OWN_LIMIT_SECONDS,
        was_refused=any(map(_is_refusal, statuses)),
        declined_by=_declined_by(statuses, query, lanes),
    )


def readiness_of_lines(call: Call, page: RawPage, lanes: Lanes) -> Readiness:
    """In lines, a lane that is ready reads like one that never ran. So its witness decides."""
    if call.witness is None:
        rows = page.coverage if lanes == Lanes() else []
        return readiness_of_page(call, page.model_copy(update={"coverage": rows}), lanes, False)
    witness = call.model_copy(update=dict(call.witness))
    _, in_json = read_reply(witness, RawPage)
    if in_json is None:
        doubt = f"its coverage could not be read in JSON: {describe_failure(witness)}"
    elif not _agree(page, in_json):
        doubt = "it gave another answer in JSON, so its lanes are not proven"
    else:
        proven = page.model_copy(update={"coverage": in_json.coverage})
        return readiness_of_page(call, proven, lanes, False)
    return replace(readiness_of_page(call, page, lanes, False), problem=doubt, fallback=doubt)


def _agree(in_lines: RawPage, in_json: RawPage) -> bool:
    """Whether they start with the same hit, and all that the lines say holds in JSON too."""

    def outline(page: RawPage) -> object:
        states = [(row.member, row.state) for row in page.coverage or ()]
        return [hit and hit.handle for hit in page.hits[:1]], states

    def statuses(page: RawPage) -> set[tuple[str, str]]:
        return {
            (lane, status)
            for row in page.coverage or ()
            for lane in ("semantic_status", "rerank_status")
            if (status := getattr(row.issues, lane, None))
        }

    return outline(in_lines) == outline(in_json) and statuses(in_lines) <= statuses(in_json)


def readiness_of_failure(call: Call, cause: str) -> Readiness:
    said = call.stdout + b"\n" + call.stderr
    gave_up = call.return_code == 2 and _SAYS_TIMED_OUT.search(said) is not None
    return Readiness(
        problem=cause,
        is_loading=_SAYS_STARTING.search(said) is not None,
        ran_out_of_time=gave_up or call.ending == "timeout" or call.seconds >= _OWN_LIMIT_SECONDS,
    )


def worker_problem(worker: WorkerStatus, settings: InferenceSettings, lanes: Lanes) -> str | None:
    if error := (lanes.semantic and worker.error) or (lanes.rerank and worker.rerank_error):
        return f"the worker reports: {error}"
    # `state` describes the embedder, which may stay unloaded in an arm that only reranks.
    if worker.state != "Ready" and (lanes.semantic or worker.state == "NotRunning"):
        return f"the worker's state is {worker.state}"
    expected: dict[str, object] = {"provider": settings.provider, "handshake_match": True}
    if settings.provider == "cuda":
        expected["gpu_uuid"] = settings.gpu_uuid
    if lanes.rerank:
        expected["rerank_loaded"] = True
    if lanes.rerank and settings.rerank_gpu_uuid:
        expected["rerank_gpu_uuid"] = settings.rerank_gpu_uuid
    for key, value in expected.items():
        if (found := getattr(worker, key)) != value:
            return f"the worker's {key} is {found}, not {value}"
    return None


def _declined_by(statuses: list[LaneStatus], query: str, lanes: Lanes) -> list[str]:
    rules: list[str | None] = []
    for seen in statuses:
        rules.append(_embedder_rule(seen, query) if lanes.semantic else None)
        rules.append(_reranker_rule(seen, query) if lanes.rerank else None)
    return list(dict.fromkeys(filter(None, rules)))


def _fallback_in(
    row: Coverage, page: RawPage, query: str, lanes: Lanes, allows_other_lanes: bool
) -> _Fallback | None:
    if row.state not in ("searched", None):
        return _Fallback(f"state is {row.state}", row.state in _UNFINISHED_STATES)
    seen = row.issues or LaneStatus()
    if lanes != Lanes() and _is_refusal(seen):
        return _Fallback("its lanes were skipped under load (root_limit)")
    for lane, wanted, status in (
        ("semantic", lanes.semantic, seen.semantic_status),
        ("rerank", lanes.rerank, seen.rerank_status),
    ):
        if not (wanted or allows_other_lanes) and status not in (None, "skipped"):
            return _Fallback(f"the {lane} lane is on, although it was switched off")
    if lanes.semantic and not (_searched_every_vector(seen) or _embedder_rule(seen, query)):
        unready = _unready("semantic", seen.semantic_status, seen.semantic_reason, *_counts(seen))
        return unready._replace(is_loading=unready.is_loading or bool(seen.semantic_pending))
    found_any = row.retained or any(hit and hit.member in (row.member, None) for hit in page.hits)
    reranked = seen.rerank_status == "ready" or (seen.rerank_status == "skipped" and not found_any)
    if lanes.rerank and not (reranked or _reranker_rule(seen, query)):
        return _unready("rerank", seen.rerank_status, seen.rerank_reason)
    return None


def _is_refusal(seen: LaneStatus) -> bool:
    return bool(seen.semantic_reason == "root_limit")


def _searched_every_vector(seen: LaneStatus) -> bool:
    """Past 128 candidate files, the newest builds say `partial` of a lane that ran in full.

    They also say `partial` when vectors are missing. Only the counts tell the two apart.
    """
    return seen.semantic_status == "ready" or (
        seen.semantic_status == "partial"
        and seen.current_source_semantic is not None
        and seen.semantic_reason is None
        and seen.semantic_pending in (None, 0)
        and seen.semantic_failures in (None, 0)
        and seen.semantic_regions == seen.semantic_total_regions
        and (seen.semantic_regions or 0) > 0
    )


# A rule counts only if the query fits it: an overloaded worker gives some of the same reasons.
def _embedder_rule(seen: LaneStatus, query: str) -> str | None:
    if seen.semantic_status is None:
        return "quoted_literal" if queries.is_literal(query) else _rule_for_both_lanes(query)
    may_be_too_long = _bytes_of(query) + _ADDED_TOKENS > _MOST_MODEL_TOKENS
    says_so = _OVER_MODEL_TOKENS.search(str(seen.semantic_reason))
    is_declined = seen.semantic_status == "unavailable" and may_be_too_long and says_so
    return "too_long_to_embed" if is_declined else None


def _reranker_rule(seen: LaneStatus, query: str) -> str | None:
    if seen.rerank_status in (None, "skipped"):
        return _rule_for_both_lanes(query)
    is_too_long = _bytes_of(query) > _MOST_RERANK_BYTES
    says_so = (seen.rerank_reason or "").startswith("rerank_admission")
    is_declined = seen.rerank_status == "unavailable" and is_too_long and says_so
    return "too_long_to_rerank" if is_declined else None


def _rule_for_both_lanes(query: str) -> str | None:
    if queries.is_exact(query):
        return "exact_search"
    return None if queries.free_text(query) else "filters_only"


def _bytes_of(query: str) -> int:
    return len(queries.free_text(query).encode(errors="replace"))


def _counts(seen: LaneStatus) -> list[str]:
    counts = []
    if seen.semantic_total_regions is not None:
        counts.append(f"{seen.semantic_regions} of {seen.semantic_total_regions} regions embedded")
    if seen.semantic_pending:
        counts.append(f"{seen.semantic_pending} pending")
    if seen.semantic_failures:
        counts.append(f"{seen.semantic_failures} failed")
    return counts


def _unready(lane: str, status: str | None, reason: object, *counts: str) -> _Fallback:
    said = ", ".join(str(detail) for detail in (reason, *counts) if detail)
    return _Fallback(
        f"{lane}_status is {status or 'absent'}" + (f" ({said})" if said else ""),
        status in _UNFINISHED_STATES or any(it in str(reason) for it in ("loading", "pending")),
    )
