"""What would still show a grader the arm, once the answers are cleaned.

Instructions can ask for anything, such as a closing line or a way to cite. No rule can remove that,
so it is looked for in the answers: words of an arm's instructions that its answers alone use.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from math import comb
from typing import NamedTuple

from trufflebench.report.comparison_wording import counted
from trufflebench.subjects.registry import DEFAULT_ADAPTER
from trufflebench.verdicts.metrics import ALPHA

_WORD = re.compile(r"[^\W\d_]{2,}")
# What nobody writes by chance: capitals, a tag, a pictograph, or several words in quotes.
_COINED = re.compile(
    r"(?<!\w)([A-Z][A-Z_]{2,})(?!\w)|(</?\w+>|[\u2600-\u27bf\U0001f300-\U0001faff])"
    r"|[`\"\u201c]([^`\"\u201c\u201d\n]{2,60})[`\"\u201d]"
)
_MOST_ELSEWHERE = 0.1  # of the tasks, in the answers of those who were not told the word


class Cleaned(NamedTuple):
    arm: str  # blank with ordinary tools
    task: str
    description: str  # of the tool, as its author was given it
    subject_matter: str
    text: str


def giveaways_left(answers: Sequence[Cleaned]) -> Iterator[str]:
    remains = Counter(
        found
        for it in answers
        for found in set(re.findall(DEFAULT_ADAPTER.giveaways.remains, it.text))
        if found not in it.subject_matter
    )
    for found, count in remains.most_common():
        yield f"{found!r} is from a reply of the tool, and stands in {counted(count, 'answer')}."
    descriptions = {it.description for it in answers}
    coined = {it: set(_coined(it)) for it in descriptions}
    words = {it: set(_WORD.findall(it.lower())) for it in descriptions}
    telling = dict(_telling(answers, coined, are_coined=True))
    inside = {word for it in telling for word in _WORD.findall(it.lower())}
    yield from telling.values()
    yield from (said for it, said in _telling(answers, words, are_coined=False) if it not in inside)


def _coined(description: str) -> Iterator[str]:
    for groups in _COINED.findall(description):
        if (found := "".join(groups).strip()) and not re.fullmatch("[a-z]+|[ -/:-@]+", found):
            yield found


def _telling(
    answers: Sequence[Cleaned], terms: dict[str, set[str]], *, are_coined: bool
) -> Iterator[tuple[str, str]]:
    """Each term that gives an arm away, with a sentence that says so.

    `terms` has the terms of each description of the tool. This counts tasks and not answers,
    since the repeats of a task are much alike.
    """
    texts = [it.text if are_coined else it.text.lower() for it in answers]
    users = {}
    for term in sorted(set[str]().union(*terms.values())):
        whole = re.compile(rf"(?:(?<!\w)|(?!\w)){re.escape(term)}(?:(?!\w)|(?<!\w))")
        using = [
            it
            for it, text in zip(answers, texts, strict=True)
            if term in text and whole.search(text)
        ]
        if using := [it for it in using if term.lower() not in it.subject_matter.lower()]:
            users[term] = using
    for term, using in users.items():
        told = {description for description, own in terms.items() if term in own}
        (used, of), (used_elsewhere, of_others) = (
            [
                len({it.task for it in group if (it.description in told) == side})
                for group in (using, answers)
            ]
            for side in (True, False)
        )
        if not of_others or used_elsewhere > _MOST_ELSEWHERE * of_others:
            continue
        is_habit = are_coined and not used_elsewhere and used >= max(min(2, of), of / 4)
        if is_habit or _chance(used, of, used_elsewhere, of_others) * len(users) < ALPHA:
            arms = ", ".join(sorted({it.arm for it in using if it.description in told}))
            yield (
                term,
                f"{term!r} is in the instructions of {arms}, and in its answers to {used} of "
                f"{counted(of, 'task')}. Other answers have it for {used_elsewhere}.",
            )


def _chance(used: int, of: int, used_elsewhere: int, of_others: int) -> float:
    """Fisher's exact test, one-sided."""
    uses = used + used_elsewhere
    ways = sum(comb(of, it) * comb(of_others, uses - it) for it in range(used, uses + 1))
    return ways / comb(of + of_others, uses)
