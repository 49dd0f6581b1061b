"""What a subject is given: its binary, its corpora, and private directories for other files."""

import os
from collections.abc import Mapping
from pathlib import Path

from pydantic import JsonValue

from trufflebench.builds.binaries import SUBJECT_DIRECTORY
from trufflebench.record.events import Record
from trufflebench.record.run import ArmRecord, Scope
from trufflebench.sandbox.interface import Backend, Mount
from trufflebench.sources.tree import make_world_readable
from trufflebench.subjects.options import PRIVATE_DIRECTORIES, Timeouts
from trufflebench.support.tokens import VOCABULARY_VARIABLE


class Setup(Record):
    arm: ArmRecord
    binary: Path | None
    programs: list[str] = []  # the folders of its packages' programs, which come first on PATH
    scope: Scope
    timeouts: Timeouts
    warmup_seconds: float
    vocabulary: Path | None
    settings: JsonValue  # only the adapter reads these


def corpus_mounts(roots: Mapping[str, Path]) -> dict[str, Mount]:
    return {name: Mount(root, f"/corpus/{name}") for name, root in roots.items()}


class Layout:
    """A setup, written into a scratch directory. String paths are as the subject sees them."""

    def __init__(
        self, setup: Setup, roots: Mapping[str, Path], backend: Backend, scratch: Path
    ) -> None:
        self._backend = backend
        self.mounts: list[Mount] = []
        self.environment = {"LANG": "C.UTF-8", "ORT_DISABLE_TELEMETRY": "1"}

        self.binary = ""
        if setup.binary:  # not mounted, since an arm's image holds it
            folder = backend.path_of(Mount(setup.binary.parent, str(SUBJECT_DIRECTORY)))
            self.binary = f"{folder}/{setup.binary.name}"
        self.roots_on_host = dict(roots)
        self.roots = {name: self.mount(it) for name, it in corpus_mounts(roots).items()}

        self.cache_on_host = scratch / "arm" / "cache"
        self.cache_on_host.mkdir(parents=True)
        self._private = self.mount(Mount(scratch / "arm", "/arm", writable=True))
        self.cache = f"{self._private}/cache"
        for variable, name in PRIVATE_DIRECTORIES.items():
            self.environment[variable] = self.private_directory(name)

        self._given_on_host = scratch / "given"
        self._given_on_host.mkdir()
        self._given = self.mount(Mount(self._given_on_host, "/given"))
        if setup.vocabulary and setup.arm.build.baseline:  # it counts its own tokens
            self.environment[VOCABULARY_VARIABLE] = self.mount(
                Mount(setup.vocabulary, "/vocabulary")
            )

    def mount(self, mount: Mount) -> str:
        self.mounts.append(mount)
        return self._backend.path_of(mount)

    def private_directory(self, name: str) -> str:
        self.cache_on_host.with_name(name).mkdir(mode=0o700)
        return f"{self._private}/{name}"

    def give(self, name: str, content: str | bytes, *, executable: bool = False) -> str:
        """Write a file that the sandbox can read, and say where it finds it."""
        (self._given_on_host / name).write_bytes(os.fsencode(content))
        if executable:
            (self._given_on_host / name).chmod(0o755)
        make_world_readable(self._given_on_host)
        return f"{self._given}/{name}"
