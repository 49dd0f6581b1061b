"""The runs of a bisection's commits, made under one set of conditions and kept in its directory.

A commit is skipped only for its own faults, and never for the host's.
"""

import hashlib
import itertools
import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

from trufflebench.builds.cargo import CompileError
from trufflebench.builds.debian_releases import DEFAULT_BASE
from trufflebench.builds.engine import connect
from trufflebench.builds.revisions import SourceRevision
from trufflebench.execution.controller import execute
from trufflebench.execution.preflight import Plan, plan_run
from trufflebench.record.run import RUN_FILE, SUMMARY_FILE, render_record, write_record
from trufflebench.record.summary import ArmSummary
from trufflebench.report.presentation import GradedRun
from trufflebench.runs.comparing import arms_of_run
from trufflebench.runs.directory import check_usable, default_parent, hide_from_git
from trufflebench.subjects.registry import adapter_for
from trufflebench.support import progress
from trufflebench.support.documents import parse_json, read_bytes, validate
from trufflebench.support.errors import InputError
from trufflebench.support.locations import taking_turns
from trufflebench.telemetry.presence import Presence
from trufflebench.tools.bisect.history import History
from trufflebench.tools.bisect.record import CONDITIONS_FILE, Conditions
from trufflebench.verdicts.arms import ArmResults
from trufflebench.workloads.registry import summary_model

_RESUME = "Run the same command again: what was measured is kept."


class Run(GradedRun):
    """A run of one arm."""

    @property
    def arm(self) -> ArmSummary:
        [only] = self.summary.arms.values()
        return only

    @property
    def results(self) -> ArmResults:
        [only] = arms_of_run(self)
        return only


def conditions_of(plan: Plan) -> Conditions:
    [arm], workset, build = plan.arms, plan.workset, plan.arms[0].record.build
    return Conditions(
        config=_digest(
            plan.config.model_dump(mode="json", exclude={"arms", "builds"}),
            (arm.name, plan.config.arms[arm.name].model_dump(mode="json"), build.features),
            plan.request.reuse_cache,
        ),
        manifest=hashlib.sha256(workset.manifest_content).hexdigest(),
        tasks=_digest([task.id for task in workset.tasks]),
        corpora=_digest(
            {name: it.fingerprint for name, it in workset.corpora.items()},
            sorted(workset.labelled.stale),
        ),
        runtime=_digest(
            arm.record.model_dump(mode="json", exclude={"build"}),
            (build.toolchain, build.packages, arm.setup.settings, plan.vocabulary is not None),
        ),
        host=_digest(plan.host.name, plan.host.cpu, plan.host.kernel, version("trufflebench")),
    )


def check_out(out: Path | None) -> None:
    if out and (out / RUN_FILE).is_file():
        raise InputError(f"--out: {out} is a run's directory. Name a new one, or a bisection's.")
    if not (out and (out / CONDITIONS_FILE).is_file()):
        check_usable(out, resume=False)


