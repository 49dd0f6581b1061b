"""One arm's passes: first one that prepares its cache, if none is kept, then the measured ones."""

from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from trufflebench import progress
from trufflebench.errors import ArmError, VoidArmError
from trufflebench.experiment.preflight import Arm, Plan
from trufflebench.experiment.prepared import PreparedCache
from trufflebench.experiment.workloads import run_workload
from trufflebench.formats.config import Workload
from trufflebench.formats.events import CacheReady, CorpusState, OtherRun, PassEnd, PassStart, Phase
from trufflebench.formats.gpu import GpuIdle, GpuSample
from trufflebench.formats.journal import Journal
from trufflebench.sandbox.interface import Limits, Sandbox, Spec
from trufflebench.sources.fingerprints import Fingerprint, fingerprint
from trufflebench.subject import indexing, proof
from trufflebench.subject.client import Client
from trufflebench.subject.cuda_check import check_cuda_vectors
from trufflebench.subject.embedding import embed_members
from trufflebench.subject.running import Subject
from trufflebench.subject.setup import Lanes, Layout, corpus_mounts
from trufflebench.telemetry.card_locks import claim_cards, claim_latency
from trufflebench.telemetry.card_meter import CardMeter, memory_proof, other_processes_warning
from trufflebench.telemetry.presence import Presence, live_runs
from trufflebench.telemetry.sampler import Sampler

_CHANGED_WHILE_INDEXED = "a corpus changed while it was indexed. Run again once it is quiet."


@dataclass(frozen=True)
class _Pass:
    client: Client
    sampler: Sampler
    idle_cards: list[GpuIdle]


