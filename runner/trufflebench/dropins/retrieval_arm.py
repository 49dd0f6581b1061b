"""One arm of `run-retrieval`: its index, then the retrieval workload."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from trufflebench.dropins.call_log import CallLog
from trufflebench.dropins.caller import CallersSubject, WarmUp
from trufflebench.dropins.control import CONTROL_SECONDS, index_calls, index_problem, run_call
from trufflebench.dropins.daemons import DaemonWatch
from trufflebench.dropins.inputs import CallersWorkspace
from trufflebench.record.events import Call
from trufflebench.sandbox.interface import Sandbox
from trufflebench.sandbox.local import local_sandbox
from trufflebench.subjects.client import Client
from trufflebench.subjects.failures import describe_failure
from trufflebench.subjects.registry import DEFAULT_ADAPTER
from trufflebench.subjects.subject import HIT_LIMIT
from trufflebench.subjects.trufflepig.command_line import CommandLine
from trufflebench.subjects.trufflepig.control import CONTROL_BUDGET, read_flags
from trufflebench.subjects.trufflepig.lanes import Lanes
from trufflebench.subjects.trufflepig.parser import ReplyParser
from trufflebench.subjects.trufflepig.replies import RawReply, WorkerStatus, read_reply
from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.support.fields import Maybe, OpenTable
from trufflebench.tasks.task import Manifest
from trufflebench.workloads.retrieval.capture import run_retrieval

OLD_ARM = "oldlexical"
ARM_LANES = {
    OLD_ARM: Lanes(),
    "newfilefirstlexical": Lanes(),
    "cuda": Lanes(semantic=True),
    "cuda_rerank": Lanes(semantic=True, rerank=True),
}

_INDEX_BUDGET = 900
_INDEX_SECONDS = 600


class _MemberState(OpenTable):
    member: str
    generation: Maybe[int] = None


class _WorkspaceStatus(RawReply):
    members: list[_MemberState]


@dataclass
class Capture:
    log: CallLog
    index_calls: list[Call]
    index_error: str | None = None
    worker: WorkerStatus | None = None
    daemons: list[dict[str, Any]] | None = None

    @property
    def lane_error(self) -> str | None:
        """No search names its provider, and a missing inference file means the CPU."""
        provider = self.worker.provider if self.worker else None
        return None if provider in (None, "cuda") else f"inference ran on {provider}, not on CUDA"


@dataclass(frozen=True)
class RetrievalArm:
    name: str
    binary: str
    binary_sha256: str
    cache: Path
    workspace: CallersWorkspace
    inference: Path
    flags: frozenset[str] = frozenset()

    @property
    def lanes(self) -> Lanes:
        return ARM_LANES[self.name]

    @property
    def parser(self) -> ReplyParser:
        return ReplyParser({name: str(it) for name, it in self.workspace.roots.items()}, self.lanes)

    def checked(self) -> "RetrievalArm":
        """With the lane switches that its binary has."""
        self._watch().refuse_foreign()
        with local_sandbox(self._environment(), None) as sandbox:
            listed, _ = read_flags(Client(sandbox, CallLog()), self.binary, CONTROL_SECONDS)
        # Upstream gives the new binary --no-sem unasked, so its help need not list that.
        flags = {*listed, *(() if self.name == OLD_ARM else ("--no-sem",))}
        for lane, wanted, enabled in (
            ("sem", self.lanes.semantic, self.workspace.lanes.semantic),
            ("rerank", self.lanes.rerank, self.workspace.lanes.rerank),
        ):
            if wanted:
                flags.add(f"--{lane}")
            elif enabled and f"--no-{lane}" not in flags:
                raise InputError(
                    f"{self.workspace.file}: [semantic] switches on a lane that {self.name} must "
                    f"not use, and {self.binary} lists no --no-{lane}. Remove that table."
                )
        return replace(self, flags=frozenset(flags))

    def capture(self, manifest: Manifest, warmup_seconds: float) -> Capture:
        (self.cache / "router").mkdir(parents=True, exist_ok=True)
        capture, workspace = Capture(CallLog(), []), self.workspace
        with local_sandbox(self._environment(), None) as sandbox:
            capture.index_error = self._index(sandbox, capture.index_calls)
            if capture.index_error:
                return capture
            client, warm_up = Client(sandbox, capture.log), WarmUp(workspace.home, warmup_seconds)
            subject = CallersSubject(client, self._task_argv, self.parser, workspace.roots, warm_up)
            with progress.step(f"{self.name}: retrieval") as step:
                run_retrieval(subject, DEFAULT_ADAPTER, manifest.tasks, manifest.limits, step)
            if self.lanes.semantic:
                asked = self._ask(sandbox, "semantic worker status")
                _, capture.worker = read_reply(asked, WorkerStatus)
                if capture.worker is None:
                    capture.log.warn(f"the GPU is unknown: {describe_failure(asked)}")
            capture.daemons = self._watch().after_calls(capture.log.warn)
        return capture

    def _index(self, sandbox: Sandbox, calls: list[Call]) -> str | None:
        """Gives the reason if it failed."""
        if self._is_indexed(sandbox):
            return None
        for member in self.workspace.roots:
            usual, roomy = (self._index_argv(member, it) for it in (_INDEX_BUDGET, CONTROL_BUDGET))
            with progress.step(f"{self.name}: indexing {member}"):
                calls += index_calls(sandbox, usual, roomy, _INDEX_SECONDS)
            if problem := index_problem(calls[-1]):
                return f"{member}: {problem}"
        return None

    def _is_indexed(self, sandbox: Sandbox) -> bool:
        roots = self.workspace.roots
        _, status = read_reply(self._ask(sandbox, "ws status"), _WorkspaceStatus)
        indexed = {it.member for it in status.members if it.generation} if status else set()
        return indexed >= roots.keys()

    def _ask(self, sandbox: Sandbox, verb: str) -> Call:
        argv = self._task_argv(verb, None, self.workspace.home, CONTROL_BUDGET)
        return run_call(sandbox, argv, verb, CONTROL_SECONDS)

    def _task_argv(self, verb: str, argument: str | None, corpus: str, budget: int) -> list[str]:
        return self._command_line(self.workspace.roots).argv(
            verb, argument, corpus=corpus, budget=budget, lanes=self.lanes, only_member=False
        )

    def _index_argv(self, member: str, budget: int) -> list[str]:
        from_home = {member: self.workspace.roots[self.workspace.home]}
        return self._command_line(from_home).argv(
            "index",
            None,
            corpus=member,
            budget=budget,
            lanes=Lanes(),
            only_member=True,
            options=("--no-daemon",),
        )

    def _command_line(self, roots: dict[str, Path]) -> CommandLine:
        spelt = {name: str(root) for name, root in roots.items()}
        workspace, cache = str(self.workspace.file), str(self.cache)
        return CommandLine(self.binary, workspace, cache, spelt, self.flags, HIT_LIMIT)

    def _environment(self) -> dict[str, str]:
        return os.environ | {
            "TRUFFLEPIG_INFERENCE_CONFIG": str(self.inference),
            "TRUFFLEPIG_SYSTEM_DIR": str(self.cache / "router"),
            "TRUFFLEPIG_SPOOL_DIR": str(self.cache / "router" / "spool"),
        }

    def _watch(self) -> DaemonWatch:
        return DaemonWatch(self.binary_sha256, self.cache, self.workspace.file)
