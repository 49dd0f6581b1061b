"""Making a comparison, from what the command line names or from a run that has just ended."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from trufflebench.record.run import RunRecord
from trufflebench.record.summary import Summary
from trufflebench.runs.reading import read_run, split_source
from trufflebench.runs.upstream_arms import arms_of_upstream
from trufflebench.runs.upstream_results import load_upstream_results
from trufflebench.subjects.registry import DEFAULT_ADAPTER
from trufflebench.support.documents import suggest
from trufflebench.support.errors import InputError, Problems
from trufflebench.tasks.task import Task
from trufflebench.verdicts.arms import ArmResults, arms_of_run
from trufflebench.verdicts.comparing import compare_arms
from trufflebench.verdicts.comparison import Comparison
from trufflebench.verdicts.metrics import DEFAULT_DETECTABLE
from trufflebench.workloads.trials.answers.scores import Score, load_scores


def compare_run(directory: Path, run: RunRecord, summary: Summary) -> Comparison:
    """A run's arms against its first that is ok. Of the run's files it reads only the scores."""
    problems = Problems()
    scores = _scores(directory, None, problems)
    comparison = compare_arms(arms_of_run(directory, run, summary, scores=scores))
    return comparison.model_copy(update={"unreadable": problems.found})


def compare_sources(
    sources: Sequence[str],
    baseline: str | None = None,
    *,
    allow_drift: bool = False,
    detectable: float = DEFAULT_DETECTABLE,
    grader: str | None = None,
) -> Comparison:
    """Each source is a run's directory, `latest` or a file of upstream's, with or without :ARM."""
    problems = Problems()
    read: dict[Path, list[ArmResults]] = {}
    arms: list[ArmResults] = []
    for source in sources:
        with problems.collecting():
            path, name = split_source(source)
            if path.resolve() not in read:  # two spellings of one run are still one run
                read[path.resolve()] = _read(path, grader, problems)
            arms += _select(source, read[path.resolve()], name)
    if arms:
        arms = _with_unique_names(arms)
        with problems.collecting():
            chosen = None if baseline is None else _find_baseline(baseline, arms)
            comparison = compare_arms(arms, chosen, allow_drift=allow_drift, detectable=detectable)
            return comparison.model_copy(update={"unreadable": list(dict.fromkeys(problems.found))})
    raise problems.as_error()


def _scores(directory: Path, grader: str | None, problems: Problems) -> list[Score]:
    """All of them, or one grader's."""
    with problems.collecting():
        scores = load_scores(directory)
        names = dict.fromkeys(it.grader.name for it in scores)
        if grader is not None and grader not in names:
            advice = suggest(grader, names) if names else "Nobody has scored it yet."
            raise InputError(f"--grader: {directory} has no score by {grader!r}. {advice}")
        return [it for it in scores if grader in (None, it.grader.name)]
    return []


def _read(path: Path, grader: str | None, problems: Problems) -> list[ArmResults]:
    if not path.is_dir():
        return arms_of_upstream(path, load_upstream_results(path))
    stored = read_run(path, problems)
    if stored.summary is None:
        return []
    tasks = stored.manifest.tasks if stored.manifest else []
    definitions = {task.id: _definition(task) for task in tasks} or None
    scores = _scores(path, grader, problems)
    return [
        replace(arm, origin=replace(arm.origin, warnings=(*stored.warnings, *arm.origin.warnings)))
        for arm in arms_of_run(path, stored.run, stored.summary, definitions, scores)
    ]


def _definition(task: Task) -> str:
    """All that decides a task's score. Its prose and the order of its labels do not."""
    labels = {repr((it.file, it.span)) for it in task.labels}
    return repr((DEFAULT_ADAPTER.queries(task), task.requires_ctx, sorted(labels)))


def _select(source: str, arms: list[ArmResults], name: str | None) -> list[ArmResults]:
    chosen = [arm for arm in arms if name in (None, arm.name)]
    if name and arms and not chosen:
        advice = suggest(name, [arm.name for arm in arms])
        raise InputError(f"{source}: there is no arm {name!r}. {advice}")
    return chosen


def _with_unique_names(arms: list[ArmResults]) -> list[ArmResults]:
    """A name that several arms have becomes RUN:ARM, with the run's own name if that will do."""
    sources = {arm.origin.source for arm in arms}
    short = {source: Path(source).name for source in sources}
    if len(set(short.values()) - {""}) < len(sources):
        short = {source: source for source in sources}
    uses = Counter(arm.name for arm in arms)
    seen: Counter[str] = Counter()
    renamed = []
    for arm in arms:
        name = arm.name if uses[arm.name] == 1 else f"{short[arm.origin.source]}:{arm.name}"
        seen[name] += 1
        name += f"#{seen[name]}" if seen[name] > 1 else ""
        renamed.append(replace(arm, shown=arm.shown.model_copy(update={"name": name})))
    return renamed


def _find_baseline(written: str, arms: list[ArmResults]) -> str:
    names = [arm.name for arm in arms]
    if written in names:
        return written
    found = [arm.name for arm in arms if arm.shown.name_in_source == written]
    found = found or _named_as_source(written, arms)
    if len(found) > 1:
        raise InputError(f"--baseline: {written!r} is ambiguous. Use one of: {', '.join(found)}.")
    if not found:
        raise InputError(f"--baseline: there is no arm {written!r}. {suggest(written, names)}")
    return found[0]


def _named_as_source(written: str, arms: list[ArmResults]) -> list[str]:
    try:
        path, name = split_source(written)
    except InputError:
        return []
    return [
        arm.name
        for arm in arms
        if path.samefile(arm.origin.source) and name in (None, arm.shown.name_in_source)
    ]
