"""A run's answers as a grader gets them, be that a person or a model."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from trufflebench.record.journal import read_events
from trufflebench.record.run import RunRecord
from trufflebench.record.summary import Summary
from trufflebench.report.comparison_markdown import fenced
from trufflebench.subjects.registry import description_of
from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.tasks.task import Label, Task
from trufflebench.workloads.trials.answers.blinding import (
    blind,
    echoes_of,
    without_corpus_name,
    without_echoes,
)
from trufflebench.workloads.trials.answers.scores import (
    AnswerSource,
    Terms,
    assign_ids,
    load_key,
    load_scores,
    source_of,
)
from trufflebench.workloads.trials.answers.telling import Cleaned, giveaways_left
from trufflebench.workloads.trials.events import ASSISTED, ToolCall, TrialStart
from trufflebench.workloads.trials.summary import TrialRow, TrialsSummary

_MOST_LISTED = 8


@dataclass(frozen=True)
class Blinding:
    """What the user chose."""

    own_rubric: str | None = None
    removed: Sequence[re.Pattern[str]] = ()
    allows_giveaways: bool = False


@dataclass(frozen=True)
class BlindedAnswer:
    id: str
    source: AnswerSource  # never shown to the grader
    terms: Terms
    text: str  # the question, the labelled source and the answer, in Markdown


def valid_answers(directory: Path, summary: Summary) -> dict[AnswerSource, TrialRow]:
    """Reruns are among them. An ordinary trial that arms share is there once."""
    answers = {}
    for name, arm in summary.arms.items():
        if arm.status != "ok":
            progress.log.warning("%s is left out (%s): %s", name, arm.status, arm.reason)
            continue
        part = arm.part(TrialsSummary)
        for trial in part.trials if part else ():
            source = source_of(name, trial, summary.format)
            if source and trial.task_id not in summary.void_tasks:
                answers[source] = trial
    if not answers:
        raise InputError(
            f"{directory}: no valid trial gave an answer, so there is nothing to score. "
            f"`trufflebench compare {directory}` shows how the trials ended."
        )
    return answers


def blinded_items(
    directory: Path,
    run: RunRecord,
    answers: Mapping[AnswerSource, TrialRow],
    tasks: Sequence[Task],
    contents: Mapping[str, bytes],
    blinding: Blinding,
) -> list[BlindedAnswer]:
    """In the order of their ids, which is a shuffle. `contents` are the labelled files, by hash."""
    questions = {task.id: _question(task, contents) for task in tasks}
    echoes, cleaned = echoes_of(_all_that_was_told(directory, run)), {}
    for task in tasks:
        matter = f"{task.corpus}\n{task.query}\n{questions[task.id]}"
        foreign = echoes - echoes_of([matter])
        for source, trial in (it for it in answers.items() if it[1].task_id == task.id):
            text = trial.answer or ""
            for pattern in blinding.removed:
                text = pattern.sub("", text)
            text = blind(without_echoes(text, foreign), matter)
            text = without_corpus_name(text, task.corpus, (it.path for it in task.labels))
            arm = source.arm if trial.solver_arm == ASSISTED else ""
            description = description_of(run.arms[arm]) if arm else ""
            cleaned[source] = Cleaned(arm, task.id, description, matter, text)
    left = list(giveaways_left(list(cleaned.values())))
    if left and not blinding.allows_giveaways:
        raise InputError(
            *left[:_MOST_LISTED],
            "That would show a grader the arm, so nothing was sent or written. Delete it from all "
            "answers with --remove REGEX, or pass --not-blind to go on with scores that are "
            "marked as not blind.",
        )
    if left:
        progress.log.warning("These scores will be marked as not blind: %s", left[0])
    before = load_key(directory).own_rubric
    key = assign_ids(directory, answers, blinding.own_rubric, is_blind=not left)
    if key.own_rubric != before and load_scores(directory):
        progress.log.warning("Scores by the earlier rubric stay on record, but no longer count.")
    items = []
    for answer_id, source in sorted(key.answers.items()):
        it = cleaned[source]
        text = f"{questions[it.task]}\n\n### Answer\n\n{fenced(it.text)}"
        items.append(BlindedAnswer(answer_id, source, key.terms_of(answer_id), text))
    return items


def _all_that_was_told(directory: Path, run: RunRecord) -> set[str]:
    """Any trial's instructions are taken out of every answer, so that all are treated alike."""
    told = {description_of(arm) for arm in run.arms.values()}
    for arm in run.arms:
        for _, event in read_events(directory / arm, TrialStart, ToolCall):
            if isinstance(event, TrialStart):
                told.add(event.instructions)
            elif isinstance(event, ToolCall):
                helps = (it.stdout for it in event.subject_calls if it.operation == "help")
                told.update(it.decode(errors="replace") for it in helps)
    return told


def _question(task: Task, contents: Mapping[str, bytes]) -> str:
    excerpts = (fenced(_excerpt(label, contents[label.sha256])) for label in task.labels)
    return "\n\n".join(["### Question", fenced(task.prompt), "### Labelled source", *excerpts])


def _excerpt(label: Label, content: bytes) -> str:
    """The whole lines that the label touches, numbered as an answer would cite them."""
    start, end = label.span_in(content)
    start, end = content.rfind(b"\n", 0, start) + 1, content.find(b"\n", end - 1)
    text = content[start : end if end >= 0 else None].decode(errors="replace")
    first = content.count(b"\n", 0, start) + 1
    lines = enumerate(re.split(r"\r?\n", text.removesuffix("\r")), start=first)
    return "\n".join([label.path, *(f"{number:5}  {line}" for number, line in lines)])
