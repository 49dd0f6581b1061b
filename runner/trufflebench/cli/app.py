"""The `trufflebench` command. Commands import their work when they run, so that help is quick."""

import logging
import signal
import sys
from typing import Annotated

import typer

from trufflebench import progress
from trufflebench.cli import build, demo, doctor, grade, run, validate
from trufflebench.errors import InputError

BAD_INPUT = 2
INTERRUPTED = 130

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (demo.demo, run.run, validate.validate, doctor.doctor, build.build, grade.grade):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"trufflebench {version('trufflebench')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Benchmark trufflepig builds, each arm in a container of its own."""


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefix = "" if record.levelno < logging.WARNING else f"{record.levelname.lower()}: "
        return prefix + progress.printable(record.getMessage())


def main() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    progress.log.handlers = [handler]
    progress.log.setLevel(logging.INFO)
    for ending in (signal.SIGTERM, signal.SIGHUP):  # tidy up as after Ctrl-C
        if signal.getsignal(ending) != signal.SIG_IGN:
            signal.signal(ending, signal.default_int_handler)
    try:
        app(prog_name="trufflebench")
    except InputError as error:
        for problem in error.problems:
            progress.log.error("%s", problem)
        sys.exit(BAD_INPUT)
    except OSError as error:  # a full disk or a closed folder, wherever it was met
        progress.log.error("%s. Check the free space and the permissions there.", error)
        sys.exit(BAD_INPUT)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
