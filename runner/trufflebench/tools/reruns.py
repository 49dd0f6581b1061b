"""Running trials again, beside their originals."""

from collections.abc import Sequence, Set
from functools import partial
from pathlib import Path

from trufflebench.execution.controller import conduct
from trufflebench.execution.resume import read_progress
from trufflebench.execution.selection import Request
from trufflebench.record.journal import Journal
from trufflebench.record.run import RUN_FILE
from trufflebench.record.summary import Summary
from trufflebench.runs.naming import split_source
from trufflebench.support.documents import suggest
from trufflebench.support.errors import InputError
from trufflebench.tasks.manifest import load_run
from trufflebench.workloads.trials.pairing import latest_tries, original_of, rerun_after
from trufflebench.workloads.trials.transcripts import read_transcripts


def rerun_trials(source: str, arm: str | None, trials: Sequence[str]) -> tuple[Path, Summary]:
    directory, named_arm = split_source(source)
    if arm and named_arm and arm != named_arm:
        raise InputError(f"--arm: is {arm}, but {source} names {named_arm}. Keep one.")
    arm = arm or named_arm
    run, _ = load_run(directory)
    if "trials" not in run.workloads:
        raise InputError(f"{directory}: has no trials. Name a run of the trials workload.")
    if Path(run.config_path).name == RUN_FILE:
        raise InputError(
            f"{directory}: is a reproduction, so it has no config. Rerun the original's trials."
        )
    if arm is None and len(run.arms) > 1:
        raise InputError(f"--arm: is needed, as the run has several: {', '.join(run.arms)}.")
    arm = arm or next(iter(run.arms))
    if arm not in run.arms:
        raise InputError(f"--arm: the run has no arm {arm!r}. {suggest(arm, run.arms)}")
    done = read_progress(directory / arm)
    if done.abort and done.is_void:
        raise InputError(f"{arm} is void ({done.abort.reason}). Start a new run.")
    known = read_transcripts(directory / arm)
    if unknown := [trial for trial in trials if trial not in known]:
        raise InputError(*(f"{arm} has no trial {it!r}. {suggest(it, known)}" for it in unknown))
    request = Request(Path(run.config_path), sandbox=run.sandbox, out=directory, resume=True)
    return conduct(request, partial(_assign_reruns, arm, {original_of(it) for it in trials}))


def _assign_reruns(arm: str, originals: Set[str], journal: Journal) -> bool:
    if journal.name != arm:
        return False
    with journal.at(round=1, workload="trials"):
        for original, latest in latest_tries(read_transcripts(journal.directory)).items():
            if original in originals and not latest.is_due:  # otherwise it is about to run anyway
                journal.event(rerun_after(latest.assignment))
    return True
