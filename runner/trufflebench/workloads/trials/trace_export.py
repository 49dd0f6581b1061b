"""An arm's trials as a version-2 trace, with a manifest that `replay` can grade it by."""

import json
from collections.abc import Set
from pathlib import Path
from typing import Any

from trufflebench.record.events import ASSISTED, ORDINARY, Call, ToolCall
from trufflebench.record.run import MANIFEST_FILE, RunRecord
from trufflebench.scoring.evidence import location_of
from trufflebench.subjects.trufflepig.replies import Location, Shown, json_object
from trufflebench.support.documents import parse_json, read_bytes
from trufflebench.support.errors import InputError
from trufflebench.support.locations import write_whole
from trufflebench.support.tokens import TOKENIZER
from trufflebench.tasks.manifest import Manifest, Task
from trufflebench.workloads.trials.trace import read_event
from trufflebench.workloads.trials.transcripts import TRACE_FILE, Transcript, read_transcripts

TRACE_MANIFEST_FILE = "trace.manifest.json"


def write_traces(directory: Path, run: RunRecord, manifest: Manifest) -> None:
    """A file that is already right is not touched."""
    tasks = {task.id: task for task in manifest.tasks}
    for arm in run.arms:
        started = [it for it in read_transcripts(directory / arm).values() if it.start]
        trace = {
            **manifest.model_dump(include={"schema_version", "workflow_version"}),
            "solver": run.agent.label if run.agent else None,
            "solver_arms": [ORDINARY, ASSISTED],
            "retrieval_arms": [arm],
            "trials": [_trial(it, tasks[it.assignment.task_id], arm) for it in started],
        }
        _write(directory / arm / TRACE_FILE, trace)
        _write(directory / arm / TRACE_MANIFEST_FILE, _manifest_for(arm, directory, run))


def _manifest_for(arm: str, directory: Path, run: RunRecord) -> Any:
    """The run's own need not name this arm, nor say where the corpora were."""
    data = parse_json(directory / MANIFEST_FILE, read_bytes(directory / MANIFEST_FILE))
    data["solver_arms"] = list(dict.fromkeys([*data["solver_arms"], ORDINARY, ASSISTED]))
    if all(entry["id"] != arm for entry in data["arms"]):
        data["arms"].append({"id": arm})
    for name, corpus in run.corpora.items():
        if name in data["corpora"]:
            data["corpora"][name]["root"] = corpus.root
    return data


def _write(path: Path, document: Any) -> None:
    text = json.dumps(document, indent=2).encode() + b"\n"
    if not (path.is_file() and path.read_bytes() == text):
        write_whole(path, text)


def _trial(transcript: Transcript, task: Task, arm: str) -> dict[str, Any]:
    assert transcript.start
    roots = {task.corpus: transcript.start.root}
    labelled = {location_of(task, label) for label in task.labels}
    admitted = (call for call in transcript.calls if call.admitted)
    return {
        **transcript.assignment.model_dump(exclude={"type"}),
        "retrieval_arm": arm,
        "outcome": transcript.outcome,
        "roots": roots,
        "events": [
            {"sequence": number, **_event(call, roots, labelled)}
            for number, call in enumerate(admitted, start=1)
        ],
    }


def _event(call: ToolCall, roots: dict[str, str], labelled: Set[Location]) -> dict[str, Any]:
    """One for each charged call. Of several replies, it has the one that earns the most."""

    def worth(event: dict[str, Any]) -> tuple[bool, bool, bool]:
        response = event["response"]
        is_show = event["operation"] == "show" and isinstance(response.get("lines"), list)
        is_labelled = is_show and Shown.model_validate(response).locate(roots) in labelled
        return is_labelled, "hits" in response, bool(response)

    ran = [_subject_event(it, call) for it in call.subject_calls]
    plain = {"operation": "command", "status": call.status, "response": {}}
    return {
        **max(ran, key=worth, default=plain | {"complete_delivery": call.complete_delivery}),
        "command": call.command,
        "command_status": call.status,
        "operations": [event["operation"] for event in ran],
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


def _subject_event(ran: Call, call: ToolCall) -> dict[str, Any]:
    """It has its reply only if the agent was given all of that."""
    printed = ran.stdout.strip()
    delivered = bool(printed) and any(printed in it.encode() for it in (call.stdout, call.stderr))
    status = "ok" if ran.return_code == 0 else "timeout" if ran.ending == "timeout" else "error"
    event = {"operation": ran.operation, "status": status, "complete_delivery": delivered}
    answered = event | {"response": (delivered and json_object(printed)) or {}}
    try:
        read_event(answered, Path(TRACE_FILE), "")
        json.dumps(answered, allow_nan=False)
    except (InputError, ValueError):  # a subject may print anything, and the trace must still open
        return event | {"response": {}}
    return answered
