"""Reading as much of a stored run as can be read. Nothing here writes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trufflebench.record.run import FORMAT, RUN_FILE, SUMMARY_FILE, CorpusRecord, RunRecord
from trufflebench.record.source import SOURCE_FOLDER, stored_source, stored_vocabulary
from trufflebench.record.summary import Summary
from trufflebench.report.html.timeline import Timelines
from trufflebench.report.presentation import GradedRun
from trufflebench.runs.directory import not_live
from trufflebench.runs.grading import summarize_run, tasks_of, void_tasks
from trufflebench.runs.losses import check_journals
from trufflebench.runs.naming import split_source
from trufflebench.sources.snapshots import SnapshotStore
from trufflebench.sources.vocabulary import vocabulary_directory
from trufflebench.support import progress
from trufflebench.support.documents import (
    field_name,
    parse_json,
    read_bytes,
    salvage,
    suggest,
    validate,
)
from trufflebench.support.errors import InputError, Problems
from trufflebench.support.tokens import Tokenizer
from trufflebench.tasks.labelled import LabelledFiles
from trufflebench.tasks.manifest import load_run
from trufflebench.tasks.task import Manifest, Task
from trufflebench.workloads.registry import summary_model

_STALE_TASKS_NAMED = 5
_LARGEST_FIGURE = 1e15


@dataclass(frozen=True)
class StoredRun:
    run: RunRecord | None
    manifest: Manifest | None
    summary: Summary | None
    warnings: list[str]


def graded_run(source: str, problems: Problems, grader: str | None = None) -> GradedRun:
    """`source` is RUN or RUN:ARM."""
    directory, only = split_source(source)
    faults = Problems()
    stored = read_run(directory, faults)
    if (summary := stored.summary) is None:
        raise faults.as_error()
    if only:
        if only not in summary.arms:
            advice = suggest(only, summary.arms)
            raise InputError(*faults.found, f"{source}: there is no arm {only!r}. {advice}")
        summary = summary.model_copy(update={"arms": {only: summary.arms[only]}})
    for warning in stored.warnings:
        progress.log.warning("%s", warning)
    problems.found += faults.found
    return GradedRun(directory, summary, stored.run, stored.manifest, grader, problems)


def read_run(directory: Path, problems: Problems) -> StoredRun:
    """Whatever is missing from the result has its cause in `problems`."""
    has_summary = (directory / SUMMARY_FILE).exists()
    run = manifest = summary = None
    warnings = []
    with problems.collecting():
        run, manifest = load_run(directory)
    if run is None:
        run = _run_alone(directory)

    faults = Problems()
    if has_summary:
        with faults.collecting():
            summary = _read_summary(directory / SUMMARY_FILE, faults)
    if run and manifest and (summary is None or faults.found):
        cause = f"a damaged {SUMMARY_FILE}" if has_summary else f"no {SUMMARY_FILE}"
        with problems.collecting(), not_live(directory):
            summary = _grade(directory, run, manifest, problems) or summary
            warnings.append(f"{directory} has {cause}, so it was graded from its events.")
    if (directory / RUN_FILE).exists():
        problems.found += [f"{it} `trufflebench grade` writes it again." for it in faults.found[:3]]
    elif faults.found:
        problems.found.append(
            f"{directory}: its {SUMMARY_FILE} is not a run's. Name a run's directory, or "
            "give `compare` the output of `run-retrieval`."
        )
    return StoredRun(run, manifest, summary, warnings)


def _run_alone(directory: Path) -> RunRecord | None:
    """Reads run.json after `load_run` has failed, since the fault may lie elsewhere."""
    path = directory / RUN_FILE
    try:
        return validate(RunRecord, _as_our_format(parse_json(path, read_bytes(path))), path)
    except InputError:
        return None


def _read_summary(path: Path, faults: Problems) -> Summary | None:
    data = parse_json(path, read_bytes(path))
    ours = _as_our_format(data)
    if ours is not data:
        faults.add(
            path, "format", f"{data['format']} is newer than {FORMAT}. Upgrade trufflebench."
        )
    summary = salvage(summary_model(), _without_wild_numbers(ours, (), path, faults), path, faults)
    if summary and not summary.arms and not faults.found:
        faults.add(path, "arms", "is empty.")
    return summary


def _without_wild_numbers(
    data: Any, place: tuple[str | int, ...], path: Path, faults: Problems
) -> Any:
    """NaN, an infinity or a vast number is damage, and becomes unknown."""
    if isinstance(data, dict):
        return {k: _without_wild_numbers(it, (*place, k), path, faults) for k, it in data.items()}
    if isinstance(data, list):
        return [_without_wild_numbers(it, (*place, n), path, faults) for n, it in enumerate(data)]
    if isinstance(data, float) and not abs(data) < _LARGEST_FIGURE:
        faults.add(path, field_name(place), f"{data} cannot have been measured.")
        return None
    return data


def _as_our_format(data: Any) -> Any:
    written_as = data.get("format") if isinstance(data, dict) else None
    return (
        data | {"format": FORMAT} if isinstance(written_as, int) and written_as > FORMAT else data
    )


def _grade(
    directory: Path, run: RunRecord, manifest: Manifest, problems: Problems
) -> Summary | None:
    """Arm by arm, so that one damaged journal does not hide the other arms."""
    readable = {}
    void: dict[str, str] = {}
    for name, arm in run.arms.items():
        with problems.collecting():
            check_journals(directory, run, [name])
            alone = run.model_copy(update={"arms": {name: arm}})
            void |= void_tasks(directory, alone)
            readable[name] = alone
    grade = grading_of(directory, run, manifest, void)
    summaries = []
    for alone in readable.values():
        with problems.collecting():
            summaries.append(grade(alone))
    arms = {name: arm for summary in summaries for name, arm in summary.arms.items()}
    return summaries[0].model_copy(update={"arms": arms}) if summaries else None


def _kept(name: str, corpus: CorpusRecord) -> Path:
    """The run's snapshot while the cache has it, since the checkout may have moved on."""
    root = Path(corpus.root)
    if corpus.snapshot and not corpus.in_place:
        snapshot = SnapshotStore(root, corpus.corpus or name).find(corpus.snapshot)
        return snapshot.root if snapshot else root
    return root


