"""Whether a successful reply came from the arm as configured, or from a quiet fallback."""

import re

from trufflebench.formats.inference import InferenceSettings
from trufflebench.formats.replies import Coverage, LaneStatus, Page, WorkerStatus
from trufflebench.subject.setup import Lanes

_FILTER_WORDS = ("file:", "-file:", "lang:", "kind:", "in:", "ws:")


def page_problem(page: Page, query: str, lanes: Lanes) -> str | None:
    if not page.coverage:
        return None if lanes == Lanes() else "the reply has no coverage, so no lane is proven"
    for row in page.coverage:
        if row.state != "timed_out" and (problem := _row_problem(row, page, query, lanes)):
            return f"{row.member or 'the corpus'}: {problem}"
    return None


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


def _row_problem(row: Coverage, page: Page, query: str, lanes: Lanes) -> str | None:
    if row.state not in ("searched", None):
        return f"state is {row.state}"
    seen = row.issues or LaneStatus()
    found_any = any(hit and hit.member in (row.member, None) for hit in page.hits) or bool(
        row.retained
    )
    for lane, wanted, status, reason in (
        ("semantic", lanes.semantic, seen.semantic_status, seen.semantic_reason),
        ("rerank", lanes.rerank, seen.rerank_status, seen.rerank_reason),
    ):
        if not wanted:
            if status not in (None, "skipped"):
                return f"the {lane} lane is on, although it was switched off"
            continue
        needless = (status is None and _takes_no_lane(query)) or (
            lane == "rerank" and status == "skipped" and not found_any
        )
        if status != "ready" and not needless:
            return f"{lane}_status is {status or 'absent'}" + (f" ({reason})" if reason else "")
    return None


def _takes_no_lane(query: str) -> bool:
    """Exact searches: by symbol, pattern or reference, or for one quoted literal."""
    text = " ".join(word for word in query.split() if not word.startswith(_FILTER_WORDS))
    return text.startswith(("sym:", "re:", "refs:")) or re.fullmatch(r'"[^"]*"', text) is not None
