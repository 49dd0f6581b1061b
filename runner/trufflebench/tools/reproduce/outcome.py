"""Making the new run, and saying how it differs from the stored one."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from trufflebench.execution.controller import conduct
from trufflebench.execution.differences import differences, measured_part
from trufflebench.record.run import ArmRecord, RunRecord, read_run_record
from trufflebench.record.source import FileHashes, stored_file_hashes, stored_vocabulary
from trufflebench.report.presentation import GradedRun
from trufflebench.runs.comparing import arms_of_run
from trufflebench.runs.losses import check_journals
from trufflebench.runs.naming import split_source
from trufflebench.runs.reading import read_run
from trufflebench.sources.vocabulary import vocabulary_directory
from trufflebench.support.documents import some
from trufflebench.support.errors import InputError, Problems
from trufflebench.support.spool import Spool
from trufflebench.support.tokens import VOCABULARY_FILE
from trufflebench.tools.reproduce.request import Supplied, request_for
from trufflebench.verdicts.arms import ArmResults


@dataclass(frozen=True)
class Reproduction:
    directory: Path
    notes: list[str]  # differences of the host, which are to be expected on another one
    differences: list[str]


def reproduce_run(
    source: str, supplied: Supplied, out: Path | None, *, resume: bool
) -> Reproduction:
    directory, arm = split_source(source)
    if arm:
        raise InputError(f"{source}: a run is reproduced whole. Leave out :{arm}.")
    if out and out.resolve() == directory.resolve():
        raise InputError(f"--out: {out} is the run to reproduce. Name a new directory.")
    problems = Problems()
    stored = read_run(directory, problems)
    problems.raise_if_any()
    assert stored.run
    assert stored.manifest
    assert stored.summary
    check_journals(directory, stored.run)
    deque(stored_file_hashes(directory, stored.run), maxlen=0)  # refuses damage before the run
    if kept := stored_vocabulary(directory):
        vocabulary_directory(copy=kept / VOCABULARY_FILE)
    request = request_for(directory, stored.run, stored.manifest, supplied)
    place, summary = conduct(replace(request, out=out, resume=resume))
    then, now = stored.run, read_run_record(place)
    found = [
        *_input_differences(then, now),
        *_file_differences(stored_file_hashes(directory, then), stored_file_hashes(place, now)),
    ]
    before = arms_of_run(GradedRun(directory, stored.summary, then))
    for old, new in zip(before, arms_of_run(GradedRun(place, summary, now)), strict=True):
        found += [f"{old.name}: {it}" for it in _result_differences(old, new)]
    return Reproduction(place, list(_notes(then, now)), found)


def _input_differences(then: RunRecord, now: RunRecord) -> Iterator[str]:
    """The hashes and settings. What format 1 did not record cannot differ."""
    for name, corpus in then.corpora.items():
        new = now.corpora.get(name)
        keys = {"fingerprint", "snapshot"} if corpus.snapshot else {"fingerprint"}
        yield from differences(
            f"corpora.{name}", corpus.model_dump(include=keys), new and new.model_dump(include=keys)
        )
    for name, arm in then.arms.items():
        yield from differences(
            f"arms.{name}", _identity(arm, then), _identity(now.arms[name], then)
        )
    before, after = measured_part(then), measured_part(now)
    for key in ("task_ids", "stale_tasks", "label_hashes", "tokenizer", *(then.model_extra or ())):
        yield from differences(key, before[key], after.get(key))
    for key in then.config.keys() & (then.model_extra or {}).keys() & now.config.keys():
        yield from differences(f"config.{key}", then.config[key], now.config[key])


def _identity(arm: ArmRecord, stored: RunRecord) -> dict[str, object]:
    # The other settings name the host's own libraries.
    numbers = {
        key: it for key, it in arm.settings.items() if isinstance(it, int) and stored.format > 1
    }
    made_of = {"binary_sha256", "script_sha256", "lock_sha256", "definition", "packages"}
    build = arm.build.model_dump(include=made_of)
    return {"build": build, "models": arm.models, "provider": arm.provider, "settings": numbers}


def _file_differences(before: FileHashes, after: FileHashes) -> Iterator[str]:
    later = Spool[dict[str, str]]()
    for corpus, new in after:
        later[corpus] = new
    for corpus, old in before:
        new = later.get(corpus, {})
        for how, paths in (
            ("missing", old.keys() - new.keys()),
            ("added", new.keys() - old.keys()),
            ("changed", {path for path in old.keys() & new.keys() if old[path] != new[path]}),
        ):
            if paths:
                yield f"{corpus}: files {how}: {some(sorted(paths))}"


def _result_differences(then: ArmResults, now: ArmResults) -> Iterator[str]:
    """Scores and rankings. Costs need not repeat, not even tokens, as handles are random."""
    if (then.shown.status, now.shown.status) != ("ok", "ok"):
        was, became = then.shown, now.shown
        if was.status != became.status or became.status == "failed":
            yield f"it was {was.status}, and is now {became.status}" + (
                f": {became.reason}" if became.reason else ""
            )
        return
    for workload, old in then.workloads.items():
        new = now.results(workload)
        scores = [it.name for it in old.metrics if it.kind == "score" and it.by_default == "tested"]
        for task, before in old.tasks.items():
            after = new.tasks.get(task)
            changes = (
                ["it has no result"]
                if after is None
                else [
                    f"{name} was {before.values[name]:g}, and is now {after.values[name]:g}"
                    for name in scores
                    if name in before.values and name in after.values
                    if not math.isclose(before.values[name], after.values[name])
                ]
            )
            if after and not changes and before.ranking != after.ranking:
                changes = ["its ranking differs"]
            if changes:
                yield f"{workload} task {task}: {'; '.join(changes)}"


def _notes(then: RunRecord, now: RunRecord) -> Iterator[str]:
    if then.trufflebench != now.trufflebench:
        yield f"note: it was run by trufflebench {then.trufflebench}, and now by {now.trufflebench}"
    for name, arm in then.arms.items():
        if arm.runtime and (runtime := now.arms[name].runtime):
            changes = differences(
                f"arms.{name}.libraries", arm.runtime.libraries, runtime.libraries
            )
            yield from (f"note: {it}" for it in changes)
