"""Compiling a cargo package from one revision, once."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import docker

from trufflebench.builds.binaries import Binary, find_binary, pin_binary
from trufflebench.builds.cargo import BUILD, Cargo, cargo_scratch, exclusive_cargo
from trufflebench.builds.cargo_dependencies import UNPACK, compiled_dependencies
from trufflebench.builds.cargo_faults import CompileError, CompileLog
from trufflebench.builds.cargo_outline import read_outline
from trufflebench.builds.elf import version_key
from trufflebench.builds.engine import engine_errors
from trufflebench.builds.images import Image, library_versions, toolchain_image
from trufflebench.builds.revisions import SourceRevision
from trufflebench.builds.versions import TOOLCHAIN_PROGRAMS
from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.support.locations import cache_directory

_COMPILE = f"""
{UNPACK}
cp -R /source /tmp/source
chmod -R u+w /tmp/source  # a snapshot is read-only, and a build script may write to its files
cd /tmp/source
{BUILD}
[ ! -f "/var/tmp/target/release/$PACKAGE" ] || cat "/var/tmp/target/release/$PACKAGE" >/output
"""


@dataclass(frozen=True)
class CargoPackage:
    name: str  # its binary has the same name
    oldest_rust: str


@dataclass(frozen=True)
class Compiled:
    binary: Binary
    toolchain: dict[str, str]  # versions by program


def compile_binary(
    client: docker.DockerClient,
    package: CargoPackage,
    revision: SourceRevision,
    features: Sequence[str],
    base: str,
) -> Compiled:
    """The binary of these files, features and toolchain. A repeat starts no container."""
    source = _cargo_project(revision, package.name)
    toolchain = toolchain_image(client, base)
    versions = library_versions(client, toolchain)
    if version_key(versions["rustc"]) < version_key(package.oldest_rust):
        raise InputError(
            f"the toolchain image {toolchain.tag} has Rust {versions['rustc']}, and {package.name} "
            f"needs {package.oldest_rust}. Unset container.base_image, or "
            "name one without an older Rust."
        )
    feature_list = ",".join(sorted(set(features)))
    inputs = (
        revision.worktree_sha256 or revision.commit,
        package,
        feature_list,
        toolchain.id,
        _COMPILE,
    )
    record = cache_directory("compiled") / hashlib.sha256(repr(inputs).encode()).hexdigest()
    binary = _recorded_binary(record, package.name)
    if binary is None:
        with (
            engine_errors(f"compile {revision}"),
            exclusive_cargo(client, toolchain.id, package.name) as cargo,
        ):
            # The run that we waited for may have compiled the same.
            binary = _recorded_binary(record, package.name) or _compile(
                cargo, toolchain, revision, source, feature_list
            )
            record.write_text(binary.sha256)
    return Compiled(binary, {program: versions[program] for program in TOOLCHAIN_PROGRAMS})


def _cargo_project(revision: SourceRevision, package: str) -> Path:
    source = revision.export()
    for name in ("Cargo.toml", "Cargo.lock"):
        file = Path(os.path.realpath(source / name))
        if not (file.is_relative_to(source.resolve()) and os.path.isfile(file)):
            raise CompileError(
                f"{revision} has no {name}. Set source to the root of {package}'s repository, "
                "and revision to one that holds that file."
            )
    return source


def _recorded_binary(record: Path, name: str) -> Binary | None:
    return find_binary(record.read_text(), name) if record.is_file() else None


def _compile(
    cargo: Cargo, toolchain: Image, revision: SourceRevision, source: Path, feature_list: str
) -> Binary:
    subject = f"{revision} with {feature_list}" if feature_list else str(revision)
    with progress.step(f"Compiling {subject}") as step, cargo_scratch() as scratch:
        new_log = partial(CompileLog, step, subject, toolchain.tag)
        given = compiled_dependencies(cargo, read_outline(source), feature_list, new_log())
        output, log = scratch / cargo.package, new_log()
        if cargo.offline(
            _COMPILE, [feature_list], source=source, given=given, output=output, log=log
        ):
            raise log.compile_failure()
        if not output.stat().st_size:
            raise log.failure(
                f"{subject} compiled, but not to target/release/{cargo.package}. Remove "
                "build.target from its .cargo/config.toml, or name the program with `binary`.",
                CompileError,
            )
        return pin_binary(output, cargo.package)
