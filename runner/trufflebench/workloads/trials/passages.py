"""Trials' transcripts, as titled passages of plain text."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from trufflebench.report.comparison_wording import counted
from trufflebench.support.documents import suggest
from trufflebench.support.errors import InputError, Problems
from trufflebench.verdicts.comparison import Comparison, Passage, TrialTranscript
from trufflebench.workloads.trials.effects import effects_in
from trufflebench.workloads.trials.events import ModelTurn, ToolCall
from trufflebench.workloads.trials.results import ScoredTrial
from trufflebench.workloads.trials.transcripts import Transcript, read_transcripts
from trufflebench.workloads.trials.wording import outcome_text


def with_transcripts(comparison: Comparison, patterns: Sequence[str]) -> Comparison:
    """Each pattern is a glob over a trial's name, ARM:TRIAL and its task's id."""
    everyone = [(effect, trial) for effect in effects_in(comparison) for trial in effect.trials]
    chosen = set()
    for pattern in patterns:
        matches = {
            (effect.arm, it.trial)
            for effect, it in everyone
            for name in (it.trial, f"{effect.arm}:{it.trial}", it.task_id)
            if fnmatchcase(name, pattern)
        }
        if not matches:
            names = dict.fromkeys(it.trial for _, it in everyone)
            advice = suggest(pattern, names) if names else "Name a run that has trials."
            raise InputError(f"--transcript: there is no trial {pattern!r}. {advice}")
        chosen |= matches

    problems, transcripts = Problems(), []
    arms = {arm.name: arm for arm in comparison.arms}
    for effect in effects_in(comparison):
        if trials := [it for it in effect.trials if (effect.arm, it.trial) in chosen]:
            arm = arms[effect.arm]
            with problems.collecting():
                recorded = read_transcripts(Path(arm.source, arm.name_in_source))
                transcripts += [
                    TrialTranscript(
                        arm=effect.arm,
                        trial=it.trial,
                        heading=f"{effect.arm}:{it.trial}, {it.task_id}, {it.solver_arm} "
                        f"({effect.label}): {', '.join(it.facts())}",
                        passages=list(_passages(it, recorded.get(it.trial))),
                    )
                    for it in trials
                ]
    unreadable = list(dict.fromkeys([*comparison.unreadable, *problems.found]))
    return comparison.model_copy(update={"transcripts": transcripts, "unreadable": unreadable})


def _passages(trial: ScoredTrial, transcript: Transcript | None) -> Iterator[Passage]:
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
    if trial.grader and trial.assessment:
        yield Passage(title=f"Assessment by {trial.grader.label}", text=trial.assessment)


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
