"""Compiling trufflepig from one revision, once."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import docker

from trufflebench import progress
from trufflebench.builds.binaries import Binary, find_binary, pin_binary
from trufflebench.builds.cargo import Cargo, exclusive_cargo
from trufflebench.builds.elf import version_key
from trufflebench.builds.engine import engine_errors
from trufflebench.builds.images import Image, library_versions, toolchain_image
from trufflebench.builds.revisions import SourceRevision
from trufflebench.builds.versions import TOOLCHAIN_PROGRAMS
from trufflebench.builds.work_log import WorkLog
from trufflebench.errors import InputError
from trufflebench.locations import cache_directory

_PROGRAM = "trufflepig"
_OLDEST_RUST = "1.88"  # trufflepig uses let-chains, and does not declare a rust-version

_FETCH = "cd /source; cargo fetch --locked"

# Cargo takes an output that is newer than its sources for up to date, whichever revision made
# it. So the sources get the present time, and the workspace's own outputs are deleted, which
# holds even if the clock has gone back. The registry's crates never change, and are kept.
_BUILD = f"""
cp -R /source /tmp/source
cd /tmp/source
cargo clean --release --locked --offline --workspace --quiet
cargo build --release --locked --offline --package {_PROGRAM} --bin {_PROGRAM} --features="$1"
"""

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
_FAULT_IN_HOST = re.compile(
    r"SIGKILL|SIGTERM|SIGBUS|\bKilled\b|No space left|Disk quota exceeded|Disk full"
    r"|Input/output error|Cannot allocate memory|out of memory|memory allocation of"
    r"|Too many open files|Resource temporarily unavailable|Permission denied|sccache: error"
)


class CompileError(InputError):
    """A revision gives no binary through a fault of its own, not the host's or the network's."""


@dataclass(frozen=True)
class Compiled:
    binary: Binary
    toolchain: dict[str, str]  # versions by program


def compile_binary(
    client: docker.DockerClient, revision: SourceRevision, features: Sequence[str], base: str
) -> Compiled:
    """The binary of these files, features and toolchain. A repeat starts no container."""
    source = _cargo_project(revision)
    toolchain = toolchain_image(client, base)
    versions = library_versions(client, toolchain)
    if version_key(versions["rustc"]) < version_key(_OLDEST_RUST):
        raise InputError(
            f"the toolchain image {toolchain.tag} has Rust {versions['rustc']}, and {_PROGRAM} "
            f"needs {_OLDEST_RUST}. Unset container.base_image, or name one without an older Rust."
        )
    feature_list = ",".join(sorted(set(features)))
    inputs = (revision.worktree_sha256 or revision.commit, feature_list, toolchain.id, _BUILD)
    record = cache_directory("compiled") / hashlib.sha256(repr(inputs).encode()).hexdigest()
    binary = _recorded_binary(record)
    if binary is None:
        with engine_errors(f"compile {revision}"), exclusive_cargo(client, toolchain.id) as cargo:
            # The run that we waited for may have compiled the same.
            binary = _recorded_binary(record) or _compile(
                cargo, toolchain, revision, source, feature_list
            )
            record.write_text(binary.sha256)
    return Compiled(binary, {program: versions[program] for program in TOOLCHAIN_PROGRAMS})


def _cargo_project(revision: SourceRevision) -> Path:
    source = revision.export()
    for name in ("Cargo.toml", "Cargo.lock"):
        if not (source / name).is_file():
            raise CompileError(
                f"{revision} has no {name}. Set source to the root of {_PROGRAM}'s repository, "
                "and revision to one that holds that file."
            )
    return source


def _recorded_binary(record: Path) -> Binary | None:
    return find_binary(record.read_text(), _PROGRAM) if record.is_file() else None


def _compile(
    cargo: Cargo, toolchain: Image, revision: SourceRevision, source: Path, feature_list: str
) -> Binary:
    subject = f"{revision} with {feature_list}" if feature_list else str(revision)
    output = cargo.target_directory / "release" / _PROGRAM
    output.unlink(missing_ok=True)
    with progress.step(f"Compiling {subject}") as step:
        log = WorkLog(step, watch_for=_FAULT_IN_TOOLCHAIN)
        if not cargo.run(_FETCH, [], source, log, online=True):
            _check_toolchain_sufficed(log, toolchain, subject)
            raise log.failure(
                f"cannot fetch the crates of {revision}. Check the network, cargo's mirror "
                "settings, and that Cargo.lock matches Cargo.toml.",
                CompileError if _blames_revision(log, _FAULT_IN_MANIFESTS) else InputError,
            )
        if not cargo.run(_BUILD, [feature_list], source, log, online=False):
            _check_toolchain_sufficed(log, toolchain, subject)
            if not _blames_revision(log, _FAULT_IN_SOURCE):
                raise log.failure(
                    f"the compile of {subject} was cut short. Check the engine's memory, and the "
                    "cache's free space and permissions."
                )
            raise log.failure(
                f"cannot compile {subject}. Correct the source, or the build's revision or "
                "features.",
                CompileError,
            )
    if not output.is_file():
        raise log.failure(
            f"{subject} compiled, but not to target/release/{_PROGRAM}. Remove build.target from "
            "its .cargo/config.toml, or name the program with `binary`.",
            CompileError,
        )
    return pin_binary(output, _PROGRAM)


def _check_toolchain_sufficed(log: WorkLog, toolchain: Image, subject: str) -> None:
    if log.sign:
        raise log.failure(
            f"{subject} needs a newer Rust, or a tool or library, that the toolchain image lacks "
            f"({log.sign}). Run `docker rmi {toolchain.tag}` to get Debian's newest Rust, or build "
            "the program yourself and name it with `binary`."
        )


def _blames_revision(log: WorkLog, fault: re.Pattern[str]) -> bool:
    said = _QUOTED_SOURCE.sub("", log.end)
    return bool(fault.search(said)) and not _FAULT_IN_HOST.search(said)
