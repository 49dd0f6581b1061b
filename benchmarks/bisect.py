"""The builds that a bisection needs, whichever commit is at fault. It counts, and compiles none."""

import math
import random
from collections.abc import Collection, Iterator
from statistics import fmean

from trufflebench.tools.bisect.record import Verdict
from trufflebench.tools.bisect.search import Parents, find_first_bad

GOOD = "good"


def measure() -> Iterator[str]:
    chance = random.Random(0)
    for size in (10, 100, 500):
        line = {f"c{n}": [f"c{n - 1}" if n else GOOD] for n in range(size)}
        broken = set(chance.sample(list(line)[:-1], size // 10))
        yield f"{size} commits (target: at most {math.log2(size) + 3:.1f} builds)"
        yield _worst_case("in a line", line, ())
        yield _worst_case("a tenth of them broken", line, broken)
        yield _worst_case("on merged branches", _with_branches(size, chance), ())


def _with_branches(size: int, chance: random.Random) -> Parents:
    """Branches of up to 8 commits, each forked from one of the last 5 merges."""
    parents: dict[str, list[str]] = {}
    main = [GOOD]

    def commit(*own_parents: str) -> str:
        parents[name := f"c{len(parents)}"] = list(dict.fromkeys(own_parents))
        return name

    while len(parents) < size:
        tip = chance.choice(main[-5:])
        for _ in range(min(chance.randint(1, 8), size - len(parents) - 1)):
            tip = commit(tip)
        main.append(commit(main[-1], tip))
    return parents


def _worst_case(shape: str, parents: Parents, broken: Collection[str]) -> str:
    builds = [_builds(parents, culprit, broken) for culprit in parents]
    return f"  {shape}: at most {max(builds)}, {fmean(builds):.1f} on average"


def _builds(parents: Parents, culprit: str, broken: Collection[str]) -> int:
    bad, built = {culprit}, [GOOD, list(parents)[-1]]
    for commit, own_parents in parents.items():
        if bad.intersection(own_parents):
            bad.add(commit)

    def judge(commit: str, _: int) -> Verdict:
        if commit in broken:
            return "skipped"
        built.append(commit)
        return "bad" if commit in bad else "good"

    if culprit not in find_first_bad(parents, GOOD, judge).candidates:
        raise AssertionError(f"the search missed {culprit}")
    return len(built)
