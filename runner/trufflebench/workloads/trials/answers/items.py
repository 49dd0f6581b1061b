"""A run's answers as a grader gets them, be that a person or a model."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from trufflebench.record.summary import Summary
from trufflebench.report.comparison_markdown import fenced
from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.tasks.task import Label, Task
from trufflebench.workloads.trials.answers.blinding import blind
from trufflebench.workloads.trials.answers.scores import AnswerSource, assign_ids, source_of
from trufflebench.workloads.trials.summary import TrialRow, TrialsSummary


@dataclass(frozen=True)
class BlindedAnswer:
    id: str
    source: AnswerSource  # never shown to the grader
    text: str  # the question, the labelled source and the answer, in Markdown


def rubric() -> str:
    return (files(__package__) / "rubric.md").read_text(encoding="utf-8")


def valid_answers(directory: Path, summary: Summary) -> dict[AnswerSource, TrialRow]:
    """Reruns are among them."""
    answers = {}
    for name, arm in summary.arms.items():
        if arm.status != "ok":
            progress.log.warning("%s is left out (%s): %s", name, arm.status, arm.reason)
            continue
        part = arm.part(TrialsSummary)
        for trial in part.trials if part else ():
            if trial.task_id not in summary.void_tasks and (source := source_of(name, trial)):
                answers[source] = trial
    if not answers:
        raise InputError(
            f"{directory}: no valid trial gave an answer, so there is nothing to score. "
            f"`trufflebench compare {directory}` shows how the trials ended."
        )
    return answers


def blinded_items(
    directory: Path,
    answers: Mapping[AnswerSource, TrialRow],
    tasks: Sequence[Task],
    contents: Mapping[str, bytes],
) -> list[BlindedAnswer]:
    """In the order of their ids, which is a shuffle. `contents` are the labelled files, by hash."""
    questions = {task.id: _question(task, contents) for task in tasks}
    matter = {task.id: f"{task.corpus}\n{task.query}\n{questions[task.id]}" for task in tasks}
    ids = assign_ids(directory, answers)
    items = []
    for source, trial in answers.items():
        answer = fenced(blind(trial.answer or "", matter[trial.task_id]))
        text = f"{questions[trial.task_id]}\n\n### Answer\n\n{answer}"
        items.append(BlindedAnswer(ids[source], source, text))
    return sorted(items, key=lambda item: item.id)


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
