"""One trial's transcript, as the titled passages that reports show."""

from collections.abc import Iterator

from trufflebench.report.comparison_wording import counted
from trufflebench.verdicts.comparison import Passage
from trufflebench.workloads.trials.events import ModelTurn, ToolCall, outcome_text
from trufflebench.workloads.trials.results import ScoredTrial
from trufflebench.workloads.trials.transcripts import Transcript


def passages_of(trial: ScoredTrial, transcript: Transcript | None) -> Iterator[Passage]:
    if transcript and transcript.start:
        yield Passage(title="Instructions", text=transcript.start.instructions)
        yield Passage(title="Task", text=transcript.start.prompt)
    calls = 0
    for step in transcript.steps if transcript else ():
        if isinstance(step, ModelTurn):
            yield from _turn(step, trial.answer)
        else:
            calls += 1
            yield _call(calls, step)
    if trial.answer:
        yield Passage(title="Answer", text=trial.answer)
    if trial.outcome != "answered":
        yield Passage(title=f"Outcome: {outcome_text(trial.outcome)}", text=trial.reason or "")
    if transcript and transcript.end and transcript.end.log:
        yield Passage(title="The agent's log", text=transcript.end.log)
    for mark in trial.marks:
        if mark.assessment or trial.marks[1:]:
            yield Passage(title=f"Scored {mark.score} by {mark.grader.label}", text=mark.assessment)


def _turn(turn: ModelTurn, answer: str | None) -> Iterator[Passage]:
    if turn.text and (turn.calls or turn.text.strip() != (answer or "").strip()):
        yield Passage(title="The model says", text=turn.text)
    for call in turn.calls:
        if call.fault:
            yield Passage(title="Not run", text=f"{call.name} {call.arguments}\n{call.fault}")


def _call(number: int, call: ToolCall) -> Passage:
    facts = [f"exit {call.exit_code}", counted(call.tokens, "token")] if call.admitted else []
    if not (call.admitted and call.complete_delivery):
        facts.append(outcome_text(call.status))
    parts = (f"$ {call.command}", call.stdout, call.stderr, call.notice)
    text = "\n".join(part.removesuffix("\n") for part in parts if part)
    return Passage(title=f"Call {number}: {', '.join(facts)}", text=text)