class ArmRunner:
    def __init__(
        self,
        plan: Plan,
        arm: Arm,
        journal: Journal,
        pass_numbers: Iterator[int],
        presence: Presence | None,
        earlier_caches: Sequence[CacheReady] = (),
    ) -> None:
        """`earlier_caches` are those that the arm used before an interruption."""
        self._earlier_caches = earlier_caches
        self._plan, self._arm, self.journal = plan, arm, journal
        self._pass_numbers, self._presence = pass_numbers, presence
        self._cache: PreparedCache | None = None
        self._view: dict[str, Fingerprint] | None = None  # a trials' copy, which cannot change

    def run(self, round_number: int, workload: Workload, finished: Set[str]) -> None:
        """`finished` has the tasks that an interrupted pass of this round already did."""
        with claim_cards(self._arm.cards):
            corpora = self._corpus_state()
            self._cache = self._cache or self._prepared_cache(corpora)
            with (
                claim_latency() if workload == "latency" else nullcontext(),
                self.journal.at(round=round_number, workload=workload),
                self._noting_other_runs(),
            ):
                self._measure(self._cache, corpora, workload, finished)
            self._corpus_state()

    def narrowed_to(self, corpus: str, view: Path) -> "ArmRunner":
        """The arm for trials: with this one corpus, and a prepared cache that holds no other."""
        setup = replace(self._arm.setup, roots={corpus: view}, scope="member")
        arm = replace(self._arm, setup=setup)
        runner = ArmRunner(
            self._plan, arm, self.journal, self._pass_numbers, self._presence, self._earlier_caches
        )
        with claim_cards(arm.cards), self.journal.at(round=None, workload=None):
            runner._view = runner._corpus_state()
            runner._cache = runner._prepared_cache(runner._view)
        return runner

    @contextmanager
    def proven_pass(self) -> Iterator[Client]:
        """For an assisted trial. No proof follows, since the agent may start what it likes."""
        assert self._view
        with (
            claim_cards(self._arm.cards),
            self._layout(self._cache) as layout,
            self._pass(layout, self._view) as live,
        ):
            self._warm_up(live, self._view)
            self._prove(live, "before a trial")
            yield live.client

    @contextmanager
    def pass_without_subject(self) -> Iterator[tuple[Sandbox, dict[str, str]]]:
        """For an ordinary trial: the image that the arm's was made from, and the corpus alone."""
        backend, runtime = self._plan.backend, self._arm.record.runtime
        assert runtime
        mounts = corpus_mounts(self._arm.setup.roots)
        roots = {name: backend.path_of(mount) for name, mount in mounts.items()}
        spec = Spec(list(mounts.values()), {}, self._limits(), runtime.image_id)
        with self.journal.at(pass_number=next(self._pass_numbers)):
            with backend.start(spec) as sandbox:
                self._note_start(sandbox, roots)
                yield sandbox, roots
            self.journal.event(PassEnd())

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

    def _prepared_cache(self, corpora: dict[str, Fingerprint]) -> PreparedCache:
        self._check_cuda(corpora)
        request, roots = self._plan.request, self._arm.setup.roots
        members = {name: (roots[name], state.digest) for name, state in corpora.items()}
        cache = PreparedCache.of(
            self._arm.record, self._plan.backend.kind, members, for_trials=bool(self._view)
        )
        seed = None
        if earlier := cache.among(self._earlier_caches):
            if earlier.seeded_from and not earlier.exists():
                raise ArmError(
                    "its index, which --reuse-cache began from another binary's, is gone and "
                    "cannot be made again. Start a new run."
                )
            cache = earlier
        elif request.reuse_cache and not cache.exists() and (seed := cache.predecessor()):
            cache = cache.seeded_by(seed)
        with cache.being_made():
            reused = cache.exists() and (earlier is not None or not request.reindex)
            if request.reindex and not request.resume:
                cache.unfinished().discard()
            continued = not reused and cache.unfinished().exists()
            if not reused:
                self._prepare(cache, cache.unfinished() if continued else seed, corpora)
        cache.mark_as_latest()
        if cache.seeded_from:
            self.journal.warn(
                f"--reuse-cache: its index began as one of binary {cache.seeded_from[:12]}, "
                "so a change to indexing or embedding may not show"
            )
        # Another run may be starting its passes from the seed.
        if seed and seed.seeded_from and seed != cache and len(live_runs()) <= 1:
            seed.discard()  # otherwise each edit would leave gigabytes behind
        self.journal.event(
            CacheReady(
                key=cache.key,
                reused=reused,
                seeded_from=cache.seeded_from,
                continued=continued,
                size_bytes=None if self._view else cache.size_bytes(),
            )
        )
        return cache

    def _check_cuda(self, corpora: dict[str, Fingerprint]) -> None:
        """In a sandbox of its own, so that its two copies of the model count in no figure."""
        if self._arm.cards and not self._arm.record.build.baseline:
            with (
                progress.step(f"{self._arm.name}: checking the vectors made on the GPU"),
                self._layout(None) as layout,
                self._pass(layout, corpora) as live,
            ):
                check_cuda_vectors(live.client)

    def _prepare(
        self, cache: PreparedCache, start: PreparedCache | None, corpora: dict[str, Fingerprint]
    ) -> None:
        name, unfinished = self._arm.name, cache.unfinished()
        is_whole = start != unfinished  # figures for the rest of the work would pass for all of it
        if not is_whole:
            progress.log.info("%s: going on with an earlier embedding; --reindex starts anew", name)
        is_indexed = False
        with self._layout(start) as layout:
            try:
                with self._pass(layout, corpora) as live:
                    with live.sampler.phase("index" if is_whole else None):
                        indexing.index_members(live.client, name)
                        indexing.check_published(live.client, corpora, "--no-daemon")
                    is_indexed = True
                    if self._arm.setup.lanes.semantic:
                        self._embed(live, "prepare" if is_whole else None)
                    proof.check_daemons(live.client, "after indexing")
                    live.client.sandbox.end_all()
                    if self._corpus_state() != corpora:
                        raise ArmError(_CHANGED_WHILE_INDEXED)
                    cache.store(layout.cache_on_host)
            except (ArmError, OSError, KeyboardInterrupt) as error:
                if isinstance(error, VoidArmError):
                    unfinished.discard()
                elif is_indexed and self._arm.setup.lanes.semantic:
                    self._keep(unfinished, layout, corpora)
                raise
        unfinished.discard()

    def _embed(self, live: _Pass, phase: Phase | None) -> None:
        with live.sampler.phase(phase):
            needed_the_worker = embed_members(live.client, self._arm.name)
        if needed_the_worker:  # vectors are kept, so it must be known now which provider made them
            proof.check_worker(live.client, "after embedding", Lanes(semantic=True))

    def _keep(
        self, unfinished: PreparedCache, layout: Layout, corpora: dict[str, Fingerprint]
    ) -> None:
        """Its sandbox has ended, so nothing writes to the cache while it is copied."""
        with suppress(OSError), progress.step(f"{self._arm.name}: keeping its embedding so far"):
            if self._corpus_state() == corpora:
                unfinished.store(layout.cache_on_host)

    def _measure(
        self,
        cache: PreparedCache,
        corpora: dict[str, Fingerprint],
        workload: Workload,
        finished: Set[str],
    ) -> None:
        with (
            progress.step(
                f"{self._arm.name}: {workload}, round {self.journal.stamp.round}"
            ) as step,
            self._layout(cache) as layout,
            self._pass(layout, corpora) as live,
        ):
            step.detail = "warming up"
            subject = self._warm_up(live, corpora)
            before = self._prove(live, "before measuring")
            run_workload(workload, subject, self._plan, step, finished)
            after = self._prove(live, "after measuring")
            if ended := sorted({before[pid] for pid in before.keys() - after.keys()}):
                self.journal.warn(f"a daemon ended while it was measured: {', '.join(ended)}")

    def _warm_up(self, live: _Pass, corpora: dict[str, Fingerprint]) -> Subject:
        subject = Subject(live.client, live.sampler)
        subject.warm_up()
        indexing.check_published(live.client, corpora)  # as the daemons now serve it
        return subject

    @contextmanager
    def _layout(self, cache: PreparedCache | None) -> Iterator[Layout]:
        backend = self._plan.backend
        with self.journal.at(pass_number=next(self._pass_numbers)), backend.scratch() as scratch:
            layout = Layout(self._arm.setup, backend, scratch)
            if cache:
                cache.copy_to(layout.cache_on_host)
            yield layout

    @contextmanager
    def _pass(self, layout: Layout, corpora: dict[str, Fingerprint]) -> Iterator[_Pass]:
        journal, setup = self.journal, self._arm.setup
        if journal.stamp.workload == "navigation":  # its pages are bounded by their budget alone
            setup = replace(setup, hit_limit=None)
        meters = [CardMeter(card) for card in self._arm.cards]
        idle_cards = [meter.idle() for meter in meters]
        for idle in idle_cards:
            journal.sample(idle)
            if shared := other_processes_warning(idle):
                journal.warn(shared)
            if idle.lost:
                self._check_card(idle, GpuSample(card=idle.card), "before a pass")
        spec = self._spec(layout)
        with self._plan.backend.start(spec) as sandbox:
            self._note_start(sandbox, layout.roots)
            try:
                client = Client(setup, layout, sandbox, journal)
                proof.check_binary(client)
                proof.check_corpora_readable(client, corpora)
                if spec.gpus and sandbox.record.isolation_enforced:
                    proof.check_gpus_visible(client, list(spec.gpus))
                yield _Pass(client, Sampler(journal, sandbox.processes, meters), idle_cards)
            except ArmError:
                for meter, idle in zip(meters, idle_cards, strict=True):
                    if (sample := meter.sample(None)).lost:  # the deeper cause
                        self._check_card(idle, sample, "in mid-run")
                raise
        journal.event(PassEnd())

    def _note_start(self, sandbox: Sandbox, roots: dict[str, str]) -> None:
        now = datetime.now(UTC).isoformat(timespec="seconds")
        self.journal.event(PassStart(started_at=now, sandbox=sandbox.record, roots=roots))

    def _limits(self) -> Limits:
        container = self._plan.config.container
        return Limits(container.memory, container.cpus, container.pids)

    def _spec(self, layout: Layout) -> Spec:
        return Spec(
            mounts=layout.mounts,
            environment=layout.environment,
            limits=self._limits(),
            image_id=self._arm.record.build.image_id,
            gpus=[card.uuid for card in self._arm.cards],
        )

    def _prove(self, live: _Pass, when: str) -> dict[int, str]:
        daemons = proof.check_daemons(live.client, when)
        proof.check_worker(live.client, when, self._arm.setup.lanes)
        for idle in live.idle_cards:
            if sample := live.sampler.latest_by_card.get(idle.card):
                self._check_card(idle, sample, when)
        return daemons

    def _check_card(self, idle: GpuIdle, sample: GpuSample, when: str) -> None:
        """A lost card is the host's doing, so its arm can be resumed."""
        self.journal.check(
            f"{idle.card[:12]} {when}",
            *memory_proof(idle, sample),
            otherwise=ArmError if idle.lost or sample.lost else VoidArmError,
        )

    def _corpus_state(self) -> dict[str, Fingerprint]:
        now = {name: fingerprint(root) for name, root in self._arm.setup.roots.items()}
        self.journal.event(CorpusState(fingerprints={name: now[name].digest for name in now}))
        for name, state in now.items():
            if state != self._plan.workset.fingerprints[name]:
                self.journal.warn(
                    f"{name} changed during the run, so arms may have seen other files"
                )
        return now
