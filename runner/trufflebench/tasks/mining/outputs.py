"""What mining leaves: a manifest for each split, and a report that is also their config."""

import json
from pathlib import Path

from trufflebench.support.errors import InputError
from trufflebench.support.outputs import Outputs
from trufflebench.tasks.mining.miner import Harvest, MinedTask
from trufflebench.tasks.mining.splits import HELD_OUT
from trufflebench.tasks.source import DEVELOPMENT
from trufflebench.tasks.writing import Document, retrieval_manifest, write_documents

PROVENANCE = "mined"

_BASELINES = """
[builds.grep]
baseline = "grep"

[builds.bm25]
baseline = "bm25"

[arms.grep]
build = "grep"

[arms.bm25]
build = "bm25"
"""


def write_manifests(
    harvest: Harvest, out: Path, outputs: Outputs, *, claim_held_out: bool
) -> dict[Path, Document]:
    if not harvest.tasks:
        reasons = "; ".join(f"{reason} ({count})" for reason, count in harvest.drop_counts.items())
        raise InputError(f"no commit gave a task. Each one {reasons}. Name an older --base.")
    manifests = _manifests(harvest, out, claim_held_out)
    for split, path in split_paths(out).items():
        if path not in manifests and path.exists() and path.stat().st_size:
            # It would pass for the other half of this mining, and could share its tasks.
            raise InputError(
                f"the {split} split has no task, but {path} is left from before. "
                "Remove it, or name another --out."
            )
    write_documents(outputs, manifests)
    return manifests


def split_paths(out: Path) -> dict[str, Path]:
    return {DEVELOPMENT: out, HELD_OUT: out.with_name(f"{out.stem}.{HELD_OUT}{out.suffix}")}


def _manifests(harvest: Harvest, out: Path, claim_held_out: bool) -> dict[Path, Document]:
    """By where it belongs, a manifest for each split that has a task."""
    return {
        path: retrieval_manifest(
            {
                "label": f"mined from the history of {harvest.corpus}",
                "split": split,
                "held_out_claim": claim_held_out and split == HELD_OUT,
                "mining": _method(harvest),
            },
            tasks,
            {harvest.corpus: harvest.origin},
            path,
            provenance=PROVENANCE,
        )
        for split, path in split_paths(out).items()
        if (tasks := [(_words(it), it.places) for it in harvest.tasks if it.split == split])
    }


def report_as_config(harvest: Harvest, written: dict[Path, Document]) -> str:
    lines = [
        f"Of {harvest.commits} commits, {len(harvest.tasks)} gave a task. Each of the others:",
        *(f"{count:7}  {reason}" for reason, count in harvest.drop_counts.items()),
    ]
    for path, manifest in written.items():
        named = sum(task["mined"]["names_its_file"] for task in manifest["tasks"])
        counts = f"{len(manifest['tasks'])} tasks, {named} of which name their file"
        lines.append(f"{manifest['split']}: {counts}, in {_toml(path)}")
    comments = "".join(f"# {line}\n" for line in lines)
    return f"{comments}\n{_config(harvest, next(iter(written)))}"


def report_as_json(harvest: Harvest, written: dict[Path, Document]) -> Document:
    return _method(harvest) | {
        "manifests": {
            it["split"]: {"path": str(path), "tasks": len(it["tasks"])}
            for path, it in written.items()
        },
        "config": _config(harvest, next(iter(written))),
        "dropped_commits": [
            it._asdict() | {"reason": it.reason.name.lower()} for it in harvest.dropped
        ],
    }


def _config(harvest: Harvest, manifest: Path) -> str:
    return (
        f"manifest = {_toml(manifest.resolve())}\n\n[corpora.{harvest.corpus}]\n"
        f'source = {_toml(harvest.request.repository.resolve())}\nrevision = "manifest"\n'
        + _BASELINES
    )


def _toml(path: Path) -> str:
    return json.dumps(str(path), ensure_ascii=False)


def _method(harvest: Harvest) -> Document:
    return {
        "base": harvest.origin.revision,
        "until": harvest.until,
        "seed": harvest.request.seed,
        "held_out_share": harvest.request.held_out_share,
        "commits": harvest.commits,
        "dropped": {reason.name.lower(): count for reason, count in harvest.drop_counts.items()},
    }


def _words(task: MinedTask) -> Document:
    return {
        "id": task.id,
        "intent": "change",
        "query": task.query,
        "query_is_prose": True,
        "prompt": f"Which existing code has to be edited for this change? {task.query}",
        "mined": {"commit": task.commit, "names_its_file": task.names_its_file},
    }
