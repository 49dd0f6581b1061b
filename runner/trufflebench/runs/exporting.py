"""A stored run as files for other tools."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from trufflebench.record.run import RUN_FILE
from trufflebench.report.export_csv import render_csv
from trufflebench.runs.comparing import compare_sources
from trufflebench.runs.reading import read_run, split_source
from trufflebench.support import progress
from trufflebench.support.documents import suggest
from trufflebench.support.errors import InputError, Problems
from trufflebench.support.outputs import Outputs
from trufflebench.verdicts.comparison import Comparison
from trufflebench.workloads.retrieval.trec import trec_files
from trufflebench.workloads.trials.agent_result import agent_result_files
from trufflebench.workloads.trials.wording import scoring_text

CSV_FILE = "tasks.csv"


def export_run(
    source: str,
    kind: Literal["trec", "csv", "agent-result"],
    problems: Problems,
    grader: str | None = None,
) -> tuple[Path, dict[str, str]]:
    """The run's directory, and the files by name. `problems` gains what could not be read."""
    directory, only = split_source(source)
    stored = read_run(directory, problems)
    summary, manifest = stored.summary, stored.manifest
    if summary is None or (kind == "trec" and manifest is None):
        raise problems.as_error()
    if only:
        if only not in summary.arms:
            advice = suggest(only, summary.arms)
            raise InputError(*problems.found, f"{source}: there is no arm {only!r}. {advice}")
        summary = summary.model_copy(update={"arms": {only: summary.arms[only]}})

    progress.log.info("Exporting %s: %s split", directory, summary.split)
    for warning in stored.warnings:
        progress.log.warning("%s", warning)
    for name, arm in summary.arms.items():
        if arm.status != "ok":
            progress.log.warning("%s has no scores (%s): %s", name, arm.status, arm.reason)

    if kind == "agent-result":
        return directory, _agent_results(source, grader, problems)
    if kind == "csv":
        has_trials = any(arm.trials for arm in summary.arms.values())
        effects = _compared(source, grader, problems).trials if has_trials else []
        queries = {task.id: task.query for task in manifest.tasks} if manifest else {}
        return directory, {CSV_FILE: render_csv(summary, queries, effects)}
    files = trec_files(manifest, summary) if manifest else {}
    if not files:
        raise InputError(
            *problems.found, f"{source}: no arm has graded retrieval tasks. Try --format csv."
        )
    return directory, files


def export_outputs(directory: Path, kind: str, *, force: bool) -> Outputs:
    is_a_runs = kind == "agent-result" and (directory / RUN_FILE).is_file()
    return Outputs("export", force, owns_names=is_a_runs)


def write_files(outputs: Outputs, directory: Path, files: Mapping[str, str]) -> None:
    """Prints each path."""
    outputs.write({directory / name: text.encode() for name, text in files.items()})
    for name in files:
        print(directory / name)


def _compared(source: str, grader: str | None, problems: Problems) -> Comparison:
    comparison = compare_sources([source], grader=grader)
    problems.found += comparison.unreadable
    return comparison


def _agent_results(source: str, grader: str | None, problems: Problems) -> dict[str, str]:
    comparison = _compared(source, grader, problems)
    if not comparison.trials:
        problems.found.append(f"{source}: no arm that is ok has trials. Try --format csv.")
    problems.found += [
        f"{it.arm}: {scoring_text(it)}" for it in comparison.trials if it.unscored_trials
    ]
    if files := agent_result_files(comparison):
        return files
    raise problems.as_error()
