"""The releases of Debian that can be a base, and which of them is new enough for a program."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from trufflebench.builds.elf import Needs, version_key


@dataclass(frozen=True)
class Release:
    codename: str
    system: str  # as an image of it reports itself
    # The newest symbol version of each family that its libraries define.
    symbol_versions: dict[str, str]

    @property
    def image(self) -> str:
        return f"debian:{self.codename}-slim"

    @property
    def bootstrap_tag(self) -> str:
        return f"trufflebench-base:{self.codename}"


BOOKWORM = Release(
    "bookworm",
    "debian 12",
    {"GLIBC": "2.36", "GLIBCXX": "3.4.30", "CXXABI": "1.3.13", "GCC": "12.0.0"},
)
TRIXIE = Release(
    "trixie",
    "debian 13",
    {"GLIBC": "2.41", "GLIBCXX": "3.4.33", "CXXABI": "1.3.15", "GCC": "14.0.0"},
)
# Debian's testing release, which may have moved past these versions.
FORKY = Release(
    "forky",
    "debian",
    {"GLIBC": "2.43", "GLIBCXX": "3.4.36", "CXXABI": "1.3.17", "GCC": "14.0.0"},
)

RELEASES = (BOOKWORM, TRIXIE, FORKY)
DEFAULT_RELEASE = TRIXIE
DEFAULT_BASE = DEFAULT_RELEASE.image

_CHOICES = (DEFAULT_RELEASE, FORKY)  # none older, so that nearly all runs share one base


def fitting_base(programs: Iterable[Needs]) -> str:
    """A program that no base fits is ignored here, so that no image is built for it in vain."""
    servable = [needs for needs in programs if why_no_base_fits(needs) is None]
    return next(it.image for it in _CHOICES if not any(_lacking(it, needs) for needs in servable))


def why_no_base_fits(needs: Needs) -> str | None:
    newest = _CHOICES[-1]
    if not (lacking := _lacking(newest, needs)):
        return None
    wanted = " and ".join(f"{family}_{version}" for family, version in lacking.items())
    offered = " and ".join(f"{family}_{newest.symbol_versions[family]}" for family in lacking)
    return f"it needs {wanted}, and the newest base, {newest.image}, has {offered}"


def _lacking(release: Release, needs: Needs) -> dict[str, str]:
    """The newest needed version of each family in which the release is too old."""
    numbered = (re.fullmatch(r"([A-Z]+)_(\d+(?:\.\d+)*)", it) for it in needs.symbol_versions)
    ascending = sorted((it.groups() for it in numbered if it), key=lambda it: version_key(it[1]))
    return {
        family: version
        for family, version in ascending
        if version_key(version) > version_key(release.symbol_versions.get(family, version))
    }


def release_of(base: str) -> Release | None:
    """None for any other image than Debian's own."""
    return next((it for it in RELEASES if it.image == base), None)
