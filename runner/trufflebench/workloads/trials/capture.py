"""One arm's trials, each in a sandbox of its own."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from trufflebench.execution.passes import ArmRunner
from trufflebench.execution.preflight import Plan
from trufflebench.record import events
from trufflebench.sandbox.container import DockerBackend
from trufflebench.support import progress
from trufflebench.support.errors import ArmError
from trufflebench.tasks.labelled import snapshot_error
from trufflebench.tasks.manifest import Manifest, Task
from trufflebench.tasks.solver_view import solver_view
from trufflebench.workloads.trials.agents.interface import Ending, brief
from trufflebench.workloads.trials.budget.ledger import Budget
from trufflebench.workloads.trials.pairing import assign, still_to_run
from trufflebench.workloads.trials.shell import (
    Shell,
    bind_command,
    check_bound_command,
    check_tools,
)
from trufflebench.workloads.trials.shell_tool import Door
from trufflebench.workloads.trials.transcripts import Transcript, read_transcripts

# After one of these the agent is checked again, or a dead endpoint would use up every trial.
_SUSPECT = ("endpoint_error", "timeout", "crashed")


class TrialRunner:
    def __init__(self, plan: Plan, runner: ArmRunner) -> None:
        manifest, backend = plan.workset.manifest, plan.backend
        assert isinstance(manifest, Manifest)
        assert isinstance(backend, DockerBackend)
        assert plan.agent
        self._plan, self._runner, self._journal = plan, runner, runner.journal
        self._manifest, self._backend, self._agent = manifest, backend, plan.agent
        self._tasks = {it.id: it for it in plan.workset.valid_tasks if isinstance(it, Task)}

    def run(self) -> None:
        arm = self._journal.directory.name
        with self._journal.at(round=1, workload="trials"):
            left = self._assign()
            views = self._views([self._tasks[it.task_id] for it in left])
            left = [it for it in left if it.task_id in self._tasks]
            suspect = False
            for number, assigned in enumerate(left, start=1):
                if suspect:
                    self._agent.check()
                task = self._tasks[assigned.task_id]
                name = (
                    f"{assigned.trial} ({number} of {len(left)}), {task.id}, {assigned.solver_arm}"
                )
                with progress.step(f"{arm}: trial {name}"), self._journal.at(task=task.id):
                    suspect = self._run_trial(assigned, task, views[task.corpus]) in _SUSPECT

    def _assign(self) -> list[events.TrialAssigned]:
        known = read_transcripts(self._journal.directory)
        numbers = {
            task.id: number
            for number, task in enumerate(self._manifest.tasks, start=1)
            if task.id in self._tasks
        }
        originals = {it.trial: Transcript(it) for it in assign(numbers, self._plan.config.trials)}
        left = still_to_run(originals | known)
        for assigned in left:
            if assigned.trial not in known:
                self._journal.event(assigned)
        return left

    def _views(self, tasks: list[Task]) -> Mapping[str, ArmRunner]:
        """By corpus, the arm with that snapshot alone. A task goes if that lacks its labels."""
        snapshots, views = self._plan.workset.snapshots, {}
        roots = {name: snapshot.root for name, snapshot in snapshots.items()}
        for corpus in dict.fromkeys(task.corpus for task in tasks):
            for task in {it.id: it for it in tasks if it.corpus == corpus}.values():
                if stale := snapshot_error(task, roots):
                    with self._journal.at(task=task.id):
                        self._journal.event(events.AttemptEnd(snapshot_error=stale))
                    del self._tasks[task.id]
            views[corpus] = self._runner.narrowed_to(corpus, snapshots[corpus])
        return views

    def _run_trial(
        self, assigned: events.TrialAssigned, task: Task, view: ArmRunner
    ) -> events.Outcome:
        agent, trial = self._agent, assigned.trial
        assisted = assigned.solver_arm == events.ASSISTED
        briefing = brief(solver_view(self._manifest, task), agent.manner, assisted=assisted)
        opening = self._assisted_shell if assisted else self._ordinary_shell
        with opening(view, task.corpus) as shell, self._backend.scratch() as directory:
            told = {"instructions": briefing.instructions, "prompt": briefing.prompt}
            self._journal.event(events.TrialStart(trial=trial, root=shell.root, **told))
            try:
                ending = agent.solve(briefing, self._door(trial, shell, directory))
                view.check_inputs()
            except ArmError as error:
                self._end(trial, Ending("interrupted", str(error)))
                raise
            if shell.lost:
                ending = ending._replace(outcome="sandbox_lost", reason=shell.lost)
            self._end(trial, ending)
        return ending.outcome

    def _end(self, trial: str, ending: Ending) -> None:
        self._journal.event(events.TrialEnd(trial=trial, **ending._asdict()))

    def _door(self, trial: str, shell: Shell, directory: Path) -> Door:
        plan = self._plan
        assert plan.tokenizer
        return Door(
            trial,
            shell,
            Budget(**dict(self._manifest.limits)),
            plan.tokenizer,
            self._journal,
            directory,
            plan.config.trials.answer_seconds,
            self._agent.redactor.output,
        )

    @contextmanager
    def _ordinary_shell(self, view: ArmRunner, corpus: str) -> Iterator[Shell]:
        with view.pass_without_subject() as (sandbox, roots):
            shell = Shell(sandbox, roots[corpus], self._backend.check_engine)
            check_tools(shell, self._journal)
            yield shell

    @contextmanager
    def _assisted_shell(self, view: ArmRunner, corpus: str) -> Iterator[Shell]:
        with view.proven_pass() as client, bind_command(client, corpus) as bound:

            def check_host() -> None:
                self._backend.check_engine()
                client.check_room()

            shell = Shell(client.sandbox, client.layout.roots[corpus], check_host, bound)
            check_tools(shell, self._journal)
            check_bound_command(shell, client)
            yield shell
