"""Grading a stored run again, with no Docker, GPU or binary."""

from collections.abc import Mapping
from pathlib import Path

from trufflebench.errors import InputError
from trufflebench.experiment.derived import write_derived
from trufflebench.formats.documents import suggest
from trufflebench.formats.run import RunRecord, load_run
from trufflebench.formats.summary import Summary
from trufflebench.grading.run import summarize_run, tasks_of, void_tasks
from trufflebench.sources.labelled import LabelledFiles
from trufflebench.sources.vocabulary import vocabulary_directory
from trufflebench.tokens import Tokenizer


def regrade(directory: Path, moved_roots: Mapping[str, Path]) -> Summary:
    """Writes the summary only if all that it rests on is as it was in the run."""
    run, manifest = load_run(directory)
    roots = _roots(run, moved_roots)
    void = void_tasks(directory, run)
    tasks = [task for task in tasks_of(run, manifest) if task.id not in void]
    labelled = LabelledFiles(tasks, roots)
    if labelled.stale:
        raise InputError(
            *(
                f"{task.id}: {labelled.stale[task.id]} (in {roots[member]}). Nothing was "
                f"written. Pass --root {member}=DIR with the files as they were in the run."
                for task in tasks
                if task.id in labelled.stale
                for member in task.members
                if f"{member}/" in labelled.stale[task.id]
            )
        )
    tokenizer = Tokenizer(vocabulary_directory()) if run.tokenizer else None
    summary = summarize_run(directory, run, manifest, void, labelled.by_sha256, tokenizer)
    write_derived(directory, run, manifest, summary)
    return summary


def _roots(run: RunRecord, moved: Mapping[str, Path]) -> dict[str, Path]:
    if unknown := [name for name in moved if name not in run.corpora]:
        raise InputError(
            *(f"--root: the run has no corpus {it!r}. {suggest(it, run.corpora)}" for it in unknown)
        )
    recorded = {name: Path(corpus.root) for name, corpus in run.corpora.items()}
    return {name: root.resolve() for name, root in {**recorded, **moved}.items()}
