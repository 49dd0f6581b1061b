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
)
from trufflebench.execution.chosen_tasks import ChosenTasks, choose_tasks
from trufflebench.execution.config import Config
from trufflebench.execution.disk_space import cache_need, check_disks, image_need
from trufflebench.execution.host_health import check_cgroups
from trufflebench.execution.models import check_model_folders, copy_named_models, obtain_models
from trufflebench.execution.sandbox_check import SandboxCheck, folders_of
from trufflebench.execution.selection import Request, Selection
from trufflebench.execution.workloads import check_workloads, fitted_config
from trufflebench.execution.workset import Workset, load_workset
from trufflebench.passes.spec import Watch
from trufflebench.record.events import Record
from trufflebench.record.gpu import Card
from trufflebench.record.run import ArmRecord, HostRecord
from trufflebench.runs.directory import check_usable
from trufflebench.sandbox.interface import Backend
from trufflebench.sources.vocabulary import VocabularyUnavailableError, vocabulary_directory
from trufflebench.subjects.setup import Setup
from trufflebench.support import progress
from trufflebench.support.errors import Problems
from trufflebench.support.tokens import Tokenizer
from trufflebench.telemetry.presence import present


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

    @cached_property
    def tokenizer(self) -> Tokenizer | None:
        return Tokenizer(self.vocabulary) if self.vocabulary else None


def validate(request: Request) -> tuple[Selection, Workset]:
    """Check every input, and nothing of the host. Here a changed labelled file is a problem."""
    selection = Selection(request, Problems())
    pin_builds(selection)
    check_model_folders(selection)
    chosen = choose_tasks(selection)
    workset = load_workset(selection, chosen) if chosen else None
    if workset:
        selection.problems.found += workset.stale_problems()
    selection.problems.raise_if_any()
    assert workset
    _warn_of_config(selection, workset)
    return selection, workset


def build(request: Request) -> dict[str, Built]:
    """Each arm's binary and image. That needs no corpus, model or GPU."""
    selection = Selection(request, Problems())
    pinned = pin_builds(selection)
    client = host.check_engine(selection)
    selection.problems.raise_if_any()
    with present(request.config.name):  # or a `clean` of another cache could take its images
        return build_arms(selection, pinned, client)


def plan_run(request: Request) -> Plan:
    problems = Problems()
    selection = Selection(request, problems)
    config_problems = len(problems.found)
    client = host.check_engine(selection) if request.sandbox == "docker" else None
    gpus = host.check_gpus(selection)
    if request.sandbox == "local":
        host.check_bare_host(selection)
    checked = check_workloads(selection, client)
    with problems.collecting():
        check_usable(request.out, resume=request.resume)
    if len(problems.found) > config_problems:  # an unfit host is refused before any download
        raise problems.as_error()

    pinned, chosen = pin_builds(selection), choose_tasks(selection)
    problems.raise_if_any()
    assert chosen
    check = _checked_sandbox(selection, pinned, client)  # before any corpus is copied
    with _each_said_once():
        workset = _checked_workset(selection, chosen, fetch=False)
        # On the bare host, all that we can read the subject can too.
        if client and (folders := folders_of(workset)):
            for field, problem in check.start(folders).unreadable.items():
                problems.add(selection.path, field, problem)
        named_models = copy_named_models(selection)
        problems.raise_if_any()
        # Nothing large was fetched or built above this line.
        vocabulary = _find_vocabulary(selection)
        if workset.pending:
            workset = _checked_workset(selection, chosen, fetch=True)
    obtain_models(selection, named_models)
    for requirements in selection.requirements.values() if client else ():
        requirements.use_image()

    cards = {card.uuid: card for card in gpus.cards} if gpus else {}
    arms = [
        _arm(name, selection, built, cards, vocabulary)
        for name, built in build_arms(selection, pinned, client).items()
    ]
    described = host.describe_host(client, gpus)
    config, _ = fitted_config(selection, workset)
    return Plan(request, config, workset, arms, check.backend, described, vocabulary, checked)


def _checked_sandbox(
    selection: Selection,
    pinned: dict[str, Binary | SourceRevision],
    client: docker.DockerClient | None,
) -> SandboxCheck:
    """Tries what a pass will need, with no image but the plain runtime."""
    problems, container = selection.problems, selection.config.container
    if client:
        check_binaries_start(selection, pinned, client)
    else:
        build_arms(selection, pinned, None)  # only refuses what would need compiling
    problems.raise_if_any()
    check = SandboxCheck(client, base_for(selection, pinned), container)
    needs, findings = [cache_need(selection)], []
    if client and check.image_id:
        seen = check.start([])
        findings.append(check_cgroups(seen.record, seen.sees_processes))
        needs.append(image_need(selection, client, check.image_id, seen.root_disk))
    with problems.collecting():
        host.check_cuda(selection, check)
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
    _warn_of_config(selection, workset)
    return workset


def _warn_of_config(selection: Selection, workset: Workset) -> None:
    for warning in fitted_config(selection, workset)[1]:
        progress.log.warning("%s", warning)


def _find_vocabulary(selection: Selection) -> Path | None:
    try:
        return vocabulary_directory()
    except VocabularyUnavailableError as error:
        has_baseline = any(build.baseline for build in selection.builds.values())
        if has_baseline or any(it.needs_tokenizer for it in selection.workloads):
            raise  # without it, no budget can be kept to or checked
        progress.log.warning("token counts will be null, as %s", error)
        return None


def _arm(
    name: str, selection: Selection, built: Built, cards: dict[str, Card], vocabulary: Path | None
) -> Arm:
    requirements = selection.requirements[name]
    watches = [Watch.of_cache_entry(folder, "a model") for folder in requirements.model_folders]
    recorded = requirements.recorded(on_bare_host=not built.runtime)
    setup = Setup(
        arm=ArmRecord(build=built.record, runtime=built.runtime, **recorded),
        binary=built.binary.path,
        scope=selection.config.scope,
        timeouts=selection.config.timeouts,
        warmup_seconds=selection.arms[name].warmup_seconds,
        vocabulary=vocabulary if built.record.baseline else None,
        settings=requirements.settings(),
    )
    return Arm(
        name, setup, [cards[it] for it in requirements.gpus], requirements.checks_card, watches
    )
