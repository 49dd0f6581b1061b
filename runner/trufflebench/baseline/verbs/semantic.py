"""`semantic prepare`, `semantic status` and `semantic worker status`."""

from trufflebench.baseline.arguments import ParsedCall
from trufflebench.baseline.client import Reply
from trufflebench.baseline.errors import CallError, describe
from trufflebench.baseline.index import Index, index_file, open_index
from trufflebench.baseline.replies import Body, whole_reply
from trufflebench.baseline.semantic.settings import read_settings
from trufflebench.baseline.semantic.vectors import Vectors
from trufflebench.baseline.semantic.worker import ensure_worker, running_worker
from trufflebench.baseline.workspace import Member, OpenWorkspace


def semantic(call: ParsedCall, workspace: OpenWorkspace) -> Reply:
    if call.verb == "semantic worker status":
        return whole_reply(_worker_status(), call.budget)
    members = [workspace.member(call.member)] if call.member else workspace.members
    act = _prepare if call.verb == "semantic prepare" else _status
    statuses = {member.name: act(call, member) for member in members}
    if workspace.name is None:
        [status] = statuses.values()
        return whole_reply(_waited(status) if call.wait else status, call.budget)
    body = {
        "workspace": workspace.name,
        "command": call.verb,
        "members": [{"member": name, **status} for name, status in statuses.items()],
    }
    waited = [{"member": name, "status": _waited(status)} for name, status in statuses.items()]
    return whole_reply({**body, "waited": waited} if call.wait else body, call.budget)


def _prepare(call: ParsedCall, member: Member) -> Body:
    """As in trufflepig, a failure of the model is a state and not an error."""
    with open_index(call.state_directory, member) as index:
        vectors = Vectors(call.state_directory, member, index)
        try:
            vectors.prepare(ensure_worker().embedder.wait())
        except CallError as error:
            return _preparation(index, vectors.embedded_regions(), "failed", describe(error))
        return _preparation(index, index.region_count(), "completed")


def _status(call: ParsedCall, member: Member) -> Body:
    if not index_file(call.state_directory, member).exists():
        return _preparation(None, 0, "idle")
    with open_index(call.state_directory, member) as index:
        vectors = Vectors(call.state_directory, member, index)
        state = "completed" if vectors.are_prepared() else "idle"
        return _preparation(index, vectors.embedded_regions(), state)


def _preparation(index: Index | None, cached: int, state: str, error: str | None = None) -> Body:
    total = index.region_count() if index else 0
    return {
        "generation": index.generation if index else 0,
        "state": state,
        "cursor": cached,
        "total": total,
        "cached": cached,
        "missing": total - cached,
        "failures": 0 if error is None else 1,
        "error": error,
    }


def _waited(status: Body) -> Body:
    return {"captured_generation": status["generation"], "state": status["state"], "status": status}


def _worker_status() -> Body:
    """A model is loaded only once it has run on the named provider and card."""
    configured = read_settings()
    worker = running_worker()
    settings = worker.settings if worker else configured
    is_loaded = worker is not None and worker.embedder.is_ready
    return {
        "state": "Ready" if is_loaded else "Loading" if worker else "NotRunning",
        "provider": settings.provider,
        "gpu_uuid": settings.embedder_card,
        "loaded": is_loaded,
        "handshake_match": worker is not None and settings == configured,
        "error": worker.embedder.error if worker else None,
        "rerank_loaded": worker is not None and worker.reranker.is_ready,
        "rerank_gpu_uuid": settings.reranker_card,
        "rerank_error": worker.reranker.error if worker and settings.rerank_model_dir else None,
    }
