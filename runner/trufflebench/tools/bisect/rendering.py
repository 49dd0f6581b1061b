"""A bisection as plain text: what was tried, the commit, and the rankings that it changed."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from statistics import median

from trufflebench.report.comparison_wording import counted
from trufflebench.support.documents import in_one_line
from trufflebench.support.progress import printable
from trufflebench.tools.bisect.record import BISECTION_FILE, Bisection, RankingChange, TriedCommit

_TASKS_SHOWN = 3


def render_bisection(bisection: Bisection) -> str:
    sections = [
        [_heading(bisection)],
        _steps(bisection),
        list(_result(bisection)),
        *map(_rankings, bisection.changes[:_TASKS_SHOWN]),
        list(_notes(bisection)),
    ]
    return printable("\n\n".join("\n".join(lines) for lines in sections if lines)) + "\n"


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _heading(bisection: Bisection) -> str:
    graded = [task for task in bisection.task_ids if task not in bisection.void_tasks]
    tasks = f"task {graded[0]}" if len(graded) == 1 else f"{len(graded)} tasks"
    return (
        f"{bisection.metric} of {bisection.arm} on {tasks}, {bisection.split} split: "
        f"{counted(bisection.commits, 'commit')}, {counted(bisection.builds, 'build')}"
    )


def _steps(bisection: Bisection) -> list[str]:
    ends = {bisection.good: "good end", bisection.bad: "bad end"}
    rows = [
        (step.commit[:12], ends.get(step.commit, step.verdict), _values(step), step.subject)
        for step in bisection.steps
    ]
    return _columns([("Commit", "Verdict", "Value", "Subject"), *rows])


def _values(step: TriedCommit) -> str:
    if len(step.values) > 2:
        return f"{figure(median(step.values))} (median of {len(step.values)})"
    return ", ".join(map(figure, step.values)) or "-"


def _result(bisection: Bisection) -> Iterator[str]:
    if bisection.before is None or bisection.after is None:
        yield f"No commit is named: {bisection.reason}"
        return
    if bisection.first_bad:
        yield f"First bad commit: {bisection.first_bad} {bisection.step(bisection.after).subject}"
    else:
        yield f"The first bad commit is one of these {len(bisection.candidates)}:"
        for step in map(bisection.step, bisection.candidates):
            yield f"  {step.commit} {step.subject} ({step.verdict})"
    before, after = bisection.step(bisection.before), bisection.step(bisection.after)
    yield (
        f"Before, at {before.commit[:12]}: {_values(before)}. "
        f"After, at {after.commit[:12]}: {_values(after)}. "
        f"That is {bisection.share_of_change:.0%} of the change between the ends."
    )


def _rankings(change: RankingChange) -> list[str]:
    def cells(ranking: Sequence[str | None]) -> list[str]:
        marked = [
            f"{'*' if file in change.labelled else ' '} {file or '(no corpus file)'}"
            for file in ranking
        ]
        return marked or ["  (no hits)"]

    title = f"{change.task_id}: {in_one_line(change.query)}"
    if change.value_before is not None and change.value_after is not None:
        title += f" ({figure(change.value_before)} -> {figure(change.value_after)})"
    if change.ranking_before == change.ranking_after:
        return [title, "The ranking is the same."]
    pairs = zip_longest(cells(change.ranking_before), cells(change.ranking_after), fillvalue="")
    rows = [(f"{rank:>4}", *pair) for rank, pair in enumerate(pairs, start=1)]
    return [title, *_columns([("Rank", "  Before", "  After"), *rows])]


def _notes(bisection: Bisection) -> Iterator[str]:
    if any(it.ranking_before != it.ranking_after for it in bisection.changes[:_TASKS_SHOWN]):
        yield "* marks a labelled file."
    if bisection.after and not bisection.changes:
        yield "No task's ranking changed."
    if (more := len(bisection.changes) - _TASKS_SHOWN) > 0:
        yield f"{counted(more, 'more task')} changed; see {BISECTION_FILE}."
    for step in bisection.steps:
        if step.verdict == "skipped" and step.reason:
            yield f"{step.commit[:12]} was skipped: {_gist(step.reason)}"
        if other := step.same_binary_as:
            yield f"{step.commit[:12]} builds the same binary as {other[:12]}, and shares its runs."
    for task, reason in bisection.void_tasks.items():
        yield f"Task {task} is void: {reason}"
    yield from bisection.notes


def _gist(reason: str) -> str:
    """Shortens a reason that holds cargo's log to what failed and the first error."""
    first, *log = reason.splitlines()
    errors = [line.strip() for line in log if line.strip().startswith("error")]
    return f"{first.partition('. ')[0]}: {errors[0]}" if errors else first


def _columns(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
