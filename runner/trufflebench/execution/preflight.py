"""All that comes before the first pass. Quick checks come first, and slow building last."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import docker

from trufflebench.execution import host
from trufflebench.execution.arms import Builds, Built
from trufflebench.execution.budgets import check_budgets
from trufflebench.execution.chosen_tasks import choose_tasks
from trufflebench.execution.cluster import interface as clusters
from trufflebench.execution.config import Config
from trufflebench.execution.host_health import cache_need, check_disks
from trufflebench.execution.sandbox_check import SandboxCheck
from trufflebench.execution.selection import Request, Selection
from trufflebench.execution.workset import Workset
from trufflebench.passes.spec import Watch
from trufflebench.record.events import Record
from trufflebench.record.gpu import Card, GpuHost
from trufflebench.record.run import ArmRecord, HostRecord
from trufflebench.runs.directory import check_usable
from trufflebench.sandbox.interface import Backend
from trufflebench.sources.models import Model, obtain_model, verify_folder
from trufflebench.sources.vocabulary import (
    VocabularyUnavailableError,
    local_vocabulary,
    vocabulary_directory,
)
from trufflebench.subjects.setup import Setup
from trufflebench.support import progress
from trufflebench.support.errors import InputError, Problems
from trufflebench.support.tokens import Tokenizer
from trufflebench.telemetry.presence import present

_T = TypeVar("_T")


@dataclass(frozen=True)
class Arm:
    name: str
    setup: Setup
    cards: list[Card]
    checks_card: bool
    model_watches: list[Watch]

    @property
    def record(self) -> ArmRecord:
        return self.setup.arm


@dataclass(frozen=True)
class Plan:
    request: Request
    config: Config
    workset: Workset
    arms: list[Arm]
    backend: Backend
    host: HostRecord
    vocabulary: Path | None
    checked: dict[str, Record]  # what the workloads found of the host, by its key in run.json
    cluster: clusters.Cluster | None = None  # where its passes run, if not on this host


def validate(request: Request) -> tuple[Selection, Workset, Builds]:
    """Check every input, and nothing of the host. Here a changed labelled file is a problem."""
    selection = Selection(request, Problems())
    builds = Builds(selection)  # notes each binary or revision that cannot be found
    _with_named_models(selection, verify_folder)
    chosen = choose_tasks(selection)
    workset = Workset(selection, chosen) if chosen else None
    if workset:
        check_budgets(selection, workset.manifest)
        workset.fetch()
        selection.problems.found += workset.stale_problems()
    selection.problems.raise_if_any()
    assert workset
    _fitted_config(workset)
    return selection, workset, builds


def build(request: Request) -> dict[str, Built]:
    """Each arm's binary and image. That needs no corpus, model or GPU."""
    selection = Selection(request, Problems())
    builds = Builds(selection)
    client = host.check_engine(selection)
    selection.problems.raise_if_any()
    with present(request.config.name):  # or a `clean` of another cache could take its images
        return builds.build_arms(client)


def plan_run(request: Request) -> Plan:
    problems = Problems()
    selection = Selection(request, problems)
    config_problems, is_local = len(problems.found), request.executor == "local"
    client = host.check_engine(selection) if request.sandbox == "docker" else None
    gpus = host.check_gpus(selection) if is_local else None
    cards = cards_of(gpus) if is_local else clusters.check_selection(selection)
    if request.sandbox == "local":
        host.check_bare_host(selection)
    checked = host.check_workloads(selection, client) if is_local else {}
    with problems.collecting():
        check_usable(request.out, resume=request.resume)
    if len(problems.found) > config_problems:  # an unfit host is refused before any download
        raise problems.as_error()

    builds, chosen = Builds(selection), choose_tasks(selection)
    if chosen:
        check_budgets(selection, chosen.manifest)
    if chosen and not is_local:
        clusters.check_corpora(selection, chosen)
    problems.raise_if_any()
    assert chosen
    cluster = None if is_local else clusters.connect(clusters.cards_needed(cards.values()))
    check = _checked_sandbox(selection, builds, client)  # before any corpus is copied
    workset = Workset(selection, chosen)
    _raise_unless_it_can_run(workset, problems)
    if client and workset.in_place:  # only the user's own folders may be closed to a container
        check.start(workset.in_place)
    named_models = _with_named_models(selection, obtain_model)
    problems.raise_if_any()
    # Nothing large was fetched or built above this line.
    vocabulary = _find_vocabulary(selection)
    workset.fetch()
    _raise_unless_it_can_run(workset, problems)
    for problem in workset.stale_problems():
        progress.log.warning("void: %s", problem)
    config = _fitted_config(workset)
    arms = _ready_arms(selection, builds, client, cards, named_models, vocabulary)
    described = host.describe_host(client, gpus)
    backend = check.backend
    return Plan(request, config, workset, arms, backend, described, vocabulary, checked, cluster)


