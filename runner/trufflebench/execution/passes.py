"""One arm's passes: first those that check its card and make its index, then the measured ones."""

from collections.abc import Iterator, Sequence, Set
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

from trufflebench.execution.frozen import FrozenCorpus, Watch
from trufflebench.execution.preparing import obtain_index
from trufflebench.execution.sandboxes import Pass, Sandboxes
from trufflebench.execution.workloads import run_workload
from trufflebench.record.events import CacheReady, OtherRun
from trufflebench.record.run import Workload
from trufflebench.sandbox.interface import Sandbox
from trufflebench.subjects.subject import Subject
from trufflebench.subjects.trufflepig import indexing
from trufflebench.subjects.trufflepig.client import Client
from trufflebench.subjects.trufflepig.cuda_check import check_cuda_vectors
from trufflebench.support import progress
from trufflebench.support.locations import cache_directory, scratch_directory
from trufflebench.telemetry.card_locks import claim_cards, claim_latency
from trufflebench.telemetry.presence import Presence


class ArmRunner:
    def __init__(
        self,
        sandboxes: Sandboxes,
        presence: Presence | None,
        earlier_caches: Sequence[CacheReady],
        until_run_ends: ExitStack,
    ) -> None:
        """`earlier_caches` are those that the arm used before an interruption."""
        self._sandboxes, self.journal = sandboxes, sandboxes.journal
        self._presence, self._earlier_caches = presence, earlier_caches
        self._until_run_ends = until_run_ends
        self._index: Path | None = None

    def run(self, round_number: int, workload: Workload, finished: Set[str]) -> None:
        """`finished` has the tasks that an interrupted pass of this round already did."""
        with claim_cards(self._sandboxes.arm.cards):
            if self._index is None:
                self.journal.event(self._get_ready())
            with (
                claim_latency() if workload == "latency" else nullcontext(),
                self.journal.at(round=round_number, workload=workload),
                self._noting_other_runs(),
            ):
                self._measure(workload, finished)

    def narrowed_to(self, name: str, corpus: FrozenCorpus) -> "ArmRunner":
        """The arm for trials: with this one corpus, and an index that holds no other."""
        arm = self._sandboxes.arm
        setup = replace(arm.setup, roots={name: corpus.root}, scope="member")
        sandboxes = replace(self._sandboxes, arm=replace(arm, setup=setup, corpora={name: corpus}))
        runner = ArmRunner(sandboxes, self._presence, self._earlier_caches, self._until_run_ends)
        with claim_cards(arm.cards), self.journal.at(round=None, workload=None):
            self.journal.event(runner._get_ready().model_copy(update={"size_bytes": None}))
        return runner

    @contextmanager
    def proven_pass(self) -> Iterator[Client]:
        """For an assisted trial. No proof follows, since the agent may start what it likes."""
        with claim_cards(self._sandboxes.arm.cards), self._pass(self._index) as live:
            self._warm_up(live)
            self._sandboxes.prove(live, "before a trial")
            yield live.client

    def pass_without_subject(self) -> AbstractContextManager[tuple[Sandbox, dict[str, str]]]:
        return self._sandboxes.without_subject()

    def check_inputs(self) -> None:
        self._sandboxes.check_inputs()

    def _get_ready(self) -> CacheReady:
        arm = self._sandboxes.arm
        # In a sandbox of its own, so that its two copies of the model count in no figure.
        if arm.cards and not arm.record.build.baseline:
            with progress.step(f"{arm.name}: checking the GPU's vectors"), self._pass(None) as live:
                check_cuda_vectors(live.client)
        scratch = scratch_directory(cache_directory("scratch"), "pass-")
        index = self._until_run_ends.enter_context(scratch) / "index"
        ready = obtain_index(self._sandboxes, self._earlier_caches, index)
        watches = [*arm.other_watches, Watch.of_cache_entry(index, "its index")]
        self._sandboxes = replace(self._sandboxes, arm=replace(arm, other_watches=watches))
        self._index = index
        return ready

    def _measure(self, workload: Workload, finished: Set[str]) -> None:
        sandboxes = self._sandboxes
        title = f"{sandboxes.arm.name}: {workload}, round {self.journal.stamp.round}"
        with progress.step(title) as step, self._pass(self._index) as live:
            step.detail = "warming up"
            subject = self._warm_up(live)
            before = sandboxes.prove(live, "before measuring")
            run_workload(workload, subject, sandboxes.plan, step, finished)
            after = sandboxes.prove(live, "after measuring")
            if ended := sorted({before[pid] for pid in before.keys() - after.keys()}):
                self.journal.warn(f"a daemon ended while it was measured: {', '.join(ended)}")

    def _warm_up(self, live: Pass) -> Subject:
        subject = Subject(live.client, live.sampler)
        subject.warm_up()
        indexing.check_published(live.client, self._sandboxes.arm.fingerprints)  # as now served
        return subject

    @contextmanager
    def _pass(self, index: Path | None) -> Iterator[Pass]:
        with self._sandboxes.layout(index) as layout, self._sandboxes.start(layout) as live:
            yield live

    @contextmanager
    def _noting_other_runs(self) -> Iterator[None]:
        if self._presence is None:
            yield
            return
        self._presence.others()  # those that came and went before this pass did not disturb it
        at_start = self._presence.others()
        for run in at_start:
            self.journal.event(OtherRun(run=run))
        try:
            yield
        finally:  # the finished tasks of a broken pass are kept, and their times with them
            for run in sorted(set(self._presence.others()) - set(at_start)):
                self.journal.event(OtherRun(run=run))
