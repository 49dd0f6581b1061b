"""Choosing a base whose libraries are new enough for the programs that will run on it."""

import re
from collections.abc import Iterable

from trufflebench.builds.debian_releases import DEFAULT_RELEASE, FORKY, Release
from trufflebench.builds.elf import Needs, version_key

_CHOICES = (DEFAULT_RELEASE, FORKY)  # none older, so that nearly all runs share one base


def fitting_base(programs: Iterable[Needs]) -> str:
    """A program that no base fits has no say, so nothing is built for it."""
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
