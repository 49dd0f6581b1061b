"""The two files that scoring adds to a run. Neither can be made again, so both only grow."""

import hashlib
import secrets
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import Field

from trufflebench.record.events import Record
from trufflebench.record.run import write_record
from trufflebench.support.documents import Model, parse_json, read_bytes, validate
from trufflebench.support.locations import taking_turns
from trufflebench.workloads.trials.summary import TrialRow

KEY_FILE = "answer_key.json"
SCORES_FILE = "answer_scores.json"
FULL_MARKS = 4
MODEL_GRADED = "model-graded"
_ID_LETTERS = "bcdfghjkmnpqrstvwxz"  # no spreadsheet reads a number, a date or a word in them


class AnswerSource(Record):
    """Whose answer it is. The hash keeps a score from passing to another text."""

    arm: str
    trial: str
    answer_sha256: str


class AnswerKey(Record):
    format: Literal[1] = 1
    answers: dict[str, AnswerSource] = {}  # by opaque id


class AnswerGrader(Record):
    name: str
    is_model: bool
    reasoning_effort: str | None = None

    @property
    def label(self) -> str:
        return f"{self.name} ({MODEL_GRADED})" if self.is_model else self.name


class Score(Record):
    answer: AnswerSource
    score: int = Field(ge=0, le=FULL_MARKS)
    assessment: str
    grader: AnswerGrader
    rubric_sha256: str | None = None  # null for an imported score
    recorded_at: str


class Scores(Record):
    format: Literal[1] = 1
    scores: list[Score]  # all that were ever given, oldest first


def source_of(arm: str, trial: TrialRow) -> AnswerSource | None:
    """None for a trial that gave no answer."""
    if not (trial.answer and trial.answer.strip()):
        return None
    digest = hashlib.sha256(trial.answer.encode(errors="replace")).hexdigest()
    return AnswerSource(arm=arm, trial=trial.trial, answer_sha256=digest)


def counting_scores(scores: Iterable[Score]) -> dict[AnswerSource, Score]:
    """For each answer the newest score of a person, or else the newest of a model."""
    return {it.answer: it for it in sorted(scores, key=lambda it: not it.grader.is_model)}


def load_key(directory: Path) -> AnswerKey:
    return _load(AnswerKey, directory / KEY_FILE) or AnswerKey()


def load_scores(directory: Path) -> list[Score]:
    stored = _load(Scores, directory / SCORES_FILE)
    return stored.scores if stored else []


def _load(model: type[Model], path: Path) -> Model | None:
    return validate(model, parse_json(path, read_bytes(path)), path) if path.exists() else None


def assign_ids(directory: Path, sources: Iterable[AnswerSource]) -> dict[AnswerSource, str]:
    """Each id is random and drawn once, so that the run's seed cannot reveal an answer's arm."""
    with taking_turns("answers", "record its scores"):
        key = load_key(directory).answers
        ids = {source: answer_id for answer_id, source in key.items()}
        for source in sources:
            while source not in ids:
                drawn = "ans-" + "".join(secrets.choice(_ID_LETTERS) for _ in range(8))
                if drawn not in key:
                    key[drawn], ids[source] = source, drawn
        write_record(directory / KEY_FILE, AnswerKey(answers=key))
    return ids


def add_scores(directory: Path, scores: Sequence[Score]) -> None:
    with taking_turns("answers", "record its scores"):
        write_record(directory / SCORES_FILE, Scores(scores=[*load_scores(directory), *scores]))


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
