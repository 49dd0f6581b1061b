"""One arm of `run-retrieval`: its index, then the retrieval workload."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from trufflebench.dropins.caller import CONTROL_SECONDS, CallersSubject, CallLog, try_to_index
from trufflebench.dropins.daemons import DaemonWatch
from trufflebench.dropins.inputs import CallersWorkspace, canonical, executable
from trufflebench.record.events import Call
from trufflebench.sandbox.local import local_sandbox
from trufflebench.sources.downloads import sha256_of
from trufflebench.subjects.client import Client, describe_failure
from trufflebench.subjects.registry import DEFAULT_ADAPTER
from trufflebench.subjects.subject import HIT_LIMIT
from trufflebench.subjects.trufflepig.command_line import CommandLine
from trufflebench.subjects.trufflepig.control import CONTROL_BUDGET, read_flags
from trufflebench.subjects.trufflepig.options import Lanes
from trufflebench.subjects.trufflepig.parser import ReplyParser
from trufflebench.subjects.trufflepig.replies import (
    PreparationStatus,
    RawReply,
    WorkerStatus,
    read_reply,
)
from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.support.fields import Maybe, OpenTable
from trufflebench.tasks.task import Manifest
from trufflebench.workloads.retrieval.workload import run_retrieval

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


class CallersArm:
    """Call `check`, then `capture`, which fills in `log` and the attributes after it."""

    def __init__(
        self, name: str, program: str, cache: Path, workspace: CallersWorkspace, inference: Path
    ) -> None:
        self.name, self.lanes, self.workspace = name, ARM_LANES[name], workspace
        self.binary = executable(program, "--old-binary" if name == OLD_ARM else "--new-binary")
        self.binary_sha256 = sha256_of(Path(self.binary))
        self.cache, self._inference = canonical(cache), canonical(inference)
        roots = {member: str(root) for member, root in workspace.roots.items()}
        self.parser = ReplyParser(roots, self.lanes)
        self._command_line = CommandLine(
            self.binary, str(workspace.file), str(self.cache), roots, frozenset(), HIT_LIMIT
        )
        self._watch = DaemonWatch(self.binary_sha256, self.cache, workspace.file)
        self.log = CallLog()
        self.index_error: str | None = None
        self.worker: WorkerStatus | None = None
        self.daemons: list[dict[str, Any]] | None = None

    @property
    def lane_error(self) -> str | None:
        """No search names its provider, and a missing inference file means the CPU."""
        provider = self.worker.provider if self.worker else None
        return None if provider in (None, "cuda") else f"inference ran on {provider}, not on CUDA"

    def check(self) -> None:
        """Refuses another build's daemons, and learns which lane switches the binary has."""
        self._watch.refuse_foreign()
        with self._client() as client:
            listed, _ = read_flags(client, self.binary, CONTROL_SECONDS)
        # Upstream always passes --no-sem to the new binary, so its help need not list it.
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
        self._command_line = replace(self._command_line, flags=frozenset(flags))

    def capture(self, manifest: Manifest, warmup_seconds: float) -> None:
        if self.lanes.semantic and not self._inference.is_file():
            message = f"{self.name}: there is no {self._inference}. Pass --inference-config."
            progress.log.warning("%s", message)
        (self.cache / "router").mkdir(parents=True, exist_ok=True)
        roots, home = self.workspace.roots, self.workspace.home
        with self._client() as client:
            self.index_error = self._index(client)
            if self.index_error:
                return
            if self.lanes.semantic:
                self._refuse_unprepared(client)
            subject = CallersSubject(client, self._argv, self.parser, roots, home, warmup_seconds)
            with progress.step(f"{self.name}: retrieval") as step:
                run_retrieval(subject, DEFAULT_ADAPTER, manifest.tasks, manifest.limits, step)
            if self.lanes.semantic:
                asked = self._ask(client, "semantic worker status")
                _, self.worker = read_reply(asked, WorkerStatus)
                if self.worker is None:
                    self.log.warn(f"the GPU is unknown: {describe_failure(asked)}")
            self.daemons = self._watch.after_calls(self.log.warn)

    def _index(self, client: Client) -> str | None:
        """Indexes every member unless all have an index. Returns the reason if that failed."""
        _, status = read_reply(self._ask(client, "ws status"), _WorkspaceStatus)
        indexed = {it.member for it in status.members if it.generation} if status else set()
        if indexed >= self.workspace.roots.keys():
            return None
        for member in self.workspace.roots:
            usual, roomy = (self._index_argv(member, it) for it in (_INDEX_BUDGET, CONTROL_BUDGET))
            with progress.step(f"{self.name}: indexing {member}"):
                if problem := try_to_index(client, usual, roomy, _INDEX_SECONDS):
                    return f"{member}: {problem}"
        return None

    def _refuse_unprepared(self, client: Client) -> None:
        """Like upstream's script, this embeds nothing. No search is ready without the vectors."""
        _, status = read_reply(self._ask(client, "semantic status"), PreparationStatus)
        if lacking := [it for it in (status.members if status else ()) if it.missing]:
            place = ("--workspace", self.workspace.file, "--cache", self.cache)
            verb = ("--budget", CONTROL_BUDGET, "semantic", "prepare", "--wait")
            command = shlex.join(map(str, (self.binary, *place, *verb)))
            raise InputError(
                f"{self.name}: {sum(it.missing for it in lacking):,} regions have no vector in "
                f"{self.cache}. First run this, with TRUFFLEPIG_INFERENCE_CONFIG set: {command}"
            )

    def _ask(self, client: Client, verb: str) -> Call:
        argv = self._argv(verb, None, self.workspace.home, CONTROL_BUDGET)
        return client.run(argv, verb, None, CONTROL_BUDGET, CONTROL_SECONDS)

    def _argv(self, verb: str, argument: str | None, corpus: str, budget: int) -> list[str]:
        return self._command_line.argv(
            verb, argument, corpus=corpus, budget=budget, lanes=self.lanes, only_member=False
        )

    def _index_argv(self, member: str, budget: int) -> list[str]:
        """As upstream does, every member is indexed with the home member as `--root`."""
        home = self._command_line.roots[self.workspace.home]
        return replace(self._command_line, roots={member: home}).argv(
            "index",
            None,
            corpus=member,
            budget=budget,
            lanes=Lanes(),
            only_member=True,
            options=("--no-daemon",),
        )

    @contextmanager
    def _client(self) -> Iterator[Client]:
        environment = os.environ | {
            "TRUFFLEPIG_INFERENCE_CONFIG": str(self._inference),
            "TRUFFLEPIG_SYSTEM_DIR": str(self.cache / "router"),
            "TRUFFLEPIG_SPOOL_DIR": str(self.cache / "router" / "spool"),
        }
        with local_sandbox(environment, None) as sandbox:
            yield Client(sandbox, self.log)
