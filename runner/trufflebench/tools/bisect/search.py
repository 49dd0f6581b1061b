"""Which commit to measure next, and when to stop. It knows only parents and verdicts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from trufflebench.tools.bisect.record import Verdict

Parents = Mapping[str, Sequence[str]]
# Gets a commit, and how many could still be the first bad one.
Judge = Callable[[str, int], Verdict]


@dataclass(frozen=True)
class Finding:
    candidates: list[str]  # oldest first: the last was measured bad, and the others skipped
    before: str  # an ancestor of the last, measured good
    branches_left_out: bool = False  # only descendants of the good end were searched


def find_first_bad(parents: Parents, good: str, judge: Judge) -> Finding:
    """`parents` has the commits of good..bad, each after its parents. None is judged twice."""
    verdicts: dict[str, Verdict] = {good: "good", list(parents)[-1]: "bad"}
    search = _Search(parents, good, verdicts, judge)
    if finding := search.run():
        return finding
    # A branch that was forked before the good end can be bad merely for lacking a later gain.
    descendants = {commit: parents[commit] for commit in parents if commit in search.from_good}
    finding = _Search(descendants, good, verdicts, judge).run()
    assert finding  # every line of descent now ends at the good end
    return Finding(finding.candidates, finding.before, branches_left_out=True)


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
        self._next: dict[str, int] = {}  # those that it is the commit before
        for commit in filter(parents.get, parents):
            before = self._before(commit)
            self._next[before] = self._next.get(before, 0) | self._bit[commit]
        self._next_to_ancestry: dict[str, int] = {}
        for commit, own_parents in parents.items():
            self._next_to_ancestry[commit] = self._next.get(commit, 0)
            for parent in own_parents:
                self._next_to_ancestry[commit] |= self._next_to_ancestry.get(parent, 0)

    def run(self) -> Finding | None:
        """None if the bad commits lead back out of the range, with no good one before them."""
        while True:
            candidates = self._candidates()
            commit = self._middle(candidates) or self._predecessor(candidates)
            if commit is None or self._verdicts.get(commit) in ("bad", "skipped"):
                return None
            if commit in self._verdicts:
                return Finding(candidates, commit)
            self._verdicts[commit] = self._judge(commit, len(candidates))

    def _candidates(self) -> list[str]:
        bad = next(commit for commit in self._parents if self._verdicts.get(commit) == "bad")
        suspects = self._ancestry[bad]
        for commit, verdict in self._verdicts.items():
            cleared = self._ancestry.get(commit, 0)
            # A good descendant of a bad commit has mended it, and clears nothing.
            if verdict == "good" and not cleared & self._bit[bad]:
                suspects &= ~cleared
        return [commit for commit, bit in self._bit.items() if suspects & bit]

    def _middle(self, candidates: list[str]) -> str | None:
        """The commit whose worse verdict leaves the fewest to measure.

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
        """What the candidates changed. With merges, it may so far only be presumed good."""
        commit = candidates[-1]
        while self._parents[commit]:
            commit = self._before(commit)
            if commit not in self._parents or self._verdicts.get(commit) != "skipped":
                return commit
        return None
