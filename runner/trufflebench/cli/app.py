"""The table of commands, and the options that come before any of them."""

import importlib
import pkgutil
from collections.abc import Iterable, Mapping
from typing import Annotated

import typer

from trufflebench.cli import commands, dropins
from trufflebench.cli.help import WholeSummaries

_GROUPS = {
    "Get started": ("init", "demo", "doctor"),
    "Measure": ("validate", "run", "build", "bisect", "reproduce", "rerun"),
    "Read the results": ("compare", "history", "report", "export", "grade", "answers"),
    "Tasks and upkeep": ("tasks", "schema", "selftest", "clean"),
    "Drop-ins for trufflepig's scripts": tuple(dropins.SUMMARIES),
}


class _Main(WholeSummaries):
    def groups(self) -> Mapping[str, Iterable[str]]:
        return _GROUPS


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"trufflebench {version('trufflebench')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Benchmark trufflepig and other code-search tools, each in a container of its own."""


def make_app() -> typer.Typer:
    app = typer.Typer(
        cls=_Main,
        callback=_options,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for _, name, _ in pkgutil.iter_modules(commands.__path__):
        command = getattr(importlib.import_module(f"{commands.__name__}.{name}"), name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command()(command)
    for name, summary in dropins.SUMMARIES.items():  # only listed here; `main` runs them
        app.command(name, help=summary)(lambda: None)
    return app
