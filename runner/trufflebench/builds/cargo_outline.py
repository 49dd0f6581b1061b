"""What cargo needs of a project to fetch and compile its dependencies, with none of its code."""

import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from trufflebench.builds.cargo_settings import Settings, as_toml, flattened
from trufflebench.sources.tree import every_path

_CONFIGS = (".cargo/config", ".cargo/config.toml")  # in cargo's order of preference
_READ_BY_CARGO = re.compile(r"Cargo\.lock|\.cargo/(config|.*\.toml)")
_USUAL_TARGETS = ("build.rs", "src/lib.rs", "src/main.rs", "src/bin/*.rs", "src/bin/*/main.rs")
_OTHER_TARGETS = [
    f"{folder}/{file}"
    for folder in ("tests", "examples", "benches")
    for file in ("*.rs", "*/main.rs")
]
_TARGET_FOLDERS = {"bin": "src/bin", "example": "examples", "test": "tests", "bench": "benches"}
_EMPTY_TARGET = b"//! Empty.\n#![allow(unused)]\nfn main() {}\n"


@dataclass(frozen=True)
class Outline:
    """The manifests, lock file and configuration, with an empty program for each target."""

    files: dict[str, bytes]
    links: dict[str, str]  # those to the project's own folders

    @property
    def locked_packages(self) -> list[dict[str, Any]]:
        packages = _table(self.files["Cargo.lock"]).get("package")
        return [it for it in _listed(packages) if isinstance(it, dict)]

    @property
    def is_vendored(self) -> bool:
        """Whether the project holds the registry's crates itself."""
        config = self._config
        name = str(config.get(("source", "crates-io", "replace-with")))
        return any(("source", name, kind) in config for kind in ("directory", "local-registry"))

    @property
    def shows_dependencies_its_files(self) -> bool:
        """Whether dependencies can read the project's files, and so must be compiled with them."""
        return self.is_vendored or any(
            (key[0], key[-1]) == ("env", "relative") for key in self._config
        )

    def for_fetching(self) -> Self:
        """A copy whose configuration only says where packages come from, and names no program."""
        kept = {
            key: value
            for key, value in self._config.items()
            if key[0] == "patch" or (key[0], key[-1]) == ("registries", "index")
        }
        files = {name: it for name, it in self.files.items() if not _is_configuration(name)}
        links = {name: it for name, it in self.links.items() if not _is_configuration(name)}
        return replace(self, files=files | {_CONFIGS[-1]: as_toml(kept)}, links=links)

    def write(self, root: Path) -> None:
        for name in (*self.files, *self.links):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
        for name, content in self.files.items():
            (root / name).write_bytes(content)
        for name, target in self.links.items():
            if not (root / name).exists():
                (root / name).symlink_to(target)

    @property
    def _config(self) -> Settings:
        content = next((self.files[name] for name in _CONFIGS if name in self.files), b"")
        return flattened(_table(content))


def read_outline(source: Path) -> Outline:
    """A link that leads out of the project is left out."""
    root = source.resolve()
    files, links = {}, {}
    targets: list[str] = []
    for path in sorted({*every_path(root), *(root / name for name in _CONFIGS)}):
        name, real = str(path.relative_to(root)), Path(os.path.realpath(path))
        if not real.is_relative_to(root):
            continue
        if path.is_symlink() and os.path.isdir(real):
            links[name] = os.path.relpath(real, path.parent)
        elif os.path.isfile(real) and path.name == "Cargo.toml":
            files[name] = real.read_bytes()
            targets += _targets(path, root)
        elif os.path.isfile(real) and _READ_BY_CARGO.fullmatch(name):
            files[name] = real.read_bytes()
    return Outline(dict.fromkeys(targets, _EMPTY_TARGET) | files, links)


def _is_configuration(name: str) -> bool:
    return name.partition("/")[0] == ".cargo"


def _targets(manifest: Path, root: Path) -> Iterator[str]:
    """Tests that cargo finds by itself are left out, so adding one does not change the outline."""
    folder = manifest.parent
    usual = [path for pattern in _USUAL_TARGETS for path in sorted(folder.glob(pattern))]
    if all(path.name == "build.rs" for path in usual):  # cargo refuses a package without any target
        usual += [path for pattern in _OTHER_TARGETS for path in sorted(folder.glob(pattern))][:1]
    for path in (*usual, *(folder / it for it in _declared(_table(manifest.read_bytes())))):
        plain = Path(os.path.normpath(path))
        if plain.is_relative_to(root) and os.path.isfile(plain):
            yield str(plain.relative_to(root))


def _declared(manifest: dict[str, Any]) -> Iterator[str]:
    settings = flattened(manifest)
    yield from (str(settings.get(key)) for key in (("package", "build"), ("lib", "path")))
    for kind, folder in _TARGET_FOLDERS.items():
        for target in (it for it in _listed(manifest.get(kind)) if isinstance(it, dict)):
            name = target.get("name")
            yield from (str(target.get("path")), f"{folder}/{name}.rs", f"{folder}/{name}/main.rs")


def _table(content: bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):  # cargo says what is wrong with it
        return tomllib.loads(content.decode("utf-8-sig"))
    return {}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
