"""The `trufflebench` command: logging, signals and exit codes, for every subcommand alike."""

import logging
import signal
import sys

from trufflebench.cli import dropins
from trufflebench.support import progress
from trufflebench.support.errors import InputError

BAD_INPUT = 2
INTERRUPTED = 130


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
        _dispatch(sys.argv[1:])
    except InputError as error:
        for problem in error.problems:
            progress.log.error("%s", problem)
        sys.exit(BAD_INPUT)
    except OSError as error:  # a full disk or a closed folder, wherever it was met
        progress.log.error("%s. Check the free space and the permissions there.", error)
        sys.exit(BAD_INPUT)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


def _dispatch(arguments: list[str]) -> None:
    # Each branch imports only what it needs, since an agent waits for every `trial-tool` call.
    if arguments[:1] == ["trial-tool"]:
        from trufflebench.cli.dropins import trial_tool

        trial_tool.main(arguments[1:])
    if arguments and arguments[0] in dropins.SUMMARIES:
        from trufflebench.cli.dropins import scripts

        sys.exit(scripts.main(arguments[0], arguments[1:]))
    from trufflebench.cli.app import make_app

    make_app()(arguments, prog_name="trufflebench")
