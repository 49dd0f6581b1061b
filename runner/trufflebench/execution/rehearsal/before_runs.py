"""Rehearsing each new arm before a large corpus is indexed, and remembering those that passed."""

import hashlib
import json
import shlex
from importlib.metadata import version
from pathlib import Path

from trufflebench.execution.config import Config
from trufflebench.execution.preflight import Arm, Plan
from trufflebench.execution.rehearsal.observations import Observation
from trufflebench.execution.rehearsal.rehearsing import needed_by, rehearse
from trufflebench.sandbox.interface import Backend
from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.support.locations import cache_directory

LARGE_CORPUS_FILES = 1000  # a smaller one is indexed about as soon as a rehearsal's


def rehearse_new_arms(plan: Plan) -> None:
    """Refuses the run if an assumption fails, unless it is to keep going."""
    sizes = (it.files for it in plan.workset.corpora.values())
    if plan.request.resume or max(sizes, default=0) <= LARGE_CORPUS_FILES:
        return
    failures: list[Observation] = []
    for arm in plan.arms:
        lacks_cards = plan.cluster and arm.cards  # they are on the nodes
        if lacks_cards or _mark(arm, plan.config, plan.backend).exists():
            continue
        for it in rehearse_and_remember(arm, plan.config, plan.backend):
            if it.status == "failure" and not plan.request.keep_going:
                failures.append(it)
            elif it.status != "ok":
                progress.log.warning("%s", _headline(it))
    if failures:
        config = shlex.quote(str(plan.request.config))
        raise InputError(
            *map(_headline, failures),
            *failures[0].details(),
            f"Nothing was indexed. See every reply with `trufflebench doctor {config} --rehearse`, "
            "or run all the same with --keep-going.",
        )


def rehearse_and_remember(arm: Arm, config: Config, backend: Backend) -> list[Observation]:
    seen, mark = rehearse(arm, config, backend), _mark(arm, config, backend)
    if any(it.status == "failure" for it in seen):
        mark.unlink(missing_ok=True)
    else:
        mark.touch()
    return seen


def _headline(seen: Observation) -> str:
    return f"the rehearsal of {seen.arm}: {seen.check}: {seen.message}"


def _mark(arm: Arm, config: Config, backend: Backend) -> Path:
    record = arm.record.model_dump(mode="json", exclude={"instructions": True, "build": {"name"}})
    key = [record, config.scope, sorted(needed_by(config)), backend.kind, version("trufflebench")]
    digest = hashlib.sha256(json.dumps(key, sort_keys=True).encode())
    return cache_directory("rehearsed") / digest.hexdigest()[:32]
