from pathlib import Path
from typing import Annotated

import typer

from trufflebench.cli import options
from trufflebench.cli.help import WholeSummaries
from trufflebench.cli.task_files import (
    Out,
    check_destination,
    json_text,
    outputs_of,
    write_documents,
)
from trufflebench.cli.task_imports import importers
from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.support.outputs import Outputs

tasks = typer.Typer(
    cls=WholeSummaries,
    help="Write, mine, import, inspect and update manifests.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
tasks.add_typer(importers, name="import")

ManifestPath = Annotated[Path, typer.Argument(metavar="MANIFEST", help="The manifest to read.")]
Roots = Annotated[
    list[str] | None,
    typer.Option("--root", metavar="NAME=DIR", help="That corpus's checkout or labelled files."),
]


@tasks.command()
def freeze(
    source: Annotated[Path, typer.Argument(metavar="TASKS", help="The tasks, in TOML.")],
    out: Out,
    force: options.Force = False,
) -> None:
    """Turn tasks that are labelled by line into a manifest."""
    from trufflebench.subjects.registry import FINGERPRINTED
    from trufflebench.tasks import freezing

    outputs = outputs_of("freeze", source, out, force=force)
    manifest = freezing.freeze(source, out, FINGERPRINTED)
    write_documents(outputs, {out: manifest})
    progress.log.info("Wrote %s. Tasks: %d.", out, len(manifest["tasks"]))


@tasks.command()
def mine(
    repository: Annotated[str, typer.Argument(metavar="REPO", help="A clone, with its history.")],
    base: Annotated[str, typer.Option(metavar="REV", help="The corpus. Later commits give tasks.")],
    out: Out,
    until: Annotated[str, typer.Option(metavar="REV", help="The last commit to read.")] = "HEAD",
    corpus: Annotated[
        str | None, typer.Option(metavar="NAME", help="The corpus's name. [default: REPO's]")
    ] = None,
    held_out: Annotated[
        float, typer.Option(metavar="SHARE", help="The share of tasks to hold out, from 0 to 1.")
    ] = 0.3,
    seed: Annotated[int, typer.Option(metavar="N", help="Decides which are held out.")] = 0,
    claim_held_out: Annotated[
        bool,
        typer.Option("--claim-held-out", help="Declare that no arm was tuned on these commits."),
    ] = False,
    drop_named: Annotated[
        bool, typer.Option("--drop-named", help="Drop queries that name their file.")
    ] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print JSON, with every dropped commit.")
    ] = False,
    force: options.Force = False,
) -> None:
    """Turn commits into tasks, and print a config that runs them.

    Development tasks go to MANIFEST, and held-out ones to NAME.held-out.json beside it.
    """
    from trufflebench.subjects.registry import FINGERPRINTED
    from trufflebench.support.fields import is_url
    from trufflebench.tasks.manifest import whole_manifest
    from trufflebench.tasks.mining import miner, outputs
    from trufflebench.tools import task_difficulty

    if is_url(repository):
        raise InputError("REPO is a URL, but mining reads a local history. Clone it first.")
    if not 0 <= held_out <= 1:
        raise InputError(f"--held-out: {held_out} is no share. Give one from 0 to 1, such as 0.3.")
    destination = outputs_of("mine", Path(repository), out, force=force)
    destination.check(*outputs.split_paths(out).values())
    assigner, rules = miner.SplitAssigner(seed, held_out), FINGERPRINTED
    result = miner.mine(
        Path(repository), (base, until), corpus, assigner, rules, drop_named=drop_named
    )
    written = outputs.manifests_of(result, out, claim_held_out=claim_held_out)
    write_documents(destination, written)
    blind = {
        path: task_difficulty.query_blind_of(whole_manifest(path, json_text(it).encode()))
        for path, it in written.items()
    }
    if as_json:
        means = {path: it.model_dump(exclude={"tasks"}) for path, it in blind.items()}
        typer.echo(json_text(outputs.report_as_json(result, written, means)), nl=False)
    else:
        remarks = {path: task_difficulty.in_words(it) for path, it in blind.items()}
        typer.echo(outputs.report_as_config(result, written, remarks), nl=False)


@tasks.command()
def show(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A manifest, or tasks in TOML.")],
    patterns: options.Tasks = None,
    roots: Roots = None,
    context: Annotated[
        int, typer.Option(metavar="N", min=0, help="Lines to show around each label.")
    ] = 0,
) -> None:
    """Print each task with its labelled source.

    Exits with 1 if a labelled file has changed.
    """
    from trufflebench.tasks import showing

    split, shown = showing.shown_tasks(file, patterns or (), options.named_paths("--root", roots))
    typer.echo(progress.printable(f"Split: {split}. Tasks: {len(shown)}."))
    for task in shown:
        typer.echo(progress.printable("\n".join(["", *showing.task_lines(task, context)])))
    if any(isinstance(label, str) for task in shown for label in task.labels):
        progress.log.error(
            "some labelled files have changed. Pass --root NAME=DIR for the old ones."
        )
        raise typer.Exit(1)


@tasks.command()
def refresh(
    manifest: ManifestPath,
    out: Out,
    to: Annotated[
        list[str] | None,
        typer.Option(metavar="[NAME=]REV", help="The newer revision, of all corpora or of one."),
    ] = None,
    to_root: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=DIR", help="A directory with a corpus's newer files."),
    ] = None,
    decide: Annotated[
        list[str] | None,
        typer.Option(metavar="TASK#N=LABEL", help="A listed label's new lines, or `drop`."),
    ] = None,
    roots: Roots = None,
    as_json: options.AsJson = False,
    force: options.Force = False,
) -> None:
    """Move a manifest's labels to a newer revision, in a new file.

    A task with a label that cannot be followed is left out and listed. The exit code is then 1.
    """
    from trufflebench.subjects.registry import FINGERPRINTED
    from trufflebench.tasks import refresh_report, refreshing, stored

    outputs = outputs_of("refresh", manifest, out, force=force)
    decisions = refreshing.parse_decisions(decide or ())
    old = stored.load_stored(manifest, options.named_paths("--root", roots))
    outputs.check(out)
    new = refreshing.targets(old, to or (), options.named_paths("--to-root", to_root))
    refreshed = refreshing.refresh(old, new, decisions, out, FINGERPRINTED)
    if refreshed.document["tasks"]:
        write_documents(outputs, {out: refreshed.document})
    report = refresh_report.report_of(refreshed, len(old.labels), out)
    text = "".join(f"{line}\n" for line in refresh_report.report_lines(report))
    typer.echo(json_text(report) if as_json else progress.printable(text), nl=False)
    if not refreshed.document["tasks"] or any(it.fate == "undecided" for it in refreshed.outcomes):
        raise typer.Exit(1)


@tasks.command()
def prompts(
    manifest: ManifestPath,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write it there, and not to stdout.")
    ] = None,
    skip_leaks: Annotated[
        bool, typer.Option("--skip-leaks", help="Leave out tasks whose words quote their answer.")
    ] = False,
    force: options.Force = False,
) -> None:
    """Write the solvers' bundle: questions, and no answers."""
    from trufflebench.tasks.manifest import read_manifest_bytes, whole_manifest
    from trufflebench.workloads.trials.solver_view import prompt_bundle

    loaded = whole_manifest(manifest, read_manifest_bytes(manifest), version=2)
    bundle = prompt_bundle(loaded, manifest, skip_leaks=skip_leaks)
    if out is None:
        typer.echo(json_text(bundle), nl=False)
    else:
        check_destination(out, manifest)
        write_documents(Outputs("tasks prompts", force), {out: bundle})
