"""Running cargo in the toolchain image, as the caller, with a home in the cache."""

import hashlib
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import docker
from docker.types import Mount

from trufflebench.builds import cargo_settings
from trufflebench.builds.jobs import Job, calling_user, run_job
from trufflebench.builds.work_log import WorkLog
from trufflebench.locations import cache_directory
from trufflebench.locks import taking_turns

# Gives the host's settings to every call of cargo in a script.
_PRELUDE = (
    "cargo() { command cargo --config "
    f'{cargo_settings.SETTINGS_DIRECTORY}/{cargo_settings.CONFIG_FILE} "$@"; }}'
)


@dataclass(frozen=True)
class Cargo:
    client: docker.DockerClient
    toolchain_id: str
    settings: Path

    @property
    def target_directory(self) -> Path:
        # One for each toolchain: cargo would not notice another C compiler or linker.
        return cache_directory(f"cargo/target-{self.toolchain_id.removeprefix('sha256:')[:16]}")

    def run(
        self, script: str, arguments: Sequence[str], source: Path, log: WorkLog, *, online: bool
    ) -> bool:
        """Whether the shell script succeeded. It finds `source`, read-only, at /source."""
        home = cache_directory("cargo/home")
        environment = {"HOME": "/tmp", "CARGO_HOME": "/cargo", "CARGO_TARGET_DIR": "/target"}
        if online:
            # On the host's network, sccache would hand its work to the operator's own server.
            environment["RUSTC_WRAPPER"] = ""
        job = Job(
            self.toolchain_id,
            ["sh", "-ec", f"{_PRELUDE}\n{script}", "sh", *arguments],
            user=calling_user(self.client),
            mounts=[
                Mount("/source", str(source), "bind", read_only=True),
                Mount(
                    cargo_settings.SETTINGS_DIRECTORY, str(self.settings), "bind", read_only=True
                ),
                Mount("/cargo", str(home), "bind"),
                Mount("/target", str(self.target_directory), "bind"),
            ],
            environment=cargo_settings.settings_variables() | environment,
            online=online,
            # One name for each cache, so that a killed run's cargo is ended before ours starts.
            name=f"trufflebench-cargo-{hashlib.sha256(bytes(home)).hexdigest()[:16]}",
        )
        return run_job(self.client, job, log.add) == 0


@contextmanager
def exclusive_cargo(client: docker.DockerClient, toolchain_id: str) -> Iterator[Cargo]:
    """Cargo's own locks end with each command; this one lasts until the result has been read."""
    with (
        taking_turns("cargo", "finish compiling"),
        # In the cache, which is all that a controller in a container shares with the engine.
        tempfile.TemporaryDirectory(prefix=".settings-", dir=cache_directory("cargo")) as settings,
    ):
        for name, content in cargo_settings.settings_files().items():
            Path(settings, name).write_bytes(content)
        yield Cargo(client, toolchain_id, Path(settings))
