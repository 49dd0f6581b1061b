"""Reordering a member's lexical hits by meaning. A lane that fails leaves them as they were."""

from collections import defaultdict
from collections.abc import Iterable

from trufflebench.baseline.arguments import ParsedCall
from trufflebench.baseline.errors import CallError, describe
from trufflebench.baseline.index import Index
from trufflebench.baseline.semantic.vectors import Vectors, passages, plain_words
from trufflebench.baseline.semantic.worker import Worker, ensure_worker
from trufflebench.baseline.source_files import Region
from trufflebench.baseline.workspace import Member

_Outcome = tuple[list[Region], dict[str, str]]  # the hits, and the lanes' fields for `coverage`

_MOST_SEMANTIC_FILES = 100
_FUSION_OFFSET = 60  # the customary k of reciprocal rank fusion, fitted to no tasks
_RERANKED_HITS = 20  # a default page
_LONGEST_REASON = 120  # it is paid for out of the page's budget


def apply_lanes(
    call: ParsedCall, member: Member, index: Index, query: str, hits: list[Region]
) -> _Outcome:
    fields: dict[str, str] = {}
    for lane, is_wanted, apply in (
        ("semantic", call.semantic, _add_semantic_hits),
        ("rerank", call.rerank, _rerank),
    ):
        if is_wanted:
            try:
                hits, outcome = apply(call, member, index, plain_words(query), hits)
            except (CallError, OSError) as error:
                reason = describe(error)[:_LONGEST_REASON]
                outcome = {"status": "unavailable", "reason": reason}
            fields |= {f"{lane}_{key}": value for key, value in outcome.items()}
    return hits, fields


def _add_semantic_hits(
    call: ParsedCall, member: Member, index: Index, query: str, hits: list[Region]
) -> _Outcome:
    encoder = _worker(call).embedder.take()
    vectors = Vectors(call.state_directory, member, index)
    if not vectors.are_prepared_by(encoder):
        return hits, {"status": "partial", "reason": "not_prepared: run `semantic prepare`"}
    # Something is nearest even to a query with no words.
    nearest = map(index.region, vectors.nearest(encoder, query) if query else [])
    return _fuse(hits, _best_of_each_file(nearest)), {"status": "ready"}


def _rerank(
    call: ParsedCall, member: Member, index: Index, query: str, hits: list[Region]
) -> _Outcome:
    worker = _worker(call)
    if not hits:
        return hits, {"status": "skipped"}
    top, rest = hits[:_RERANKED_HITS], hits[_RERANKED_HITS:]
    scores = worker.reranker.take().max_sim(query, list(passages(member.root, top)))
    score_of = dict(zip(top, scores, strict=True))
    return sorted(top, key=lambda hit: -score_of[hit]) + rest, {"status": "ready"}


def _worker(call: ParsedCall) -> Worker:
    if call.no_daemon:
        raise CallError("daemon_needed", "the daemon holds the model; leave out --no-daemon")
    return ensure_worker()


def _best_of_each_file(ranking: Iterable[Region]) -> list[Region]:
    best: dict[str, Region] = {}
    for region in ranking:
        best.setdefault(region.path, region)
        if len(best) == _MOST_SEMANTIC_FILES:
            break
    return list(best.values())


def _fuse(*rankings: list[Region]) -> list[Region]:
    """Files by reciprocal rank, each as the region of the ranking that placed it highest."""
    placings = [placing for ranking in rankings for placing in enumerate(ranking, start=1)]
    scores: defaultdict[str, float] = defaultdict(float)
    regions: dict[str, Region] = {}
    # Both sorts are stable, so every tie goes to the earlier ranking.
    for rank, region in sorted(placings, key=lambda placing: placing[0]):
        scores[region.path] += 1 / (_FUSION_OFFSET + rank)
        regions.setdefault(region.path, region)
    return sorted(regions.values(), key=lambda region: -scores[region.path])
