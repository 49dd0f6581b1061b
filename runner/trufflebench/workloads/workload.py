"""What the runner needs of a workload. A new one is a folder, and a line in the registry."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Mapping, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, Literal, NamedTuple, Protocol, TypeVar

from pydantic import JsonValue

from trufflebench.passes.running import Pass
from trufflebench.passes.spec import Work
from trufflebench.record.events import Event, Record, Stamp
from trufflebench.record.journal import Journal
from trufflebench.record.run import ArmRecord, RunRecord
from trufflebench.record.summary import ArmStatus
from trufflebench.report.presentation import Presentation
from trufflebench.sandbox.container import DockerBackend
from trufflebench.sandbox.interface import ContainerConfig
from trufflebench.subjects.adapter import Adapter
from trufflebench.subjects.registry import adapter_of
from trufflebench.support.fields import Table
from trufflebench.support.progress import Step
from trufflebench.support.tokens import Tokenizer
from trufflebench.tasks.task import Manifest, Task

Options = TypeVar("Options", bound=Table)


@dataclass(frozen=True)
class Planning(Generic[Options]):
    """What an arm's passes of one round are planned from."""

    config: Options
    run: RunRecord
    manifest: Manifest
    tasks: Sequence[Task]
    snapshots: Mapping[str, Path]  # of the corpora that other workloads mount in place
    journal: Journal


class PlannedPass(NamedTuple):
    tasks: Sequence[Task]
    options: JsonValue = None
    title: str | None = None
    part: str | None = None  # its name, if a round has several passes
    seed: int | None = None
    has_subject: bool = True  # a pass without the subject need not wait for the arm's cards


class JointPass(NamedTuple):
    arms: Sequence[str]  # the arms that it counts in. The first that has not failed runs it.
    planned: PlannedPass

    @property
    def snapshot(self) -> str:
        return self.planned.tasks[0].snapshot


class JointPlan(NamedTuple):
    passes: Sequence[JointPass]
    parallel: int
    why_stop: Callable[[], str | None]  # asked before each pass


class Capacity(NamedTuple):
    """How many searches at once the config's arms can take."""

    searches: int | None  # None for any number
    limited_arms: Sequence[str]  # the selected ones that may refuse more
    tool: str


@dataclass(frozen=True)
class GradingInputs:
    """All that a grade rests on, besides the arm's own journals."""

    arm_directory: Path
    run: RunRecord
    arm: ArmRecord
    manifest: Manifest
    void: Mapping[str, str]
    labelled: Mapping[str, bytes]  # by SHA-256
    tokenizer: Tokenizer | None
    # By snapshot, the labelled paths whose contents an index holds, if the run records that.
    indexed: Mapping[str, Container[str]] = field(default_factory=dict)

    @property
    def adapter(self) -> Adapter:
        return adapter_of(self.arm)

    @property
    def tasks(self) -> dict[str, Task]:
        """The selected ones by id, void ones included."""
        selected = set(self.run.task_ids)
        return {task.id: task for task in self.manifest.tasks if task.id in selected}


class Grader(Protocol):
    """Reads one arm's events of one workload, in order."""

    def add(self, stamp: Stamp, event: Event) -> None: ...

    def lacking(self) -> str | None:
        """What the events lack that a finished arm's would have, or None if they are whole."""

    def summarize(self, status: ArmStatus) -> tuple[Record | None, list[str]]:
        """The workload's part of the arm's summary, and its warnings."""


class Workload(ABC, Generic[Options]):
    name: str
    summary: type[Record]  # its part of an arm's summary, under its name
    grader: Callable[[GradingInputs], Grader]  # makes that part from the arm's events
    presentation: Presentation[Any]  # its metrics, and how reports show it
    run_parts: Mapping[str, type[Record]] = {}  # keys that it adds to the summary of the whole run
    options: type[Table] = Table  # the keys that it adds to the config
    events: Sequence[type[Event]] = ()  # the kinds that it adds to the journal
    verbs: frozenset[str] = frozenset({"search"})
    manifest_version: int | None = None  # None takes either
    required_tables: Mapping[str, str] = {}  # each with the advice for a config that lacks it
    # What a pass mounts. "snapshot": a round is planned for each snapshot's tasks, unless the
    # scope needs the workspace. "task": the snapshot of its first task. "workspace": all of them.
    mounts: Literal["snapshot", "task", "workspace"] = "snapshot"
    has_rounds = True
    is_joint = False  # then `plan_together` plans its round, and each pass mounts its "task"
    has_fixed_budget = False  # then an arm's `budget` and `limit` have no place in it
    is_timed = False  # then its passes have the host to themselves, and are paired by round
    needs_docker: str | None = None  # the reason, if it cannot run on the bare host
    needs_tokenizer = False
    needs_snapshots = False  # even of a corpus that is otherwise mounted in place
    derived_files: Sequence[str] = ()  # the names that `derive` writes in an arm's folder

    def check_host(
        self, config: Options, engine: DockerBackend, container: ContainerConfig
    ) -> dict[str, Record]:
        """Checks its required tables before anything is fetched. Gives their part of `run.json`."""
        return {}

    def most_output_tokens(self, config: Options) -> int | None:
        """The highest limit on a call's output that it can keep to, if it has one."""
        return None

    def fitted(self, config: Options, capacity: Capacity) -> tuple[Options, str | None]:
        """The config as it is run, and perhaps a warning."""
        return config, None

    def recorded(self, config: Options) -> dict[str, Any]:
        """The keys that it adds to `run.json`, whether or not the run has it."""
        return {}

    def recorded_config(self, config: Options) -> dict[str, Any]:
        """Its tables as `run.json` keeps them, which must be without secrets."""
        keys = set(self.options.model_fields)
        return config.model_dump(mode="json", include=keys, exclude_none=True)

    def config_from(
        self, recorded: Mapping[str, Any], original: Mapping[str, Any] | None
    ) -> dict[str, Any]:
        """Its tables for reproducing a run. `original` is the config's file, if that is at hand."""
        return {key: recorded[key] for key in self.options.model_fields if key in recorded}

    def plan(self, planning: Planning[Options]) -> Sequence[PlannedPass]:
        return [PlannedPass(planning.tasks)]

    def plan_together(self, plannings: Mapping[str, Planning[Options]]) -> JointPlan:
        """The passes of all these arms, in the order in which they start."""
        raise NotImplementedError

    def has_passes_left(self, arm_directory: Path) -> bool:
        """Whether a round that has several passes is unfinished, though one of them has ended."""
        return False

    @abstractmethod
    def capture(self, current: Pass, work: Work, step: Step) -> None: ...

    def without_pooled_times(self, part: Any, why: str) -> Record | None:
        """Its summary without the times that mix unlike hosts, or None if it has no such times.

        Only a workload that runs snapshot by snapshot can be spread over several hosts.
        """
        return None

    def summarize_tasks(self, manifest: Manifest, valid: Set[str]) -> dict[str, Record | None]:
        """Its `run_parts`, which hold for every arm. `valid` are the ids of the graded tasks."""
        return {}

    def derive(self, directory: Path, run: RunRecord, manifest: Manifest) -> dict[Path, bytes]:
        """Files that are a function of the run's others."""
        return {}
