import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from trufflebench.cli import options
from trufflebench.cli.help import WholeSummaries
from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.support.outputs import Outputs

if TYPE_CHECKING:
    from trufflebench.workloads.trials.answers.items import Blinding

answers = typer.Typer(
    cls=WholeSummaries,
    help="Score the answers of agent trials, blinded.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
Rubric = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Your own rubric, from 0 to 4. It then stays the run's."),
]
Remove = Annotated[
    list[str] | None,
    typer.Option(metavar="REGEX", help="Delete this from every answer. Repeatable."),
]
NotBlind = Annotated[
    bool, typer.Option("--not-blind", help="Go on although the answers could show the arm.")
]


@answers.command()
def export(
    run: options.Run,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where to write. [default: RUN/answers.blinded]"),
    ] = None,
    rubric: Rubric = None,
    remove: Remove = None,
    not_blind: NotBlind = False,
    roots: options.Roots = None,
    force: options.Force = False,
) -> None:
    """Write the answers under opaque ids, the rubric and a score sheet.

    Prints the paths that it wrote. The key to the ids stays in the run.
    """
    from trufflebench.runs.answers import read_items
    from trufflebench.runs.exporting import write_files
    from trufflebench.runs.naming import run_directory
    from trufflebench.workloads.trials.answers.bundle import DEFAULT_FOLDER, WRITER, bundle_files

    directory = run_directory(run)
    folder = out or directory / DEFAULT_FOLDER
    if directory.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"--out: {folder} holds the run, and so its key. Name a new folder.")
    blinding = _blinding(directory, rubric, remove, not_blind)
    items = read_items(directory, options.named_paths("--root", roots), blinding)
    write_files(Outputs(WRITER, force), folder, bundle_files(items, folder, blinding.own_rubric))
    progress.log.info(
        "Answers to score: %d. Give the grader that folder alone: the rest of the run names the "
        "arms. Then run `trufflebench answers import %s SHEET --grader NAME`.",
        len(items),
        directory,
    )


@answers.command("import")
def import_(
    run: options.Run,
    sheet: Annotated[Path, typer.Argument(metavar="SHEET", help="The filled-in CSV or workbook.")],
    grader: Annotated[
        str | None, typer.Option(metavar="NAME", help="The person who gave the scores.")
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The model that gave them. They are then model-graded."),
    ] = None,
    force: options.Force = False,
) -> None:
    """Take scores from 0 to 4 back from a sheet. One faulty row refuses it whole."""
    from trufflebench.runs.answers import check_outcome, write_outcome
    from trufflebench.runs.naming import run_directory
    from trufflebench.workloads.trials.answers.bundle import import_sheet
    from trufflebench.workloads.trials.answers.scores import UNNAMED, AnswerGrader

    if grader and model:
        raise InputError(
            "--grader: cannot stand beside --model. Keep the one that gave the scores."
        )
    name = progress.printable(grader or model or "").strip()
    directory = run_directory(run)
    check_outcome(directory, force=force)
    import_sheet(directory, sheet, AnswerGrader(name=name or UNNAMED, is_model=bool(model)))
    if not name:
        progress.log.warning("To say who graded, import it again with --grader or --model.")
    write_outcome(directory, force=force)


@answers.command()
def grade(
    run: options.Run,
    base_url: Annotated[str, typer.Option(metavar="URL", help="An OpenAI-compatible endpoint.")],
    model: Annotated[str, typer.Option(metavar="NAME", help="The model to ask there.")],
    api_key_variable: Annotated[
        str | None, typer.Option(metavar="NAME", help="The variable that holds its key.")
    ] = None,
    parameters: Annotated[
        list[str] | None,
        typer.Option("--parameter", metavar="NAME=VALUE", help="As in temperature=0. Repeatable."),
    ] = None,
    rubric: Rubric = None,
    remove: Remove = None,
    not_blind: NotBlind = False,
    roots: options.Roots = None,
    force: options.Force = False,
) -> None:
    """Have a chat model score the blinded answers. Its scores are called model-graded.

    It goes on where it last stopped. Exit 1 if an answer is left without a score.
    """
    from trufflebench.runs.answers import check_outcome, read_items, write_outcome
    from trufflebench.runs.naming import run_directory
    from trufflebench.support.documents import validate
    from trufflebench.workloads.trials.agents.chat_client import ChatClient, Endpoint
    from trufflebench.workloads.trials.answers.model_grading import grade_items
    from trufflebench.workloads.trials.options import AgentConfig

    settings: dict[str, Any] = {
        "base_url": base_url,
        "model": model,
        "api_key_variable": api_key_variable,
        "parameters": dict(map(_parameter, parameters or ())),
    }
    validate(AgentConfig, {"kind": "chat", **settings}, Path("answers grade"))
    client = ChatClient(Endpoint(**settings))
    directory = run_directory(run)
    check_outcome(directory, force=force)
    blinding = _blinding(directory, rubric, remove, not_blind)
    items = read_items(directory, options.named_paths("--root", roots), blinding)
    unscored = grade_items(directory, items, client, blinding.own_rubric)
    write_outcome(directory, force=force)
    if unscored:
        progress.log.error(
            "%s gave no score for %d of %d. Run this again to ask once more, or import those.",
            model,
            len(unscored),
            len(items),
        )
        raise typer.Exit(1)


@answers.command()
def graders(run: options.Run, as_json: options.AsJson = False) -> None:
    """Show the graders' scores side by side, their agreement, and the answers that they dispute.

    It names no arm, so a grader may see it.
    """
    from rich.console import Console

    from trufflebench.record.run import render_record
    from trufflebench.report.terminal import print_parts
    from trufflebench.runs.naming import run_directory
    from trufflebench.workloads.trials.answers.side_by_side import parts, side_by_side

    shown = side_by_side(run_directory(run))
    if as_json:
        print(render_record(shown), end="")
    else:
        print_parts(list(parts(shown)), Console())


def _blinding(
    directory: Path, rubric: Path | None, remove: list[str] | None, not_blind: bool
) -> "Blinding":
    from trufflebench.workloads.trials.answers.items import Blinding
    from trufflebench.workloads.trials.answers.rubrics import chosen_rubric

    try:
        patterns = [re.compile(it, re.IGNORECASE | re.MULTILINE) for it in remove or ()]
    except re.error as error:
        raise InputError(
            f"--remove: {error.pattern!r} is no regular expression ({error}). Correct it."
        ) from error
    return Blinding(chosen_rubric(directory, rubric), patterns, not_blind)


def _parameter(assignment: str) -> tuple[str, Any]:
    name, _, value = assignment.partition("=")
    if not (name and value):
        raise InputError(f"--parameter: cannot use {assignment!r}. Write NAME=VALUE.")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value
