"""The trials workload: each trial is a pass, in a sandbox of its own."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from trufflebench.passes.running import Pass
from trufflebench.passes.spec import Work
from trufflebench.record.events import AttemptEnd, Record
from trufflebench.record.journal import read_events
from trufflebench.record.run import RunRecord
from trufflebench.sandbox.container import DockerBackend
from trufflebench.sandbox.interface import ContainerConfig
from trufflebench.subjects.registry import DEFAULT_ADAPTER, description_of
from trufflebench.support import progress
from trufflebench.support.errors import ArmError, InputError, SpoiltPassError
from trufflebench.support.progress import Step
from trufflebench.support.tokens import Tokenizer
from trufflebench.tasks.labelled import snapshot_error
from trufflebench.tasks.task import Manifest
from trufflebench.workloads.trials.agents.interface import Assistance, Ending, brief
from trufflebench.workloads.trials.agents.program import most_output_tokens
from trufflebench.workloads.trials.agents.secrets import recorded_settings
from trufflebench.workloads.trials.agents.setup import make_agent
from trufflebench.workloads.trials.blame import with_agent_checked, with_sandbox_lost
from trufflebench.workloads.trials.budget.ledger import Budget
from trufflebench.workloads.trials.events import (
    ASSISTED,
    LOST,
    TRIAL_EVENTS,
    TrialAssigned,
    TrialEnd,
    TrialStart,
)
from trufflebench.workloads.trials.grading import TrialsGrader
from trufflebench.workloads.trials.options import TrialsOptions
from trufflebench.workloads.trials.pairing import assign, slots_left
from trufflebench.workloads.trials.presentation import TrialsPresentation
from trufflebench.workloads.trials.relay import command_mount, open_relay
from trufflebench.workloads.trials.shell import Shell, ShellTool, check_agent_command, check_tools
from trufflebench.workloads.trials.solver_view import solver_view
from trufflebench.workloads.trials.spending import Spending
from trufflebench.workloads.trials.summary import TrialsRecord, TrialsSummary
from trufflebench.workloads.trials.trace_export import TRACE_FILE, TRACE_MANIFEST_FILE, trace_files
from trufflebench.workloads.trials.transcripts import read_transcripts
from trufflebench.workloads.workload import (
    JointPass,
    JointPlan,
    PlannedPass,
    Planning,
    Workload,
)

_Opened = Iterator[tuple[Shell, Assistance | None]]


class TrialsWorkload(Workload[TrialsOptions]):
    name = "trials"
    summary = TrialsSummary
    grader = TrialsGrader
    presentation = TrialsPresentation(name)
    options = TrialsOptions
    events = TRIAL_EVENTS
    verbs = frozenset({"search", "show", "agent"})
    manifest_version = 2
    required_tables = {"agent": 'Add [agent] with kind = "codex", "chat" or "command".'}
    mounts = "task"
    is_joint = True
    has_rounds = False  # it has `repeats` instead
    needs_docker = "on the bare host an agent could read the labels"
    needs_tokenizer = True
    needs_snapshots = True
    derived_files = (TRACE_FILE, TRACE_MANIFEST_FILE)

    def check_host(
        self, config: TrialsOptions, engine: DockerBackend, container: ContainerConfig
    ) -> dict[str, Record]:
        if config.agent is None:
            return {}
        agent = make_agent(config, engine, container)
        with progress.step(f"Checking the {agent.record.label}"):
            agent.check()
        return {"agent": agent.record}

    def most_output_tokens(self, config: TrialsOptions) -> int | None:
        return most_output_tokens(config.agent) if config.agent else None

    def recorded(self, config: TrialsOptions) -> dict[str, Any]:
        return TrialsRecord(trials=config.trials).model_dump(mode="json")

    def recorded_config(self, config: TrialsOptions) -> dict[str, Any]:
        assert config.agent
        return super().recorded_config(config) | {"agent": recorded_settings(config.agent)}

    def config_from(
        self, recorded: Mapping[str, Any], original: Mapping[str, Any] | None
    ) -> dict[str, Any]:
        """Takes [agent] from the user's config, so a stranger's record cannot redirect a key."""
        if recorded["agent"]["kind"] == "scripted":
            return {"trials": recorded["trials"], "agent": {"kind": "scripted"}}
        if not (original and "agent" in original):
            raise InputError(
                "the agent's settings are taken from a config, and never from a record. "
                "Pass --config FILE, with the run's [agent] table."
            )
        return {"trials": recorded["trials"], "agent": original["agent"]}

    def plan_together(self, plannings: Mapping[str, Planning[TrialsOptions]]) -> JointPlan:
        planning = next(iter(plannings.values()))  # they differ only in their journals
        journals = {arm: it.journal for arm, it in plannings.items()}
        tasks, settings = {task.id: task for task in planning.tasks}, planning.config.trials
        ids = enumerate((task.id for task in planning.manifest.tasks), start=1)
        numbers = {task: number for number, task in ids if task in tasks}
        left = slots_left(assign(numbers, settings, list(planning.run.arms)), journals)
        for task in [tasks[it] for it in dict.fromkeys(it.assignment.task_id for it in left)]:
            # The snapshot of a corpus that other workloads mount in place may lack a labelled file.
            copy = planning.snapshots.get(task.snapshot)
            if copy and (stale := snapshot_error(task, {task.corpus: copy})):
                for journal in journals.values():
                    with journal.at(task=task.id):
                        journal.event(AttemptEnd(snapshot_error=stale))
                left = [it for it in left if it.assignment.task_id != task.id]
        # A snapshot's trials stay together, so that its indexes need not be kept for long.
        snapshots = list(dict.fromkeys(tasks[it.assignment.task_id].snapshot for it in left))
        left.sort(key=lambda it: snapshots.index(tasks[it.assignment.task_id].snapshot))
        passes, options = [], _pinned_options(planning)
        for number, (arms, it) in enumerate(left, start=1):
            task = tasks[it.task_id]
            view = solver_view(planning.manifest, task)
            spec = TrialSpec(assignment=it, view=view, options=options)
            title = f"trial {it.trial} ({number} of {len(left)}), {task.id}, {it.solver_arm}"
            written = spec.model_dump(mode="json", exclude_unset=True)
            has_subject = it.solver_arm == ASSISTED
            planned = PlannedPass([task], written, title, it.trial, settings.seed, has_subject)
            passes.append(JointPass(arms, planned))
        every_arm = map(planning.journal.directory.with_name, planning.run.arms)
        spending = Spending(every_arm, settings.maximum_model_tokens)
        return JointPlan(passes, settings.parallel, spending.why_stop)

    def has_passes_left(self, arm_directory: Path) -> bool:
        void = {at.task for at, it in read_events(arm_directory, AttemptEnd) if it.snapshot_error}
        transcripts = read_transcripts(arm_directory).values()
        return any(it.is_due and it.assignment.task_id not in void for it in transcripts)

    def capture(self, current: Pass, work: Work, step: Step) -> None:
        spec = TrialSpec.model_validate(work.options)
        backend, journal = current.backend, current.journal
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
                ending = with_sandbox_lost(ending, shell.lost, tool.commands)
            ending, outage = with_agent_checked(ending, agent)
            journal.event(TrialEnd(trial=trial, **ending._asdict()))
        if outage:
            raise ArmError(f"trial {trial} was lost: {outage}")
        if ending.outcome in LOST:
            raise SpoiltPassError(f"trial {trial} was lost: {ending.reason}")

    def derive(self, directory: Path, run: RunRecord, manifest: Manifest) -> dict[Path, bytes]:
        return trace_files(directory, run, manifest)


def _pinned_options(planning: Planning[TrialsOptions]) -> TrialsOptions:
    """With the agent's image by its ID, since its tag may move during the run."""
    agent, recorded = planning.config.agent, planning.run.own_part(TrialsRecord).agent
    if agent and recorded and recorded.image_id:
        agent = agent.model_copy(update={"image": recorded.image_id})
    return TrialsOptions(agent=agent, trials=planning.config.trials)


