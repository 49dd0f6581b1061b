"""trufflepig's calls that belong to no task: its help, its indexing and questions of state."""

from dataclasses import dataclass

from trufflebench.record.events import Call
from trufflebench.subjects.client import Client, describe_failure
from trufflebench.subjects.setup import Layout, Setup
from trufflebench.subjects.trufflepig.command_line import CommandLine, flags_in
from trufflebench.subjects.trufflepig.config_files import InferenceSettings
from trufflebench.subjects.trufflepig.options import Lanes
from trufflebench.subjects.trufflepig.readiness import worker_problem
from trufflebench.subjects.trufflepig.replies import WorkerStatus, read_reply

CONTROL_BUDGET = 100_000  # these verbs fail if their whole reply does not fit

# Older builds swap in a summary that omits flags when help exceeds the budget.
_HELP_BUDGET = 20_000


def read_flags(client: Client, binary: str, timeout: float) -> tuple[frozenset[str], Call]:
    call = client.run(
        [binary, "--help", "--budget", str(_HELP_BUDGET)], "help", None, _HELP_BUDGET, timeout
    )
    return flags_in(call.stdout) if call.return_code == 0 else frozenset(), call


@dataclass(frozen=True)
class Control:
    client: Client
    setup: Setup
    layout: Layout
    command_line: CommandLine
    inference: InferenceSettings | None  # with the paths that the subject sees

    @property
    def lanes(self) -> Lanes:
        return Lanes.of(self.setup.arm)

    def ask(self, verb: str, corpus: str, *options: str, timeout: float | None = None) -> Call:
        """A call that manages one member."""
        argv = self.command_line.argv(
            verb,
            None,
            corpus=corpus,
            budget=CONTROL_BUDGET,
            lanes=self.lanes if verb.startswith("semantic") else Lanes(),
            only_member=True,
            options=options,
        )
        return self.client.run(
            argv, verb, corpus, CONTROL_BUDGET, timeout or self.setup.timeouts.call_seconds
        )

    def worker_problem(self, lanes: Lanes) -> str | None:
        if self.inference is None:
            return None
        call = self.ask("semantic worker status", next(iter(self.layout.roots)))
        _, worker = read_reply(call, WorkerStatus)
        return worker_problem(worker, self.inference, lanes) if worker else describe_failure(call)

    def check_worker(self, when: str, lanes: Lanes) -> None:
        """Asks the worker for its provider, since a cached query says `ready` even without one."""
        if settings := self.inference:
            problem = self.worker_problem(lanes)
            detail = problem or " on ".join(
                filter(None, [settings.provider, ", ".join(settings.gpus)])
            )
            self.client.journal.check(f"worker {when}", problem is None, detail)
