"""Setting trufflepig up in one sandbox, and running its commands there."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from trufflebench.sandbox.interface import Mount
from trufflebench.sources.fingerprints import Fingerprint
from trufflebench.subjects.adapter import ALLOWANCE_VARIABLE, AgentCommand
from trufflebench.subjects.client import Client
from trufflebench.subjects.failures import describe_failure
from trufflebench.subjects.setup import Layout, Setup
from trufflebench.subjects.trufflepig import bound_command, indexing
from trufflebench.subjects.trufflepig.command_line import CommandLine, flags_needed, scoped_query
from trufflebench.subjects.trufflepig.control import Control, read_flags
from trufflebench.subjects.trufflepig.cuda_check import check_cuda_vectors
from trufflebench.subjects.trufflepig.embedding import embed_members
from trufflebench.subjects.trufflepig.inference_file import InferenceSettings, render_inference
from trufflebench.subjects.trufflepig.lanes import Lanes
from trufflebench.subjects.trufflepig.workspace import render_workspace
from trufflebench.support.errors import ArmError

_MODEL_TARGETS = {"model_dir": "/models/embedder", "rerank_model_dir": "/models/reranker"}


def install(
    setup: Setup, layout: Layout, hit_limit: int | None
) -> Callable[[Client], "TrufflepigDriver"]:
    # `--cache` moves none of these. By default the board's database lies in the home directory
    # that /etc/passwd names, so on the bare host it would be the user's real one.
    layout.environment |= {
        "TRUFFLEPIG_SYSTEM_DIR": layout.private_directory("router"),
        "TRUFFLEPIG_SPOOL_DIR": layout.private_directory("spool"),
        "TRUFFLEPIG_BOARD_DB": f"{layout.environment['XDG_DATA_HOME']}/board.sqlite3",
    }
    workspace = layout.give("workspace.toml", render_workspace(layout.roots))
    inference = (
        _install_models(InferenceSettings.model_validate(setup.settings), layout)
        if setup.settings
        else None
    )

    def connect(client: Client) -> TrufflepigDriver:
        flags = _checked_flags(client, setup, layout)
        command_line = CommandLine(
            layout.binary, workspace, layout.cache, layout.roots, flags, hit_limit
        )
        return TrufflepigDriver(Control(client, setup, layout, command_line, inference))

    return connect


class TrufflepigDriver:
    def __init__(self, control: Control) -> None:
        self._control, self._lanes = control, Lanes.of(control.setup.arm)
        self.embeds = self._lanes.semantic

    def argv(self, verb: str, argument: str | None, corpus: str, budget: int) -> list[str]:
        scope, is_query = self._control.setup.scope, verb == "search" and argument is not None
        return self._control.command_line.argv(
            verb,
            scoped_query(argument or "", scope) if is_query else argument,
            corpus=corpus,
            budget=budget,
            lanes=self._lanes,
            only_member=scope == "member",
        )

    def check_card(self) -> None:
        check_cuda_vectors(self._control)

    def index(self, fingerprints: Mapping[str, Fingerprint]) -> None:
        indexing.index_members(self._control)
        indexing.check_published(self._control, fingerprints, "--no-daemon")

    def embed(self, measuring: AbstractContextManager[None]) -> None:
        with measuring:
            needed_the_worker = embed_members(self._control)
        if needed_the_worker:  # later runs reuse the vectors, so check their provider now
            self._control.check_worker("after embedding", Lanes(semantic=True))

    def check_index(self, fingerprints: Mapping[str, Fingerprint]) -> None:
        indexing.check_published(self._control, fingerprints)

    def model_problem(self) -> str | None:
        return self._control.worker_problem(self._lanes)

    def prove(self, when: str) -> None:
        self._control.check_worker(when, self._lanes)

    @contextmanager
    def agent_command(self, corpus: str, budgets: Mapping[str, int]) -> Iterator[AgentCommand]:
        layout = self._control.layout
        log_on_host, log_inside = layout.private_file("calls.jsonl")
        binding = {
            "verbs": {verb: self.argv(verb, None, corpus, it) for verb, it in budgets.items()},
            "environment": dict(self._control.client.sandbox.environment),
            "seconds": self._control.setup.timeouts.call_seconds,
            "log": log_inside,
            "allowance": ALLOWANCE_VARIABLE,
        }
        layout.give(bound_command.BINDING_FILE, json.dumps(binding))
        script = layout.give(
            "trufflepig", Path(bound_command.__file__).read_text(), executable=True
        )
        # Opened before the agent can put a link or a pipe in its place.
        with log_on_host.open("rb", buffering=0) as log:
            yield AgentCommand(os.path.dirname(script), log)


def _install_models(settings: InferenceSettings, layout: Layout) -> InferenceSettings:
    folders = {
        key: layout.mount(Mount(Path(folder), target))
        for key, target in _MODEL_TARGETS.items()
        if (folder := getattr(settings, key))
    }
    inside = settings.model_copy(update=folders)
    layout.environment["TRUFFLEPIG_INFERENCE_CONFIG"] = layout.give(
        "inference.toml", render_inference(inside)
    )
    return inside


def _checked_flags(client: Client, setup: Setup, layout: Layout) -> frozenset[str]:
    flags, call = read_flags(client, layout.binary, setup.timeouts.call_seconds)
    missing = [flag for flag in flags_needed(Lanes.of(setup.arm)) if flag not in flags]
    if not flags:
        detail = describe_failure(call)
    elif missing:
        detail = f"this build has no {', '.join(missing)}; give the arm one that has"
    else:
        known = [flag for flag in ("--no-sem", "--no-rerank") if flag in flags]
        detail = f"lane switches: {', '.join(known) or 'none'}"
    client.journal.check("flags", not missing, detail, otherwise=ArmError)
    return flags
