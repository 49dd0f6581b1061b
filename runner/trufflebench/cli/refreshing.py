"""The options of `tasks refresh`, and its report of what became of each label."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from trufflebench.sources.corpora import CorpusConfig
from trufflebench.support.errors import InputError
from trufflebench.tasks.origins import COMMAND_LINE, ObtainedOrigin, obtain_origin, origin_at
from trufflebench.tasks.refreshing import Refreshed
from trufflebench.tasks.source import WrittenLabel, parse_label
from trufflebench.tasks.stored import StoredManifest
from trufflebench.tasks.writing import Document


def targets(
    stored: StoredManifest, revisions: Sequence[str], directories: Mapping[str, Path]
) -> dict[str, ObtainedOrigin]:
    """Where each corpus is to go, from `--to [NAME=]REV` and `--to-root NAME=DIR`."""
    if stored.document["schema_version"] == 1 and "snapshot" in stored.document:
        raise InputError(
            f"{stored.path} freezes every file of a single root, and cannot be refreshed. "
            "Write its tasks in TOML, with the lines that `tasks show` prints, and freeze them."
        )
    if not revisions and not directories:
        raise InputError("no newer revision is named. Pass --to REV, or --to-root NAME=DIR.")
    wanted: dict[str, str] = {}
    for name, _, revision in sorted(text.rpartition("=") for text in revisions):
        if not revision:
            raise InputError("--to: the revision is blank. Write REV or NAME=REV.")
        wanted |= dict.fromkeys([name] if name else stored.corpora, revision)
    found = {}
    for name in dict.fromkeys([*wanted, *directories]):
        stored.check_corpus("--to-root" if name in directories else "--to", name)
        try:
            if name in directories:
                found[name] = obtain_origin(CorpusConfig(path=str(directories[name])), COMMAND_LINE)
            else:
                found[name] = origin_at(stored.origin(name), wanted[name])
        except InputError as error:
            hint = "" if name in directories else f" For a directory, pass --to-root {name}=DIR."
            raise InputError(f"{name}: {error}{hint}") from error
    return found


def parse_decisions(texts: Sequence[str]) -> dict[str, WrittenLabel | None]:
    """From `TASK#N=LABEL` and `TASK#N=drop`, by `TASK#N`."""
    decisions = {}
    for text in texts:
        key, _, choice = text.partition("=")
        if not choice or key in decisions:
            raise InputError(
                f"--decide: cannot use {text!r}. Write TASK#N=PATH:FIRST-LAST or TASK#N=drop, "
                "once a label."
            )
        try:
            decisions[key] = None if choice == "drop" else parse_label(choice)
        except ValueError as error:
            raise InputError(f"--decide: {error}") from error
    return decisions


def report_of(refreshed: Refreshed, old_tasks: int, out: Path) -> Document:
    tasks = len(refreshed.document["tasks"])
    labels = [
        {
            "label": f"{it.task}#{it.number}",
            "fate": it.fate,
            "was": it.was,
            "now": str(it.place.written) if it.place else None,
            "reason": it.reason,
        }
        for it in refreshed.outcomes
    ]
    written = {"manifest": str(out) if tasks else None, "tasks": tasks}
    return written | {"tasks_left_out": old_tasks - tasks, "labels": labels}


def report_lines(report: Document) -> Iterator[str]:
    for it in sorted(report["labels"], key=lambda it: it["fate"] == "undecided"):
        if it["fate"] != "kept":
            end = f" -> {it['now']}" if it["now"] else f": {it['reason']}" if it["reason"] else ""
            yield f"{it['fate']:9}  {it['label']}  {it['was']}{end}"
    fates = Counter(it["fate"] for it in report["labels"])
    yield f"Labels: {', '.join(f'{count} {fate}' for fate, count in fates.items())}."
    if tasks := report["tasks"]:
        yield f"Wrote {tasks} of {tasks + report['tasks_left_out']} tasks to {report['manifest']}."
    else:
        yield "No task is left to write."
    if fates["undecided"]:
        yield (
            "A task with an undecided label is left out. To keep it, run this again with "
            "--decide 'TASK#N=PATH:FIRST-LAST' or --decide 'TASK#N=drop'."
        )
