"""A call through the shell tool, against the same command given straight to the same container."""

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import container
from trufflebench.record.journal import Journal
from trufflebench.sources.vocabulary import vocabulary_directory
from trufflebench.support.locations import cache_directory, scratch_directory
from trufflebench.support.tokens import Tokenizer
from trufflebench.workloads.trials.budget.ledger import Budget
from trufflebench.workloads.trials.shell import Shell, ShellTool

ROUNDS = 101
_COMMANDS = {
    "no output": "true",
    "a full allowance": "head -c 3500 /usr/lib/python3*/argparse.py",
    "50 kB, clipped": "head -c 50000 /usr/lib/python3*/argparse.py",
}


def measure(rounds: int = ROUNDS) -> Iterator[str]:
    tokenizer = Tokenizer(vocabulary_directory())
    budget = Budget(maximum_tool_calls=10**6, maximum_emitted_tokens=10**9)
    with (
        container() as sandbox,
        scratch_directory(cache_directory("scratch"), "pass-") as ledger,
        tempfile.TemporaryDirectory() as arm,
    ):
        shell = Shell(sandbox, "/", lambda: None)
        tool = ShellTool("B01", shell, budget, tokenizer, Journal(Path(arm)), ledger, 0, bytes)
        for name, command in _COMMANDS.items():
            if (call := tool.run(command)).exit_code:
                raise RuntimeError(f"{command}: {call.stderr or call.notice}")
            straight = partial(sandbox.run, ["/bin/bash", "-c", command], 60)
            pairs = [
                (_milliseconds(straight), _milliseconds(partial(tool.run, command)))
                for _ in range(rounds)
            ]
            bare, through = map(statistics.median, zip(*pairs, strict=True))
            added = statistics.median(late - early for early, late in pairs)
            yield (
                f"{name}: {through:.1f} ms against {bare:.1f} ms, ratio {through / bare:.2f}; "
                f"the shell tool adds {added:.1f} ms (medians of {rounds}; target: under 20 ms)"
            )


def _milliseconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return (time.perf_counter() - started) * 1000
