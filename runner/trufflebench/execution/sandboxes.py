"""An arm's sandboxes. Each is checked as it starts, and what it read is checked when it ends."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from trufflebench.execution.preflight import Arm, Plan
from trufflebench.execution.prepared import copy_index
from trufflebench.record.events import Check, CorpusState, PassEnd, PassStart
from trufflebench.record.gpu import GpuIdle, GpuSample
from trufflebench.record.journal import Journal
from trufflebench.sandbox.interface import Limits, Sandbox, Spec
from trufflebench.subjects import proof
from trufflebench.subjects.setup import Layout, corpus_mounts
from trufflebench.subjects.trufflepig.client import Client
from trufflebench.support.errors import ArmError, VoidArmError
from trufflebench.telemetry.card_meter import CardMeter, memory_proof, other_processes_warning
from trufflebench.telemetry.sampler import Sampler


@dataclass(frozen=True)
class Pass:
    client: Client
    sampler: Sampler
    idle_cards: list[GpuIdle]


@dataclass(frozen=True)
class Sandboxes:
    plan: Plan
    arm: Arm
    journal: Journal
    pass_numbers: Iterator[int]

    @contextmanager
    def layout(self, index: Path | None) -> Iterator[Layout]:
        """A pass's own directories, with a copy of the index. They outlast its sandbox."""
        backend = self.plan.backend
        with self.journal.at(pass_number=next(self.pass_numbers)), backend.scratch() as scratch:
            layout = Layout(self.arm.setup, backend, scratch)
            if index:
                copy_index(index, layout.cache_on_host)
            yield layout

    @contextmanager
    def start(self, layout: Layout) -> Iterator[Pass]:
        journal, setup = self.journal, self.arm.setup
        if journal.stamp.workload == "navigation":  # its pages are bounded by their budget alone
            setup = replace(setup, hit_limit=None)
        meters = [CardMeter(card) for card in self.arm.cards]
        idle_cards = [self._read_idle(meter) for meter in meters]
        gpus = [card.uuid for card in self.arm.cards]
        image_id = self.arm.record.build.image_id
        spec = Spec(layout.mounts, layout.environment, self._limits(), image_id, gpus)
        with self._sandbox(spec, layout.roots) as sandbox:
            try:
                client = Client(setup, layout, sandbox, journal)
                proof.check_binary(client)
                proof.check_corpora_readable(client, self.arm.fingerprints)
                if gpus and sandbox.record.isolation_enforced:
                    proof.check_gpus_visible(client, gpus)
                yield Pass(client, Sampler(journal, sandbox.processes, meters), idle_cards)
            except ArmError:
                for meter, idle in zip(meters, idle_cards, strict=True):
                    if (sample := meter.sample(None)).lost:  # the deeper cause
                        self._check_card(idle, sample, "in mid-run")
                raise

    @contextmanager
    def without_subject(self) -> Iterator[tuple[Sandbox, dict[str, str]]]:
        """For an ordinary trial: the image that the arm's was made from, and the corpus alone."""
        runtime = self.arm.record.runtime
        assert runtime
        mounts = corpus_mounts(self.arm.setup.roots)
        roots = {name: self.plan.backend.path_of(mount) for name, mount in mounts.items()}
        spec = Spec(list(mounts.values()), {}, self._limits(), runtime.image_id)
        with (
            self.journal.at(pass_number=next(self.pass_numbers)),
            self._sandbox(spec, roots) as sandbox,
        ):
            yield sandbox, roots

    def prove(self, live: Pass, when: str) -> dict[int, str]:
        daemons = proof.check_daemons(live.client, when)
        proof.check_worker(live.client, when, self.arm.setup.lanes)
        for idle in live.idle_cards:
            if sample := live.sampler.latest_by_card.get(idle.card):
                self._check_card(idle, sample, when)
        return daemons

    def changed_input(self, *, between_passes: bool = False) -> str | None:
        changed = (it for it in self.arm.watches if not it.holds(between_passes=between_passes))
        return next((it.problem for it in changed), None)

    def check_inputs(self, *, between_passes: bool = False) -> None:
        problem = self.changed_input(between_passes=between_passes)
        detail = problem or "its corpora, models and index are those that were hashed"
        self.journal.check("inputs", problem is None, detail, otherwise=ArmError)
        digests = {name: it.digest for name, it in self.arm.fingerprints.items()}
        self.journal.event(CorpusState(fingerprints=digests))

    @contextmanager
    def _sandbox(self, spec: Spec, roots: dict[str, str]) -> Iterator[Sandbox]:
        self.check_inputs(between_passes=True)
        try:
            with self.plan.backend.start(spec) as sandbox:
                now = datetime.now(UTC).isoformat(timespec="seconds")
                self.journal.event(PassStart(started_at=now, sandbox=sandbox.record, roots=roots))
                yield sandbox
        except ArmError:
            self.check_inputs()  # a change would be the deeper cause
            raise
        except KeyboardInterrupt:
            if problem := self.changed_input():  # so that --resume keeps none of its tasks
                self.journal.event(Check(name="inputs", passed=False, detail=problem))
            raise
        self.check_inputs()
        self.journal.event(PassEnd())

    def _limits(self) -> Limits:
        return Limits.of(self.plan.config.container)

    def _read_idle(self, meter: CardMeter) -> GpuIdle:
        idle = meter.idle()
        self.journal.sample(idle)
        if shared := other_processes_warning(idle):
            self.journal.warn(shared)
        if idle.lost:
            self._check_card(idle, GpuSample(card=idle.card), "before a pass")
        return idle

    def _check_card(self, idle: GpuIdle, sample: GpuSample, when: str) -> None:
        """A lost card is the host's doing, so its arm can be resumed."""
        self.journal.check(
            f"{idle.card[:12]} {when}",
            *memory_proof(idle, sample),
            otherwise=ArmError if idle.lost or sample.lost else VoidArmError,
        )
