"""What a subject is given: its binary, its corpora, and a private place for all else."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from trufflebench.builds.binaries import SUBJECT_DIRECTORY, Binary
from trufflebench.record.run import Scope
from trufflebench.sandbox.interface import Backend, Mount
from trufflebench.sources.tree import make_world_readable
from trufflebench.subjects.options import Timeouts
from trufflebench.subjects.trufflepig.inference_file import InferenceSettings, render_inference
from trufflebench.subjects.trufflepig.workspace import render_workspace
from trufflebench.support.tokens import VOCABULARY_VARIABLE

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


def corpus_mounts(roots: Mapping[str, Path]) -> dict[str, Mount]:
    return {name: Mount(root, f"/corpus/{name}") for name, root in roots.items()}


class Layout:
    """A setup, written into a scratch directory. String paths are as the subject sees them."""

    def __init__(self, setup: Setup, backend: Backend, scratch: Path) -> None:
        self._backend = backend
        self.mounts: list[Mount] = []
        self.environment = {"LANG": "C.UTF-8", "ORT_DISABLE_TELEMETRY": "1"}

        # Not mounted, since an arm's image holds its binary.
        programs = backend.path_of(Mount(setup.binary.path.parent, str(SUBJECT_DIRECTORY)))
        self.binary = f"{programs}/{setup.binary.path.name}"
        corpora = corpus_mounts(setup.roots)
        self.mounts += corpora.values()
        self.roots = {name: backend.path_of(mount) for name, mount in corpora.items()}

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
        self.workspace = self.give("workspace.toml", render_workspace(self.roots))
        self.inference = setup.inference and self._mount_models(setup.inference)
        if self.inference:
            settings = render_inference(self.inference)
            self.environment["TRUFFLEPIG_INFERENCE_CONFIG"] = self.give("inference.toml", settings)
        if setup.vocabulary:
            self.environment[VOCABULARY_VARIABLE] = self._mount(setup.vocabulary, "/vocabulary")

    def give(self, name: str, text: str, *, executable: bool = False) -> str:
        """Write a file that the sandbox can read, and say where it finds it."""
        (self._given_on_host / name).write_bytes(os.fsencode(text))
        if executable:
            (self._given_on_host / name).chmod(0o755)
        make_world_readable(self._given_on_host)
        return f"{self._given}/{name}"

    def private_file(self, name: str) -> tuple[Path, str]:
        """An empty file that the sandbox can write: its path on the host, and inside."""
        on_host = self.cache_on_host.with_name(name)
        on_host.touch()
        on_host.chmod(0o666)
        return on_host, f"{os.path.dirname(self.cache)}/{name}"

    def give_listing(self, paths: Iterable[str]) -> str:
        return self.give("listing", "\0".join(paths))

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
