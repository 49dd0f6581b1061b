"""Building and running a bisection's commits, all under one set of conditions.

A commit is skipped only for its own faults, and never for the host's.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from trufflebench.builds.cargo import CompileError
from trufflebench.builds.debian_releases import DEFAULT_BASE
from trufflebench.builds.engine import connect
from trufflebench.builds.revisions import SourceRevision
from trufflebench.execution.controller import execute
from trufflebench.execution.preflight import Plan, plan_run
from trufflebench.subjects.registry import adapter_for
from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.telemetry.presence import Presence
from trufflebench.tools.bisect.directory import Directory, Run, conditions_of
from trufflebench.tools.bisect.history import History

_RESUME = "Run the same command again: what was measured is kept."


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
