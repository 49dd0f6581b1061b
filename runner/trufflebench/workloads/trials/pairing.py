"""Which trials an arm has, and in what order."""

import random
from collections.abc import Iterator, Mapping, Sequence

from trufflebench.workloads.trials.events import ASSISTED, ORDINARY, SolverArm, TrialAssigned
from trufflebench.workloads.trials.options import TrialsConfig
from trufflebench.workloads.trials.transcripts import Transcript

_LETTERS: dict[SolverArm, str] = {ASSISTED: "A", ORDINARY: "B"}


def assign(numbers: Mapping[str, int], settings: TrialsConfig) -> Iterator[TrialAssigned]:
    """The originals. `numbers` has each task's place in the manifest.

    A task's two trials are neighbours, so a drift of the model or host touches both. Half of the
    tasks begin assisted, and each task swaps its order from one repeat to the next.
    """
    chance = random.Random(settings.seed)
    tasks = chance.sample(list(numbers), len(numbers))
    first = chance.randrange(2)  # which solver arm leads once more, among an odd number of tasks
    parity = {task: first + place for place, task in enumerate(tasks)}
    for repeat in range(1, settings.repeats + 1):
        chance.shuffle(tasks)
        for task in tasks:
            pair: Sequence[SolverArm] = (ASSISTED, ORDINARY)
            for solver_arm in pair if (parity[task] + repeat) % 2 else reversed(pair):
                name = f"{_LETTERS[solver_arm]}{numbers[task]:02}"
                trial = name if repeat == 1 else f"{name}.{repeat}"
                yield TrialAssigned(trial=trial, task_id=task, solver_arm=solver_arm, repeat=repeat)


def original_of(trial: str) -> str:
    return trial.partition("R")[0]


def latest_tries(transcripts: Mapping[str, Transcript]) -> dict[str, Transcript]:
    """By each original's name, its last rerun, or else itself."""
    return {original_of(trial): transcript for trial, transcript in transcripts.items()}


def rerun_after(latest: TrialAssigned) -> TrialAssigned:
    number = latest.rerun + 1
    trial = f"{original_of(latest.trial)}R{number if number > 1 else ''}"
    return latest.model_copy(update={"trial": trial, "rerun": number})


def still_to_run(transcripts: Mapping[str, Transcript]) -> list[TrialAssigned]:
    """A trial that was cut short is among them, since its pass is dropped."""
    return [it.assignment for it in transcripts.values() if it.start is None]
