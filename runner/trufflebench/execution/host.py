"""Whether this host can run the selected arms, and its description for the record."""

import os
import platform
import shutil
from contextlib import suppress
from pathlib import Path

import docker
import psutil

from trufflebench.builds.engine import connect
from trufflebench.execution.sandbox_check import SandboxCheck
from trufflebench.execution.selection import Selection
from trufflebench.record.gpu import GpuHost
from trufflebench.record.run import HostRecord
from trufflebench.subjects.trufflepig.inference import (
    stated_settings,
    with_cards,
    with_host_runtime,
)
from trufflebench.subjects.trufflepig.inference_file import InferenceSettings
from trufflebench.support.errors import InputError
from trufflebench.telemetry.cards import driver_problem, gpu_host


def check_engine(selection: Selection) -> docker.DockerClient | None:
    with selection.problems.collecting():
        client = connect()
        cpus = selection.config.container.cpus
        if cpus and cpus > (present := client.info()["NCPU"]):
            message = f"is {cpus:g}, but the engine has {present}. Lower it."
            selection.problems.add(selection.path, "container.cpus", message)
        return client
    return None


def check_bare_host(selection: Selection, inference: dict[str, InferenceSettings]) -> None:
    """What the images would bring. The settings in `inference` gain the host's libraries."""
    for name, build in selection.builds.items():
        if build.baseline == "grep" and not shutil.which("rg"):
            message = "needs `rg` on PATH in the local sandbox. Install ripgrep."
            selection.problems.add(selection.path, f"builds.{name}", message)
    for name, settings in inference.items():
        with selection.problems.blaming(selection.path, f"arms.{name}"):
            inference[name] = with_host_runtime(settings)


def check_gpus(selection: Selection, inference: dict[str, InferenceSettings]) -> GpuHost | None:
    """A CUDA arm never falls back to the CPU. The settings in `inference` gain their cards."""
    cuda_arms = [name for name, settings in inference.items() if settings.provider == "cuda"]
    if not cuda_arms:
        return None
    host = None
    refused: dict[str, list[str]] = {}  # the arms, by the cause
    for name in cuda_arms:
        settings = inference[name]
        # The user's own ONNX Runtime may be built for other cards, and for an older CUDA.
        pinned = selection.request.sandbox == "docker" or not settings.runtime_library
        try:
            host = host or gpu_host()
            if pinned and (problem := driver_problem(host)):
                raise InputError(problem)
            arm = selection.arms[name]
            inference[name] = with_cards(settings, arm, host, pinned_runtime=pinned)
        except InputError as error:
            refused.setdefault(str(error), []).append(name)
    for cause, arms in refused.items():
        selection.problems.add(selection.path, "", _refusal(selection, arms, cause))
    return host


def check_cuda(
    selection: Selection, inference: dict[str, InferenceSettings], check: SandboxCheck
) -> list[str]:
    """Whether CUDA works in a sandbox, on the cards that it returns."""
    arms = [name for name, settings in inference.items() if settings.gpus]
    uuids = list(dict.fromkeys(uuid for name in arms for uuid in inference[name].gpus))
    try:
        if uuids:
            check.check_gpus(uuids)
    except InputError as error:
        raise InputError(f"{selection.path}: {_refusal(selection, arms, str(error))}") from error
    return uuids


def describe_host(client: docker.DockerClient | None, gpus: GpuHost | None) -> HostRecord:
    engine = client.info() if client else {}
    return HostRecord(
        name=engine.get("Name") or platform.node(),  # the controller may be in a container
        kernel=f"{platform.system()} {platform.release()} {platform.machine()}",
        cpu=_cpu_model(),
        cpu_count=os.cpu_count(),
        memory_bytes=psutil.virtual_memory().total,
        python=platform.python_version(),
        docker=engine.get("ServerVersion"),
        gpus=gpus,
    )


def _refusal(selection: Selection, arms: list[str], cause: str) -> str:
    fields = ", ".join(f"arms.{name}" for name in arms)
    return f"{fields}: {cause} {_arms_without_gpu(selection)}"


def _arms_without_gpu(selection: Selection) -> str:
    options = []
    for name, arm in selection.config.arms.items():
        with suppress(InputError):
            settings = stated_settings(arm, selection.path)
            if settings is None or settings.provider != "cuda":
                options.append(f"--arm {name}")
    return f"These can run here: {' '.join(options)}" if options else "Every arm here needs CUDA."


def _cpu_model() -> str:
    lines = Path("/proc/cpuinfo").read_text(errors="replace").splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(models, platform.machine())
