"""A bisection's own files: `bisect.json`, and the conditions that its runs share."""

from typing import Literal

from trufflebench.record.events import Record

BISECTION_FILE = "bisect.json"
CONDITIONS_FILE = "conditions.json"

Verdict = Literal["good", "bad", "skipped"]
Outcome = Literal["found", "ambiguous", "ends_overlap", "end_not_measured", "not_confirmed"]


class Conditions(Record):
    """A SHA-256 of each thing, other than the binary, that a measurement depends on."""

    config: str
    manifest: str
    tasks: str
    corpora: str
    runtime: str  # the image, toolchain, models and cards
    host: str  # with trufflebench's own version


class TriedCommit(Record):
    commit: str
    subject: str
    verdict: Verdict
    values: list[float] = []  # one for each of `runs`
    runs: list[str] = []  # relative to the bisection's directory
    binary_sha256: str | None = None
    same_binary_as: str | None = None  # the commit that the runs were made of, if another
    reason: str | None = None  # why it has no value


class RankingChange(Record):
    task_id: str
    query: str
    labelled: list[str]  # spelt as in a ranking
    value_before: float | None  # null for a metric of the whole arm
    value_after: float | None
    ranking_before: list[str | None]
    ranking_after: list[str | None]

    @property
    def movement(self) -> float:
        if self.value_before is None or self.value_after is None:
            return 0
        return abs(self.value_after - self.value_before)


class Bisection(Record):
    format: Literal[1] = 1
    outcome: Outcome
    reason: str | None = None  # why no commit is named
    arm: str
    metric: str
    split: str
    task_ids: list[str]
    void_tasks: dict[str, str]
    good: str
    bad: str
    commits: int  # in good..bad
    builds: int  # the commits that gave a binary, compiled now or before
    steps: list[TriedCommit]  # the good end, the bad end, then in the order tried
    first_bad: str | None = None
    candidates: list[str] = []  # oldest first
    before: str | None = None  # an ancestor of `after` that was measured good
    after: str | None = None  # the last candidate, which was measured bad
    share_of_change: float | None = None  # from `before` to `after`, over that between the ends
    changes: list[RankingChange] = []  # the tasks that differ, those that moved most first
    notes: list[str] = []

    @property
    def passed(self) -> bool:
        return self.outcome == "found" and not self.void_tasks

    def step(self, commit: str) -> TriedCommit:
        return next(step for step in self.steps if step.commit == commit)
