"""The passes that a run would make, and the indexes that it would find. Nothing is built."""

from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import docker

from trufflebench.builds.engine import connect
from trufflebench.builds.revisions import SourceRevision
from trufflebench.execution import host
from trufflebench.execution.arm_indexes import cache_for
from trufflebench.execution.arms import Builds
from trufflebench.execution.preflight import cards_of, ready_arm
from trufflebench.execution.selection import Selection
from trufflebench.execution.workset import Member, Workset
from trufflebench.record.gpu import GpuHost
from trufflebench.record.run import ArmRecord
from trufflebench.sources.models import obtain_model
from trufflebench.support.errors import InputError
from trufflebench.support.previews import NotMadeError, previewing


class ArmPreview(NamedTuple):
    name: str
    kept: int = 0  # this and the next two count indexes
    shared: dict[str, int] = {}  # by the earlier arm that makes them
    new: int = 0
    unknown: str | None = None  # why they cannot be counted


def passes_of_an_arm(selection: Selection, workset: Workset) -> dict[str, int | None]:
    """By workload, besides indexing. None for one that plans the passes of all arms together."""
    return {
        it.name: None
        if it.is_joint
        else (len(workset.tasks_by_snapshot) if workset.is_split(it) else 1)
        * (selection.config.rounds if it.has_rounds else 1)
        for it in selection.workloads
    }


def preview_arms(selection: Selection, builds: Builds, workset: Workset) -> Iterator[ArmPreview]:
    try:
        client, gpus = _host_of(selection)
    except InputError:
        why = "this host cannot run them all, as `trufflebench doctor` explains"
        yield from (ArmPreview(name, unknown=why) for name in selection.arms)
        return
    members = _members(selection, workset)
    makers: dict[str, str] = {}
    folder_of = cache(lambda model: obtain_model(selection.models[model]))
    for name in selection.arms:
        if (record := _record_if_built(name, selection, builds, client, gpus, folder_of)) is None:
            yield ArmPreview(name, unknown="it is not built, or lacks a model")
            continue
        caches = [cache_for(record, {it.name: workset.frozen_of(it)}) for it in members]
        lacking = [makers.setdefault(it.key, name) for it in caches if not it.exists()]
        shared = {it: lacking.count(it) for it in dict.fromkeys(lacking) if it != name}
        yield ArmPreview(name, len(caches) - len(lacking), shared, lacking.count(name))


def _host_of(selection: Selection) -> tuple[docker.DockerClient | None, GpuHost | None]:
    client = connect() if selection.request.sandbox == "docker" else None
    gpus = host.check_gpus(selection)
    if not client:
        host.check_bare_host(selection)
    selection.problems.raise_if_any()
    return client, gpus


def _record_if_built(
    name: str,
    selection: Selection,
    builds: Builds,
    client: docker.DockerClient | None,
    gpus: GpuHost | None,
    folder_of: Callable[[str], Path],
) -> ArmRecord | None:
    requirements = selection.requirements[name]
    if not client and isinstance(builds.pinned[selection.arms[name].build], SourceRevision):
        return None
    try:
        with previewing():
            requirements.use_models({it: folder_of(it) for it in requirements.pinned_models})
            if client:
                requirements.use_image()
            built = builds.build_arm(name, client)
    except (NotMadeError, InputError):  # what cannot be built is for `build` to explain
        return None
    return ready_arm(name, selection, built, cards_of(gpus), None).record


def _members(selection: Selection, workset: Workset) -> list[Member]:
    """Each has an index of its own."""
    members = [*workset.workspace]
    for workload in selection.workloads:
        if workload.mounts == "task" or workset.is_split(workload):
            is_copy = workload.needs_snapshots
            members += (
                workset.member(it, needs_snapshot=is_copy) for it in workset.tasks_by_snapshot
            )
    return list(dict.fromkeys(members))
