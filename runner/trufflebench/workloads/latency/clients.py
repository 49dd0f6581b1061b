"""How many clients a wave has. The newest trufflepig refuses semantic searches past its limit."""

from trufflebench.execution.config import Config
from trufflebench.execution.selection import Selection
from trufflebench.execution.workset import Workset
from trufflebench.tasks.manifest import Manifest

_ADMITTED_BY_A_CORPUS = 2


def with_clients(config: Config, workset: Workset) -> Config:
    """Arms that are not selected count too, so that separate runs of a config have one load."""
    latency = config.latency
    has_lanes = any(arm.has_lanes for arm in config.arms.values())
    if "latency" not in config.workloads or "clients" in latency.model_fields_set or not has_lanes:
        return config
    clients = min(latency.clients, _admitted(config, workset))
    return config.model_copy(update={"latency": latency.model_copy(update={"clients": clients})})


def clients_warning(selection: Selection, workset: Workset) -> str | None:
    """No refusal, since older builds have no limit."""
    config = with_clients(selection.config, workset)
    clients, admitted = config.latency.clients, _admitted(config, workset)
    rankers = {name for name, build in selection.builds.items() if build.baseline}
    arms = [name for name, it in selection.arms.items() if it.has_lanes and it.build not in rankers]
    if "latency" not in config.workloads or clients <= admitted or not arms:
        return None
    return (
        f"latency.clients is {clients}, but the newest trufflepig admits only {admitted} of this "
        f"run's semantic searches at once, so the concurrent gate may fail for {', '.join(arms)}. "
        f"Remove the key, or set it to {admitted}."
    )


def _admitted(config: Config, workset: Workset) -> int:
    # In any other scope a search takes a place in every corpus. A version-1 manifest has one home.
    if config.scope != "member" or not isinstance(workset.manifest, Manifest):
        return _ADMITTED_BY_A_CORPUS
    searched = {*map(workset.home_of, workset.valid_tasks), *workset.pending}
    return _ADMITTED_BY_A_CORPUS * max(1, len(searched))
