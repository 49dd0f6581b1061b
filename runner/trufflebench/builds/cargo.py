"""Running cargo in the toolchain image, as the caller, and telling whose fault a failure is.

A container has either the network and the host's settings, or a revision's code, and never both.
"""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import docker
from docker.types import Mount

from trufflebench.builds import cargo_settings
from trufflebench.builds.cargo_settings import CONFIG_FILE, SETTINGS_DIRECTORY
from trufflebench.builds.jobs import calling_user, run_job
from trufflebench.builds.work_log import WorkLog
from trufflebench.support.errors import InputError
from trufflebench.support.locations import cache_directory, taking_turns
from trufflebench.support.progress import Step
from trufflebench.support.staging import staging_directory

# For the scripts of `Cargo.offline`, whose first argument is the list of features.
SOURCES_FILE = "sources.toml"
BUILD = 'cargo build --release --locked --offline -p "$PACKAGE" --bin "$PACKAGE" --features="$1"'

# Cargo exits with 101 whatever went wrong, so only its words say whose fault it was.
_FAULT_IN_MANIFESTS = re.compile(
    r"--locked was passed|failed to (parse|load) (manifest|lock file)"
    r"|--> \S*Cargo\.toml:|failed to read `/source/"
)
_QUOTED_SOURCE = re.compile(r"^ *\d+ [|+-].*", re.MULTILINE)
_FAULT_IN_SOURCE = re.compile(r"^error\b", re.MULTILINE)
_FAULT_IN_TOOLCHAIN = re.compile(
    r"^\s*(error(\[E0658\]|: rustc \S+ is not supported|: linker `\S+` not found)"
    r"|error: could not execute process|feature `\S+` is required|this version of Cargo is older"
    r"|lock file version \S+ (requires|was found)|The system library `\S+` required by crate)"
)
_SHORTAGE = re.compile(
    r"SIGKILL|SIGTERM|SIGBUS|\bKilled\b|No space left|Disk quota exceeded|Disk full"
    r"|Input/output error|Cannot allocate memory|out of memory|memory allocation of"
    r"|Too many open files|Resource temporarily unavailable"
)
_FAULT_IN_HOST = re.compile(f"{_SHORTAGE.pattern}|Permission denied|sccache: error")


@dataclass(frozen=True)
class Cargo:
    client: docker.DockerClient
    toolchain_id: str
    package: str

    def online(self, script: str, source: Path, home: Path, log: WorkLog) -> int:
        """The script's exit code. Cargo obeys /source, so it must name no program to run."""
        (home / "registry").mkdir()  # otherwise the engine would create it, owned by root
        with cargo_scratch() as settings:
            files = cargo_settings.settings_files()
            for name, content in files.items():
                (settings / name).write_bytes(content)
            return self._run(
                _with_config(f"{SETTINGS_DIRECTORY}/{CONFIG_FILE}", script),
                source,
                [
                    Mount("/cargo", str(home), "bind"),
                    Mount("/cargo/registry", str(downloaded_crates()), "bind"),
                    Mount(SETTINGS_DIRECTORY, str(settings), "bind", read_only=True),
                ],
                cargo_settings.settings_variables(files) | {"CARGO_HOME": "/cargo"},
                log,
                network_mode="host",  # a mirror may be on the host's loopback
            )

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
        """The script's exit code. It reads /source and /cargo, and only /output is kept.

        /output is a single mounted file, so the script cannot replace it with a link to the host's.
        """
        output.touch()
        try:
            return self._run(
                _with_config(f"/var/tmp/{SOURCES_FILE}", script, arguments),
                source,
                [
                    Mount("/cargo", str(given), "bind", read_only=True),
                    Mount("/output", str(output), "bind"),
                ],
                {"CARGO_HOME": "/var/tmp/home", "CARGO_TARGET_DIR": "/var/tmp/target"},
                log,
                read_only=False,
            )
        finally:
            output.chmod(0o644)

    def _run(
        self,
        command: list[str],
        source: Path,
        mounts: list[Mount],
        variables: Mapping[str, str],
        log: WorkLog,
        **options: Any,
    ) -> int:
        cache = hashlib.sha256(bytes(cache_directory("cargo"))).hexdigest()
        return run_job(
            self.client,
            self.toolchain_id,
            command,
            log.add,
            user=calling_user(self.client),
            mounts=[Mount("/source", str(source), "bind", read_only=True), *mounts],
            environment={"HOME": "/tmp", "PACKAGE": self.package, **variables},
            # One name for each cache, so that a killed run's cargo is ended before ours starts.
            name=f"trufflebench-cargo-{cache[:16]}",
            **options,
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


class CompileError(InputError):
    """A revision gives no binary through a fault of its own, not the host's or the network's."""


class CompileLog(WorkLog):
    """Blames a failed compile on the revision, the toolchain or the host."""

    def __init__(self, step: Step, subject: str, toolchain_tag: str) -> None:
        super().__init__(step, watch_for=_FAULT_IN_TOOLCHAIN)
        self._subject, self._toolchain_tag = subject, toolchain_tag

    @property
    def blames_host(self) -> bool:
        return _FAULT_IN_HOST.search(self._messages) is not None

    @property
    def ran_short(self) -> bool:
        """Whether the host lacked memory, space or the like."""
        return _SHORTAGE.search(self._messages) is not None

    def fetch_failure(self) -> InputError:
        return self._toolchain_failure() or self.failure(
            f"cannot fetch the crates of {self._subject}. Check the network, cargo's mirror "
            "settings, and that Cargo.lock matches Cargo.toml.",
            CompileError if self._blames_revision(_FAULT_IN_MANIFESTS) else InputError,
        )

    def compile_failure(self) -> InputError:
        if failure := self._toolchain_failure():
            return failure
        if not self._blames_revision(_FAULT_IN_SOURCE):
            return self.cut_short()
        return self.failure(
            f"cannot compile {self._subject}. Correct the source, or the build's revision or "
            "features.",
            CompileError,
        )

    def cut_short(self) -> InputError:
        return self.failure(
            f"the compile of {self._subject} was cut short. Check the engine's memory and free "
            "space, and the cache's free space and permissions."
        )

    def _toolchain_failure(self) -> InputError | None:
        if not self.watched_line:
            return None
        return self.failure(
            f"{self._subject} needs a newer Rust, or a tool or library, that the toolchain image "
            f"lacks ({self.watched_line}). Run `docker rmi {self._toolchain_tag}` to get "
            "Debian's newest Rust, or build the program yourself and name it with `binary`."
        )

    def _blames_revision(self, fault: re.Pattern[str]) -> bool:
        return bool(fault.search(self._messages)) and not self.blames_host

    @property
    def _messages(self) -> str:
        return _QUOTED_SOURCE.sub("", self.end)
