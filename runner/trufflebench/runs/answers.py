"""A stored run's answers for a grader, and the files that new scores change."""

from collections.abc import Mapping
from pathlib import Path

from trufflebench.record.run import REPORT_FILE
from trufflebench.report.html.document import check_report
from trufflebench.report.html.page import write_report
from trufflebench.runs.comparing import compare_sources, presentations
from trufflebench.runs.exporting import export_outputs, write_files
from trufflebench.runs.reading import labelled_files, read_run
from trufflebench.support import progress
from trufflebench.support.errors import InputError, Problems
from trufflebench.workloads.trials.agent_result import AGENT_RESULT_FILE, agent_result_files
from trufflebench.workloads.trials.answers.items import (
    BlindedAnswer,
    Blinding,
    blinded_items,
    valid_answers,
)
from trufflebench.workloads.trials.effects import effects_in
from trufflebench.workloads.trials.wording import grader_notes, scoring_text


def read_items(
    directory: Path, moved_roots: Mapping[str, Path], blinding: Blinding
) -> list[BlindedAnswer]:
    problems = Problems()
    stored = read_run(directory, problems)
    problems.raise_if_any()
    run, manifest, summary = stored.run, stored.manifest, stored.summary
    if not (run and summary and manifest and "trials" in run.workloads):
        raise InputError(f'{directory}: has no trials. Name a run with workloads = ["trials"].')
    answers = valid_answers(directory, summary)
    asked = {trial.task_id for trial in answers.values()}
    tasks = [task for task in manifest.tasks if task.id in asked]
    contents = labelled_files(directory, run, tasks, moved_roots)
    return blinded_items(directory, run, answers, tasks, contents, blinding)


def check_outcome(directory: Path, *, force: bool) -> None:
    check_report(directory / REPORT_FILE, force=force)
    export_outputs(directory, force=force).check(*directory.glob(f"*{AGENT_RESULT_FILE}"))


def write_outcome(directory: Path, *, force: bool) -> None:
    comparison = compare_sources([str(directory)])
    for effect in effects_in(comparison):
        progress.log.info(
            "%s: %s", effect.arm, " ".join([scoring_text(effect), *grader_notes(effect)])
        )
    write_files(export_outputs(directory, force=force), directory, agent_result_files(comparison))
    write_report(comparison, presentations(), directory / REPORT_FILE, force=force)
    print(progress.printable(str(directory / REPORT_FILE)))
    progress.log.info("`trufflebench compare %s` shows the effect.", directory)
