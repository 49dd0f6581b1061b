"""One trial, in a sandbox of its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from trufflebench.passes.running import Pass
from trufflebench.passes.spec import Work
from trufflebench.record.events import Record
from trufflebench.sandbox.container import DockerBackend
from trufflebench.subjects.subject import PAGE_BUDGET, SHOW_BUDGET
from trufflebench.support.errors import ArmError
from trufflebench.support.tokens import Tokenizer
from trufflebench.workloads.trials.agents.interface import Assistance, Ending, brief
from trufflebench.workloads.trials.agents.setup import make_agent
from trufflebench.workloads.trials.budget.ledger import Budget
from trufflebench.workloads.trials.events import ASSISTED, TrialAssigned, TrialEnd, TrialStart
from trufflebench.workloads.trials.options import TrialsOptions
from trufflebench.workloads.trials.shell import Shell, check_agent_command, check_tools
from trufflebench.workloads.trials.shell_tool import ShellTool

_BUDGETS = {"search": PAGE_BUDGET, "more": PAGE_BUDGET, "show": SHOW_BUDGET, "ctx": SHOW_BUDGET}
# After one of these the agent is checked again, or a dead endpoint would use up every trial.
_SUSPECT = ("endpoint_error", "timeout", "crashed")

_Opened = Iterator[tuple[Shell, Assistance | None]]


class TrialSpec(Record):
    """The options of a trial's pass."""

    assignment: TrialAssigned
    view: dict[str, Any]  # all that the agent may know of its task
    options: TrialsOptions
    is_last: bool


def run_trial(current: Pass, work: Work) -> None:
    spec, backend, journal = (
        TrialSpec.model_validate(work.options),
        current.backend,
        current.journal,
    )
    assert isinstance(backend, DockerBackend)
    assert work.limits
    assert work.vocabulary
    [task], trial = work.tasks, spec.assignment.trial
    agent = make_agent(spec.options, backend, current.spec.container)
    opening = _assisted_shell if spec.assignment.solver_arm == ASSISTED else _ordinary_shell
    with (
        journal.at(task=task.id),
        opening(current, backend, task.corpus) as (shell, assistance),
        backend.scratch() as directory,
    ):
        briefing = brief(spec.view, agent.phrasing, assistance)
        told = {"instructions": briefing.instructions, "prompt": briefing.prompt}
        tool = ShellTool(
            trial,
            shell,
            Budget(**dict(work.limits)),
            Tokenizer(work.vocabulary),
            journal,
            directory,
            spec.options.trials.answer_seconds,
            agent.redactor.output,
        )
        journal.event(TrialStart(trial=trial, root=shell.root, **told))
        try:
            ending = agent.solve(briefing, tool)
            current.check_inputs()
        except ArmError as error:
            journal.event(TrialEnd(trial=trial, **Ending("interrupted", str(error))._asdict()))
            raise
        if shell.lost:
            ending = ending._replace(outcome="sandbox_lost", reason=shell.lost)
        journal.event(TrialEnd(trial=trial, **ending._asdict()))
    if ending.outcome in _SUSPECT and not spec.is_last:
        agent.check()


@contextmanager
def _ordinary_shell(current: Pass, backend: DockerBackend, corpus: str) -> _Opened:
    with current.without_subject() as sandbox:
        shell = Shell(sandbox, current.seen_roots[corpus], backend.check_engine)
        check_tools(shell, current.journal)
        yield shell, None


@contextmanager
def _assisted_shell(current: Pass, backend: DockerBackend, corpus: str) -> _Opened:
    """No proof follows the trial, since the agent may start what it likes."""

    def check_host() -> None:
        backend.check_engine()
        subject.client.check_room()

    adapter = current.adapter
    with current.warm_subject() as subject:
        current.prove(subject, "before a trial")
        with subject.driver.agent_command(corpus, _BUDGETS) as command:
            shell = Shell(subject.client.sandbox, current.seen_roots[corpus], check_host, command)
            check_tools(shell, current.journal)
            check_agent_command(shell, subject, adapter.name)
            yield shell, Assistance(adapter.name, adapter.usage, subject.parser)
