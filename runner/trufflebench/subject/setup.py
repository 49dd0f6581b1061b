"""What a subject is given: its binary, its corpora, and a private place for all else."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from trufflebench.builds.binaries import SUBJECT_DIRECTORY, Binary
from trufflebench.formats.config import Scope, Timeouts
from trufflebench.formats.inference import InferenceSettings, render_inference
from trufflebench.formats.workspace import render_workspace
from trufflebench.sandbox.interface import Backend, Mount
from trufflebench.sources.tree import make_world_readable
from trufflebench.tokens import VOCABULARY_VARIABLE

HIT_LIMIT = 10

# `--cache` does not cover the router, the inference worker or the workspace registry.
_PRIVATE_DIRECTORIES = {
    "HOME": "home",
    "XDG_CACHE_HOME": "xdg",
    "XDG_CONFIG_HOME": "config",
    "XDG_DATA_HOME": "data",
    "XDG_RUNTIME_DIR": "run",
    "TRUFFLEPIG_SYSTEM_DIR": "router",
    "TRUFFLEPIG_SPOOL_DIR": "spool",
    "TMPDIR": "tmp",
}
_MODEL_TARGETS = {"model_dir": "/models/embedder", "rerank_model_dir": "/models/reranker"}


@dataclass(frozen=True)
class Lanes:
    semantic: bool = False
    rerank: bool = False


@dataclass(frozen=True)
class Setup:
    binary: Binary
    roots: Mapping[str, Path]
    scope: Scope
    timeouts: Timeouts
    warmup_seconds: float
    lanes: Lanes
    inference: InferenceSettings | None  # with the host's model folders; None for a lexical arm
    vocabulary: Path | None  # for the baseline engine; trufflepig has its own
    hit_limit: int | None = HIT_LIMIT  # None leaves it to the binary


class Layout:
    """A setup, written into a scratch directory. String paths are as the subject sees them."""

    def __init__(self, setup: Setup, backend: Backend, scratch: Path) -> None:
        self._backend = backend
        self.mounts: list[Mount] = []
        self.environment = {"LANG": "C.UTF-8", "ORT_DISABLE_TELEMETRY": "1"}

        # Not mounted, since an arm's image holds its binary.
        programs = backend.path_of(Mount(setup.binary.path.parent, str(SUBJECT_DIRECTORY)))
        self.binary = f"{programs}/{setup.binary.path.name}"
        self.roots = {
            name: self._mount(root, f"/corpus/{name}") for name, root in setup.roots.items()
        }

        private = self._mount(scratch / "arm", "/arm", writable=True)
        for variable, name in _PRIVATE_DIRECTORIES.items():
            (scratch / "arm" / name).mkdir(mode=0o700, parents=True)
            self.environment[variable] = f"{private}/{name}"
        # Its default lies under the passwd home, which on the bare host is the user's own.
        self.environment["TRUFFLEPIG_BOARD_DB"] = f"{private}/data/board.sqlite3"
        self.cache = f"{private}/cache"
        self.cache_on_host = scratch / "arm" / "cache"
        self.cache_on_host.mkdir()

        self._given_on_host = scratch / "given"
        self._given_on_host.mkdir()
        self._given = self._mount(self._given_on_host, "/given")
        self.workspace = self._give("workspace.toml", render_workspace(self.roots))
        if setup.inference:
            settings = render_inference(self._mount_models(setup.inference))
            self.environment["TRUFFLEPIG_INFERENCE_CONFIG"] = self._give("inference.toml", settings)
        if setup.vocabulary:
            self.environment[VOCABULARY_VARIABLE] = self._mount(setup.vocabulary, "/vocabulary")

    def give_listing(self, paths: Iterable[str]) -> str:
        return self._give("listing", "\0".join(paths))

    def _mount(self, source: Path, target: str, *, writable: bool = False) -> str:
        self.mounts.append(Mount(source, target, writable))
        return self._backend.path_of(self.mounts[-1])

    def _mount_models(self, settings: InferenceSettings) -> InferenceSettings:
        inside = {
            key: self._mount(Path(folder), target)
            for key, target in _MODEL_TARGETS.items()
            if (folder := getattr(settings, key))
        }
        return settings.model_copy(update=inside)

    def _give(self, name: str, text: str) -> str:
        (self._given_on_host / name).write_bytes(os.fsencode(text))
        make_world_readable(self._given_on_host)
        return f"{self._given}/{name}"
