"""Making a comparison: from stored runs, from upstream's files, or from a run that just ended."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from trufflebench.record.run import RunRecord
from trufflebench.record.summary import Summary
from trufflebench.report.comparison_wording import unproven_notes
from trufflebench.report.figures import with_figures
from trufflebench.report.presentation import GradedRun, Presentations
from trufflebench.report.ranking import ranking_of
from trufflebench.runs.dropin_results import arms_of_dropin
from trufflebench.runs.naming import LATEST, is_latest, split_source
from trufflebench.runs.reading import read_run
from trufflebench.runs.upstream_results import arms_of_upstream
from trufflebench.subjects.registry import DEFAULT_ADAPTER
from trufflebench.support.documents import repeated, suggest
from trufflebench.support.errors import InputError, Problems
from trufflebench.tasks.task import Manifest, Task, matched_ids
from trufflebench.verdicts.arms import ArmResults, SourceFacts
from trufflebench.verdicts.comparing import compare_arms, without_tasks
from trufflebench.verdicts.comparison import ComparedArm, Comparison
from trufflebench.verdicts.metrics import DEFAULT_DETECTABLE, WorkloadResults, metric_meant
from trufflebench.workloads.registry import WORKLOADS


def presentations() -> Presentations:
    """Those of every registered workload, whether or not a run had it."""
    found = [workload.presentation for workload in WORKLOADS.values()]
    if twice := repeated(metric.name for it in found for metric in it.metrics):
        raise ValueError(f"two workloads declare the metric {twice[0]!r}. Rename one.")
    return found


def known_metrics(written: Sequence[str]) -> list[str]:
    known = [metric.name for it in presentations() for metric in it.metrics]
    named = [metric_meant(name, known) for name in written]
    for name in named:
        if name not in known:
            raise InputError(f"--metric: there is no metric {name!r}. {suggest(name, known)}")
    return list(dict.fromkeys(named))


def arms_of_run(run: GradedRun, warnings: Sequence[str] = ()) -> list[ArmResults]:
    for presentation in presentations():
        run = replace(run, summary=presentation.completed(run))
    read = {it.workload: it.read(run) for it in presentations()}
    origin = _origin(run, [it for by_arm in read.values() for it in by_arm.values()], warnings)
    recorded = run.record.arms if run.record else {}
    told = {name: it.instructions.sha256 for name, it in recorded.items() if it.instructions}
    return [
        ArmResults(
            ComparedArm(
                name=name,
                name_in_source=name,
                source=origin.source,
                status=arm.status,
                reason=arm.reason,
                build=arm.build,
                instructions_sha256=told.get(name),
                stand_ins=arm.stand_ins,
                run=run.record,
                summary=arm,
            ),
            origin,
            {workload: by_arm[name] for workload, by_arm in read.items() if name in by_arm},
        )
        for name, arm in run.summary.arms.items()
    ]


def _origin(
    run: GradedRun, results: Sequence[WorkloadResults], warnings: Sequence[str]
) -> SourceFacts:
    summary, record = run.summary, run.record
    setting: dict[str, str] = {"sandbox": summary.sandbox, "search scope": summary.scope}
    corpora, snapshots = None, {}
    if record:
        corpora = {name: it.fingerprint for name, it in record.corpora.items()}
        if any(it.sees_unindexed_files(record) for it in presentations()):
            snapshots = {name: it.snapshot for name, it in record.corpora.items() if it.snapshot}
        setting["host"] = f"{record.host.name} ({record.host.cpu})"
        if nodes := {name: it for arm in summary.arms.values() for name, it in arm.hosts.items()}:
            setting["host"] = ", ".join(f"{name} ({nodes[name].cpu})" for name in sorted(nodes))
        if record.home:
            setting["home member"] = record.home
    if cores := {it.resources.usable_cores or 0 for it in summary.arms.values()} - {0}:
        setting["number of usable cores"] = f"{min(cores):g}"
    for it in results:
        setting |= it.setting
    void = (f"task {task} is void: {why}" for task, why in summary.void_tasks.items())
    return SourceFacts(
        source=str(run.directory),
        split=summary.split,
        held_out_claim=summary.held_out_claim,
        manifest_sha256=summary.manifest_sha256,
        corpora=corpora,
        snapshots=snapshots,
        scope=summary.scope,
        setting=setting,
        definitions={it.id: _definition(it) for it in run.manifest.tasks} if run.manifest else None,
        tasks={it.id: it for it in run.manifest.tasks} if run.manifest else {},
        void_tasks=list(summary.void_tasks),
        task_sets=summary.task_sets,
        headline=record.config.get("headline") if record else None,
        notes=tuple(_notes(run)),
        warnings=(*warnings, *void),
    )


def _notes(run: GradedRun) -> Iterator[str]:
    directory = run.directory
    if run.summary.sandbox == "local":
        yield f"{directory} used the local sandbox: mounts, network and limits were not enforced."
    if absent := ", ".join(run.summary.absent_corpora):
        yield f"Absent from {directory}, so not competing for the page: {absent}."
    yield from unproven_notes(run.summary)


def _definition(task: Task) -> str:
    """All that decides a task's score. Its prose and the order of its labels do not."""
    labels = {repr((it.file, it.span, it.grade)) for it in task.labels}
    return repr((DEFAULT_ADAPTER.queries(task), task.requires_ctx, sorted(labels)))


