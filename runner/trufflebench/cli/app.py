"""The table of commands, and the options that come before any of them."""

import importlib
import pkgutil
from typing import Annotated

import typer

from trufflebench.cli import commands, dropins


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
    """Benchmark trufflepig builds, each arm in a container of its own."""


def make_app() -> typer.Typer:
    app = typer.Typer(
        callback=_options,
        add_completion=False,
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
