"""What the driver needs of a cluster, and what a run must do without there."""

import importlib.util
import os
import re
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any, Protocol

from trufflebench.execution.chosen_tasks import ChosenTasks
from trufflebench.execution.selection import Selection
from trufflebench.record.gpu import Card
from trufflebench.support.errors import InputError

ADDRESS_VARIABLE = "RAY_ADDRESS"

_OTHERWISE = "or leave out --executor ray."

# Calls a method of one `Node`, by its name, and gives the result or raises the error.
NodeCall = Callable[..., Any]


class NodeLostError(Exception):
    """A node, or our process on it, has gone. That is no arm's failure."""


class Cluster(Protocol):
    def node(self) -> AbstractContextManager[NodeCall]:
        """Waits for a free node, and holds it for the block."""

    def close(self) -> None:
        """From now on every node is lost, even to a thread that is waiting for it."""


def stand_in_card(number: int) -> Card:
    """It stands for a card that is known only once a pass has its node."""
    return Card(uuid=f"assigned-{number}", index=number, name=None, memory_total_bytes=None)


def check_selection(selection: Selection) -> dict[str, Card]:
    """Notes what cannot run on a cluster. Gives each CUDA arm stand-ins for its cards."""
    if selection.request.sandbox != "docker":
        selection.problems.found.append(
            f"--sandbox: a node runs only containers. Leave out --sandbox local, {_OTHERWISE}"
        )
    for workload in selection.workloads:
        if workload.is_joint:
            message = f"{workload.name} run only on this host. Remove that workload, {_OTHERWISE}"
            selection.add_problem("workloads", message)
    cards: dict[str, Card] = {}

    def uuid_of(wanted: str | None) -> str:
        if not re.fullmatch("[0-9]{1,2}", wanted := wanted or "0"):
            raise InputError(
                f"names the card {wanted}, but Ray assigns each node's cards. "
                f"Write 0 for the first of those and 1 for the second, {_OTHERWISE}"
            )
        card = stand_in_card(int(wanted))
        return cards.setdefault(card.uuid, card).uuid

    for name, requirements in selection.cuda_arms.items():
        with selection.blaming(f"arms.{name}"):
            requirements.choose_cards(uuid_of)
    return cards


def check_corpora(selection: Selection, chosen: ChosenTasks) -> None:
    for entry in (it for it in chosen.entries.values() if it.config.in_place):
        message = "is mounted in place, which a node cannot do. Remove in_place, "
        selection.problems.add(entry.file, entry.field, message + _OTHERWISE)


def cards_needed(stand_ins: Iterable[Card]) -> int:
    return max((it.index + 1 for it in stand_ins), default=0)


def connect(gpus: int) -> Cluster:
    """To a cluster that is running, whose nodes are then checked. None is ever started."""
    # Ray takes no address, or `local`, for a request to start a cluster.
    address = os.environ.get(ADDRESS_VARIABLE, "").strip()
    if not (parts := re.fullmatch(r"\[?([\w.:-]+)\]?:([0-9]{1,5})", address)):
        raise InputError(
            f"--executor ray: {ADDRESS_VARIABLE} is {repr(address) if address else 'not set'}. "
            "Set it to the HOST:PORT of a running cluster's head, such as 10.0.0.1:6379."
        )
    if not importlib.util.find_spec("ray"):
        raise InputError("--executor ray needs Ray. Run `pip install 'trufflebench[ray]'`.")
    # Otherwise, under `uv run`, Ray would send the working directory to every node.
    os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"
    from trufflebench.execution.cluster.ray_cluster import RayCluster

    return RayCluster(parts[1], int(parts[2]), gpus)
