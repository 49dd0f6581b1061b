"""All that is on record of each trial, gathered from an arm's events."""

from dataclasses import dataclass, field
from pathlib import Path

from trufflebench.record import events
from trufflebench.record.journal import read_events
from trufflebench.support.documents import suggest
from trufflebench.support.errors import InputError

TRACE_FILE = "trace.json"


@dataclass
class Transcript:
    assignment: events.TrialAssigned
    start: events.TrialStart | None = None
    steps: list[events.ModelTurn | events.ToolCall] = field(default_factory=list)
    end: events.TrialEnd | None = None

    @property
    def outcome(self) -> events.Outcome:
        if self.end:
            return self.end.outcome
        return "interrupted" if self.start else "not_run"

    @property
    def calls(self) -> list[events.ToolCall]:
        """Refused ones included."""
        return [step for step in self.steps if isinstance(step, events.ToolCall)]

    @property
    def turns(self) -> list[events.ModelTurn]:
        return [step for step in self.steps if isinstance(step, events.ModelTurn)]


def add_event(transcripts: dict[str, Transcript], event: events.Event) -> None:
    if isinstance(event, events.TrialAssigned):
        transcripts.setdefault(event.trial, Transcript(event))
    elif isinstance(event, events.TrialEvent) and (transcript := transcripts.get(event.trial)):
        if isinstance(event, events.TrialStart):
            transcript.start = event
        elif isinstance(event, events.TrialEnd):
            transcript.end = event
        else:
            transcript.steps.append(event)


def read_transcripts(arm_directory: Path) -> dict[str, Transcript]:
    """By trial, in the order assigned."""
    transcripts: dict[str, Transcript] = {}
    for _, event in read_events(arm_directory, calls=False):
        add_event(transcripts, event)
    return transcripts


def read_transcript(arm_directory: Path, trial: str) -> Transcript:
    transcripts = read_transcripts(arm_directory)
    if trial not in transcripts:
        raise InputError(f"{arm_directory}: has no trial {trial!r}. {suggest(trial, transcripts)}")
    return transcripts[trial]
