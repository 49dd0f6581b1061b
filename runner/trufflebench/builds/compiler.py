"""Compiling a cargo package from one revision, once.

Its dependencies are compiled once for all revisions that have the same outline, in a container
that sees only what their cache key covers. So a revision cannot tamper with them: any other
revision with the same key would give the same result.
"""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import docker

from trufflebench.builds import cargo_settings
from trufflebench.builds.binaries import Binary, find_binary, pin_binary
from trufflebench.builds.cargo import (
    BUILD,
    SOURCES_FILE,
    Cargo,
    CompileError,
    CompileLog,
    cargo_scratch,
    downloaded_crates,
    exclusive_cargo,
)
from trufflebench.builds.cargo_outline import Outline, read_outline
from trufflebench.builds.elf import version_key
from trufflebench.builds.engine import engine_errors
from trufflebench.builds.images import TOOLCHAIN_PROGRAMS, Image, library_versions, toolchain_image
from trufflebench.builds.revisions import SourceRevision
from trufflebench.sources.cache_entries import discard, kept_directory, last_use
from trufflebench.sources.downloads import sha256_of
from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.support.locations import cache_directory
from trufflebench.support.previews import stop_any_preview

_COMPILE = f"""
tar -xf /cargo/dependencies.tar -C /var/tmp
cp -R /source /tmp/source
chmod -R u+w /tmp/source  # a snapshot is read-only, and a build script may write to its files
cd /tmp/source
{BUILD}
[ ! -f "/var/tmp/target/release/$PACKAGE" ] || cat "/var/tmp/target/release/$PACKAGE" >/output
"""

_MOST_KEPT = 4
_NEEDS_THE_PROJECT = 3  # an exit code of the script below

_FETCH = "cd /source; cargo fetch --locked"

# It lays out what `gather_crates` gave as the folders that its sources name.
UNPACK_CRATES = """\
cp -R /cargo/* /var/tmp
for crate in /var/tmp/crates/*/*.crate; do
    [ -f "$crate" ] || continue
    mkdir "${crate%.crate}"
    tar -xzf "$crate" -C "${crate%.crate}" --strip-components=1 --no-same-owner
    printf '{"files":{},"package":"%.64s"}' "$(sha256sum <"$crate")" \\
        >"${crate%.crate}/.cargo-checksum.json"
    rm "$crate"
done"""

