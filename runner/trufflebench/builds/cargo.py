"""Running cargo in the toolchain image, as the caller.

A container has either the network and the host's settings, or a revision's code, and never both.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import docker
from docker.types import Mount

from trufflebench.builds import cargo_settings
from trufflebench.builds.cargo_settings import CONFIG_FILE, SETTINGS_DIRECTORY
from trufflebench.builds.jobs import Job, calling_user, run_job
from trufflebench.builds.work_log import WorkLog
from trufflebench.support.locations import cache_directory, taking_turns
from trufflebench.support.staging import staging_directory

# For the scripts of `Cargo.offline`, whose first argument is the list of features.
SOURCES_FILE = "sources.toml"
BUILD = 'cargo build --release --locked --offline -p "$PACKAGE" --bin "$PACKAGE" --features="$1"'


@dataclass(frozen=True)
class Cargo:
    client: docker.DockerClient
    toolchain_id: str
    package: str

    def online(self, script: str, source: Path, home: Path, log: WorkLog) -> int:
        """The script's exit code. Cargo obeys /source, so it must name no program to run."""
        (home / "registry").mkdir()  # or the engine would make it, as root's
        with cargo_scratch() as settings:
            files = cargo_settings.settings_files()
            for name, content in files.items():
                (settings / name).write_bytes(content)
            job = self._job(
                _with_config(f"{SETTINGS_DIRECTORY}/{CONFIG_FILE}", script),
                source,
                [
                    Mount("/cargo", str(home), "bind"),
                    Mount("/cargo/registry", str(downloaded_crates()), "bind"),
                    Mount(SETTINGS_DIRECTORY, str(settings), "bind", read_only=True),
                ],
                cargo_settings.settings_variables(files) | {"CARGO_HOME": "/cargo"},
            )
            return run_job(self.client, replace(job, online=True), log.add)

    def offline(
        self,
        script: str,
        arguments: Sequence[str],
        *,
        source: Path,
        given: Path,
        output: Path,
        log: WorkLog,
    ) -> int:
        """The script's exit code. It reads /source and /cargo, and all that outlives it is /output.

        That is one file, so it cannot be made into a link to something of the host's.
        """
        output.touch()
        job = self._job(
            _with_config(f"/var/tmp/{SOURCES_FILE}", script, arguments),
            source,
            [
                Mount("/cargo", str(given), "bind", read_only=True),
                Mount("/output", str(output), "bind"),
            ],
            {"CARGO_HOME": "/var/tmp/home", "CARGO_TARGET_DIR": "/var/tmp/target"},
        )
        try:
            return run_job(self.client, replace(job, read_only=False), log.add)
        finally:
            output.chmod(0o644)

    def _job(
        self, command: list[str], source: Path, mounts: list[Mount], variables: Mapping[str, str]
    ) -> Job:
        cache = hashlib.sha256(bytes(cache_directory("cargo"))).hexdigest()
        return Job(
            self.toolchain_id,
            command,
            user=calling_user(self.client),
            mounts=[Mount("/source", str(source), "bind", read_only=True), *mounts],
            environment={"HOME": "/tmp", "PACKAGE": self.package, **variables},
            # One name for each cache, so that a killed run's cargo is ended before ours starts.
            name=f"trufflebench-cargo-{cache[:16]}",
        )


@contextmanager
def exclusive_cargo(
    client: docker.DockerClient, toolchain_id: str, package: str
) -> Iterator[Cargo]:
    with taking_turns("cargo", "finish compiling"):
        yield Cargo(client, toolchain_id, package)


def cargo_scratch() -> AbstractContextManager[Path]:
    """It lies in the cache, the only folder that a controller in a container can mount."""
    return staging_directory(cache_directory("cargo"))


def downloaded_crates() -> Path:
    """The `registry` folder of a cargo home. No revision's code ever sees it."""
    return cache_directory("cargo/registry")


def _with_config(file: str, script: str, arguments: Sequence[str] = ()) -> list[str]:
    """The file is named on the command line, where it overrides the source's configuration."""
    prelude = f'cargo() {{ command cargo --config {file} "$@"; }}'
    return ["sh", "-ec", f"{prelude}\n{script}", "sh", *arguments]
