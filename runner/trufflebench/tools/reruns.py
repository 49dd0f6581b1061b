"""Running trials again, beside their originals."""

from collections.abc import Sequence
from pathlib import Path

from trufflebench.execution.controller import conduct
from trufflebench.execution.resume import read_progress
from trufflebench.execution.selection import Request
from trufflebench.record.run import load_run
from trufflebench.record.summary import Summary
from trufflebench.runs.reading import split_source
from trufflebench.support.documents import suggest
from trufflebench.support.errors import InputError
from trufflebench.workloads.trials.pairing import original_of


def rerun_trials(source: str, arm: str | None, trials: Sequence[str]) -> tuple[Path, Summary]:
    directory, named_arm = split_source(source)
    if arm and named_arm and arm != named_arm:
        raise InputError(f"--arm: is {arm}, but {source} names {named_arm}. Keep one.")
    arm = arm or named_arm
    run, _ = load_run(directory)
    if "trials" not in run.workloads:
        raise InputError(f"{directory}: has no trials. Name a run of the trials workload.")
    if arm is None and len(run.arms) > 1:
        raise InputError(f"--arm: is needed, as the run has several: {', '.join(run.arms)}.")
    arm = arm or next(iter(run.arms))
    if arm not in run.arms:
        raise InputError(f"--arm: the run has no arm {arm!r}. {suggest(arm, run.arms)}")
    done = read_progress(directory / arm)
    if done.abort and done.abort.status == "void":
        raise InputError(f"{arm} is void ({done.abort.reason}). Start a new run.")
    if unknown := [trial for trial in trials if trial not in done.trials]:
        raise InputError(
            *(f"{arm} has no trial {it!r}. {suggest(it, done.trials)}" for it in unknown)
        )
    request = Request(Path(run.config_path), sandbox=run.sandbox, out=directory, resume=True)
    return conduct(request, {arm: {original_of(trial) for trial in trials}})