class Directory:
    def __init__(self, path: Path, conditions: Conditions) -> None:
        self.path, self._conditions = path, conditions
        self.runs: list[Run] = []
        for file in sorted(path.glob(f"runs/*/{SUMMARY_FILE}")):
            with suppress(InputError):  # a damaged run is made again
                self.runs.append(Run(file.parent, validate(summary_model(), _read(file), file)))

    def differences(self, conditions: Conditions) -> str:
        return ", ".join(
            name for name, digest in conditions if digest != getattr(self._conditions, name)
        )

    def runs_of(self, binary_sha256: str | None) -> list[Run]:
        return [run for run in self.runs if run.arm.build.binary_sha256 == binary_sha256]

    def new_run(self, commit: str) -> Path:
        """An unused directory, so that the files of an interrupted run are left alone."""
        paths = (self.path / "runs" / f"{commit[:12]}-{number}" for number in itertools.count(1))
        return next(path for path in paths if not path.exists())

    def pairs_of(self, first: str, second: str) -> list[tuple[Run, Run]]:
        """The runs that were made in turns for two commits."""
        file, by_name = self._pairs_file(first, second), {it.directory.name: it for it in self.runs}
        lines = file.read_text(errors="replace").splitlines() if file.is_file() else []
        names = (line.partition(" ") for line in lines)
        return [(by_name[a], by_name[b]) for a, _, b in names if a in by_name and b in by_name]

    def note_pair(self, first: str, second: str, runs: Sequence[Run]) -> None:
        file = self._pairs_file(first, second)
        file.parent.mkdir(exist_ok=True)
        with file.open("a") as lines:
            print(*(run.directory.name for run in runs), file=lines)

    def _pairs_file(self, first: str, second: str) -> Path:
        return self.path / "pairs" / f"{first[:12]}-{second[:12]}.txt"

    def skip_reason(self, commit: str) -> str | None:
        file = self._skip_file(commit)
        return file.read_text(errors="replace").strip() if file.is_file() else None

    def note_skip(self, commit: str, reason: str) -> None:
        self._skip_file(commit).parent.mkdir(exist_ok=True)
        self._skip_file(commit).write_text(reason + "\n", errors="replace")

    def _skip_file(self, commit: str) -> Path:
        return self.path / "skipped" / f"{commit[:12]}.txt"


@contextmanager
def open_directory(plan: Plan, out: Path | None) -> Iterator[Directory]:
    """By default it is named for its conditions, so that the same command finds it again."""
    conditions = conditions_of(plan)
    name = f"{plan.request.config.stem}-{plan.arms[0].name}-{_digest(render_record(conditions)):.8}"
    path = out or default_parent() / f"bisect-{name}"
    with taking_turns(f"bisect-{_digest(str(path.resolve()))}", f"finish with {path}"):
        check_out(path)
        file = path / CONDITIONS_FILE
        if not file.is_file():
            path.mkdir(parents=True, exist_ok=True)
            write_record(file, conditions)
        directory = Directory(path, validate(Conditions, _read(file), file))
        if changed := directory.differences(conditions):
            raise InputError(
                f"--out: the runs in {path} were made under other conditions ({changed}). "
                "Name a new directory, or drop --out."
            )
        hide_from_git(path)
        yield directory


def _read(file: Path) -> object:
    return parse_json(file, read_bytes(file))


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Measured:
    runs: list[Run]
    binary_sha256: str | None
    reason: str | None = None  # why there are no runs


