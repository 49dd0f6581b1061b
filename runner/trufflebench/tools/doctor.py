"""Whether a run could start here, found out with nothing large built or downloaded."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import docker

from trufflebench.builds.binaries import Binary
from trufflebench.builds.debian_releases import DEFAULT_BASE
from trufflebench.builds.engine import connect, engine_errors
from trufflebench.builds.jobs import is_rootless
from trufflebench.execution import host
from trufflebench.execution.arms import Builds
from trufflebench.execution.chosen_tasks import choose_tasks
from trufflebench.execution.host_health import (
    Finding,
    cache_need,
    check_disks,
)
from trufflebench.execution.preflight import plan_arms
from trufflebench.execution.rehearsal.before_runs import rehearse_and_remember
from trufflebench.execution.rehearsal.observations import Observation
from trufflebench.execution.sandbox_check import SandboxCheck
from trufflebench.execution.selection import Request, Selection
from trufflebench.execution.workset import Workset
from trufflebench.record.events import SandboxKind
from trufflebench.record.gpu import Card, GpuHost
from trufflebench.sources.models import Model, is_cached, verify_folder
from trufflebench.sources.vocabulary import local_vocabulary
from trufflebench.subjects.registry import DEFAULT_ADAPTER
from trufflebench.support.errors import InputError, Problems
from trufflebench.support.sizes import gibibytes
from trufflebench.telemetry.cards import NoGpuError, driver_problem, gpu_host, select_card
from trufflebench.telemetry.presence import present

_ROOTLESS_NETWORK = Finding(
    "network",
    "note",
    "the engine is rootless, so a container's loopback may not be this host's, even on the host "
    "network. Builds, a command agent and all of a run under Compose then cannot reach a mirror, "
    "proxy or model at localhost. Give those another address of this host.",
)


def diagnose(request: Request | None, sandbox: SandboxKind) -> list[Finding]:
    """Without a request, or with a config that cannot be read, the host alone is examined."""
    return _Examination(request, sandbox).findings()


def rehearse_arms(request: Request, found: Sequence[Finding]) -> Iterator[Observation]:
    """A fault in the config's own corpora or agent does not stand in its way."""
    if any(it.status == "failure" and it.check not in ("corpora", "agent") for it in found):
        return
    with present(request.config.name):
        config, arms, backend = plan_arms(request)
        for arm in arms:
            yield from rehearse_and_remember(arm, config, backend)


