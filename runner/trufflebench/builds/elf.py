"""What a program's file says that it needs of a system."""

from dataclasses import dataclass
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerNeedSection

ELF_SIGNATURE = b"\x7fELF"

_WEAK = 2  # VER_FLG_WEAK: the loader goes on without this version
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "riscv": "riscv64", "loongarch": "loong64"}


@dataclass(frozen=True)
class Needs:
    architecture: str | None = None  # by Docker's name
    libraries: frozenset[str] = frozenset()
    symbol_versions: frozenset[str] = frozenset()  # such as GLIBC_2.39


def needs_of(program: Path) -> Needs:
    """Nothing for a script, or for a file that is damaged: only starting it can judge those."""
    with program.open("rb") as file:
        try:
            elf = ELFFile(file)
        except ELFError:
            return Needs()
        machine = str(elf["e_machine"]).removeprefix("EM_").lower()
        architecture = _ARCHITECTURES.get(machine, machine)
        try:
            return Needs(architecture, _libraries(elf), _symbol_versions(elf))
        except (ELFError, OSError, OverflowError, ValueError):
            return Needs(architecture)


def version_key(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split("."))


def _libraries(elf: ELFFile) -> frozenset[str]:
    return frozenset(
        tag.needed  # type: ignore[attr-defined]  # set by the kind of tag
        for section in elf.iter_sections()
        if isinstance(section, DynamicSection)
        for tag in section.iter_tags("DT_NEEDED")
    )


def _symbol_versions(elf: ELFFile) -> frozenset[str]:
    return frozenset(
        version.name
        for section in elf.iter_sections()
        if isinstance(section, GNUVerNeedSection)
        for _, versions in section.iter_versions()
        for version in versions
        if not version["vna_flags"] & _WEAK
    )
