"""Which commit to measure next, whether its value is good or bad, and when to stop."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from trufflebench.tools.bisect.record import Verdict

Parents = Mapping[str, Sequence[str]]
# Gets a commit, and how many could still be the first bad one.
Judge = Callable[[str, int], Verdict]


@dataclass(frozen=True)
class SearchResult:
    candidates: list[str]  # oldest first: the last was measured bad, and the others skipped
    before: str  # an ancestor of the last, measured good
    branches_left_out: bool = False  # only descendants of the good end were searched


@dataclass(frozen=True)
class Ends:
    """The values that were measured at each end."""

    good: Sequence[float]
    bad: Sequence[float]

    @property
    def overlap(self) -> bool:
        highest_low = max(min(self.good), min(self.bad))
        return not _exceeds(highest_low, min(max(self.good), max(self.bad)))

    @property
    def vary(self) -> bool:
        return any(_exceeds(max(values), min(values)) for values in (self.good, self.bad) if values)

    def verdict(self, value: float) -> Verdict:
        """Bad means nearer to the bad end, which a value exactly halfway is not."""
        is_bad = _exceeds(abs(value - fmean(self.good)), abs(value - fmean(self.bad)))
        return "bad" if is_bad else "good"

    def share(self, before: float, after: float) -> float:
        """How much of the way from the good end to the bad one a change goes."""
        return (after - before) / (fmean(self.bad) - fmean(self.good))


def _exceeds(first: float, second: float) -> bool:
    """By more than rounding error, which can make equal means differ."""
    return first > second and not math.isclose(first, second)


def find_first_bad(parents: Parents, good: str, judge: Judge) -> SearchResult:
    """`parents` has the commits of good..bad, each after its parents. None is judged twice."""
    verdicts: dict[str, Verdict] = {good: "good", list(parents)[-1]: "bad"}
    search = _Search(parents, good, verdicts, judge)
    if result := search.run():
        return result
    # A branch that was forked before the good end can be bad merely for lacking a later gain.
    descendants = {commit: parents[commit] for commit in parents if commit in search.from_good}
    result = _Search(descendants, good, verdicts, judge).run()
    assert result  # every line of descent now ends at the good end
    return SearchResult(result.candidates, result.before, branches_left_out=True)


class _Search:
    def __init__(
        self, parents: Parents, good: str, verdicts: dict[str, Verdict], judge: Judge
    ) -> None:
        self._parents, self._verdicts, self._judge = parents, verdicts, judge
        # A set of commits is an integer, with one bit for each.
        self._bit = {commit: 1 << index for index, commit in enumerate(parents)}
        self._ancestry: dict[str, int] = {}  # each includes the commit itself
        self.from_good = {good}
        for commit, own_parents in parents.items():
            self._ancestry[commit] = self._bit[commit]
            for parent in own_parents:
                self._ancestry[commit] |= self._ancestry.get(parent, 0)
            if self.from_good.intersection(own_parents):
                self.from_good.add(commit)
        self._next: dict[str, int] = {}  # for each commit, those that directly follow it
        for commit in filter(parents.get, parents):
            before = self._before(commit)
            self._next[before] = self._next.get(before, 0) | self._bit[commit]
        self._next_to_ancestry: dict[str, int] = {}  # those that directly follow any ancestor
        for commit, own_parents in parents.items():
            self._next_to_ancestry[commit] = self._next.get(commit, 0)
            for parent in own_parents:
                self._next_to_ancestry[commit] |= self._next_to_ancestry.get(parent, 0)

    def run(self) -> SearchResult | None:
        """None if the bad commits lead back out of the range, with no good one before them."""
        while True:
            candidates = self._candidates()
            commit = self._middle(candidates) or self._predecessor(candidates)
            if commit is None or self._verdicts.get(commit) in ("bad", "skipped"):
                return None
            if commit in self._verdicts:
                return SearchResult(candidates, commit)
            self._verdicts[commit] = self._judge(commit, len(candidates))

    def _candidates(self) -> list[str]:
        bad = next(commit for commit in self._parents if self._verdicts.get(commit) == "bad")
        suspects = self._ancestry[bad]
        for commit, verdict in self._verdicts.items():
            cleared = self._ancestry.get(commit, 0)
            # If a good commit descends from the bad one, the fault was fixed in between. It says
            # nothing about its ancestors then.
            if verdict == "good" and not cleared & self._bit[bad]:
                suspects &= ~cleared
        return [commit for commit, bit in self._bit.items() if suspects & bit]

    def _middle(self, candidates: list[str]) -> str | None:
        """The commit that leaves the fewest to measure, whichever verdict it gets.

        A candidate counts twice if the commit before it is only presumed good: naming it would
        take one more build.
        """
        untried = [commit for commit in candidates if commit not in self._verdicts]
        among = sum(self._bit[commit] for commit in (*untried, candidates[-1]))
        known = {*candidates, *self._verdicts}
        costly = sum(after for commit, after in self._next.items() if commit not in known)

        def left_at_worst(commit: str) -> int:
            if_bad, if_good = among & self._ancestry[commit], among & ~self._ancestry[commit]
            costly_if_good = costly | self._next_to_ancestry[commit] & ~self._next.get(commit, 0)
            return max(
                if_bad.bit_count() + (if_bad & costly).bit_count(),
                if_good.bit_count() + (if_good & costly_if_good).bit_count(),
            )

        return min(untried, key=left_at_worst, default=None)

    def _before(self, commit: str) -> str:
        own_parents = self._parents[commit]
        return next((it for it in own_parents if it in self.from_good), own_parents[0])

    def _predecessor(self, candidates: list[str]) -> str | None:
        """The commit just before the candidates. With merges, it may not be measured yet."""
        commit = candidates[-1]
        while self._parents[commit]:
            commit = self._before(commit)
            if commit not in self._parents or self._verdicts.get(commit) != "skipped":
                return commit
        return None
