"""Adding to a run's key and scores. Nothing is ever taken out of either."""

import secrets
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from pathlib import Path

from trufflebench.record.run import write_record
from trufflebench.support.locations import taking_turns
from trufflebench.workloads.trials.answers.scores import (
    KEY_FILE,
    SCORES_FILE,
    AnswerKey,
    AnswerSource,
    Score,
    Scores,
    load_key,
    load_scores,
)

_ID_LETTERS = "bcdfghjkmnpqrstvwxz"  # no spreadsheet reads a number, a date or a word in them


def assign_ids(directory: Path, sources: Iterable[AnswerSource]) -> dict[AnswerSource, str]:
    """An id is drawn once, by chance alone, so that no seed in the run leads back to the arm."""
    with _turn():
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
    with _turn():
        write_record(directory / SCORES_FILE, Scores(scores=[*load_scores(directory), *scores]))


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _turn() -> AbstractContextManager[None]:
    return taking_turns("answers", "record its scores")
