"""The two files that scoring adds to a run. Neither can be made again, so both only grow."""

import hashlib
import secrets
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from statistics import mean
from typing import Literal

from pydantic import Field

from trufflebench.record.events import Record
from trufflebench.record.run import write_record
from trufflebench.support.documents import Model, parse_json, read_bytes, validate
from trufflebench.support.locations import taking_turns
from trufflebench.workloads.trials.events import ORDINARY
from trufflebench.workloads.trials.summary import TrialRow

KEY_FILE = "answer_key.json"
SCORES_FILE = "answer_scores.json"
FULL_MARKS = 4
MODEL_GRADED = "model-graded"
UNNAMED = "an unnamed grader"
_ID_LETTERS = "bcdfghjkmnpqrstvwxz"  # no spreadsheet reads a number, a date or a word in them


class AnswerSource(Record):
    """Whose answer it is. The hash keeps a score from passing to another text."""

    arm: str  # blank for an ordinary trial, which all arms share
    trial: str
    answer_sha256: str


class Terms(Record):
    """How an answer was put to its grader."""

    own_rubric: str | None = None  # its SHA-256, or null for the built-in one
    is_blind: bool = True


class AnswerKey(Record):
    """An answer has an id for each set of terms, so a sheet says under which it was filled in."""

    format: Literal[1] = 1
    answers: dict[str, AnswerSource] = {}  # by opaque id
    terms: dict[str, Terms] = {}
    rubric: str | None = None  # the user's own, if scores count by that

    @property
    def own_rubric(self) -> str | None:
        return rubric_hash(self.rubric)

    def terms_of(self, answer_id: str) -> Terms:
        return self.terms.get(answer_id, Terms())


def rubric_hash(own: str | None) -> str | None:
    return own and hashlib.sha256(own.encode()).hexdigest()


class AnswerGrader(Record):
    name: str
    is_model: bool
    reasoning_effort: str | None = None

    @property
    def label(self) -> str:
        effort = f", effort {self.reasoning_effort}" if self.reasoning_effort else ""
        return f"{self.name} ({MODEL_GRADED}{effort})" if self.is_model else self.name

    @property
    def rank(self) -> tuple[bool, str]:
        return self.is_model, self.label


class Mark(Record):
    """What one grader made of one answer."""

    score: int = Field(ge=0, le=FULL_MARKS)
    assessment: str
    grader: AnswerGrader
    terms: Terms = Terms()


class Score(Mark):
    answer: AnswerSource
    rubric_sha256: str | None = None  # of a model's whole instructions; null for an imported score
    recorded_at: str


class Scores(Record):
    format: Literal[1] = 1
    scores: list[Score]  # all that were ever given, oldest first


def source_of(arm: str, trial: TrialRow, run_format: int) -> AnswerSource | None:
    """None for a trial that gave no answer. In format 1 each arm had its own ordinary trials."""
    if not (trial.answer and trial.answer.strip()):
        return None
    digest = hashlib.sha256(trial.answer.encode(errors="replace")).hexdigest()
    is_shared = trial.solver_arm == ORDINARY and run_format > 1
    return AnswerSource(arm="" if is_shared else arm, trial=trial.trial, answer_sha256=digest)


def standing_marks(
    scores: Iterable[Score], own_rubric: str | None
) -> dict[AnswerSource, list[Mark]]:
    """For each answer, the newest mark of each grader by that rubric. People come first."""
    by_grader: dict[AnswerGrader, dict[AnswerSource, Score]] = defaultdict(dict)
    for it in scores:
        if it.terms.own_rubric == own_rubric:
            by_grader[it.grader][it.answer] = it
    # A sheet that was imported again, to name its grader, is still one opinion.
    unnamed, graders = AnswerGrader(name=UNNAMED, is_model=False), list(by_grader)
    if unnamed in graders:
        own, *later = (
            {(it.answer, it.score) for it in by_grader[grader].values()}
            for grader in graders[graders.index(unnamed) :]
        )
        if any(own <= it for it in later):
            del by_grader[unnamed]
    marks = defaultdict(list)
    for grader in sorted(by_grader, key=lambda it: it.rank):
        for answer, score in by_grader[grader].items():
            marks[answer].append(Mark(**dict(score)))
    return dict(marks)


def counting(marks: Sequence[Mark]) -> list[Mark]:
    """A person who checks a model's score has the last word."""
    return [it for it in marks if not it.grader.is_model] or list(marks)


def counted_score(marks: Sequence[Mark]) -> int | float:
    return mean(it.score for it in counting(marks))


@dataclass(frozen=True)
class RunMarks:
    run_format: int
    by_answer: Mapping[AnswerSource, list[Mark]] = field(default_factory=dict)
    own_rubric: str | None = None
    by_other_rubrics: int = 0

    def of(self, arm: str, trial: TrialRow) -> list[Mark] | None:
        """None for a trial that gave no answer."""
        source = source_of(arm, trial, self.run_format)
        return self.by_answer.get(source, []) if source else None


def load_key(directory: Path) -> AnswerKey:
    return _load(AnswerKey, directory / KEY_FILE) or AnswerKey()


def load_scores(directory: Path) -> list[Score]:
    stored = _load(Scores, directory / SCORES_FILE)
    return stored.scores if stored else []


def _load(model: type[Model], path: Path) -> Model | None:
    return validate(model, parse_json(path, read_bytes(path)), path) if path.exists() else None


def assign_ids(
    directory: Path, sources: Iterable[AnswerSource], own_rubric: str | None, *, is_blind: bool
) -> AnswerKey:
    """Each id is random and drawn once, so that the run's seed cannot reveal an answer's arm.

    Gives the part of the key that holds these answers. The rubric becomes the run's.
    """
    wanted = Terms(own_rubric=rubric_hash(own_rubric), is_blind=is_blind)
    with taking_turns("answers", "record its scores"):
        key = load_key(directory)
        answers, terms, chosen = dict(key.answers), dict(key.terms), {}
        ids = {source: it for it, source in answers.items() if key.terms_of(it) == wanted}
        for source in sources:
            while source not in ids:
                drawn = "ans-" + "".join(secrets.choice(_ID_LETTERS) for _ in range(8))
                if drawn not in answers:
                    answers[drawn], ids[source], terms[drawn] = source, drawn, wanted
            chosen[ids[source]] = source
        key = AnswerKey(answers=answers, terms=terms, rubric=own_rubric)
        write_record(directory / KEY_FILE, key)
    return key.model_copy(update={"answers": chosen})


def add_scores(directory: Path, scores: Sequence[Score]) -> None:
    with taking_turns("answers", "record its scores"):
        write_record(directory / SCORES_FILE, Scores(scores=[*load_scores(directory), *scores]))


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
