"""All that comes before the first pass. Quick checks come first, and slow building last."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import docker

from trufflebench.builds.binaries import Binary
from trufflebench.builds.revisions import SourceRevision
from trufflebench.execution import host
from trufflebench.execution.arms import (
    Built,
    base_for,
    build_arms,
    check_binaries_start,
    pin_builds,
    plan_inference,
)
from trufflebench.execution.chosen_tasks import ChosenTasks, choose_tasks
from trufflebench.execution.config import Config
from trufflebench.execution.disk_space import cache_need, check_disks, image_need
from trufflebench.execution.frozen import FrozenCorpus, Watch
from trufflebench.execution.host_health import check_cgroups
from trufflebench.execution.sandbox_check import SandboxCheck, folders_of
from trufflebench.execution.selection import Request, Selection
from trufflebench.execution.workset import Workset, load_workset
from trufflebench.record.directory import check_usable
from trufflebench.record.gpu import Card
from trufflebench.record.run import ArmRecord, HostRecord
from trufflebench.sandbox.interface import Backend
from trufflebench.sources.fingerprints import Fingerprint
from trufflebench.sources.vocabulary import VocabularyUnavailableError, vocabulary_directory
from trufflebench.subjects.setup import Lanes, Setup
from trufflebench.subjects.trufflepig import inference
from trufflebench.subjects.trufflepig.inference_file import InferenceSettings
from trufflebench.support import progress
from trufflebench.support.errors import Problems
from trufflebench.support.tokens import Tokenizer
from trufflebench.telemetry.presence import present
from trufflebench.workloads.latency.clients import clients_warning, with_clients
from trufflebench.workloads.trials.agents.interface import Agent
from trufflebench.workloads.trials.agents.setup import ready_agent


@dataclass(frozen=True)
class Arm:
    name: str
    setup: Setup
    cards: list[Card]
    record: ArmRecord
    corpora: dict[str, FrozenCorpus]
    other_watches: list[Watch]  # of its models, and of its index once it has one

    @property
    def fingerprints(self) -> dict[str, Fingerprint]:
        return {name: corpus.fingerprint for name, corpus in self.corpora.items()}

    @property
    def watches(self) -> list[Watch]:
        return [*(corpus.watch for corpus in self.corpora.values()), *self.other_watches]


@dataclass(frozen=True)
class Plan:
    request: Request
    config: Config
    workset: Workset
    arms: list[Arm]
    backend: Backend
    host: HostRecord
    vocabulary: Path | None
    agent: Agent | None = None

    @cached_property
    def tokenizer(self) -> Tokenizer | None:
        return Tokenizer(self.vocabulary) if self.vocabulary else None


def validate(request: Request) -> tuple[Selection, Workset]:
    """Check every input, and nothing of the host. Here a changed labelled file is a problem."""
    selection = Selection(request, Problems())
    plan_inference(selection)
    pin_builds(selection)
    inference.check_model_folders(selection)
    chosen = choose_tasks(selection)
    workset = load_workset(selection, chosen) if chosen else None
    if workset:
        selection.problems.found += workset.stale_problems()
    selection.problems.raise_if_any()
    assert workset
    _warn_of_clients(selection, workset)
    return selection, workset


def build(request: Request) -> dict[str, Built]:
    """Each arm's binary and image. That needs no corpus, model or GPU."""
    selection = Selection(request, Problems())
    settings, pinned = plan_inference(selection), pin_builds(selection)
    client = host.check_engine(selection)
    selection.problems.raise_if_any()
    with present(request.config.name):  # or a `clean` of another cache could take its images
        return build_arms(selection, pinned, settings, client)


def plan_run(request: Request) -> Plan:
    problems = Problems()
    selection = Selection(request, problems)
    settings = plan_inference(selection)
    config_problems = len(problems.found)
    client = host.check_engine(selection) if request.sandbox == "docker" else None
    gpus = host.check_gpus(selection, settings)
    if request.sandbox == "local":
        host.check_bare_host(selection, settings)
    agent = ready_agent(selection, client)
    with problems.collecting():
        check_usable(request.out, resume=request.resume)
    if len(problems.found) > config_problems:  # an unfit host is refused before any download
        raise problems.as_error()

    pinned, chosen = pin_builds(selection), choose_tasks(selection)
    problems.raise_if_any()
    assert chosen
    check = _checked_sandbox(selection, pinned, settings, client)  # before any corpus is copied
    with _each_said_once():
        workset = _checked_workset(selection, chosen, fetch=False)
        # On the bare host, all that we can read the subject can too.
        if client and (folders := folders_of(workset)):
            for field, problem in check.start(folders).unreadable.items():
                problems.add(selection.path, field, problem)
        inference.check_model_folders(selection)
        problems.raise_if_any()
        # Nothing large was fetched or built above this line.
        vocabulary = _find_vocabulary(selection)
        if workset.pending:
            workset = _checked_workset(selection, chosen, fetch=True)
    for name, arm in selection.arms.items():
        if name in settings:
            complete = inference.with_models(settings[name], selection, arm)
            settings[name] = inference.with_image_runtime(complete) if client else complete

    cards = {card.uuid: card for card in gpus.cards} if gpus else {}
    arms = [
        _arm(name, selection, workset, built, settings.get(name), cards, vocabulary)
        for name, built in build_arms(selection, pinned, settings, client).items()
    ]
    described = host.describe_host(client, gpus)
    config = with_clients(selection.config, workset)
    return Plan(request, config, workset, arms, check.backend, described, vocabulary, agent)


