"""Which trials the arms have, and in what order."""

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from trufflebench.record.journal import Journal
from trufflebench.workloads.trials.events import ASSISTED, ORDINARY, TrialAssigned
from trufflebench.workloads.trials.options import TrialsConfig
from trufflebench.workloads.trials.transcripts import Transcript, read_transcripts


class Slot(NamedTuple):
    """One trial to run, and the arms in which it counts."""

    arms: Sequence[str]
    assignment: TrialAssigned


def assign(
    numbers: Mapping[str, int], settings: TrialsConfig, arms: Sequence[str]
) -> Iterator[Slot]:
    """The originals. `numbers` has each task's place in the manifest.

    A task has one ordinary trial, and an assisted one for each arm. They are neighbours, so a drift
    of the model or host touches them all. Their order rotates from task to task, and from one
    repeat to the next, so each comes in each place equally often.
    """
    chance, turns = random.Random(settings.seed), [None, *arms]
    tasks = chance.sample(list(numbers), len(numbers))
    first = chance.randrange(len(turns))  # so that no arm always gets the spare lead
    rotation = {task: first + place for place, task in enumerate(tasks)}
    for repeat in range(1, settings.repeats + 1):
        chance.shuffle(tasks)
        for task in tasks:
            leader = (rotation[task] + repeat) % len(turns)
            for arm in turns[leader:] + turns[:leader]:
                name = f"{'A' if arm else 'B'}{numbers[task]:02}"
                own = [arm] if arm else list(arms)
                assignment = TrialAssigned(
                    trial=name if repeat == 1 else f"{name}.{repeat}",
                    task_id=task,
                    solver_arm=ASSISTED if arm else ORDINARY,
                    repeat=repeat,
                    shared_by=own if own[1:] else [],
                )
                yield Slot(own, assignment)


def slots_left(originals: Iterable[Slot], journals: Mapping[str, Journal]) -> list[Slot]:
    """The trials that these arms still have to run. Adds any new assignment to their journals."""
    known = {arm: read_transcripts(it.directory) for arm, it in journals.items()}
    reruns = [
        Slot([arm], it.assignment)
        for arm, transcripts in known.items()
        for it in transcripts.values()
        if it.assignment.rerun
    ]
    left = []
    for arms, assignment in [*originals, *reruns]:
        live, trial = [it for it in arms if it in journals], assignment.trial
        for arm in live:
            if trial not in known[arm]:
                journals[arm].event(assignment)
        left.append(Slot(live, assignment))
    # An arm that has just been given a shared trial may find it done.
    known = {arm: read_transcripts(it.directory) for arm, it in journals.items()}
    return [it for it in left if any(known[arm][it.assignment.trial].is_due for arm in it.arms)]


def original_of(trial: str) -> str:
    return trial.partition("R")[0]


def latest_tries(transcripts: Mapping[str, Transcript]) -> dict[str, Transcript]:
    """By each original's name, its last rerun, or else itself."""
    return {original_of(trial): transcript for trial, transcript in transcripts.items()}


def rerun_after(latest: TrialAssigned) -> TrialAssigned:
    number = latest.rerun + 1
    trial = f"{original_of(latest.trial)}R{number if number > 1 else ''}"
    return latest.model_copy(update={"trial": trial, "rerun": number, "shared_by": []})
