"""`trufflebench trial-tool`: one command under a trial's budget."""

import argparse
import os
import select
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NoReturn

from trufflebench.cli.dropins import SUMMARIES
from trufflebench.dropins.host_command import guarded, run_on_host
from trufflebench.sources.vocabulary import vocabulary_directory
from trufflebench.support.tokens import Tokenizer
from trufflebench.workloads.trials.budget.delivery import STOPPED, Delivery, Finished
from trufflebench.workloads.trials.budget.ledger import Budget, Ledger

_STDOUT, _STDERR = 1, 2


def main(arguments: list[str]) -> NoReturn:
    parser = argparse.ArgumentParser(
        prog="trufflebench trial-tool",
        usage="%(prog)s [-h] --state FILE --log FILE [--] COMMAND...",
        description=SUMMARIES["trial-tool"],
        epilog="A trial has {} calls, {:,} tokens, {} tokens a call and {} seconds. The exit code "
        "is the command's, or 124 with the reason on stderr.".format(*Budget()),
    )
    for flag, role in (("--state", "what the trial has spent"), ("--log", "a JSON line a call")):
        parser.add_argument(flag, type=Path, required=True, metavar="FILE", help=role)
    parser.add_argument("argv", nargs=argparse.REMAINDER, metavar="COMMAND", help="with no shell")
    options = parser.parse_args(arguments)
    argv = options.argv[1:] if options.argv[:1] == ["--"] else options.argv
    if not argv:
        parser.error("there is no command. Give one after --.")
    guarded(partial(_call, argv, options.state.expanduser(), options.log.expanduser()))


def _call(argv: list[str], state: Path, log: Path) -> int:
    ledger = Ledger(state, log, Budget(), Tokenizer(vocabulary_directory()))

    def run(seconds: float) -> Finished:
        finished = run_on_host(argv, Path(os.path.realpath(state)).parent, seconds)
        if finished.stdout and _has_no_reader(_STDOUT):
            raise BrokenPipeError  # so the ledger logs a call that delivered nothing
        return finished

    try:
        return ledger.call(argv, run, _hand_over).exit_code
    except BrokenPipeError:
        return STOPPED


def _has_no_reader(descriptor: int) -> bool:
    watch = select.poll()
    watch.register(descriptor, 0)
    return bool(watch.poll(0))


def _hand_over(delivery: Delivery) -> None:
    stderr = delivery.stderr
    if delivery.notice:
        last = stderr or delivery.stdout  # callers often read both streams as one
        stderr += b"\n" if last and not last.endswith(b"\n") else b""
        stderr += f"trial-tool: {delivery.notice}\n".encode()
    for descriptor, content in ((_STDOUT, delivery.stdout), (_STDERR, stderr)):
        with suppress(BrokenPipeError), open(descriptor, "wb", closefd=False) as stream:
            stream.write(content)
