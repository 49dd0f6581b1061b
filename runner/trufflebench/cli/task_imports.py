"""The commands of `trufflebench tasks import`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trufflebench.cli import options
from trufflebench.cli.help import WholeSummaries
from trufflebench.cli.task_files import Out, json_text, outputs_of
from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.support.outputs import Outputs

if TYPE_CHECKING:
    from trufflebench.record.task_set import TaskSet
    from trufflebench.tasks.importers.imported import Imported

importers = typer.Typer(
    cls=WholeSummaries,
    help="Turn a public task set into a manifest.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Only = Annotated[
    list[str] | None,
    typer.Option("--only", metavar="NAME", help="Only this repository's tasks. Repeatable."),
]
Sources = Annotated[
    list[str] | None,
    typer.Option(
        "--source", metavar="NAME=DIR_OR_URL", help="A clone or mirror of it. Repeatable."
    ),
]
SetName = Annotated[
    str | None, typer.Option("--name", metavar="TEXT", help="What reports call the set.")
]


@importers.command("semble")
def import_semble(
    directory: Annotated[
        Path, typer.Argument(metavar="DIR", help="A clone of semble, or its benchmarks/.")
    ],
    out: Out,
    only: Only = None,
    sources: Sources = None,
    as_json: options.AsJson = False,
    force: options.Force = False,
) -> None:
    """Import semble's benchmark: queries about 63 repositories, model-labelled."""
    from trufflebench.tasks.importers import repositories, semble

    outputs = outputs_of("import semble", directory, out, force=force)
    outputs.check(out)
    choice = repositories.Choice(only or (), options.named_values("--source", sources))
    _finish_import(semble.read(directory, choice), outputs, out, as_json=as_json)


@importers.command("swe-bench")
def import_swe_bench(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="JSON, JSON lines or Parquet.")],
    out: Out,
    only: Only = None,
    sources: Sources = None,
    name: SetName = None,
    as_json: options.AsJson = False,
    force: options.Force = False,
) -> None:
    """Import SWE-bench: issues, labelled with the lines that their fixes change.

    A repository's NAME is OWNER/REPO.
    """
    from trufflebench.tasks.importers import repositories, swe_bench

    outputs = outputs_of("import swe-bench", file, out, force=force)
    outputs.check(out)
    choice = repositories.Choice(only or (), options.named_values("--source", sources))
    imported = swe_bench.read(file, choice, _credited(swe_bench.ABOUT, name=name))
    _finish_import(imported, outputs, out, as_json=as_json)


@importers.command("beir")
def import_beir(
    directory: Annotated[
        Path, typer.Argument(metavar="DIR", help="It holds the corpus, queries and qrels.")
    ],
    out: Out,
    split: Annotated[str, typer.Option(metavar="NAME", help="The file of qrels/.")] = "test",
    suffix: Annotated[
        str, typer.Option(metavar="EXT", help="How the documents' file names end, such as py.")
    ] = "txt",
    name: SetName = None,
    credit: Annotated[str | None, typer.Option(metavar="TEXT", help="Who made the set.")] = None,
    licence: Annotated[str | None, typer.Option(metavar="TEXT", help="Its licence.")] = None,
    labelled_by: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Who judged its documents.")
    ] = None,
    as_json: options.AsJson = False,
    force: options.Force = False,
) -> None:
    """Import a set in BEIR's format, such as CoIR's, with its grades.

    Its documents go to NAME.corpus.zip beside MANIFEST.
    """
    from trufflebench.tasks.importers import beir

    for option, value in (("--suffix", suffix := suffix.removeprefix(".")), ("--split", split)):
        if not re.fullmatch(r"\w[\w-]{0,63}", value, re.ASCII):
            raise InputError(f"{option}: cannot use {value!r}. Use letters, digits, '_' and '-'.")
    outputs = outputs_of("import beir", directory, out, force=force)
    outputs.check(out, beir.archive_path(out))
    about = _credited(
        beir.about(directory), name=name, credit=credit, licence=licence, labelled_by=labelled_by
    )
    _finish_import(beir.read(directory, out, about, split, suffix), outputs, out, as_json=as_json)


def _credited(about: "TaskSet", **given: str | None) -> "TaskSet":
    return about.model_copy(update={key: it for key, it in given.items() if it and it.strip()})


def _finish_import(imported: "Imported", outputs: Outputs, out: Path, *, as_json: bool) -> None:
    from trufflebench.support.saved import UnfitFileError
    from trufflebench.tasks.importers.imported import manifest_of, report_lines, report_of
    from trufflebench.tasks.manifest import check_limits, whole_manifest

    content = json_text(manifest_of(imported, out)).encode()
    try:  # so that nothing is written which a run would refuse
        check_limits(out, content)
    except UnfitFileError as error:
        raise InputError(
            f"the manifest of these {len(imported.tasks):,} tasks {error.fault}. Import the set in "
            "parts, each from a file with fewer rows or queries, and list them all in `manifest`."
        ) from error
    whole_manifest(out, content)
    outputs.write({**imported.files, out: content})
    text = "".join(f"{line}\n" for line in report_lines(imported, out))
    typer.echo(
        json_text(report_of(imported, out)) if as_json else progress.printable(text), nl=False
    )
