"""All that comes before the first pass. Quick checks come first, and slow building last."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from trufflebench import progress
from trufflebench.agents.interface import Agent
from trufflebench.errors import Problems
from trufflebench.experiment import host, inference
from trufflebench.experiment.agent_setup import ready_agent
from trufflebench.experiment.arms import Built, build_arms, pin_builds, plan_inference
from trufflebench.experiment.run_directory import check_usable, default_parent
from trufflebench.experiment.selection import Request, Selection
from trufflebench.experiment.workset import Workset, check_outside_corpora, load_workset
from trufflebench.formats.config import Config
from trufflebench.formats.gpu import Card
from trufflebench.formats.inference import InferenceSettings
from trufflebench.formats.run import ArmRecord, HostRecord
from trufflebench.sandbox.container import DockerBackend
from trufflebench.sandbox.interface import Backend
from trufflebench.sandbox.local import LocalBackend
from trufflebench.sources.models import obtain_model
from trufflebench.sources.vocabulary import VocabularyUnavailableError, vocabulary_directory
from trufflebench.subject.setup import Lanes, Setup
from trufflebench.telemetry.presence import present
from trufflebench.tokens import Tokenizer


@dataclass(frozen=True)
class Arm:
    name: str
    setup: Setup
    cards: list[Card]
    record: ArmRecord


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
    for name in inference.all_models_needed(selection):
        with selection.problems.blaming(selection.path, f"models.{name}"):
            if folder := inference.model_folder(selection, name):
                obtain_model(inference.PINNED_MODELS[name], folder)
    workset = load_workset(selection)
    if workset:
        check_outside_corpora(selection, workset, None)
        selection.problems.found += workset.stale_problems()
    selection.problems.raise_if_any()
    assert workset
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
    if request.sandbox == "local":
        host.check_bare_host(selection, settings)
    gpus = host.check_gpus(selection, settings)
    agent = ready_agent(selection, client)
    with problems.collecting():
        check_usable(request.out, resume=request.resume)
    if len(problems.found) > config_problems:  # an unfit host is refused before any download
        raise problems.as_error()

    pinned = pin_builds(selection)
    workset = _checked_workset(selection)
    vocabulary = _find_vocabulary(selection)
    for name, arm in selection.arms.items():
        if name in settings:
            complete = inference.with_models(settings[name], selection, arm)
            settings[name] = inference.with_image_runtime(complete) if client else complete

    cards = {card.uuid: card for card in gpus.cards} if gpus else {}
    arms = [
        _arm(name, selection, workset, built, settings.get(name), cards, vocabulary)
        for name, built in build_arms(selection, pinned, settings, client).items()
    ]
    backend = DockerBackend(client) if client else LocalBackend()
    described = host.describe_host(client, gpus)
    return Plan(request, selection.config, workset, arms, backend, described, vocabulary, agent)


def _checked_workset(selection: Selection) -> Workset:
    workset = load_workset(selection)
    if workset:
        check_outside_corpora(selection, workset, selection.request.out or default_parent())
        if not workset.valid_tasks:
            selection.problems.found += workset.stale_problems()
    selection.problems.raise_if_any()
    assert workset
    for problem in workset.stale_problems():
        progress.log.warning("void: %s", problem)
    return workset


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
    record = ArmRecord(
        build=built.record,
        runtime=built.runtime,
        semantic=arm.semantic,
        rerank=arm.rerank,
        provider=settings.provider if settings else None,
        gpu_uuid=settings.gpu_uuid if settings else None,
        rerank_gpu_uuid=settings.rerank_gpu_uuid if settings else None,
        models=inference.model_hashes(settings),
    )
    return Arm(name, setup, [cards[uuid] for uuid in settings.gpus] if settings else [], record)
