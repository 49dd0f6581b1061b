"""A run's passes on a cluster. A unit is all turns on one snapshot, or on the workspace.

It runs on one node, and its journals join the run only when all of it is done.
"""

import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path

from trufflebench.execution.arm_runner import ArmRunner
from trufflebench.execution.cluster.interface import Cluster, NodeLostError
from trufflebench.execution.cluster.remote import RemoteHost
from trufflebench.execution.executor import ARM_FAILURES
from trufflebench.execution.schedule import Turn
from trufflebench.record.events import AttemptEnd, Caution
from trufflebench.record.journal import Journal, read_events
from trufflebench.record.seals import read_seals, seal_leftovers
from trufflebench.record.staged import append_sealed
from trufflebench.subjects.subject import NO_ANSWER
from trufflebench.support import progress
from trufflebench.support.errors import ArmError, InputError
from trufflebench.support.locations import cache_directory, scratch_directory
from trufflebench.workloads.registry import WORKLOADS

MOST_TRIES = 3  # a unit that takes down every node that runs it must not take down them all

_MOST_AT_ONCE = 256  # each waits for its node in a thread


class Units:
    def __init__(self, cluster: Cluster, runners: Mapping[str, ArmRunner]) -> None:
        """`runners` write the run's own journals. Each unit works with copies of them."""
        self._cluster, self._runners = cluster, runners
        self._joining, self._is_stopped = threading.Lock(), False
        self._hosts: list[str] = []  # those that are at work
        self._left = 0

    def run(self, units: Sequence[Sequence[Turn]]) -> None:
        """The workspace comes last, since its index is joined from those of the snapshots."""
        self._left = len(units)
        with (
            progress.step("Running on the cluster") as step,
            ThreadPoolExecutor(_MOST_AT_ONCE) as pool,
            closing(self),
        ):
            step.detail = lambda: (
                f"{len(units) - self._left} of {len(units)} parts done; "
                + (f"at work: {', '.join(self._hosts)}" if self._hosts else "waiting for a node")
            )
            for of_snapshots in (True, False):
                due = (it for it in units if bool(it[0].snapshot) == of_snapshots)
                for ended in as_completed([pool.submit(self._run_until_whole, it) for it in due]):
                    ended.result()
                if of_snapshots:
                    self._fail_arms_that_never_answered()

    def close(self) -> None:
        self._is_stopped = True
        self._cluster.close()

    def _run_until_whole(self, turns: Sequence[Turn]) -> None:
        what, losses = turns[0].snapshot or "the workspace", list[str]()
        while len(losses) < MOST_TRIES:
            if all(it.is_aborted for it in self._runners.values()):
                return
            try:
                with scratch_directory(cache_directory("scratch"), "pass-") as staging:
                    self._join(self._try(turns, staging, losses))
                return
            except NodeLostError as error:
                if self._is_stopped:
                    return
                losses.append(f"a node was lost, so the passes on {what} were run again: {error}")
                progress.log.warning("%s", losses[-1])
        raise InputError(
            f"{MOST_TRIES} nodes were lost while they ran the passes on {what}. Look for the "
            "cause in their logs, such as a lack of memory, and go on with --resume."
        )

    def _try(self, turns: Sequence[Turn], staging: Path, losses: list[str]) -> dict[str, ArmRunner]:
        first = next(iter(self._runners.values()))
        with self._cluster.node() as call, ExitStack() as until_unit_ends:
            remote = RemoteHost(call, first.plan, first.presence.path if first.presence else None)
            self._hosts.append(remote.host.name)
            until_unit_ends.callback(self._hosts.remove, remote.host.name)
            copies = {
                name: replace(
                    it,
                    journal=Journal(staging / name),
                    until_run_ends=until_unit_ends,
                    elsewhere=remote.run_pass,
                )
                for name, it in self._runners.items()
            }
            for turn in turns:
                runner = copies[turn.arm]
                if not (runner.is_aborted or self._runners[turn.arm].is_aborted):
                    try:
                        runner.run(WORKLOADS[turn.workload], turn.round, turn.snapshot)
                    except ARM_FAILURES as error:
                        runner.abort(error)
            with suppress(NodeLostError):  # it has given all that it made
                call("close")
        for runner in copies.values():
            for loss in losses:
                runner.journal.event(Caution(message=loss))
            seal_leftovers(runner.journal.directory)
        return copies

    def _join(self, copies: Mapping[str, ArmRunner]) -> None:
        """Adds a unit's journals to the run's.

        An arm that failed in another unit meanwhile is skipped, unless this unit made it void.
        """
        with self._joining:
            for name, copy in copies.items():
                own = self._runners[name]
                if not own.is_aborted or (copy.is_void and not own.is_void):
                    append_sealed(copy.journal.directory, own.journal.directory)
                    own.is_aborted, own.is_void = copy.is_aborted, copy.is_void
                    own.earlier_caches = list(dict.fromkeys([*own.earlier_caches, *copy.caches]))
            self._left -= 1

    def _fail_arms_that_never_answered(self) -> None:
        """No single unit can decide this, since one snapshot's searches may all be misses."""
        for runner in self._runners.values():
            folder = runner.journal.directory
            if runner.is_aborted or runner.has_answered():
                continue
            if any(it.snapshot for it in read_seals(folder)) and any(
                read_events(folder, AttemptEnd)
            ):
                runner.abort(ArmError(f"searches: {NO_ANSWER}"))
                seal_leftovers(folder)
