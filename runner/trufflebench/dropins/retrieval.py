"""`run-retrieval`: runs each arm, and saves its file and the summary as soon as it is done."""

import hashlib
import json
from pathlib import Path
from typing import Any

from trufflebench.dropins import inputs
from trufflebench.dropins.retrieval_arm import ARM_LANES, OLD_ARM, CallersArm
from trufflebench.dropins.retrieval_records import ArmRecords
from trufflebench.sources.downloads import sha256_of
from trufflebench.support import progress
from trufflebench.support.documents import suggest
from trufflebench.support.errors import InputError, Problems
from trufflebench.support.outputs import Outputs
from trufflebench.tasks.labelled import LabelledFiles
from trufflebench.tasks.manifest import read_manifest_bytes, whole_manifest
from trufflebench.tasks.task import Manifest
from trufflebench.tasks.version_2 import VERSIONS


def capture_retrieval(
    manifest_file: Path, arms: list[CallersArm], out: Path, *, warmup_seconds: float, force: bool
) -> dict[str, Any]:
    """Returns the content of `summary.json`. The arms share one workspace."""
    workspace, content = arms[0].workspace, read_manifest_bytes(manifest_file)
    manifest = _manifest(manifest_file, content, workspace)
    _check_caches_apart(arms)
    out, outputs = inputs.canonical(out), Outputs("run-retrieval", force)
    outputs.check(*(out / f"{arm.name}.json" for arm in arms), out / "summary.json")
    tokenizer = inputs.required_tokenizer()
    for arm in arms:
        arm.check()

    provenance = {
        "manifest_sha256": hashlib.sha256(content).hexdigest(),
        "roots": {name: str(root) for name, root in workspace.roots.items()},
    }
    for arm in arms:
        labelled = LabelledFiles(manifest.tasks, workspace.roots)
        arm.capture(manifest, warmup_seconds)
        if sha256_of(Path(arm.binary)) != arm.binary_sha256:
            arm.log.warn(f"{arm.name}: {arm.binary} was replaced during the run")
        document = ArmRecords(arm, manifest, labelled, tokenizer).document()
        _write(outputs, out / f"{arm.name}.json", document | provenance)
        summary = _summary(out, manifest, provenance)
        _write(outputs, out / "summary.json", summary)
    for path in summary["excluded_artifacts"].values():
        progress.log.warning(
            "%s is not in the summary: it has another manifest or other roots", path
        )
    return summary


def _manifest(path: Path, content: bytes, workspace: inputs.CallersWorkspace) -> Manifest:
    manifest, problems = whole_manifest(path, content, version=2), Problems()
    for corpus in sorted({task.corpus for task in manifest.tasks} - workspace.roots.keys()):
        message = f"has no corpus {corpus!r}, which tasks need. {suggest(corpus, workspace.roots)}"
        problems.add(workspace.file, "members", message)
    problems.raise_if_any()
    return manifest


def _check_caches_apart(arms: list[CallersArm]) -> None:
    old = next((arm.cache for arm in arms if arm.name == OLD_ARM), None)
    new = next((arm.cache for arm in arms if arm.name != OLD_ARM), None)
    if old and new and (old.is_relative_to(new) or new.is_relative_to(old)):
        raise InputError(
            f"--old-cache {old} and --new-cache {new} are equal or nested, so one build would "
            "read the other's index. Give each a directory of its own."
        )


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