def compare(
    arms: Sequence[ArmResults],
    baseline: str | None = None,
    *,
    allow_drift: bool = False,
    detectable: float = DEFAULT_DETECTABLE,
    asked: Collection[str] = (),
) -> Comparison:
    """The verdicts between the arms, with all that their workloads add."""
    comparison = compare_arms(
        arms, baseline, allow_drift=allow_drift, detectable=detectable, asked=asked
    )
    shown = [with_figures(arm, presentations()) for arm in comparison.arms]
    baseline_first = sorted(arms, key=lambda arm: arm.name != comparison.baseline)
    ranking = ranking_of(baseline_first, presentations(), comparison.headline)
    comparison = comparison.model_copy(update={"arms": shown, "ranking": ranking})
    for presentation in presentations():
        comparison = presentation.amend(comparison, baseline_first, detectable)
    return comparison


def compare_run(
    directory: Path, record: RunRecord, manifest: Manifest, summary: Summary
) -> Comparison:
    """The arms of a run that was just graded, against its first that is ok."""
    run = GradedRun(directory, summary, record, manifest)
    return compare(arms_of_run(run)).model_copy(update={"unreadable": run.problems.found})


def compare_sources(
    sources: Sequence[str],
    baseline: str | None = None,
    *,
    allow_drift: bool = False,
    detectable: float = DEFAULT_DETECTABLE,
    grader: str | None = None,
    asked: Collection[str] = (),
    excluded_tasks: Sequence[str] = (),
) -> Comparison:
    """Each source is a run's directory, `latest` or a file of upstream's, with or without :ARM."""
    problems = Problems()
    read: dict[Path, list[ArmResults]] = {}
    arms: list[ArmResults] = []
    taken: set[str] = set()  # a saved comparison outlives the meaning of `latest`
    for source in sources:
        with problems.collecting():
            path, name = split_source(source)
            if is_latest(source, path):
                taken.add(f"`{LATEST}` is {path}.")
            if path.resolve() not in read:  # two spellings of one run are still one run
                read[path.resolve()] = _read(path, grader, problems)
            arms += _select(source, read[path.resolve()], name)
    if arms:
        arms = _with_unique_names(arms)
        with problems.collecting():
            chosen = None if baseline is None else _find_baseline(baseline, arms)
            excluded = _excluded(arms, excluded_tasks)
            arms = [without_tasks(arm, excluded) for arm in arms]
            comparison = compare(
                arms, chosen, allow_drift=allow_drift, detectable=detectable, asked=asked
            )
            notes, unreadable = [*taken, *comparison.notes], list(dict.fromkeys(problems.found))
            added = {"notes": notes, "unreadable": unreadable, "excluded_tasks": sorted(excluded)}
            return comparison.model_copy(update=added)
    raise problems.as_error()


def _excluded(arms: Sequence[ArmResults], patterns: Sequence[str]) -> set[str]:
    """A pattern may match tasks that were not run, so that one list serves every run."""
    ran = {task for arm in arms for task in (*arm.task_ids, *arm.origin.void_tasks)}
    try:
        excluded = matched_ids(patterns, sorted(ran.union(*(arm.origin.tasks for arm in arms))))
    except InputError as error:
        raise InputError(f"--exclude-task: {error}") from error
    if any(arm.task_ids and arm.task_ids <= excluded for arm in arms):
        raise InputError("--exclude-task: leaves no task. Exclude fewer.")
    return excluded & ran


def _read(path: Path, grader: str | None, problems: Problems) -> list[ArmResults]:
    if (arms := arms_of_dropin(path)) is not None:
        return arms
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
        path, name = split_source(written, announces=False)
    except InputError:
        return []
    return [
        arm.name
        for arm in arms
        if path.samefile(arm.origin.source) and name in (None, arm.shown.name_in_source)
    ]