def _checked_sandbox(
    selection: Selection,
    pinned: dict[str, Binary | SourceRevision],
    settings: dict[str, InferenceSettings],
    client: docker.DockerClient | None,
) -> SandboxCheck:
    """Tries what a pass will need, with no image but the plain runtime."""
    problems, container = selection.problems, selection.config.container
    if client:
        check_binaries_start(selection, pinned, client)
    else:
        build_arms(selection, pinned, settings, None)  # only refuses what would need compiling
    problems.raise_if_any()
    check = SandboxCheck(client, base_for(selection, pinned), container)
    needs, findings = [cache_need(selection)], []
    if client and check.image_id:
        seen = check.start([])
        findings.append(check_cgroups(seen.record, seen.sees_processes))
        needs.append(image_need(selection, settings, client, check.image_id, seen.root_disk))
    with problems.collecting():
        host.check_cuda(selection, settings, check)
    for finding in (*findings, *check_disks(needs)):
        if finding.status == "failure":
            problems.found.append(finding.message)
        elif finding.status == "warning":
            progress.log.warning("%s", finding.message)
    problems.raise_if_any()
    return check


@contextmanager
def _each_said_once() -> Iterator[None]:
    """The corpora that are on disk are read before the rest is fetched, and again after."""
    said: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        count = len(said)
        said.add(record.getMessage())
        return len(said) > count

    progress.log.addFilter(is_new)
    try:
        yield
    finally:
        progress.log.removeFilter(is_new)


def _checked_workset(selection: Selection, chosen: ChosenTasks, *, fetch: bool) -> Workset:
    workset = load_workset(selection, chosen, fetch=fetch)
    if not (workset.valid_tasks or workset.pending):
        selection.problems.found += workset.stale_problems()
    selection.problems.raise_if_any()
    for problem in workset.stale_problems():
        progress.log.warning("void: %s", problem)
    _warn_of_clients(selection, workset)
    return workset


def _warn_of_clients(selection: Selection, workset: Workset) -> None:
    if warning := clients_warning(selection, workset):
        progress.log.warning("%s", warning)


def _find_vocabulary(selection: Selection) -> Path | None:
    try:
        return vocabulary_directory()
    except VocabularyUnavailableError as error:
        has_baseline = any(build.baseline for build in selection.builds.values())
        if has_baseline or {"latency", "trials"} & set(selection.config.workloads):
            raise  # without it, no budget can be kept to or checked
        progress.log.warning("token counts will be null, as %s", error)
        return None


def _arm(
    name: str,
    selection: Selection,
    workset: Workset,
    built: Built,
    settings: InferenceSettings | None,
    cards: dict[str, Card],
    vocabulary: Path | None,
) -> Arm:
    arm = selection.arms[name]
    setup = Setup(
        binary=built.binary,
        roots=workset.roots,
        scope=selection.config.scope,
        timeouts=selection.config.timeouts,
        warmup_seconds=arm.warmup_seconds,
        lanes=Lanes(arm.semantic, arm.rerank),
        inference=settings,
        vocabulary=vocabulary if built.record.baseline else None,
    )
    folders = filter(None, (settings.model_dir, settings.rerank_model_dir) if settings else ())
    watches = [Watch.of_cache_entry(Path(folder), "a model") for folder in folders]
    record = ArmRecord(
        build=built.record,
        runtime=built.runtime,
        semantic=arm.semantic,
        rerank=arm.rerank,
        provider=settings.provider if settings else None,
        gpu_uuid=settings.gpu_uuid if settings else None,
        rerank_gpu_uuid=settings.rerank_gpu_uuid if settings else None,
        models=inference.model_hashes(settings),
        settings=inference.other_settings(settings, on_host=not built.runtime) if settings else {},
    )
    own_cards = [cards[uuid] for uuid in settings.gpus] if settings else []
    return Arm(name, setup, own_cards, record, workset.mounted, watches)
