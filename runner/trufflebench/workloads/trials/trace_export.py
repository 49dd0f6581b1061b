"""An arm's trials as a version-2 trace, with a manifest that `replay` can grade it by."""

import json
from collections.abc import Set
from pathlib import Path
from typing import Any

from trufflebench.record.events import Call
from trufflebench.record.run import MANIFEST_FILE, ArmRecord, RunRecord
from trufflebench.scoring.replies import Excerpt, Location, Page, location_of
from trufflebench.subjects.registry import DEFAULT_ADAPTER
from trufflebench.support.documents import parse_json, read_bytes
from trufflebench.support.tokens import TOKENIZER
from trufflebench.tasks.task import Manifest, Task
from trufflebench.tasks.version_2 import VERSIONS
from trufflebench.workloads.trials.events import ASSISTED, ORDINARY, ToolCall
from trufflebench.workloads.trials.summary import TrialsRecord
from trufflebench.workloads.trials.transcripts import Transcript, read_transcripts

TRACE_FILE = "trace.json"
TRACE_MANIFEST_FILE = "trace.manifest.json"


def trace_files(directory: Path, run: RunRecord, manifest: Manifest) -> dict[Path, bytes]:
    tasks, agent = {task.id: task for task in manifest.tasks}, run.own_part(TrialsRecord).agent
    documents = {}
    for arm, record in run.arms.items():
        if record.format != "json":  # a trace holds replies as JSON, with their lines' offsets
            continue
        started = [it for it in read_transcripts(directory / arm).values() if it.start]
        trace = {
            **VERSIONS,
            "solver": agent.label if agent else None,
            "solver_arms": [ORDINARY, ASSISTED],
            "retrieval_arms": [arm],
            "trials": [_trial(it, tasks[it.assignment.task_id], arm, record) for it in started],
        }
        documents[directory / arm / TRACE_FILE] = trace
        documents[directory / arm / TRACE_MANIFEST_FILE] = _manifest_for(arm, directory, run)
    return {path: json.dumps(it, indent=2).encode() + b"\n" for path, it in documents.items()}


def _manifest_for(arm: str, directory: Path, run: RunRecord) -> Any:
    """The run's manifest, with this arm and the corpora's roots added, since it may lack them."""
    data = parse_json(directory / MANIFEST_FILE, read_bytes(directory / MANIFEST_FILE))
    data["solver_arms"] = list(dict.fromkeys([*data["solver_arms"], ORDINARY, ASSISTED]))
    if all(entry["id"] != arm for entry in data["arms"]):
        data["arms"].append({"id": arm})
    for name, corpus in run.corpora.items():
        if name in data["corpora"]:
            data["corpora"][name]["root"] = corpus.root
    return data


def _trial(transcript: Transcript, task: Task, arm: str, record: ArmRecord) -> dict[str, Any]:
    assert transcript.start
    roots = {task.corpus: transcript.start.root}
    labelled = {location_of(label) for label in task.labels}
    admitted = (call for call in transcript.calls if call.admitted)
    return {
        **transcript.assignment.model_dump(exclude={"type"}),
        "retrieval_arm": arm,
        "outcome": transcript.outcome,
        "roots": roots,
        "events": [
            {"sequence": number, **_event(call, record, roots, labelled)}
            for number, call in enumerate(admitted, start=1)
        ],
    }


def _event(
    call: ToolCall, arm: ArmRecord, roots: dict[str, str], labelled: Set[Location]
) -> dict[str, Any]:
    """The event of one charged call. Of several replies it keeps the one that would score best."""
    adapter = DEFAULT_ADAPTER

    def worth(ran: Call) -> tuple[bool, bool, bool]:
        reply = adapter.parser(arm, roots)(ran) if _was_delivered(ran, call) else None
        is_labelled = isinstance(reply, Excerpt) and reply.location in labelled
        return is_labelled, isinstance(reply, Page), reply is not None

    event = {
        "operation": "command",
        "status": call.status,
        "response": {},
        "complete_delivery": call.complete_delivery,
    }
    if best := max(call.subject_calls, key=worth, default=None):
        delivered = _was_delivered(best, call)
        failure = "timeout" if best.ending == "timeout" else "error"
        event = {
            "operation": best.operation,
            "status": "ok" if best.return_code == 0 else failure,
            "complete_delivery": delivered,
            "response": adapter.trace_response(best) if delivered else {},
        }
    return {
        **event,
        "command": call.command,
        "command_status": call.status,
        "operations": [ran.operation for ran in call.subject_calls],
        "usage": {
            "tool_calls": 1,
            "stdout_bytes": len(call.stdout.encode()),
            "stderr_bytes": len(call.stderr.encode()),
            "elapsed_seconds": call.seconds,
            "delivered_emitted_tokens": call.tokens,
            "observed_emitted_tokens": call.observed_tokens,
            "tokenizer": TOKENIZER,
            "token_cost_censored": call.token_cost_censored,
        },
    }


def _was_delivered(ran: Call, call: ToolCall) -> bool:
    """Whether the agent was given all of the reply."""
    printed = ran.stdout.strip()
    return bool(printed) and any(printed in it.encode() for it in (call.stdout, call.stderr))
