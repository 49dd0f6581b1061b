"""Whether a successful reply came from the arm as configured, or from a quiet fallback."""

import re

from trufflebench.record.summary import DeclineRule
from trufflebench.subjects.setup import Lanes
from trufflebench.subjects.trufflepig import queries
from trufflebench.subjects.trufflepig.inference_file import InferenceSettings
from trufflebench.subjects.trufflepig.replies import Coverage, LaneStatus, Page, WorkerStatus

_MOST_RERANK_BYTES = 4096
_MOST_MODEL_TOKENS = 4096
_ADDED_TOKENS = 2  # the model's own, at both ends of a text
_OVER_MODEL_TOKENS = re.compile(rf"exceeds {_MOST_MODEL_TOKENS} model tokens")


def page_problem(page: Page, query: str, lanes: Lanes) -> str | None:
    if not page.coverage:
        return None if lanes == Lanes() else "the reply has no coverage, so no lane is proven"
    for row in page.coverage:
        if row.state != "timed_out" and (problem := _row_problem(row, page, query, lanes)):
            return f"{row.member or 'the corpus'}: {problem}"
    return None


def declined_by(page: Page, query: str, lanes: Lanes) -> list[DeclineRule]:
    """The fixed rules by which the arm's lanes left this query alone. That is no fallback."""
    rules: list[DeclineRule | None] = []
    for seen in _lane_statuses(page):
        rules.append(_embedder_rule(seen, query) if lanes.semantic else None)
        rules.append(_reranker_rule(seen, query) if lanes.rerank else None)
    return list(dict.fromkeys(filter(None, rules)))


def was_refused(page: Page) -> bool:
    """Whether it was answered lexically because a corpus already had its two semantic searches."""
    return any(map(_is_refusal, _lane_statuses(page)))


def timed_out_members(page: Page) -> list[str]:
    """Such a member gave no hits. That is the subject's own failure, and no fallback."""
    return [row.member or "" for row in page.coverage or () if row.state == "timed_out"]


def worker_problem(worker: WorkerStatus, settings: InferenceSettings, lanes: Lanes) -> str | None:
    if error := (lanes.semantic and worker.error) or (lanes.rerank and worker.rerank_error):
        return f"the worker reports: {error}"
    # The state is the embedder's, which an arm that only reranks need never load.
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


def _lane_statuses(page: Page) -> list[LaneStatus]:
    return [row.issues or LaneStatus() for row in page.coverage or () if row.state != "timed_out"]


def _row_problem(row: Coverage, page: Page, query: str, lanes: Lanes) -> str | None:
    if row.state not in ("searched", None):
        return f"state is {row.state}"
    seen = row.issues or LaneStatus()
    if lanes != Lanes() and _is_refusal(seen):
        return "its lanes were skipped under load (root_limit)"
    for lane, wanted, status in (
        ("semantic", lanes.semantic, seen.semantic_status),
        ("rerank", lanes.rerank, seen.rerank_status),
    ):
        if not wanted and status not in (None, "skipped"):
            return f"the {lane} lane is on, although it was switched off"
    if lanes.semantic and not (_searched_every_vector(seen) or _embedder_rule(seen, query)):
        return _unready("semantic", seen.semantic_status, seen.semantic_reason, *_counts(seen))
    found_any = row.retained or any(hit and hit.member in (row.member, None) for hit in page.hits)
    reranked = seen.rerank_status == "ready" or (seen.rerank_status == "skipped" and not found_any)
    if lanes.rerank and not (reranked or _reranker_rule(seen, query)):
        return _unready("rerank", seen.rerank_status, seen.rerank_reason)
    return None


def _is_refusal(seen: LaneStatus) -> bool:
    return bool(seen.semantic_reason == "root_limit")


def _searched_every_vector(seen: LaneStatus) -> bool:
    """Past 128 candidate files, the newest builds say `partial` of a lane that ran in full.

    They say so of missing vectors too, and only the counts tell the two apart.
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
def _embedder_rule(seen: LaneStatus, query: str) -> DeclineRule | None:
    if seen.semantic_status is None:
        return "quoted_literal" if queries.is_literal(query) else _rule_for_both_lanes(query)
    may_be_too_long = _bytes_of(query) + _ADDED_TOKENS > _MOST_MODEL_TOKENS
    says_so = _OVER_MODEL_TOKENS.search(str(seen.semantic_reason))
    is_declined = seen.semantic_status == "unavailable" and may_be_too_long and says_so
    return "too_long_to_embed" if is_declined else None


def _reranker_rule(seen: LaneStatus, query: str) -> DeclineRule | None:
    if seen.rerank_status in (None, "skipped"):
        return _rule_for_both_lanes(query)
    is_too_long = _bytes_of(query) > _MOST_RERANK_BYTES
    says_so = (seen.rerank_reason or "").startswith("rerank_admission")
    is_declined = seen.rerank_status == "unavailable" and is_too_long and says_so
    return "too_long_to_rerank" if is_declined else None


def _rule_for_both_lanes(query: str) -> DeclineRule | None:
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


def _unready(lane: str, status: str | None, *details: object) -> str:
    said = ", ".join(str(detail) for detail in details if detail)
    return f"{lane}_status is {status or 'absent'}" + (f" ({said})" if said else "")
