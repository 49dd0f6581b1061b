"""Whether a run could start here, found out without building or downloading what it would."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

import docker

from trufflebench.builds.binaries import Binary
from trufflebench.builds.engine import connect, engine_errors
from trufflebench.errors import Problems
from trufflebench.experiment import host, inference
from trufflebench.experiment.agent_setup import ready_agent
from trufflebench.experiment.arms import build_arms, pin_builds, plan_inference
from trufflebench.experiment.host_health import (
    DiskNeed,
    EngineInfo,
    Finding,
    check_cgroups,
    check_disks,
    check_gpu_runtime,
    gibibytes,
)
from trufflebench.experiment.run_directory import default_parent
from trufflebench.experiment.selection import Request, Selection
from trufflebench.experiment.workset import check_outside_corpora, load_workset
from trufflebench.formats.events import SandboxKind
from trufflebench.formats.inference import InferenceSettings
from trufflebench.locations import cache_directory
from trufflebench.sources.models import is_cached, obtain_model
from trufflebench.sources.vocabulary import local_vocabulary
from trufflebench.telemetry.cards import NoGpuError, driver_problem, gpu_host

# What each stage adds to the one below it, rounded up from the sizes in docs/images.md.
_IMAGE_MEGABYTES = {"runtime": 160, "runtime-cpu": 150, "runtime-cuda": 2610, "toolchain": 1270}


def diagnose(request: Request | None, sandbox: SandboxKind) -> list[Finding]:
    """Without a request, or with a config that cannot be read, the host alone is examined."""
    return _Examination(request, sandbox).findings()


class _Examination:
    """Each check yields what it found. The problems that it raises or notes are its failures."""

    def __init__(self, request: Request | None, sandbox: SandboxKind) -> None:
        self._request, self._sandbox = request, sandbox
        self._problems = Problems()
        self._selection: Selection | None = None
        self._inference: dict[str, InferenceSettings] = {}
        self._client: docker.DockerClient | None = None
        self._engine: EngineInfo | None = None
        self._model_bytes = 0

    def findings(self) -> list[Finding]:
        checks: dict[str, Callable[[], Iterator[Finding]]] = {
            "config": self._check_config,
            "engine": self._check_engine,
            "driver": self._check_driver,
            "tokenizer": self._check_tokenizer,
            "models": self._check_models,
            "corpora": self._check_corpora,
            "builds": self._check_builds,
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

    @property
    def _needs_gpu(self) -> bool:
        return any(settings.provider == "cuda" for settings in self._inference.values())

    def _check_config(self) -> Iterator[Finding]:
        if self._request:
            self._selection = Selection(self._request, self._problems)
            self._inference = plan_inference(self._selection)
            self._problems.raise_if_any()
            yield Finding("config", "ok", f"arms: {', '.join(self._selection.arms)}")

    def _check_engine(self) -> Iterator[Finding]:
        if self._sandbox == "local":
            yield Finding("engine", "note", "the local sandbox uses none, and isolates nothing")
            if self._selection:
                host.check_bare_host(self._selection, self._inference)
            return
        client = host.check_engine(self._selection) if self._selection else connect()
        if client:
            with engine_errors("describe itself"):
                engine = client.info()
            self._client, self._engine = client, engine
            yield Finding("engine", "ok", f"Docker {engine['ServerVersion']}")
            yield check_cgroups(engine)
            yield check_gpu_runtime(engine, needed=self._needs_gpu)

    def _check_driver(self) -> Iterator[Finding]:
        if self._selection:
            host.check_gpus(self._selection, self._inference)
            self._problems.raise_if_any()
        try:
            gpus = gpu_host()
        except NoGpuError as error:
            yield Finding("driver", "note", f"only CUDA arms need one. {error}")
            return
        if problem := driver_problem(gpus):
            yield Finding("driver", "warning", problem)
        else:
            cards = ", ".join(f"GPU {card.index} ({card.name})" for card in gpus.cards)
            yield Finding("driver", "ok", f"{gpus.driver_version} runs CUDA 13, on {cards}")

    def _check_tokenizer(self) -> Iterator[Finding]:
        path = local_vocabulary()
        seen = f"o200k_base is at {path}" if path else "a run would download o200k_base"
        yield Finding("tokenizer", "ok", seen)

    def _check_models(self) -> Iterator[Finding]:
        selection = self._selection
        if selection is None:
            cached = [name for name, model in inference.PINNED_MODELS.items() if is_cached(model)]
            seen = f"only semantic arms need any. In the cache: {', '.join(cached) or 'none'}"
            yield Finding("models", "note", seen)
            return
        names = inference.all_models_needed(selection)
        if not names:
            yield Finding("models", "ok", "no arm needs a pinned model")
        for name in names:
            with self._problems.blaming(selection.path, f"models.{name}"):
                state = self._model_state(name, inference.model_folder(selection, name))
                yield Finding("models", "ok", f"{name}: {state}")

    def _model_state(self, name: str, folder: Path | None) -> str:
        model = inference.PINNED_MODELS[name]
        if folder:
            obtain_model(model, folder)
            return f"{folder} has the pinned files"
        if is_cached(model):
            return "in the cache"
        size_bytes = sum(file.size_bytes for file in model.files)
        self._model_bytes += size_bytes
        return f"a run would download {model.repository} ({gibibytes(size_bytes)})"

    def _check_corpora(self) -> Iterator[Finding]:
        if self._selection is None:
            yield Finding("corpora", "note", "name a valid config to have its corpora checked")
            return
        workset = load_workset(self._selection, fetch=False)
        if workset is None:
            return
        check_outside_corpora(self._selection, workset, default_parent())
        for name, root in workset.roots.items():
            files = len(workset.fingerprints[name].files)
            yield Finding("corpora", "ok", f"{name}: {root}, files to index: {files}")
        for name, work in workset.pending.items():
            yield Finding("corpora", "ok", f"{name}: a run would {work}")
        # As in a run, a changed labelled file voids its own tasks, and is fatal if none is left.
        can_run = workset.valid_tasks or workset.pending
        for problem in workset.stale_problems():
            yield Finding("corpora", "warning" if can_run else "failure", problem)

    def _check_builds(self) -> Iterator[Finding]:
        if self._selection is None:
            return
        pinned = pin_builds(self._selection)
        used = {arm.build for arm in self._selection.arms.values()}
        if self._sandbox == "local" and used <= pinned.keys():
            # With no engine this builds nothing. It only refuses what would need compiling.
            build_arms(self._selection, pinned, self._inference, None)
        for name, build in pinned.items():
            seen = f"binary {build.sha256[:12]}" if isinstance(build, Binary) else build
            yield Finding("builds", "ok", f"{name}: {seen}")

    def _check_agent(self) -> Iterator[Finding]:
        if self._selection and (agent := ready_agent(self._selection, self._client)):
            yield Finding("agent", "ok", agent.record.label)

    def _check_disk(self) -> Iterator[Finding]:
        needs = [DiskNeed("the cache", cache_directory("models").parent, self._model_bytes)]
        if self._client and self._engine and os.path.isdir(store := self._engine["DockerRootDir"]):
            needs.append(DiskNeed("images", Path(store), self._image_bytes(self._client)))
        yield from check_disks(needs)

    def _image_bytes(self, client: docker.DockerClient) -> int:
        """An estimate: a stage that has any image counts as built."""
        stages = {"runtime", *(f"runtime-{it.provider}" for it in self._inference.values())}
        if self._selection and any(build.source for build in self._selection.builds.values()):
            stages.add("toolchain")
        with engine_errors("list its images"):
            missing = [stage for stage in stages if not client.api.images(f"trufflebench-{stage}")]
        return sum(_IMAGE_MEGABYTES[stage] for stage in missing) * 10**6