class Runs:
    def __init__(
        self, good: Plan, history: History, directory: Directory, presence: Presence
    ) -> None:
        self._good, self._history, self._directory = good, history, directory
        self._presence = presence
        self._build = good.arms[0].record.build

    def of_ends(self) -> tuple[Measured, Measured]:
        """Two runs of each, in turns, so that a drift of the host favours neither."""
        plans = (self._good, self._plan(self._history.bad))
        for count in (1, 2):
            for plan in plans:
                if len(self._usable_runs(plan)) < count and (reason := self._execute(plan)):
                    good, bad = (
                        self._measured(it, 2, reason if it is plan else "") for it in plans
                    )
                    return good, bad
        return self._measured(plans[0], 2), self._measured(plans[1], 2)

    def of_commit(self, commit: str) -> Measured:
        if commit in self._history.skipped:
            return Measured([], None, "named by --skip")
        if reason := self._directory.skip_reason(commit):
            return Measured([], None, reason)
        try:
            self._compile(commit)
        except CompileError as error:
            measured = Measured([], None, str(error))
        else:
            measured = self._measure(self._plan(commit))
        if measured.reason:
            self._directory.note_skip(commit, measured.reason)
        return measured

    def in_pairs(self, first: str, second: str, count: int) -> tuple[list[Run], list[Run]]:
        """Of two commits that have run before. A pair starts with the one that ran last."""
        commits = (first, second)
        made = len(self._directory.pairs_of(*commits))
        plans = {commit: self._plan(commit) for commit in commits if made < count}
        for number in range(made, count):
            runs = {}
            for commit in commits[::-1] if number % 2 else commits:
                if reason := self._execute(plans[commit]):
                    raise InputError(
                        f"{commit[:12]} ran before, but now {reason.rstrip('.')}. Check the host "
                        f"with `trufflebench doctor`, or pass --skip for that commit. {_RESUME}"
                    )
                runs[commit] = self._directory.runs[-1]
            self._directory.note_pair(*commits, [runs[first], runs[second]])
        pairs = self._directory.pairs_of(*commits)[:count]
        return [run for run, _ in pairs], [run for _, run in pairs]

    def _compile(self, commit: str) -> None:
        """Done before planning, whose errors would not say whether the commit is at fault."""
        revision = SourceRevision(self._history.repository, commit, None)
        base = self._good.config.container.base_image or DEFAULT_BASE
        build = self._good.config.builds[self._build.name]
        parts = adapter_for(build).parts(build, self._good.request.config)
        parts.compile(connect(), revision, base)

    def _plan(self, commit: str) -> Plan:
        corpora = self._good.workset.corpora
        request = replace(
            self._good.request,
            revisions={self._build.name: commit},
            corpus_commits={name: it.commit for name, it in corpora.items() if it.commit},
            corpus_snapshots=self._good.workset.snapshot_digests,
        )
        with _without_warnings():  # the first plan has already given them
            plan = plan_run(request)
        if changed := self._directory.differences(conditions_of(plan)):
            raise InputError(
                f"the conditions changed during the bisection ({changed}). Restore them. {_RESUME}"
            )
        return plan

    def _measure(self, plan: Plan) -> Measured:
        if self._usable_runs(plan) or not self._execute(plan):
            return self._measured(plan, 1)
        # A failed arm does not say whether the commit or the host is at fault. The good end does.
        progress.log.info("Checking that the good end still runs, before a second try")
        if reason := self._execute(self._good):
            raise InputError(
                f"the good end no longer runs, so the fault is the host's: {reason.rstrip('.')}. "
                f"Check it with `trufflebench doctor`. {_RESUME}"
            )
        return self._measured(plan, 1, self._execute(plan))

    def _execute(self, plan: Plan) -> str:
        """Make one more run. Returns why its arm is not ok, or nothing."""
        out = self._directory.new_run(plan.arms[0].record.build.commit or "")
        aimed = replace(plan, request=replace(plan.request, out=out))
        run = Run(*execute(aimed, self._presence))
        self._directory.runs.append(run)
        if changed := self._newly_void(run):
            raise InputError(
                f"{changed[0]}: {run.summary.void_tasks[changed[0]]}. Restore the file. {_RESUME}"
            )
        if run.arm.status == "ok":
            return ""
        return f"the arm {'is void' if run.arm.status == 'void' else 'failed'}: {run.arm.reason}"

    def _measured(self, plan: Plan, count: int, reason: str = "") -> Measured:
        runs = [] if reason else self._usable_runs(plan)[:count]
        return Measured(runs, plan.arms[0].record.build.binary_sha256, reason or None)

    def _usable_runs(self, plan: Plan) -> list[Run]:
        runs = self._directory.runs_of(plan.arms[0].record.build.binary_sha256)
        return [run for run in runs if run.arm.status == "ok" and not self._newly_void(run)]

    def _newly_void(self, run: Run) -> list[str]:
        """Tasks that became void during the run, whose means are then over fewer tasks."""
        stale = self._good.workset.labelled.stale
        return [task for task in run.summary.void_tasks if task not in stale]


@contextmanager
def _without_warnings() -> Iterator[None]:
    def is_wanted(record: logging.LogRecord) -> bool:
        return record.levelno < logging.WARNING

    progress.log.addFilter(is_wanted)
    try:
        yield
    finally:
        progress.log.removeFilter(is_wanted)
