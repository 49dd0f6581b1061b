"""What the selected workloads make of the host and the config, before the first pass."""

import docker

from trufflebench.execution.config import Config
from trufflebench.execution.selection import Selection
from trufflebench.execution.workset import Workset
from trufflebench.record.events import Record
from trufflebench.sandbox.container import DockerBackend
from trufflebench.workloads.workload import Capacity


def check_workloads(selection: Selection, client: docker.DockerClient | None) -> dict[str, Record]:
    """Gives what they add to `run.json`."""
    found: dict[str, Record] = {}
    config = selection.config
    for workload in selection.workloads:
        if workload.needs_docker and selection.request.sandbox != "docker":
            message = f"{workload.name} need the Docker sandbox, since {workload.needs_docker}."
            selection.problems.add(
                selection.path, "workloads", f"{message} Leave out --sandbox local."
            )
        elif client and workload.required_tables:
            with selection.problems.blaming(selection.path, ", ".join(workload.required_tables)):
                found |= workload.check_host(config, DockerBackend(client), config.container)
    return found


def fitted_config(selection: Selection, workset: Workset) -> tuple[Config, list[str]]:
    """The config as it is run, with the warnings about it."""
    config, capacity, warnings = selection.config, _capacity(selection, workset), []
    for workload in selection.workloads:
        config, warning = workload.fitted(config, capacity)
        warnings += [warning] if warning else []
    return config, warnings


def _capacity(selection: Selection, workset: Workset) -> Capacity:
    """Arms that are not selected count too, so that separate runs of a config have one load."""
    config, adapter = selection.config, selection.adapter
    limits = {
        name: it for name, arm in config.arms.items() if (it := adapter.searches_at_once(arm))
    }
    # In any other scope, or from one home, each search takes a place in the same corpus.
    is_spread = config.scope == "member" and not workset.home
    searched = (
        {*(task.corpus for task in workset.valid_tasks), *workset.pending} if is_spread else ()
    )
    built_in = {name for name, build in selection.builds.items() if build.baseline}
    return Capacity(
        min(limits.values()) * max(1, len(searched)) if limits else None,
        [
            name
            for name, arm in selection.arms.items()
            if name in limits and arm.build not in built_in
        ],
        adapter.name,
    )
