"""A project's dependencies, compiled once for all revisions that have the same outline.

The container that compiles them sees only what their cache key covers. So a revision cannot
tamper with them: any other revision with the same key would give the same result.
"""

import hashlib
import os
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from trufflebench.builds import cargo_settings
from trufflebench.builds.cargo import BUILD, SOURCES_FILE, Cargo, cargo_scratch, downloaded_crates
from trufflebench.builds.cargo_faults import CompileLog
from trufflebench.builds.cargo_outline import Outline
from trufflebench.sources.downloads import sha256_of
from trufflebench.sources.seals import discard, kept_directory, last_use, note_use
from trufflebench.support.locations import cache_directory

# Unpacks them, for a script of `Cargo.offline` that is given their directory.
UNPACK = "tar -xf /cargo/dependencies.tar -C /var/tmp"

_MOST_KEPT = 4
_NEEDS_THE_PROJECT = 3  # an exit code of the script below

_FETCH = "cd /source; cargo fetch --locked"

# The arguments after the features name the project's own packages. Their empty stand-ins are
# cleaned away, because cargo would take them for up to date if the clock went back. If no package
# is named, nothing is compiled.
_COMPILE = f"""
cp -R /cargo/* /var/tmp
for crate in /var/tmp/crates/*/*.crate; do
    [ -f "$crate" ] || continue
    mkdir "${{crate%.crate}}"
    tar -xzf "$crate" -C "${{crate%.crate}}" --strip-components=1 --no-same-owner
    printf '{{"files":{{}},"package":"%.64s"}}' "$(sha256sum <"$crate")" \\
        >"${{crate%.crate}}/.cargo-checksum.json"
    rm "$crate"
done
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


def compiled_dependencies(cargo: Cargo, outline: Outline, features: str, log: CompileLog) -> Path:
    """A directory of the cache, which is good until `cargo` is released."""
    inputs = (sorted(outline.files.items()), sorted(outline.links.items()), _sources(outline))
    key = hashlib.sha256(
        ascii((inputs, features, cargo.toolchain_id, cargo.package, _COMPILE)).encode()
    )
    entry = cache_directory("cargo") / f"dependencies-{key.hexdigest()}"
    kept_directory(entry, partial(_compile, cargo, outline, features, log), "finish compiling")
    note_use(entry)
    others = set(entry.parent.glob("dependencies-*")) - {entry}
    for unused in sorted(others, key=last_use, reverse=True)[_MOST_KEPT - 1 :]:
        discard(unused)
    return entry


def _compile(cargo: Cargo, outline: Outline, features: str, log: CompileLog, draft: Path) -> None:
    with cargo_scratch() as given, cargo_scratch() as source:
        if not outline.is_vendored:
            _fetch(cargo, outline, given, log)
        (given / SOURCES_FILE).write_bytes(_sources(outline))
        outline.write(source)
        own = [
            f"--package={it.get('name')}" for it in outline.locked_packages if "source" not in it
        ]
        code = cargo.offline(
            _COMPILE,
            [features, *([] if outline.shows_dependencies_its_files else own)],
            source=source,
            given=given,
            output=draft / "dependencies.tar",
            log=log,
        )
    # If they need the project, they are compiled with it, which works or shows the true fault.
    if code and (code != _NEEDS_THE_PROJECT or log.blames_host):
        raise log.cut_short()


def _fetch(cargo: Cargo, outline: Outline, given: Path, log: CompileLog) -> None:
    """Of all that was ever downloaded, `given` gets only what the lock file names."""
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
        if index.rstrip("/") in lock  # so it tells the revision nothing new
    }
    for registry in () if outline.is_vendored else _registries(outline):
        folder = _folder_of(registry)
        name = "crates-io" if registry.endswith("/rust-lang/crates.io-index") else f"for-{folder}"
        if name != "crates-io":
            settings["source", name, "registry"] = registry.removeprefix("registry+")
        settings["source", name, "replace-with"] = folder
        settings["source", folder, "directory"] = f"/var/tmp/{folder}"
    return cargo_settings.as_toml(settings)