class TrialSpec(Record):
    """The options of a trial's pass."""

    assignment: TrialAssigned
    view: dict[str, Any]  # all that the agent may know of its task
    options: TrialsOptions


@contextmanager
def _ordinary_shell(current: Pass, backend: DockerBackend, corpus: str) -> _Opened:
    with current.without_subject() as sandbox:
        shell = Shell(sandbox, current.seen_roots[corpus], backend.check_engine)
        check_tools(shell, current.journal)
        yield shell, None


@contextmanager
def _assisted_shell(current: Pass, backend: DockerBackend, corpus: str) -> _Opened:
    """The agent's shell has a container of its own, so it cannot touch the subject."""

    def check_host() -> None:
        backend.check_engine()
        subject.client.check_room()

    adapter, setup = DEFAULT_ADAPTER, current.spec.setup
    with backend.scratch() as scratch, ExitStack() as started, ThreadPoolExecutor(1) as starter:
        # The shell's container starts while the subject warms up.
        command = command_mount(adapter, scratch)
        starting = starter.submit(started.enter_context, backend.start(current.plain_spec(command)))
        with (
            current.warm_subject() as subject,
            open_relay(subject, corpus, setup.timeouts.call_seconds, command) as relay,
        ):
            sandbox = starting.result()
            current.prove(subject, "before a trial")
            shell = Shell(sandbox, current.seen_roots[corpus], check_host, relay)
            check_tools(shell, current.journal)
            check_agent_command(shell, subject, adapter.name)
            with subject.phase("trial"):
                yield shell, Assistance(adapter.name, description_of(setup.arm), subject.parser)
