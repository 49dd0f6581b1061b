"""The releases of Debian that trufflebench can choose as a base, and bootstrap."""

from dataclasses import dataclass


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
