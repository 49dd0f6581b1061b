"""The `trufflebench` command: logging, signals and exit codes, for every subcommand alike."""

import atexit
import gc
import logging
import os
import signal
import sys
import threading
import traceback

from trufflebench.cli import dropins, streams
from trufflebench.support import progress
from trufflebench.support.errors import ArmError, InputError

BAD_INPUT = 2
OUR_FAULT = 70
INTERRUPTED = 130
TRACEBACK_VARIABLE = "TRUFFLEBENCH_TRACEBACK"


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefix = "" if record.levelno < logging.WARNING else f"{record.levelname.lower()}: "
        return prefix + progress.printable(record.getMessage())


def main() -> None:
    # By default it looks for cycles every 700 objects, of which imports and grading make millions.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)  # or the exit would search them all again
    streams.use_utf8()
    if sys.argv[1:2] != ["trial-tool"]:  # which must know whether its output was delivered
        streams.outlive_readers()
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    progress.log.handlers = [handler]
    progress.log.setLevel(logging.INFO)
    for ending in (signal.SIGTERM, signal.SIGHUP):  # tidy up as after Ctrl-C
        if signal.getsignal(ending) != signal.SIG_IGN:
            signal.signal(ending, signal.default_int_handler)
    threading.excepthook = lambda failure: _report_bug(failure.exc_value)
    try:
        _dispatch(sys.argv[1:])
    except InputError as error:
        for problem in error.problems:
            progress.log.error("%s", problem)
        sys.exit(BAD_INPUT)
    except OSError as error:  # a full disk or a closed folder, wherever it was met
        from trufflebench.support.disk_errors import explained

        progress.log.error("%s", explained(error))
        sys.exit(BAD_INPUT)
    except (ArmError, MemoryError) as error:
        progress.log.error("%s", str(error) or "out of memory. Check `ulimit -v`, or free some.")
        sys.exit(BAD_INPUT)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except Exception as error:
        _report_bug(error)
        sys.exit(OUR_FAULT)


def _report_bug(error: BaseException | None) -> None:
    if os.environ.get(TRACEBACK_VARIABLE):
        traceback.print_exception(error)
    progress.log.error(
        "trufflebench has a bug: %s: %s. Please report it, with what %s=1 prints.",
        *(type(error).__name__, error, TRACEBACK_VARIABLE),
    )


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
