"""What a program's file says that it needs of a system."""

import io
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerNeedSection

ELF_SIGNATURE = b"\x7fELF"

_MOST_VERSIONS = 1000  # a damaged table can claim billions
_WEAK = 2  # VER_FLG_WEAK: the loader goes on without this version
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "riscv": "riscv64", "loongarch": "loong64"}


@dataclass(frozen=True)
class Needs:
    architecture: str | None = None  # by Docker's name
    libraries: frozenset[str] = frozenset()
    symbol_versions: frozenset[str] = frozenset()  # such as GLIBC_2.39


def needs_of(program: Path) -> Needs:
    """A script or a damaged file has no known needs. Only starting it shows whether it works."""
    with program.open("rb") as file:
        try:
            elf = ELFFile(file)
        except Exception:  # pyelftools fails in many ways on a damaged file
            return Needs()
        machine = str(elf["e_machine"]).removeprefix("EM_").lower()
        architecture = _ARCHITECTURES.get(machine, machine)
        try:
            return Needs(architecture, _libraries(elf), _symbol_versions(elf))
        except Exception:
            return Needs(architecture)


def why_it_is_no_program(content: bytes) -> str | None:
    """Finds the files that the kernel would start, but that could only crash."""
    with suppress(Exception):  # other damage shows when it is started
        elf = ELFFile(io.BytesIO(content))
        if any(it["p_offset"] + it["p_filesz"] > len(content) for it in elf.iter_segments()):
            return "cut short"
        has_loader = any(it["p_type"] == "PT_INTERP" for it in elf.iter_segments())
        if elf["e_entry"] == 0 or (_libraries(elf) and not has_loader):
            return "a library or an object file"
    return None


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
    entries = (
        version
        for section in elf.iter_sections()
        if isinstance(section, GNUVerNeedSection)
        for _, versions in section.iter_versions()
        for version in versions
    )
    return frozenset(
        it.name for it in islice(entries, _MOST_VERSIONS) if not it["vna_flags"] & _WEAK
    )
