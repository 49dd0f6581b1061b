"""How far graders agree, over the answers that two of them have scored."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations
from statistics import fmean, pvariance

from trufflebench.record.events import Record
from trufflebench.report.comparison_wording import counted
from trufflebench.workloads.trials.answers.scores import AnswerGrader, Mark

DISPUTED_FROM = 2  # points apart; neighbouring scores differ only in degree


class Agreement(Record):
    graders: tuple[AnswerGrader, AnswerGrader]
    answers: int
    equal: int
    disputed: int
    difference: float  # the second's mean score less the first's
    kappa: float | None  # Cohen's, with quadratic weights; null if either gave one score only

    @property
    def text(self) -> str:
        first, second = (it.label for it in self.graders)
        kappa = "" if self.kappa is None else f" Weighted kappa is {self.kappa:.2f}."
        leaning = f"{abs(self.difference):.2f} {'more' if self.difference > 0 else 'less'}"
        return (
            f"{first} and {second} agree on {self.equal:,} of {counted(self.answers, 'answer')}, "
            f"and are {DISPUTED_FROM} or more points apart on {self.disputed:,}.{kappa}"
            + (f" On average {second} gives {leaning}." if self.difference else "")
        )


def spread(marks: Sequence[Mark]) -> int:
    scores = [it.score for it in marks]
    return max(scores, default=0) - min(scores, default=0)


def is_disputed(marks: Sequence[Mark]) -> bool:
    return spread(marks) >= DISPUTED_FROM


def agreements(answers: Iterable[Sequence[Mark]]) -> list[Agreement]:
    """`answers` has each answer's marks, one for each of its graders."""
    pairs = defaultdict(list)
    for marks in answers:
        for one, other in combinations(sorted(marks, key=lambda it: it.grader.rank), 2):
            pairs[one.grader, other.grader].append((one, other))
    return [_agreement(it) for it in pairs.values()]


def _agreement(pairs: Sequence[tuple[Mark, Mark]]) -> Agreement:
    first, second = ([pair[side].score for pair in pairs] for side in (0, 1))
    difference, variances = fmean(second) - fmean(first), (pvariance(first), pvariance(second))
    by_chance = sum(variances) + difference**2  # the mean squared gap of scores paired at random
    observed = fmean(spread(pair) ** 2 for pair in pairs)
    return Agreement(
        graders=(pairs[0][0].grader, pairs[0][1].grader),
        answers=len(pairs),
        equal=sum(not spread(pair) for pair in pairs),
        disputed=sum(map(is_disputed, pairs)),
        difference=difference,
        kappa=1 - observed / by_chance if all(variances) else None,
    )
