"""The commands that list installed packages, in an image or on the host, and their parsers."""

import re
from collections.abc import Mapping, Sequence

LIST_DEBIAN_PACKAGES = (
    "dpkg-query",
    "--show",
    "--showformat=${db:Status-Status} ${Package} ${Version}\n",
)
# The arguments of the Python whose packages are wanted.
LIST_WHEELS = (
    "-I",
    "-c",
    "import importlib.metadata as m\nfor it in m.distributions(): print(it.name, it.version)",
)


def debian_name(package: str) -> str:
    """The key under which the version of `name` or `name=version` is recorded."""
    return f"apt:{package.partition('=')[0]}"


def debian_versions(listing: str) -> dict[str, str]:
    found = re.findall(r"^installed (\S+) (\S+)$", listing, re.M)
    return {debian_name(name): version for name, version in found}


def wheel_versions(listing: str) -> dict[str, str]:
    found = re.findall(r"^(\S+) (\S+)$", listing, re.M)
    return {f"pip:{re.sub(r'[-_.]+', '-', name).lower()}": version for name, version in found}


def lacking_debian_packages(packages: Sequence[str], present: Mapping[str, str]) -> list[str]:
    """The packages that are not installed, or not at the version that was asked for."""
    return [
        package
        for package in packages
        if (version := present.get(debian_name(package))) is None
        or package.partition("=")[2] not in ("", version)
    ]
