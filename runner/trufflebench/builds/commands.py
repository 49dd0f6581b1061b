"""Building one revision with the command that a config gives, once, and without the network."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import docker

from trufflebench.builds.binaries import Binary, pin_binary
from trufflebench.builds.cargo import (
    SOURCES_FILE,
    Cargo,
    CompileError,
    CompileLog,
    cargo_scratch,
)
from trufflebench.builds.cargo_outline import read_outline
from trufflebench.builds.compiler import UNPACK_CRATES, Compiled, compiled_once, gather_crates
from trufflebench.builds.images import TOOLCHAIN_PROGRAMS, library_versions, toolchain_image
from trufflebench.builds.installs import Packages, installed_image
from trufflebench.builds.revisions import SourceRevision
from trufflebench.support import progress
from trufflebench.support.errors import InputError

_KILLED = 128 + 9

# The arguments are the artifact, the start of PATH, and the command. The sources also go into
# cargo's home, where a cargo that make starts finds them.
_BUILD = f"""
{UNPACK_CRATES}
mkdir -p "$CARGO_HOME"
cp /var/tmp/{SOURCES_FILE} "$CARGO_HOME/config.toml"
cp -R /source /var/tmp/source
chmod -R u+w /var/tmp/source
cd /var/tmp/source
artifact=$1
export PATH="$2$PATH" CARGO_NET_OFFLINE=true
unset CARGO_TARGET_DIR PACKAGE
shift 2
"$@"
[ ! -f "$artifact" ] || cat -- "$artifact" >/output
"""


def build_artifact(
    client: docker.DockerClient,
    revision: SourceRevision,
    command: Sequence[str],
    artifact: str,
    packages: Packages,
    base: str,
) -> Compiled:
    """The program that `command` leaves at `artifact`. A repeat starts no container."""
    path = PurePosixPath(artifact)
    if path.is_absolute() or ".." in path.parts or not path.name:
        raise InputError(
            f"the artifact {artifact!r} is not a file inside the repository. Write its path from "
            "the repository's root, as in 'out/search'."
        )
    toolchain = toolchain_image(client, base)
    versions = library_versions(client, toolchain)
    image, installed = installed_image(client, toolchain, packages)
    arguments = [artifact, "".join(f"{folder}:" for folder in installed.path), *command]

    def build(cargo: Cargo) -> Binary:
        with progress.step(f"Building {revision}") as step:
            return _build(cargo, revision, arguments, CompileLog(step, str(revision), image.tag))

    binary = compiled_once(client, image, revision, path.name, (arguments, _BUILD), build)
    programs = {program: versions[program] for program in TOOLCHAIN_PROGRAMS}
    return Compiled(binary, programs | installed.versions)


def _build(
    cargo: Cargo, revision: SourceRevision, arguments: Sequence[str], log: CompileLog
) -> Binary:
    artifact, _, *command = arguments
    source = revision.export()
    with cargo_scratch() as given, cargo_scratch() as scratch:
        _gather_any_crates(cargo, source, given, log)
        output = scratch / "artifact"
        code = cargo.offline(_BUILD, arguments, source=source, given=given, output=output, log=log)
        content = output.read_bytes()
    if code == _KILLED or (code and log.ran_short):
        raise log.cut_short()
    if code:
        raise log.failure(
            f"`{' '.join(command)}` failed on {revision}, with status {code}. It has no network, "
            "so name what it needs under `install`. Or correct the source, or `build`.",
            CompileError,
        )
    if not content:
        raise log.failure(
            f"`{' '.join(command)}` left no program at {artifact} in {revision}. Correct "
            "`artifact`, which is a path from the repository's root.",
            CompileError,
        )
    try:
        return pin_binary(content, cargo.package)
    except InputError as error:
        raise CompileError(f"in {revision}, {error}") from error


def _gather_any_crates(cargo: Cargo, source: Path, given: Path, log: CompileLog) -> None:
    outline = read_outline(source)
    if {"Cargo.toml", "Cargo.lock"} <= outline.files.keys():
        gather_crates(cargo, outline, given, log)
    else:
        (given / SOURCES_FILE).touch()
