"""Whether this host can run the selected arms, and its description for the record."""

import os
import platform
import shutil
from contextlib import suppress
from functools import partial
from pathlib import Path

import docker
import psutil

from trufflebench.builds.engine import connect
from trufflebench.execution.sandbox_check import SandboxCheck
from trufflebench.execution.selection import Selection
from trufflebench.record.events import Record
from trufflebench.record.gpu import GpuHost
from trufflebench.record.run import HostRecord
from trufflebench.sandbox.container import DockerBackend
from trufflebench.support.errors import InputError
from trufflebench.telemetry.cards import driver_problem, gpu_host, select_card
from trufflebench.telemetry.cores import cores_of


def check_engine(selection: Selection) -> docker.DockerClient | None:
    with selection.problems.collecting():
        client = connect()
        cpus = selection.config.container.cpus
        if cpus and cpus > (present := client.info()["NCPU"]):
            message = f"is {cpus:g}, but the engine has {present}. Lower it."
            selection.add_problem("container.cpus", message)
        return client
    return None


def check_bare_host(selection: Selection) -> None:
    """Checks that the host has the programs and libraries that an image would bring."""
    for name, build in selection.builds.items():
        if build.baseline == "grep" and not shutil.which("rg"):
            message = "needs `rg` on PATH in the local sandbox. Install ripgrep."
            selection.add_problem(f"builds.{name}", message)
    for name, requirements in selection.requirements.items():
        with selection.blaming(f"arms.{name}"):
            requirements.use_bare_host()


def check_gpus(selection: Selection) -> GpuHost | None:
    """Chooses the cards of each CUDA arm, or refuses it: it never falls back to the CPU."""
    if not selection.cuda_arms:
        return None
    host = None
    refused: dict[str, list[str]] = {}  # the arms, by the cause
    for name, requirements in selection.cuda_arms.items():
        # The user's own ONNX Runtime may be built for other cards, and for an older CUDA.
        is_in_image = selection.request.sandbox == "docker"
        pinned = bool(requirements.runtime) and (is_in_image or not requirements.has_own_runtime)
        try:
            host = host or gpu_host()
            if pinned and (problem := driver_problem(host)):
                raise InputError(problem)
            requirements.choose_cards(partial(_uuid_of, host, pinned))
        except InputError as error:
            refused.setdefault(str(error), []).append(name)
    for cause, arms in refused.items():
        selection.add_problem("", _refusal(selection, arms, cause))
    return host


def check_cuda(selection: Selection, check: SandboxCheck) -> list[str]:
    """Tries CUDA in a sandbox on the arms' cards, and returns their UUIDs."""
    arms = selection.cuda_arms
    uuids = list(dict.fromkeys(uuid for it in arms.values() for uuid in it.gpus))
    try:
        if uuids:
            check.check_gpus(uuids)
    except InputError as error:
        raise InputError(
            f"{selection.path}: {_refusal(selection, list(arms), str(error))}"
        ) from error
    return uuids


def check_workloads(selection: Selection, client: docker.DockerClient | None) -> dict[str, Record]:
    """Checks what the workloads need of the host. Gives what they add to `run.json`."""
    found: dict[str, Record] = {}
    config = selection.config
    for workload in selection.workloads:
        if workload.needs_docker and selection.request.sandbox != "docker":
            message = f"{workload.name} need the Docker sandbox, since {workload.needs_docker}."
            selection.add_problem("workloads", f"{message} Leave out --sandbox local.")
        elif client and workload.required_tables:
            with selection.blaming(", ".join(workload.required_tables)):
                found |= workload.check_host(config, DockerBackend(client), config.container)
    return found


def describe_host(client: docker.DockerClient | None, gpus: GpuHost | None) -> HostRecord:
    engine = client.info() if client else {}
    cores = cores_of(os.getpid())
    return HostRecord(
        name=engine.get("Name") or platform.node(),  # the controller may be in a container
        kernel=f"{platform.system()} {platform.release()} {platform.machine()}",
        cpu=_cpu_model(),
        cpu_count=os.cpu_count(),
        usable_cores=cores.usable if cores else None,
        memory_bytes=psutil.virtual_memory().total,
        python=platform.python_version(),
        docker=engine.get("ServerVersion"),
        gpus=gpus,
    )


def _uuid_of(host: GpuHost, pinned_runtime: bool, wanted: str | None) -> str:
    return select_card(host, wanted, pinned_runtime=pinned_runtime).uuid


def _refusal(selection: Selection, arms: list[str], cause: str) -> str:
    fields = ", ".join(f"arms.{name}" for name in arms)
    return f"{fields}: {cause} {_arms_without_gpu(selection)}"


def _arms_without_gpu(selection: Selection) -> str:
    options = []
    for name, arm in selection.config.arms.items():
        with suppress(InputError):
            if selection.adapter_of(arm).requirements(arm, None, selection.path).provider != "cuda":
                options.append(f"--arm {name}")
    return f"These can run here: {' '.join(options)}" if options else "Every arm here needs CUDA."


def _cpu_model() -> str:
    lines = Path("/proc/cpuinfo").read_text(errors="replace").splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(models, platform.machine())