class _Examination:
    """Each check yields what it found. The problems that it raises or notes are its failures."""

    def __init__(self, request: Request | None, sandbox: SandboxKind) -> None:
        self._request, self._sandbox = request and replace(request, sandbox=sandbox), sandbox
        self._problems = Problems()
        self._selection: Selection | None = None
        self._client: docker.DockerClient | None = None
        self._workset: Workset | None = None
        self._base = DEFAULT_BASE
        self._working: SandboxCheck | None = None  # once a sandbox has started
        self._cards_are_fit = False  # those of the selected arms
        self._default_card: Card | None = None

    def findings(self) -> list[Finding]:
        checks: dict[str, Callable[[], Iterator[Finding]]] = {
            "config": self._check_config,
            "engine": self._check_engine,
            "driver": self._check_driver,
            "tokenizer": self._check_tokenizer,
            "models": self._check_models,
            "corpora": self._check_corpora,
            "builds": self._check_builds,
            "sandbox": self._check_sandbox,
            "GPU runtime": self._check_gpu_runtime,
            "agent": self._check_agent,
            "disk": self._check_disk,  # last, when it is known what a run would add
        }
        findings: list[Finding] = []
        for name, check in checks.items():
            try:
                with self._problems.collecting():
                    findings.extend(check())
            except OSError as error:
                self._problems.found.append(f"{error}. Check the path and its permissions.")
            findings += [Finding(name, "failure", it) for it in self._problems.as_error().problems]
            self._problems.found.clear()
        return findings

    def _check_config(self) -> Iterator[Finding]:
        if self._request:
            self._selection = Selection(self._request, self._problems)
            self._problems.raise_if_any()
            yield Finding("config", "ok", f"arms: {', '.join(self._selection.arms)}")

    def _check_engine(self) -> Iterator[Finding]:
        if self._sandbox == "local":
            yield Finding("engine", "note", "the local sandbox uses none, and isolates nothing")
            if self._selection:
                host.check_bare_host(self._selection)
            return
        client = host.check_engine(self._selection) if self._selection else connect()
        if client:
            with engine_errors("describe itself"):
                version, rootless = client.info()["ServerVersion"], is_rootless(client)
            self._client = client
            yield Finding("engine", "ok", f"Docker {version}")
            if rootless:
                yield _ROOTLESS_NETWORK

    def _check_driver(self) -> Iterator[Finding]:
        if self._selection and (gpus := host.check_gpus(self._selection)):
            self._problems.raise_if_any()
            self._cards_are_fit = True
            used = {uuid for it in self._selection.cuda_arms.values() for uuid in it.gpus}
            yield _driver_finding(gpus, [card for card in gpus.cards if card.uuid in used])
        elif not (self._selection and self._selection.cuda_arms):
            yield self._check_unneeded_driver()

    def _check_unneeded_driver(self) -> Finding:
        try:
            gpus = gpu_host()
        except NoGpuError as error:
            return Finding("driver", "note", f"only CUDA arms need one. {error}")
        try:
            if problem := driver_problem(gpus):
                raise InputError(problem)
            self._default_card = select_card(gpus, None)
        except InputError as error:
            return Finding("driver", "warning", str(error))
        return _driver_finding(gpus, [self._default_card])

    def _check_tokenizer(self) -> Iterator[Finding]:
        path = local_vocabulary()
        seen = f"o200k_base is at {path}" if path else "a run would download o200k_base"
        yield Finding("tokenizer", "ok", seen)

    def _check_models(self) -> Iterator[Finding]:
        selection = self._selection
        if selection is None:
            cached = [name for name, model in DEFAULT_ADAPTER.models.items() if is_cached(model)]
            seen = f"only semantic arms need any. In the cache: {', '.join(cached) or 'none'}"
            yield Finding("models", "note", seen)
            return
        if not selection.models:
            yield Finding("models", "ok", "no arm needs a pinned model")
        for name, model in selection.models.items():
            with selection.blaming(f"models.{name}"):
                state = _model_state(model, selection.model_folder(name))
                yield Finding("models", "ok", f"{name}: {state}")

    def _check_corpora(self) -> Iterator[Finding]:
        if self._selection is None:
            yield Finding("corpora", "note", "name a valid config to have its corpora checked")
            return
        if (chosen := choose_tasks(self._selection)) is None:
            return
        workset = self._workset = Workset(self._selection, chosen)
        for name, corpus in workset.corpora.items():
            yield Finding("corpora", "ok", f"{name}: {corpus.root}, files to index: {corpus.files}")
        for name, work in workset.pending.items():
            yield Finding("corpora", "ok", f"{name}: a run would {work}")
        for problem in workset.stale_problems():
            yield Finding("corpora", "warning" if workset.can_run else "failure", problem)
        for warning in workset.fitted_config()[1]:
            yield Finding("corpora", "warning", warning)

    def _check_builds(self) -> Iterator[Finding]:
        if self._selection is None:
            return
        builds = Builds(self._selection)
        self._base = builds.base
        builds.check(self._client)
        self._problems.raise_if_any()
        for name, build in builds.pinned.items():
            seen = f"binary {build.sha256[:12]}" if isinstance(build, Binary) else build
            yield Finding("builds", "ok", f"{name}: {seen or 'it has no program of its own'}")

    def _check_sandbox(self) -> Iterator[Finding]:
        if self._sandbox == "docker" and self._client is None:
            return
        check = SandboxCheck(self._selection, self._client, self._base)
        record = check.start(self._workset.in_place if self._workset and self._client else {})
        self._working = check
        user, limit = record.user, record.open_files_limit
        yield Finding("sandbox", "ok", f"one started, as user {user}, with {limit} open files")
        yield from check.findings

    def _check_gpu_runtime(self) -> Iterator[Finding]:
        if self._working and self._selection and self._cards_are_fit:
            uuids = host.check_cuda(self._selection, self._working)
        elif self._working and self._default_card:
            uuids = [self._default_card.uuid]
            try:
                self._working.check_gpus(uuids)
            except InputError as error:
                yield Finding("GPU runtime", "warning", f"{error} Only CUDA arms need it.")
                return
        else:
            return
        if self._client:  # on the bare host, a library that is not found is no failure
            yield Finding("GPU runtime", "ok", f"CUDA works in a sandbox, on {', '.join(uuids)}")

    def _check_agent(self) -> Iterator[Finding]:
        checked = host.check_workloads(self._selection, self._client) if self._selection else {}
        for name, record in checked.items():
            yield Finding(name, "ok", getattr(record, "label", "it works"))

    def _check_disk(self) -> Iterator[Finding]:
        images = self._working.disk_needs if self._working else []
        yield from check_disks([cache_need(self._selection), *images])


def _model_state(model: Model, folder: Path | None) -> str:
    if folder:
        verify_folder(model, folder)
        return f"{folder} has the pinned files"
    if is_cached(model):
        return "in the cache"
    size_bytes = sum(file.size_bytes for file in model.files)
    return f"a run would download {model.repository} ({gibibytes(size_bytes)})"


def _driver_finding(gpus: GpuHost, cards: list[Card]) -> Finding:
    described = ", ".join(
        f"GPU {card.index} ({card.name}, compute capability {card.compute_capability or 'unknown'})"
        for card in cards
    )
    return Finding("driver", "ok", f"{gpus.driver_version}, with {described}")
