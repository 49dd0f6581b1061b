"""Setting trufflepig up in one sandbox, and running its commands there."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from trufflebench.record.events import Call
from trufflebench.sandbox.interface import Mount
from trufflebench.scoring.replies import Exchange
from trufflebench.sources.contents import Fingerprint
from trufflebench.subjects.adapter import AgentCall
from trufflebench.subjects.client import (
    Client,
    Request,
    by_command_line,
    check_indexing_step,
    describe_failure,
)
from trufflebench.subjects.setup import Layout, Setup
from trufflebench.subjects.trufflepig import bound_command
from trufflebench.subjects.trufflepig.command_line import CommandLine, flags_needed, scoped_query
from trufflebench.subjects.trufflepig.config_files import (
    InferenceSettings,
    render_inference,
    render_workspace,
)
from trufflebench.subjects.trufflepig.control import CONTROL_BUDGET, Control, read_flags
from trufflebench.subjects.trufflepig.embedding import embed_members
from trufflebench.subjects.trufflepig.lines import is_in_lines, witness_argv
from trufflebench.subjects.trufflepig.options import Lanes
from trufflebench.subjects.trufflepig.replies import (
    IndexCoverage,
    IndexStatus,
    SemanticCheck,
    read_reply,
)
from trufflebench.support import progress
from trufflebench.support.errors import ArmError

_MODEL_TARGETS = {"model_dir": "/models/embedder", "rerank_model_dir": "/models/reranker"}
_PLAUSIBLE_SHARE = 0.9  # of the text files; builds differ a little in what they take for text


def install(
    setup: Setup, layout: Layout, hit_limit: int | None
) -> Callable[[Client], "TrufflepigDriver"]:
    # `--cache` moves none of these. By default the board's database lies in the home directory
    # that /etc/passwd names, so on the bare host it would be the user's real one.
    layout.environment |= {
        **setup.arm.search.env,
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
        return TrufflepigDriver(client, setup, layout, command_line, inference)

    return connect


class TrufflepigDriver(Control):
    @property
    def embeds(self) -> bool:
        return self.lanes.semantic

    def argv(self, verb: str, argument: str | None, corpus: str, budget: int) -> list[str]:
        scope, is_query = self.setup.scope, verb == "search" and argument is not None
        return self.command_line.argv(
            verb,
            scoped_query(argument or "", scope) if is_query else argument,
            corpus=corpus,
            budget=budget,
            lanes=self.lanes,
            only_member=scope == "member",
            options=tuple(self.setup.arm.search.args) if verb == "search" else (),
            format=self.setup.arm.format,
        )

    def make_calls(
        self, requests: Sequence[Request], timeout: float, total_seconds: float | None = None
    ) -> list[Call]:
        calls = by_command_line(self.client, self.argv)(requests, timeout, total_seconds)
        # A lexical arm needs witnesses only outside its tasks, to show that its lanes are off.
        if self.lanes == Lanes() and self.client.journal.stamp.phase == "measure":
            return calls
        return [self._witnessed(call) for call in calls]

    def _witnessed(self, call: Call) -> Call:
        if not (call.operation == "search" and call.return_code == 0 and is_in_lines(call.argv)):
            return call
        argv, timeout = witness_argv(call.argv, call.stdout), self.setup.timeouts.call_seconds
        return call.model_copy(update={"witness": self.client.sandbox.run(argv, timeout)})

    def check_reply(self, exchange: Exchange) -> None:
        """Its replies have one known format, so a faulty one is trufflepig's own failure."""

    def check_card(self) -> None:
        """Compares the card's vectors with the CPU's, unless the build is too old to do so."""
        settings = self.inference
        assert settings
        assert settings.model_dir
        # `semantic-check` reads no inference file, and takes its card by number.
        variables = {
            "CUDA_VISIBLE_DEVICES": settings.gpu_uuid or "",
            "ORT_DYLIB_PATH": settings.runtime_library or "",
        }
        if settings.cuda_preload_library:
            inherited = self.client.sandbox.environment.get("LD_LIBRARY_PATH")
            folders = (os.path.dirname(settings.cuda_preload_library), inherited)
            variables["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))
        client, layout, setup = self.client, self.layout, self.setup
        arguments, root = (settings.model_dir, "cuda", "0"), next(iter(layout.roots.values()))
        argv = [layout.binary, "--no-workspace", "--root", root, "--cache", layout.cache]
        argv += ["--budget", str(CONTROL_BUDGET), "semantic-check", *arguments]
        sandbox = replace(client.sandbox, environment={**client.sandbox.environment, **variables})
        ran = sandbox.run(argv, max(setup.warmup_seconds, setup.timeouts.call_seconds))
        call = client.record(ran, "semantic-check", " ".join(arguments), CONTROL_BUDGET)
        _, reply = read_reply(call, SemanticCheck)
        # Older builds ignore `cuda 0`, and check the CPU.
        if (reply and reply.provider == "CPU") or b"unknown_command" in call.stdout + call.stderr:
            return
        passed = reply is not None and (reply.status, reply.provider) == ("passed", "CUDA")
        detail = f"the vectors made on {settings.gpu_uuid} agree with the CPU's"
        client.journal.check(
            "semantic-check",
            passed,
            detail if passed else describe_failure(call),
            otherwise=ArmError,
        )

    def index(self, fingerprints: Mapping[str, Fingerprint]) -> None:
        for corpus in self.layout.roots:  # one `index` call covers one member
            with progress.step(f"{self.client.journal.name}: indexing {corpus}"):
                call = self.ask(
                    "index", corpus, "--no-daemon", timeout=self.setup.timeouts.index_seconds
                )
            check_indexing_step(call, corpus)
        self.check_index(fingerprints, "--no-daemon")

    def check_index(self, fingerprints: Mapping[str, Fingerprint], *options: str) -> None:
        """Reads the status of each member, since a failed `index` can still exit 0."""
        journal = self.client.journal
        for corpus, fingerprint in fingerprints.items():
            name = f"index of {corpus}"
            call = self.ask("status", corpus, *options)
            _, status = read_reply(call, IndexStatus)
            if status is None:
                journal.check(name, False, describe_failure(call), otherwise=ArmError)
                continue
            coverage = status.coverage or IndexCoverage()
            indexed = coverage.indexed_files or 0
            published = status.generation > 0 and (indexed > 0 or fingerprint.text_files == 0)
            counts = f"{indexed} of {fingerprint.text_files} text files"
            detail = (
                f"{'' if published else 'not published: '}generation {status.generation}, {counts}"
            )
            journal.check(name, published, detail, otherwise=ArmError)
            if indexed < _PLAUSIBLE_SHARE * fingerprint.text_files:
                journal.warn(f"the {name} holds only {counts}")
            if coverage.walk_failures:
                journal.warn(f"the {name} lacks {coverage.walk_failures} unreadable paths")

    def embed(self, measuring: AbstractContextManager[None]) -> None:
        with measuring:
            needed_the_worker = embed_members(self)
        if needed_the_worker:  # later runs reuse the vectors, so check their provider now
            self.check_worker("after embedding", Lanes(semantic=True))

    def model_problem(self) -> str | None:
        return self.worker_problem(self.lanes)

    def prove(self, when: str) -> None:
        self.check_worker(when, self.lanes)

    def agent_call(
        self, typed: Sequence[str], corpus: str, budgets: Mapping[str, int], allowance: int
    ) -> AgentCall:
        def arm_argv(verb: str, budget: int) -> list[str]:
            return self.argv(verb, None, corpus, budget)

        bound = bound_command.bind(typed, arm_argv, self.command_line.flags, budgets, allowance)
        return bound if self.lanes == Lanes() else bound._replace(witnessed=self._witnessed)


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
    needed = flags_needed(Lanes.of(setup.arm), setup.arm.format)
    missing = [flag for flag in needed if flag not in flags]
    if not flags:
        detail = describe_failure(call)
    elif missing:
        detail = f"this build has no {', '.join(missing)}; give the arm one that has"
    else:
        known = [flag for flag in ("--no-sem", "--no-rerank") if flag in flags]
        detail = f"lane switches: {', '.join(known) or 'none'}"
    client.journal.check("flags", not missing, detail, otherwise=ArmError)
    return flags
