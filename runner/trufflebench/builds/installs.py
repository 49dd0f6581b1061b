"""The Debian and Python packages that a tool needs: in an image of its own, or on the host."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Annotated, Self

import docker
from pydantic import AfterValidator

from trufflebench.builds import host_packages
from trufflebench.builds.builder import read_recipe
from trufflebench.builds.engine import engine_errors
from trufflebench.builds.images import Image, extended_image, versions_asked_once
from trufflebench.builds.jobs import run_job
from trufflebench.builds.package_versions import (
    LIST_DEBIAN_PACKAGES,
    LIST_WHEELS,
    debian_name,
    debian_versions,
    lacking_debian_packages,
    wheel_versions,
)
from trufflebench.support.errors import InputError
from trufflebench.support.fields import Table, Text, resolve_path
from trufflebench.support.locations import bundled_file

_ENVIRONMENT = PurePosixPath("/opt/packages")  # where Dockerfile.cuda puts the Python packages


def _check_debian_package(text: str) -> str:
    # apt reads a dash at the start as an option, and one at the end as a removal.
    if not re.fullmatch(r"[a-z0-9][a-z0-9+.-]*[a-z0-9+](=[\w.+~:-]*[\w+~])?", text, re.ASCII):
        raise ValueError(
            f"{text!r} is not a Debian package. Give one name in lower case, as in 'codesearch', "
            "with no dash at either end. A version may follow it, after '='."
        )
    return text


def _check_requirement(text: str) -> str:
    # An address would stay in the image, with any login. A path means nothing there.
    is_plain = re.fullmatch(r"[A-Za-z0-9][\w.,\[\]<>=!~*+;'\"() -]*", text, re.ASCII)
    if not is_plain or " -" in text:
        raise ValueError(
            f"{text!r} is not a Python package. Give one name, as in 'semble' or "
            "'semble[mcp]==0.7.0', and no option, path or address."
        )
    return text


class Install(Table):
    apt: list[Annotated[Text, AfterValidator(_check_debian_package)]] = []
    pip: list[Annotated[Text, AfterValidator(_check_requirement)]] = []
    lock: Text | None = None  # a requirements file with hashes


@dataclass(frozen=True)
class Packages:
    apt: tuple[str, ...] = ()
    pip: tuple[str, ...] = ()
    lock: bytes | None = None

    @classmethod
    def of(cls, install: Install, written_in: Path) -> Self:
        lock = _read_lock(resolve_path(install.lock, written_in)) if install.lock else None
        return cls(tuple(sorted(set(install.apt))), tuple(sorted(set(install.pip))), lock)

    def __bool__(self) -> bool:
        return bool(self.apt) or self.has_python

    @property
    def has_python(self) -> bool:
        return bool(self.pip or self.lock)


@dataclass(frozen=True)
class Installed:
    path: list[str]  # the folders to put first on PATH
    versions: dict[str, str]  # by names such as "apt:codesearch" and "pip:semble"


def _read_lock(file: Path) -> bytes:
    try:
        content = file.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {file} ({error.strerror}). Correct the path.") from error
    if b"--hash" not in content.replace(b"\0", b""):  # pip reads UTF-16 too
        raise InputError(
            f"{file} holds no hashes. Write it with `uv pip compile --generate-hashes`, or list "
            "the packages under `pip`."
        )
    return content


def installed_image(
    client: docker.DockerClient, runtime: Image, packages: Packages
) -> tuple[Image, Installed]:
    """The runtime with the packages. A repeat builds nothing and starts no container."""
    if not packages:
        return runtime, Installed([], {})
    if not packages.has_python:
        present = _listed(client, runtime, LIST_DEBIAN_PACKAGES, debian_versions)
        if not lacking_debian_packages(packages.apt, present):
            names = map(debian_name, packages.apt)
            return runtime, Installed([], {name: present[name] for name in names})
    lists = {
        "packages/apt.txt": "\n".join(packages.apt).encode(),
        "packages/pip.txt": "\n".join(packages.pip).encode(),
        "packages/lock.txt": packages.lock or b"",
    }
    recipe = read_recipe(bundled_file("Dockerfile.cuda"), "installed")
    recipe = replace(
        recipe,
        files=recipe.files | lists,
        advice="Check the names and versions under `install`, and that each Python package has a "
        "wheel for the image's Python.",
    )
    image = extended_image(client, runtime, recipe)
    path = [str(_ENVIRONMENT / "bin")] if packages.has_python else []
    return image, Installed(path, _versions_in(client, image, runtime, packages))


def installed_on_host(packages: Packages) -> Installed:
    """Python packages are installed in the cache. Debian's must be on the host already."""
    versions = host_packages.present_debian_packages(packages.apt)
    if not packages.has_python:
        return Installed([], versions)
    programs, wheels = host_packages.python_environment(packages.pip, packages.lock)
    return Installed([str(programs)], versions | wheels)


def _versions_in(
    client: docker.DockerClient, image: Image, runtime: Image, packages: Packages
) -> dict[str, str]:
    """The versions of the named packages, and of all that were installed with them."""
    versions = {}
    if packages.apt:
        before = _listed(client, runtime, LIST_DEBIAN_PACKAGES, debian_versions)
        after = _listed(client, image, LIST_DEBIAN_PACKAGES, debian_versions)
        named = set(map(debian_name, packages.apt))
        versions = {
            name: it for name, it in after.items() if name in named or before.get(name) != it
        }
    if packages.has_python:
        python = str(_ENVIRONMENT / "bin/python3")
        versions |= _listed(client, image, (python, *LIST_WHEELS), wheel_versions)
    return dict(sorted(versions.items()))


def _listed(
    client: docker.DockerClient,
    image: Image,
    command: tuple[str, ...],
    parse: Callable[[str], dict[str, str]],
) -> dict[str, str]:
    question = repr((image.id, command))
    return versions_asked_once(question, lambda: parse(_output(client, image, command)))


def _output(client: docker.DockerClient, image: Image, command: tuple[str, ...]) -> str:
    output: list[str] = []
    with engine_errors(f"run the image {image.tag}"):
        exit_code = run_job(client, image.id, command, output.append)
    if exit_code != 0:
        raise InputError(
            f"the image {image.tag} cannot list its packages ({''.join(output).strip()[-200:]}). "
            "Set container.base_image to a system that is based on Debian."
        )
    return "".join(output)
