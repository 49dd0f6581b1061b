"""A pass under way. Its sandbox is checked as it starts, and its inputs again when it ends."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from trufflebench.passes import proof
from trufflebench.passes.prepared import PreparedCache, copy_index
from trufflebench.passes.spec import PassSpec, Work
from trufflebench.passes.subject import SandboxedSubject
from trufflebench.record.events import CorpusState, PassEnd, PassStart
from trufflebench.record.gpu import GpuIdle, GpuSample
from trufflebench.record.journal import Journal
from trufflebench.sandbox.interface import Backend, Mount, Sandbox, Spec
from trufflebench.subjects.client import Client
from trufflebench.subjects.registry import FINGERPRINTED, adapter_of
from trufflebench.subjects.setup import Layout, corpus_mounts
from trufflebench.subjects.subject import HIT_LIMIT
from trufflebench.support import progress
from trufflebench.support.errors import ArmError, VoidArmError
from trufflebench.tasks.task import Task
from trufflebench.telemetry.card_meter import CardMeter
from trufflebench.telemetry.card_proofs import memory_proof, other_processes_warning, release_proof
from trufflebench.telemetry.gpu_attribution import NOISE_BYTES
from trufflebench.telemetry.sampler import Sampler


class Pass:
    def __init__(self, spec: PassSpec, journal: Journal, backend: Backend) -> None:
        self.spec, self.journal, self.backend = spec, journal, backend
        self.adapter = adapter_of(spec.setup.arm)
        self.fingerprints = {name: it.fingerprint for name, it in spec.corpora.items()}
        self._roots = {name: it.root for name, it in spec.corpora.items()}
        watches = [*(it.watch for it in spec.corpora.values()), *spec.watches]
        self._watches = [it.renewed(FINGERPRINTED) for it in watches]
        self._idle_cards: list[GpuIdle] = []
        self._rises: dict[str, int] = {}  # of the cards that only a rise over idle has proven

    @contextmanager
    def measured_subject(
        self, hit_limit: int | None = HIT_LIMIT, *, must_name_root: bool = False
    ) -> Iterator[SandboxedSubject]:
        """A subject that is warmed up, and is proven both before the block and after it."""
        with self.warm_subject(hit_limit, must_name_root=must_name_root) as subject:
            before = self.prove(subject, "before measuring")
            yield subject
            after = self.prove(subject, "after measuring")
            for card, use in subject.sampler.use_by_card.items():
                seen = use.proof() if self._stays_on_card(after) else use.proof_by_task()
                self.journal.check(f"{card[:12]} while measuring", *seen)
            if ended := sorted({before[pid] for pid in before.keys() - after.keys()}):
                self.journal.warn(f"a daemon ended while it was measured: {', '.join(ended)}")

    @contextmanager
    def warm_subject(
        self, hit_limit: int | None = HIT_LIMIT, *, must_name_root: bool = False
    ) -> Iterator[SandboxedSubject]:
        with (
            self.layout() as layout,
            self.subject_in(layout, hit_limit, must_name_root=must_name_root) as subject,
        ):
            subject.warm_up()
            subject.driver.check_index(self.fingerprints)
            yield subject

    def make_index(self, cache: PreparedCache) -> None:
        """Indexes and embeds, and keeps the result for the later passes."""
        unfinished = cache.unfinished()
        # A pass that only finishes an earlier try is not measured: its figures would be too low.
        is_whole = self.spec.index != unfinished.directory
        is_embedding = False
        with self.layout() as layout:
            try:
                with self.subject_in(layout) as subject:
                    with subject.phase("index" if is_whole else None):
                        subject.driver.index(self.fingerprints)
                    if is_embedding := subject.driver.embeds:
                        subject.driver.embed(subject.phase("prepare" if is_whole else None))
                    proof.check_daemons(subject.client, self.spec.setup.arm, "after indexing")
                    subject.client.sandbox.end_all()
                    self.check_inputs()
                    cache.store(layout.cache_on_host)
            except VoidArmError:
                unfinished.discard()
                raise
            except (ArmError, OSError, KeyboardInterrupt):
                # The sandbox has ended, so nothing writes to the cache while it is copied.
                if is_embedding and not self.changed_input():
                    title = f"{self.journal.name}: keeping its embedding so far"
                    with suppress(OSError), progress.step(title):
                        unfinished.store(layout.cache_on_host)
                raise
        unfinished.discard()

    @contextmanager
    def layout(self) -> Iterator[Layout]:
        """The pass's own directories, with a copy of the index. They outlast its sandbox."""
        with self.backend.scratch() as scratch:
            layout = Layout(self.spec.setup, self._roots, self.backend, scratch)
            if self.spec.index:
                copy_index(self.spec.index, layout.cache_on_host)
            yield layout

    @contextmanager
    def subject_in(
        self, layout: Layout, hit_limit: int | None = HIT_LIMIT, *, must_name_root: bool = False
    ) -> Iterator[SandboxedSubject]:
        setup, build = self.spec.setup, self.spec.setup.arm.build
        connect = self.adapter.install(setup, layout, setup.arm.search.limit or hit_limit)
        parser = self.adapter.parser(setup.arm, layout.roots, must_name_root=must_name_root)
        meters = [CardMeter(card) for card in self.spec.cards]
        self._idle_cards = [self._read_idle(meter) for meter in meters]
        gpus = [card.uuid for card in self.spec.cards]
        spec = Spec(layout.mounts, layout.environment, self.spec.container, build.image_id, gpus)
        with self._sandbox(spec, layout.roots) as sandbox:
            try:
                client = Client(sandbox, self.journal, layout.cache_on_host)
                driver = connect(client)
                if build.binary_sha256:
                    proof.check_binary(client, layout.binary, build.binary_sha256)
                proof.check_corpora_readable(client, layout, self.fingerprints)
                if gpus and sandbox.record.isolation_enforced:
                    proof.check_gpus_visible(client, gpus)
                sampler = Sampler(self.journal, sandbox.processes, meters)
                sampler.is_alone = self.spec.is_alone
                must_answer = not isinstance(job := self.spec.job, Work) or job.must_answer
                yield SandboxedSubject(
                    setup, client, driver, parser, self._roots, sampler, must_answer
                )
                self._check_release(sandbox, sampler)
            except ArmError:
                for meter, idle in zip(meters, self._idle_cards, strict=True):
                    if (sample := meter.sample(None)).lost:  # the deeper cause
                        self._check_card(idle, sample, "in mid-run")
                raise

    @contextmanager
    def without_subject(self) -> Iterator[Sandbox]:
        """A sandbox with the corpora, on the runtime image that lacks the arm's binary."""
        with self._sandbox(self.plain_spec(), self.seen_roots) as sandbox:
            yield sandbox

    def plain_spec(self, *more: Mount) -> Spec:
        runtime, mounts = self.spec.setup.arm.runtime, corpus_mounts(self._roots)
        assert runtime
        return Spec([*mounts.values(), *more], {}, self.spec.container, runtime.image_id)

    @property
    def seen_roots(self) -> dict[str, str]:
        return {name: self.backend.path_of(it) for name, it in corpus_mounts(self._roots).items()}

    def corpus_of(self, task: Task) -> str:
        """Where a workspace has several snapshots of a corpus, each goes by its own name."""
        return task.snapshot if task.snapshot in self._roots else task.corpus

    def prove(self, subject: SandboxedSubject, when: str) -> dict[int, str]:
        """Gives each daemon's verb, by its PID."""
        daemons = proof.check_daemons(subject.client, self.spec.setup.arm, when)
        subject.driver.prove(when)
        for idle in self._idle_cards:
            sample = subject.sampler.latest_by_card.get(idle.card)
            if sample and (sample.lost or self._stays_on_card(daemons)):
                self._check_card(idle, sample, when)
                if sample.subject_memory_source == "device_over_idle":
                    self._rises[idle.card] = sample.subject_memory_bytes or 0
        return daemons

    def _stays_on_card(self, daemons: Mapping[int, str]) -> bool:
        """A tool that leaves no process behind can hold memory on a card only during its calls."""
        return bool(daemons) or self.adapter.daemon_suffix is not None

    def changed_input(self) -> str | None:
        return next((it.problem for it in self._watches if not it.holds(FINGERPRINTED)), None)

    def check_inputs(self) -> None:
        problem = self.changed_input()
        detail = problem or "its corpora, models and index are those that were hashed"
        self.journal.check("inputs", problem is None, detail, otherwise=ArmError)
        digests = {name: it.digest for name, it in self.fingerprints.items()}
        self.journal.event(CorpusState(fingerprints=digests))

    @contextmanager
    def _sandbox(self, spec: Spec, roots: dict[str, str]) -> Iterator[Sandbox]:
        self.check_inputs()
        try:
            with self.backend.start(spec) as sandbox:
                now = datetime.now(UTC).isoformat(timespec="seconds")
                self.journal.event(PassStart(started_at=now, sandbox=sandbox.record, roots=roots))
                yield sandbox
        except ArmError:
            self.check_inputs()  # a change would be the deeper cause
            raise
        self.check_inputs()
        self.journal.event(PassEnd())

    def _read_idle(self, meter: CardMeter) -> GpuIdle:
        idle = meter.idle()
        self.journal.sample(idle)
        if shared := other_processes_warning(idle):
            self.journal.warn(shared)
        if idle.lost:
            self._check_card(idle, GpuSample(card=idle.card), "before a pass")
        return idle

    def _check_release(self, sandbox: Sandbox, sampler: Sampler) -> None:
        """Where PIDs are hidden, only the memory that goes with the subject was the subject's."""
        rises, self._rises = self._rises, {}
        for meter in sampler.meters:
            card = meter.card.uuid
            latest = sampler.latest_by_card.get(card)
            if card in rises or (latest and latest.subject_memory_source != "process"):
                sandbox.end_all()
                self.journal.sample(release := meter.release())
                if card in rises:
                    # If another program grew meanwhile, nothing is proven against the subject.
                    left = release.left_bytes
                    is_hosts = left is None or left - rises[card] > NOISE_BYTES
                    self.journal.check(
                        f"{card[:12]} after stopping",
                        *release_proof(rises[card], release),
                        otherwise=ArmError if is_hosts else VoidArmError,
                    )

    def _check_card(self, idle: GpuIdle, sample: GpuSample, when: str) -> None:
        """A lost card is the host's failure, so the arm is not void and can be resumed."""
        self.journal.check(
            f"{idle.card[:12]} {when}",
            *memory_proof(idle, sample),
            otherwise=ArmError if idle.lost or sample.lost else VoidArmError,
        )
