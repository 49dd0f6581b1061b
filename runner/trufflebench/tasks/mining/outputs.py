"""What mining leaves: a manifest for each split, and a report that is also their config."""

import json
from pathlib import Path

import tomli_w

from trufflebench.support.errors import InputError
from trufflebench.tasks.mining.miner import MinedTask, MiningResult
from trufflebench.tasks.source import DEVELOPMENT
from trufflebench.tasks.task import HELD_OUT, held_out_path
from trufflebench.tasks.writing import Document, Draft

_BASELINES = ("grep", "bm25")


def manifests_of(result: MiningResult, out: Path, *, claim_held_out: bool) -> dict[Path, Document]:
    """A manifest for each split that has a task, by the path where it belongs."""
    if not result.tasks:
        reasons = "; ".join(f"{reason} ({count})" for reason, count in result.drop_counts.items())
        raise InputError(f"no commit gave a task. Each one {reasons}. Name an older --base.")
    manifests = {}
    for split, path in split_paths(out).items():
        if tasks := [(_words(it), it.places) for it in result.tasks if it.split == split]:
            about = {
                "label": f"mined from the history of {result.corpus}",
                "split": split,
                "held_out_claim": claim_held_out and split == HELD_OUT,
                "mining": _method(result),
            }
            draft = Draft(about, tasks, {result.corpus: result.origin}, provenance="mined")
            manifests[path] = draft.for_retrieval(path)
        elif path.exists() and path.stat().st_size:
            # It would pass for the other half of this mining, and could share its tasks.
            raise InputError(
                f"the {split} split has no task, but {path} is left from before. "
                "Remove it, or name another --out."
            )
    return manifests


def split_paths(out: Path) -> dict[str, Path]:
    return {DEVELOPMENT: out, HELD_OUT: held_out_path(out)}


def report_as_config(
    result: MiningResult, written: dict[Path, Document], remarks: dict[Path, list[str]]
) -> str:
    lines = [
        f"Of {result.commits} commits, {len(result.tasks)} gave a task. Each of the others:",
        *(f"{count:7}  {reason}" for reason, count in result.drop_counts.items()),
    ]
    for path, manifest in written.items():
        named = sum(task["mined"]["names_its_file"] for task in manifest["tasks"])
        counts = f"{len(manifest['tasks'])} tasks, {named} of which name their file"
        quoted = json.dumps(str(path), ensure_ascii=False)  # a newline would end the comment
        lines.append(f"{manifest['split']}: {counts}, in {quoted}")
        lines += (f"  {remark}" for remark in remarks[path])
    comments = "".join(f"# {line}\n" for line in lines)
    return f"{comments}\n{_config(next(iter(written)))}"


def report_as_json(
    result: MiningResult, written: dict[Path, Document], query_blind: dict[Path, Document]
) -> Document:
    return _method(result) | {
        "manifests": {
            it["split"]: {"path": str(path), "tasks": len(it["tasks"])}
            for path, it in written.items()
        },
        "query_blind": {it["split"]: query_blind[path] for path, it in written.items()},
        "config": _config(next(iter(written))),
        "dropped_commits": [
            it._asdict() | {"reason": it.reason.name.lower()} for it in result.dropped
        ],
    }


def _config(manifest: Path) -> str:
    return tomli_w.dumps(
        {
            "manifest": str(manifest.resolve()),
            "builds": {name: {"baseline": name} for name in _BASELINES},
            "arms": {name: {"build": name} for name in _BASELINES},
        }
    )


def _method(result: MiningResult) -> Document:
    return {
        "base": result.origin.revision,
        "until": result.until,
        "seed": result.splits.seed,
        "held_out_share": result.splits.held_out_share,
        "commits": result.commits,
        "dropped": {reason.name.lower(): count for reason, count in result.drop_counts.items()},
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
