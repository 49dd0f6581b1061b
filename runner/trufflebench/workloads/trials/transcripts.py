"""All that is on record of each trial, gathered from an arm's events."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from trufflebench.record import events
from trufflebench.record.journal import read_events
from trufflebench.record.seals import dropped_passes, read_seals
from trufflebench.workloads.trials.events import (
    LOST,
    TRIAL_EVENTS,
    ModelTurn,
    ModelUsage,
    Outcome,
    ToolCall,
    TrialAssigned,
    TrialEnd,
    TrialEvent,
    TrialStart,
    total_usage,
)


@dataclass
class Transcript:
    assignment: TrialAssigned
    start: TrialStart | None = None
    steps: list[ModelTurn | ToolCall] = field(default_factory=list)
    end: TrialEnd | None = None
    replaced: list[str] = field(default_factory=list)  # how each earlier try was lost
    is_due: bool = True  # until a pass has run it to its end
    run_by: str | None = None  # another arm, for a trial that they share

    @property
    def outcome(self) -> Outcome:
        if self.end:
            return self.end.outcome
        return "interrupted" if self.start else "not_run"

    @property
    def calls(self) -> list[ToolCall]:
        """Refused ones included."""
        return [step for step in self.steps if isinstance(step, ToolCall)]

    @property
    def turns(self) -> list[ModelTurn]:
        return [step for step in self.steps if isinstance(step, ModelTurn)]

    @property
    def usage(self) -> ModelUsage | None:
        """The model's tokens, if every turn reported them."""
        return total_usage([turn.usage for turn in self.turns])


def _add_event(transcripts: dict[str, Transcript], event: events.Event) -> None:
    if isinstance(event, TrialAssigned):
        transcripts.setdefault(event.trial, Transcript(event))
    elif isinstance(event, TrialEvent) and (transcript := transcripts.get(event.trial)):
        if isinstance(event, TrialStart):
            transcript.start = event
        elif isinstance(event, TrialEnd):
            transcript.end = event
        elif isinstance(event, ModelTurn | ToolCall):
            transcript.steps.append(event)


def read_transcripts(arm_directory: Path) -> dict[str, Transcript]:
    """By trial, in the order assigned. A shared trial is taken from the arm that ran it."""
    transcripts = _read_own(arm_directory)
    lacking = {name: it for name, it in transcripts.items() if it.is_due}
    sharers = dict.fromkeys(arm for it in lacking.values() for arm in it.assignment.shared_by)
    others = {it.name: it for it in arm_directory.parent.iterdir() if it != arm_directory}
    for arm in filter(others.__contains__, sharers):
        if not any(it.assignment.shared_by for it in lacking.values()):
            break
        for name, theirs in _read_own(others[arm]).items():
            if name in lacking and theirs.assignment.shared_by and not theirs.is_due:
                replaced = lacking.pop(name).replaced + theirs.replaced
                transcripts[name] = replace(theirs, run_by=arm, replaced=replaced)
    return transcripts


def _read_own(arm_directory: Path) -> dict[str, Transcript]:
    transcripts: dict[str, Transcript] = {}
    dropped, seals = dropped_passes(arm_directory), read_seals(arm_directory)
    finished = {None, *(it.pass_number for it in seals if it.kind == "finished")}
    for stamp, event in read_events(arm_directory, *TRIAL_EVENTS):
        if stamp.pass_number not in dropped:
            _add_event(transcripts, event)
            if isinstance(event, TrialStart) and event.trial in transcripts:
                transcripts[event.trial].is_due = bool(seals) and stamp.pass_number not in finished
        elif isinstance(event, TrialStart) and event.trial in transcripts:
            transcripts[event.trial].replaced.append("the run was stopped")
        elif isinstance(event, TrialEnd) and event.outcome in LOST and event.trial in transcripts:
            transcripts[event.trial].replaced[-1:] = [event.reason or event.outcome]
    return transcripts