def grading_of(
    directory: Path,
    run: RunRecord,
    manifest: Manifest,
    void: dict[str, str],
    moved: Mapping[str, Path] = {},
    timelines: Timelines | None = None,
) -> Callable[[RunRecord], Summary]:
    """What grades the run, or a copy of its record that has only some of the arms."""
    tasks = [task for task in tasks_of(run, manifest) if task.id not in void]
    labelled = labelled_files(directory, run, tasks, moved)
    tokenizer = (
        Tokenizer(stored_vocabulary(directory) or vocabulary_directory()) if run.tokenizer else None
    )
    return lambda part: summarize_run(
        directory, part, manifest, void, labelled, tokenizer, timelines
    )


def labelled_files(
    directory: Path, run: RunRecord, tasks: Sequence[Task], moved: Mapping[str, Path] = {}
) -> Mapping[str, bytes]:
    """By SHA-256, as they were in the run."""
    if unknown := [name for name in moved if name not in run.corpora]:
        raise InputError(
            *(f"--root: the run has no corpus {it!r}. {suggest(it, run.corpora)}" for it in unknown)
        )
    hashes = {label.sha256 for task in tasks for label in task.labels}
    kept = {it: content for it in hashes if (content := stored_source(directory, it)) is not None}
    # A run of format 1 kept none, so its corpora must be at hand.
    lacking = [task for task in tasks if any(it.sha256 not in kept for it in task.labels)]
    if not lacking:
        return kept
    roots = {name: moved.get(name, _kept(name, it)).resolve() for name, it in run.corpora.items()}
    labelled = LabelledFiles(lacking, roots)
    if stale := [task for task in lacking if task.id in labelled.stale]:
        corpora = dict.fromkeys(corpus for task in stale for corpus in task.snapshots)
        places = ", ".join(f"--root {it}=DIR in place of {roots[it]}" for it in corpora)
        lost = f"{SOURCE_FOLDER} has lost files, and " if run.format > 1 else ""
        raise InputError(
            *(f"{task.id}: {labelled.stale[task.id]}." for task in stale[:_STALE_TASKS_NAMED]),
            f"{directory}: cannot be graded, since {lost}the files of {len(stale):,} of its tasks "
            "are not as they were in the run. `trufflebench grade` and `trufflebench answers` "
            f"take --root NAME=DIR for a copy that is: {places}.",
        )
    return kept | labelled.by_sha256
