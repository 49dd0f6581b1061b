"""`run-retrieval`: checks first, then one arm after another, each saved as soon as it is done."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trufflebench.dropins import inputs
from trufflebench.dropins.retrieval_arm import ARM_LANES, OLD_ARM, RetrievalArm
from trufflebench.dropins.retrieval_records import ArmRecords
from trufflebench.sources.downloads import sha256_of
from trufflebench.subjects.subject import PAGE_BUDGET, SHOW_BUDGET
from trufflebench.support import progress
from trufflebench.support.documents import read_bytes, suggest
from trufflebench.support.errors import InputError, Problems
from trufflebench.support.outputs import Outputs
from trufflebench.support.tokens import Tokenizer
from trufflebench.tasks.labelled import LabelledFiles
from trufflebench.tasks.manifest import whole_manifest
from trufflebench.tasks.task import Manifest
from trufflebench.tasks.version_2 import VERSIONS


@dataclass(frozen=True)
class RetrievalRequest:
    manifest: Path
    workspace: Path
    inference_config: Path
    root: Path | None
    old_binary: str
    new_binary: str
    old_cache: Path
    new_cache: Path
    output_dir: Path
    arms: list[str]
    warmup_seconds: float
    force: bool


def capture_retrieval(request: RetrievalRequest) -> dict[str, Any]:
    """Gives the content of `summary.json`."""
    workspace = inputs.read_workspace(request.workspace, request.root)
    content = read_bytes(request.manifest)
    manifest = _manifest(request.manifest, content, workspace)
    _check_caches_apart(request)
    unchecked = [_arm(name, request, workspace) for name in request.arms]
    out, outputs = inputs.canonical(request.output_dir), Outputs("run-retrieval", request.force)
    outputs.check(*(out / f"{name}.json" for name in (*request.arms, "summary")))
    tokenizer = inputs.required_tokenizer()
    arms = [arm.checked() for arm in unchecked]

    provenance = {
        "manifest_sha256": hashlib.sha256(content).hexdigest(),
        "roots": {name: str(root) for name, root in workspace.roots.items()},
    }
    for arm in arms:
        document = _arm_document(arm, manifest, tokenizer, request.warmup_seconds)
        _write(outputs, out / f"{arm.name}.json", document | provenance)
        summary = _summary(out, manifest, provenance)
        _write(outputs, out / "summary.json", summary)
    for path in summary["excluded_artifacts"].values():
        progress.log.warning("%s is not in the summary: it is not of this manifest and roots", path)
    return summary


def _manifest(path: Path, content: bytes, workspace: inputs.CallersWorkspace) -> Manifest:
    manifest, problems = whole_manifest(path, content, version=2), Problems()
    for corpus in sorted({task.corpus for task in manifest.tasks} - workspace.roots.keys()):
        message = f"has no corpus {corpus!r}, which tasks need. {suggest(corpus, workspace.roots)}"
        problems.add(workspace.file, "members", message)
    problems.raise_if_any()
    return manifest


def _check_caches_apart(request: RetrievalRequest) -> None:
    old, new = inputs.canonical(request.old_cache), inputs.canonical(request.new_cache)
    both_used = OLD_ARM in request.arms and len(request.arms) > 1
    if both_used and (old.is_relative_to(new) or new.is_relative_to(old)):
        raise InputError(
            f"--old-cache {old} and --new-cache {new} are equal or nested, so one build would "
            "read the other's index. Give each a directory of its own."
        )


def _arm(name: str, request: RetrievalRequest, workspace: inputs.CallersWorkspace) -> RetrievalArm:
    if name == OLD_ARM:
        binary, cache = inputs.executable(request.old_binary, "--old-binary"), request.old_cache
    else:
        binary, cache = inputs.executable(request.new_binary, "--new-binary"), request.new_cache
    inference = inputs.canonical(request.inference_config)
    sha256 = sha256_of(Path(binary))
    return RetrievalArm(name, binary, sha256, inputs.canonical(cache), workspace, inference)


def _arm_document(
    arm: RetrievalArm, manifest: Manifest, tokenizer: Tokenizer, warmup_seconds: float
) -> dict[str, Any]:
    if arm.lanes.semantic and not arm.inference.is_file():
        progress.log.warning(
            "%s: there is no %s. Pass --inference-config.", arm.name, arm.inference
        )
    labelled = LabelledFiles(manifest.tasks, arm.workspace.roots)
    capture = arm.capture(manifest, warmup_seconds)
    graded = ArmRecords(arm, capture, manifest, labelled, tokenizer)
    if sha256_of(Path(arm.binary)) != arm.binary_sha256:
        capture.log.warn(f"{arm.name}: {arm.binary} was replaced during the run")
    per_call = manifest.limits.maximum_output_tokens_per_call
    return {
        "record_type": "gpu_navigation_retrieval_arm",
        **VERSIONS,
        "arm": arm.name,
        "binary": arm.binary,
        "binary_sha256": arm.binary_sha256,
        "workspace": str(arm.workspace.file),
        "cache": str(arm.cache),
        "page_budget_tokens": min(PAGE_BUDGET, per_call),
        "show_budget_tokens": min(SHOW_BUDGET, per_call),
        "summary": graded.summary,
        "index_events": graded.index_events,
        "records": graded.records,
        "index_error": capture.index_error,
        "worker": capture.worker and capture.worker.model_dump(),
        "daemons": capture.daemons,
        "warnings": capture.log.warnings,
    }


def _summary(out: Path, manifest: Manifest, provenance: dict[str, Any]) -> dict[str, Any]:
    artifacts, excluded = {}, {}
    summaries: dict[str, dict[str, Any] | None] = {}
    for arm in ARM_LANES:
        if not (path := out / f"{arm}.json").exists():
            continue
        try:
            document = json.loads(path.read_bytes())
            summaries[arm] = _arm_summary(document)
        except (OSError, ValueError, RecursionError, LookupError, TypeError):
            summaries[arm] = None
        if summaries[arm] and any(document.get(key) != provenance[key] for key in provenance):
            del summaries[arm]
            excluded[arm] = str(path)
        else:
            artifacts[arm] = str(path)
    return {
        **VERSIONS,
        "label": "development first-600-token retrieval replay",
        "split": manifest.split,
        "held_out_claim": manifest.held_out_claim,
        "artifacts": artifacts,
        "summaries": summaries,
        "summary_artifact": str(out / "summary.json"),
        "excluded_artifacts": excluded,
        **provenance,
    }


def _arm_summary(document: Any) -> dict[str, Any]:
    summary = dict(document["summary"])
    usage = summary.pop("usage")
    costs = {key: usage[key] for key in ("tool_calls", "emitted_tokens", "latency_seconds")}
    return summary | costs | {"binary_sha256": document["binary_sha256"]}


def _write(outputs: Outputs, path: Path, document: dict[str, Any]) -> None:
    outputs.write({path: json.dumps(document, indent=2).encode() + b"\n"})