# The arguments after the features name the project's own packages. Their empty stand-ins are
# cleaned away, because cargo would take them for up to date if the clock went back. If no package
# is named, nothing is compiled.
_COMPILE_DEPENDENCIES = f"""
{UNPACK_CRATES}
cp -R /source /tmp/source
cd /tmp/source
build() {{ {BUILD} && shift && cargo clean --release --locked --offline -q "$@"; }}
code=0
if [ $# -gt 1 ] && ! build "$@"; then
    code={_NEEDS_THE_PROJECT}
    rm -rf /var/tmp/target
fi
cd /var/tmp
tar --format=posix -cf /output *
exit $code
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
    binary = compiled_once(
        client,
        toolchain,
        revision,
        package.name,
        (package, feature_list, _COMPILE),
        lambda cargo: _compile(cargo, toolchain, revision, source, feature_list),
    )
    return Compiled(binary, {program: versions[program] for program in TOOLCHAIN_PROGRAMS})


def compiled_once(
    client: docker.DockerClient,
    toolchain: Image,
    revision: SourceRevision,
    name: str,
    recipe: object,
    make: Callable[[Cargo], Binary],
) -> Binary:
    """`make` is called unless these files, this toolchain and `recipe` gave a binary before."""
    inputs = (revision.worktree_sha256 or revision.commit, toolchain.id, recipe)
    record = cache_directory("compiled") / hashlib.sha256(repr(inputs).encode()).hexdigest()
    if binary := _recorded_binary(record, name):
        return binary
    stop_any_preview()
    with engine_errors(f"compile {revision}"), exclusive_cargo(client, toolchain.id, name) as cargo:
        # The run that we waited for may have compiled the same.
        binary = _recorded_binary(record, name) or make(cargo)
        record.write_text(binary.sha256)
    return binary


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
        given = _compiled_dependencies(cargo, read_outline(source), feature_list, new_log())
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


def _compiled_dependencies(cargo: Cargo, outline: Outline, features: str, log: CompileLog) -> Path:
    """A directory of the cache, which is good until `cargo` is released."""
    inputs = (sorted(outline.files.items()), sorted(outline.links.items()), _sources(outline))
    key = hashlib.sha256(
        ascii((inputs, features, cargo.toolchain_id, cargo.package, _COMPILE_DEPENDENCIES)).encode()
    )
    entry = cache_directory("cargo") / f"dependencies-{key.hexdigest()}"
    kept_directory(
        entry, partial(_compile_dependencies, cargo, outline, features, log), "finish compiling"
    )
    others = set(entry.parent.glob("dependencies-*")) - {entry}
    for unused in sorted(others, key=last_use, reverse=True)[_MOST_KEPT - 1 :]:
        discard(unused)
    return entry


def _compile_dependencies(
    cargo: Cargo, outline: Outline, features: str, log: CompileLog, draft: Path
) -> None:
    with cargo_scratch() as given, cargo_scratch() as source:
        gather_crates(cargo, outline, given, log)
        outline.write(source)
        own = [
            f"--package={it.get('name')}" for it in outline.locked_packages if "source" not in it
        ]
        code = cargo.offline(
            _COMPILE_DEPENDENCIES,
            [features, *([] if outline.shows_dependencies_its_files else own)],
            source=source,
            given=given,
            output=draft / "dependencies.tar",
            log=log,
        )
    # Dependencies that fail alone are compiled again with the project, which shows any real fault.
    if code and (code != _NEEDS_THE_PROJECT or log.blames_host):
        raise log.cut_short()


def gather_crates(cargo: Cargo, outline: Outline, given: Path, log: CompileLog) -> None:
    """Fill `given` with all that cargo needs to build the project offline."""
    if not outline.is_vendored:
        _fetch(cargo, outline, given, log)
    (given / SOURCES_FILE).write_bytes(_sources(outline))


def _fetch(cargo: Cargo, outline: Outline, given: Path, log: CompileLog) -> None:
    """Download the crates, and copy into `given` only those that the lock file names."""
    for file, _, checksum in _downloads(outline):
        if sha256_of(file) != checksum:
            file.unlink()  # cargo checks a crate only as it downloads it
    with cargo_scratch() as source, cargo_scratch() as home:
        outline.for_fetching().write(source)
        if cargo.online(_FETCH, source, home, log):
            raise log.fetch_failure()
        if (home / "git").is_dir():
            (given / "home").mkdir()
            (home / "git").rename(given / "home/git")
    for registry in _registries(outline):
        (given / _folder_of(registry)).mkdir(parents=True)
    for file, registry, checksum in _downloads(outline):
        if sha256_of(file) == checksum:
            shutil.copyfile(file, given / _folder_of(registry) / file.name)


def _downloads(outline: Outline) -> Iterator[tuple[Path, str, str]]:
    """Each downloaded file with a locked crate's name, and that crate's registry and checksum."""
    registries = _registries(outline)
    folders = sorted(downloaded_crates().glob("cache/*/"))
    names = {folder: set(os.listdir(folder)) for folder in folders}
    for package in (it for it in outline.locked_packages if it.get("source") in registries):
        name = f"{package.get('name')}-{package.get('version')}.crate"
        for folder in folders:
            if name in names[folder] and (folder / name).is_file():
                yield folder / name, package["source"], str(package.get("checksum"))


def _registries(outline: Outline) -> list[str]:
    sources = {str(it.get("source")) for it in outline.locked_packages}
    return sorted(it for it in sources if it.startswith(("registry+", "sparse+")))


def _folder_of(registry: str) -> str:
    return f"crates/{hashlib.sha256(registry.encode()).hexdigest()[:16]}"


def _sources(outline: Outline) -> bytes:
    """Cargo's configuration that puts a folder in place of each registry, so it needs no mirror."""
    lock = outline.files["Cargo.lock"].decode(errors="replace")
    settings: cargo_settings.Settings = {
        ("registries", name, "index"): index
        for name, index in cargo_settings.named_registries().items()
        if index.rstrip("/") in lock  # the revision must not learn of other registries
    }
    for registry in () if outline.is_vendored else _registries(outline):
        folder = _folder_of(registry)
        name = "crates-io" if registry.endswith("/rust-lang/crates.io-index") else f"for-{folder}"
        if name != "crates-io":
            settings["source", name, "registry"] = registry.removeprefix("registry+")
        settings["source", name, "replace-with"] = folder
        settings["source", folder, "directory"] = f"/var/tmp/{folder}"
    return cargo_settings.as_toml(settings)
