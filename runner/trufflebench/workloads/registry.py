"""The workloads that a config can name."""

from functools import cache
from types import GenericAlias
from typing import Any

from pydantic import create_model

from trufflebench.record.events import CORE_EVENTS, Event
from trufflebench.record.summary import ArmSummary, Summary
from trufflebench.workloads.latency.workload import LatencyWorkload
from trufflebench.workloads.navigation.workload import NavigationWorkload
from trufflebench.workloads.retrieval.workload import RetrievalWorkload
from trufflebench.workloads.trials.workload import TrialsWorkload
from trufflebench.workloads.workload import Workload

WORKLOADS: dict[str, Workload[Any]] = {
    it.name: it
    for it in (RetrievalWorkload(), NavigationWorkload(), LatencyWorkload(), TrialsWorkload())
}


def event_kinds() -> list[type[Event]]:
    return [*CORE_EVENTS, *(it for workload in WORKLOADS.values() for it in workload.events)]


def summary_model() -> type[Summary]:
    """The model of `summary.json`. Each arm has a key for each workload, null if it was not run."""
    return _summary_model(*WORKLOADS.values())


@cache
def _summary_model(*workloads: Workload[Any]) -> type[Summary]:
    parts: dict[str, Any] = {it.name: (it.summary | None, None) for it in workloads}
    arms: Any = GenericAlias(dict, (str, create_model("Arm", __base__=ArmSummary, **parts)))
    shared: dict[str, Any] = {
        key: (model | None, None) for it in workloads for key, model in it.run_parts.items()
    }
    return create_model("Summary", __base__=Summary, arms=(arms, ...), **shared)
