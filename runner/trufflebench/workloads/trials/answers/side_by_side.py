"""The graders' scores side by side. It names no arm, so a grader may see it."""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from rich.table import Table
from rich.text import Text

from trufflebench.record.events import Record
from trufflebench.report.presentation import NO_FIGURE
from trufflebench.support.errors import InputError
from trufflebench.support.progress import printable
from trufflebench.workloads.trials.answers.agreement import (
    Agreement,
    agreements,
    is_disputed,
    spread,
)
from trufflebench.workloads.trials.answers.scores import (
    AnswerGrader,
    Mark,
    counted_score,
    load_key,
    load_scores,
    standing_marks,
)


class GraderMean(Record):
    grader: AnswerGrader
    answers: int
    mean: float


class MarkedAnswer(Record):
    id: str
    score: int | float  # the one that counts
    is_disputed: bool
    marks: list[Mark]


class SideBySide(Record):
    graders: list[GraderMean]
    agreement: list[Agreement]
    answers: list[MarkedAnswer]  # those with the widest gap come first


def side_by_side(directory: Path) -> SideBySide:
    key = load_key(directory)
    marks = standing_marks(load_scores(directory), key.own_rubric)
    if not marks:
        raise InputError(
            f"{directory}: has no score by its rubric. Begin with `trufflebench answers export`."
        )
    ids = {
        source: answer_id
        for answer_id, source in key.answers.items()
        if key.terms_of(answer_id).own_rubric == key.own_rubric
    }
    answers = [
        MarkedAnswer(
            id=ids.get(source, NO_FIGURE),
            score=counted_score(given),
            is_disputed=is_disputed(given),
            marks=given,
        )
        for source, given in marks.items()
    ]
    everyone = [it for given in marks.values() for it in given]
    graders = []
    for grader in sorted({it.grader for it in everyone}, key=lambda it: it.rank):
        own = [it.score for it in everyone if it.grader == grader]
        graders.append(GraderMean(grader=grader, answers=len(own), mean=fmean(own)))
    return SideBySide(
        graders=graders,
        agreement=agreements(marks.values()),
        answers=sorted(answers, key=lambda it: (-spread(it.marks), it.id)),
    )


def parts(shown: SideBySide) -> Iterator[Text | Table]:
    table = Table(box=None, pad_edge=False)
    table.add_column("Answer", no_wrap=True)
    for title in (*(it.grader.label for it in shown.graders), "Counts"):
        table.add_column(Text(printable(title)), justify="right")
    for answer in shown.answers:
        given = {it.grader: str(it.score) for it in answer.marks}
        cells = (given.get(it.grader, NO_FIGURE) for it in shown.graders)
        table.add_row(answer.id, *cells, f"{answer.score:.3g}")
    table.add_row("Scored", *(f"{it.answers:,}" for it in shown.graders))
    means = (*(it.mean for it in shown.graders), fmean(it.score for it in shown.answers))
    table.add_row("Mean", *(f"{it:.2f}" for it in means))
    yield table
    lines = [it.text for it in shown.agreement] or ["No answer has two graders yet."]
    for answer in (it for it in shown.answers if it.is_disputed):
        lines += ["", f"{answer.id} is disputed:"]
        for it in answer.marks:
            lines.append(f"  {it.score} by {it.grader.label}. {' '.join(it.assessment.split())}")
    yield from (Text(printable(line)) for line in ["", *lines])