def plan_arms(request: Request) -> tuple[Config, list[Arm], Backend]:
    """The arms as a run would have them, with no task or corpus."""
    selection = Selection(request, Problems())
    client = host.check_engine(selection) if request.sandbox == "docker" else None
    gpus = host.check_gpus(selection)
    if request.sandbox == "local":
        host.check_bare_host(selection)
    selection.problems.raise_if_any()
    builds, named_models = Builds(selection), _with_named_models(selection, obtain_model)
    backend = _checked_sandbox(selection, builds, client).backend
    cards = cards_of(gpus)
    arms = _ready_arms(selection, builds, client, cards, named_models, _find_vocabulary(selection))
    return selection.config, arms, backend


def cards_of(gpus: GpuHost | None) -> dict[str, Card]:
    return {card.uuid: card for card in gpus.cards} if gpus else {}


def _ready_arms(
    selection: Selection,
    builds: Builds,
    client: docker.DockerClient | None,
    cards: dict[str, Card],
    named_models: dict[str, Path],
    vocabulary: Path | None,
) -> list[Arm]:
    obtain_models(selection, named_models)
    for requirements in selection.requirements.values() if client else ():
        requirements.use_image()

    return [
        ready_arm(name, selection, built, cards, vocabulary)
        for name, built in builds.build_arms(client).items()
    ]


def obtain_models(selection: Selection, copies: dict[str, Path]) -> None:
    """Downloads the models that are not among `copies`, and gives each arm its own."""
    folders = {}
    for name, model in selection.models.items():
        with selection.blaming(f"models.{name}"):
            folders[name] = copies.get(name) or obtain_model(model)
    selection.problems.raise_if_any()
    for requirements in selection.requirements.values():
        with selection.blaming(""):
            requirements.use_models(folders)
    selection.problems.raise_if_any()


def _with_named_models(selection: Selection, use: Callable[[Model, Path], _T]) -> dict[str, _T]:
    """Calls `use` for each model whose folder the config names, and so needs no download."""
    results = {}
    for name, model in selection.models.items():
        with selection.blaming(f"models.{name}"):
            if folder := selection.model_folder(name):
                results[name] = use(model, folder)
    return results


def _checked_sandbox(
    selection: Selection, builds: Builds, client: docker.DockerClient | None
) -> SandboxCheck:
    """Tries what a pass will need, with no image but the plain runtime."""
    problems = selection.problems
    builds.check(client)
    problems.raise_if_any()
    check = SandboxCheck(selection, client, builds.base)
    if client:
        with ThreadPoolExecutor(1) as pool:  # the engine and the tokenizer take about as long
            tried = pool.submit(check.start, {})
            _load_tokenizer()
        tried.result()
    with problems.collecting():
        if selection.request.executor == "local":  # otherwise each node tries its own cards
            host.check_cuda(selection, check)
    for finding in (*check.findings, *check_disks([cache_need(selection), *check.disk_needs])):
        if finding.status == "failure":
            problems.found.append(finding.message)
        elif finding.status == "warning":
            progress.log.warning("%s", finding.message)
    problems.raise_if_any()
    return check


def _load_tokenizer() -> None:
    """Only if that needs no download. tiktoken keeps what it has loaded, for the grading."""
    with suppress(InputError):
        if local_vocabulary():
            Tokenizer(vocabulary_directory())


def _raise_unless_it_can_run(workset: Workset, problems: Problems) -> None:
    if not workset.can_run:
        problems.found += workset.stale_problems()
    problems.raise_if_any()


def _fitted_config(workset: Workset) -> Config:
    config, warnings = workset.fitted_config()
    for warning in warnings:
        progress.log.warning("%s", warning)
    return config


def _find_vocabulary(selection: Selection) -> Path | None:
    try:
        return vocabulary_directory()
    except VocabularyUnavailableError as error:
        has_baseline = any(build.baseline for build in selection.builds.values())
        if has_baseline or any(it.needs_tokenizer for it in selection.workloads):
            raise  # without it, no budget can be kept to or checked
        progress.log.warning("token counts will be null, as %s", error)
        return None


def ready_arm(
    name: str, selection: Selection, built: Built, cards: dict[str, Card], vocabulary: Path | None
) -> Arm:
    requirements = selection.requirements[name]
    watches = [Watch.of_cache_entry(folder, "a model") for folder in requirements.model_folders]
    recorded = requirements.recorded(on_bare_host=not built.runtime)
    recorded["instructions"] = selection.instructions.get(name)
    setup = Setup(
        arm=ArmRecord(
            build=built.record,
            runtime=built.runtime,
            search=selection.arms[name].search,
            **recorded,
        ),
        binary=built.binary and built.binary.path,
        programs=built.programs,
        scope=selection.config.scope,
        timeouts=selection.config.timeouts,
        warmup_seconds=selection.arms[name].warmup_seconds,
        vocabulary=vocabulary,
        settings=requirements.settings(),
    )
    return Arm(
        name, setup, [cards[it] for it in requirements.gpus], requirements.checks_card, watches
    )
