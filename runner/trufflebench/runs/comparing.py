"""Making a comparison, from what the command line names or from a run that has just ended."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from trufflebench.record.run import RunRecord
from trufflebench.record.summary import Summary
from trufflebench.report.figures import with_figures
from trufflebench.report.presentation import GradedRun
from trufflebench.runs.arms import arms_of_run, presentations
from trufflebench.runs.reading import read_run, split_source
from trufflebench.runs.upstream_results import arms_of_upstream
from trufflebench.support.documents import suggest
from trufflebench.support.errors import InputError, Problems
from trufflebench.verdicts.arms import ArmResults
from trufflebench.verdicts.comparing import compare_arms
from trufflebench.verdicts.comparison import Comparison
from trufflebench.verdicts.metrics import DEFAULT_DETECTABLE


def compare(
    arms: Sequence[ArmResults],
    baseline: str | None = None,
    *,
    allow_drift: bool = False,
    detectable: float = DEFAULT_DETECTABLE,
) -> Comparison:
    """The verdicts between the arms, with all that their workloads add."""
    comparison = compare_arms(arms, baseline, allow_drift=allow_drift, detectable=detectable)
    shown = [with_figures(arm, presentations()) for arm in comparison.arms]
    comparison = comparison.model_copy(update={"arms": shown})
    baseline_first = sorted(arms, key=lambda arm: arm.name != comparison.baseline)
    for presentation in presentations():
        comparison = presentation.amend(comparison, baseline_first, detectable)
    return comparison


def compare_run(directory: Path, record: RunRecord, summary: Summary) -> Comparison:
    """The arms of a run that was just graded, against its first that is ok."""
    run = GradedRun(directory, summary, record)
    return compare(arms_of_run(run)).model_copy(update={"unreadable": run.problems.found})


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
            comparison = compare(arms, chosen, allow_drift=allow_drift, detectable=detectable)
            return comparison.model_copy(update={"unreadable": list(dict.fromkeys(problems.found))})
    raise problems.as_error()


def _read(path: Path, grader: str | None, problems: Problems) -> list[ArmResults]:
    if not path.is_dir():
        return arms_of_upstream(path)
    stored = read_run(path, problems)
    if stored.summary is None:
        return []
    run = GradedRun(path, stored.summary, stored.run, stored.manifest, grader, problems)
    return arms_of_run(run, stored.warnings)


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
