"""A Ray cluster. Ray chooses each node and its cards, and notices when one is lost."""

import logging
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from trufflebench.execution.cluster.interface import ADDRESS_VARIABLE, NodeCall, NodeLostError
from trufflebench.execution.cluster.node import Node, check_node, identity
from trufflebench.support import progress
from trufflebench.support.errors import InputError

RESOURCE = "trufflebench"  # a node that takes passes has one, so it takes them one at a time

_OPTION = f"""--resources='{{"{RESOURCE}": 1}}'"""
_CONNECT_SECONDS = 10


class RayCluster:
    def __init__(self, host: str, port: int, gpus: int) -> None:
        self._gpus, self._actors = gpus, set[Any]()
        self._is_closed, self._lock = False, threading.Lock()
        with progress.step("Checking the cluster's nodes"):
            _join(host, port)
            self._check_nodes()

    @contextmanager
    def node(self) -> Iterator[NodeCall]:
        with self._lock:
            if self._is_closed:
                raise NodeLostError("the run was stopped")
            needs = {"num_cpus": 0, "num_gpus": self._gpus, "resources": {RESOURCE: 1}}
            self._actors.add(actor := ray.remote(Node).options(**needs).remote())
        try:
            yield partial(_call, actor)
        finally:
            with self._lock:
                self._actors.remove(actor)
            ray.kill(actor)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for actor in self._actors:
                ray.kill(actor)

    def _check_nodes(self) -> None:
        nodes = [
            it
            for it in ray.nodes()
            if it["Alive"] and RESOURCE in it["Resources"]
            if it["Resources"].get("GPU", 0) >= self._gpus
        ]
        if not nodes:
            cards = f" and the {self._gpus} GPU(s) that the arms need" * bool(self._gpus)
            raise InputError(
                f"--executor ray: no node has the resource {RESOURCE!r}{cards}. "
                f"Start those that are to run passes with `ray start {_OPTION}`."
            )
        check, problems = ray.remote(check_node), []
        places = (NodeAffinitySchedulingStrategy(it["NodeID"], soft=False) for it in nodes)
        answers = [
            check.options(num_cpus=0, scheduling_strategy=it).remote(identity(), self._gpus)
            for it in places
        ]
        for node, answer in zip(nodes, answers, strict=True):
            name = f"the node {node['NodeName']}"
            if node["Resources"][RESOURCE] != 1:
                problems.append(f"{name} must take one pass at a time. Start it with {_OPTION}.")
            try:
                ray.get(answer)
            except InputError as error:
                problems.append(f"{name}: {getattr(error, 'cause', error)}")
            except RayError as error:
                fix = "Install the driver's trufflebench there, and start the node again."
                problems.append(f"{name} cannot run trufflebench: {_gist(error)}. {fix}")
        if problems:
            raise InputError(*problems)


def _join(host: str, port: int) -> None:
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    on_termination = signal.getsignal(signal.SIGTERM)  # Ray replaces it
    try:
        socket.create_connection((host, port), _CONNECT_SECONDS).close()  # Ray would try for long
        ray.init(
            address, ignore_reinit_error=True, log_to_driver=False, logging_level=logging.ERROR
        )
    except (OSError, RuntimeError, OverflowError, RayError) as error:
        raise InputError(
            f"--executor ray: cannot join the cluster at {address}: {_gist(error)}. Check "
            f"{ADDRESS_VARIABLE}, and run this on one of its nodes, with their Ray and Python."
        ) from error
    if signal.getsignal(signal.SIGTERM) != on_termination:
        signal.signal(signal.SIGTERM, on_termination)


def _call(actor: Any, method: str, *arguments: object) -> Any:
    try:
        return ray.get(getattr(actor, method).remote(*arguments))
    except RayTaskError as error:
        raise error.cause from error
    except RayError as error:
        raise NodeLostError(_gist(error)) from error


def _gist(error: Exception) -> str:
    """Ray's errors hold whole tracebacks, which end with their cause."""
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return lines[-1].strip().rstrip(".")
