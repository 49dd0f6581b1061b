"""Holding a run to `maximum_model_tokens`."""

from collections.abc import Iterable
from pathlib import Path

from trufflebench.record.journal import EVENTS_FILE, lines_of
from trufflebench.workloads.trials.events import ModelTurn, TrialEnd


class Spending:
    """Follows the arms' journals. Tries that were lost count too, since they were paid for."""

    def __init__(self, arm_directories: Iterable[Path], maximum: int | None) -> None:
        self._read_up_to = {it / EVENTS_FILE: 0 for it in arm_directories}
        self._maximum, self._tokens = maximum, 0
        self._reporting: set[int | None] = set()  # the passes that have reported tokens
        self._silent: str | None = None  # a trial that answered, and reported no tokens

    def why_stop(self) -> str | None:
        if self._maximum is None:
            return None
        self._read_on()
        if self._tokens >= self._maximum:
            return (
                f"the trials have used {self._tokens:,} model tokens, and maximum_model_tokens is "
                f"{self._maximum:,}. Raise it, and go on with --resume."
            )
        if self._silent:
            return (
                f"trial {self._silent} reported no model tokens, so maximum_model_tokens cannot be "
                "kept. Remove it, and go on with --resume."
            )
        return None

    def _read_on(self) -> None:
        for path, offset in self._read_up_to.items():
            for line in lines_of(path, offset):
                self._read_up_to[path] += len(line.text)
                kind, _ = line.kind()
                if kind == "model_turn":
                    stamp, turn = line.event(ModelTurn)
                    if turn.usage:
                        self._tokens += turn.usage.total_tokens
                        self._reporting.add(stamp.pass_number)
                elif kind == "trial_end":
                    stamp, end = line.event(TrialEnd)
                    if end.outcome == "answered" and stamp.pass_number not in self._reporting:
                        self._silent = end.trial
