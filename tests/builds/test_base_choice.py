"""Which base a run gets, from real ELF files whose version needs are rewritten."""

import io
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from trufflebench.builds import images
from trufflebench.builds.debian_releases import DEFAULT_RELEASE, fitting_base, why_no_base_fits
from trufflebench.builds.elf import Needs, needs_of
from trufflebench.execution import arms
from trufflebench.execution.selection import Request, Selection
from trufflebench.support.errors import Problems

TRUE = Path("/usr/bin/true").read_bytes()

pytestmark = pytest.mark.skipif(
    b"GLIBC_2.34" not in TRUE, reason="this host's programs are not linked on glibc 2.34 or later"
)


def needing(glibc):
    return TRUE.replace(b"GLIBC_2.34", f"GLIBC_{glibc}".encode())


def select(project, **programs):
    for name, content in programs.items():
        (project.root / name).write_bytes(content)
        project.add(f'[builds.{name}]\nbinary = "{name}"\n[arms.{name}]\nbuild = "{name}"')
    selection = Selection(Request(project.config), Problems())
    return selection, arms.Builds(selection)


@pytest.mark.parametrize(
    ("versions", "base"),
    [
        ("GLIBC_2.2.5 GLIBC_2.9 GLIBC_2.39 GLIBC_2.41 GLIBC_ABI_DT_RELR OPENSSL_9.0.0", "trixie"),
        ("GLIBCXX_3.4.33 CXXABI_1.3.15 GCC_14.0.0", "trixie"),
        ("GLIBC_2.9 GLIBC_2.42", "forky"),
        ("GLIBCXX_3.4.34", "forky"),
        ("CXXABI_1.3.16", "forky"),
    ],
)
def test_the_default_base_serves_unless_a_library_of_it_is_too_old(versions, base):
    needs = Needs(symbol_versions=frozenset(versions.split()))
    assert fitting_base([Needs(), needs]) == f"debian:{base}-slim"
    assert why_no_base_fits(needs) is None


def test_one_new_binary_moves_the_whole_run(project):
    assert select(project, a=needing("2.39"))[1].base == "debian:trixie-slim"
    assert select(project, b=needing("2.43"))[1].base == "debian:forky-slim"


@pytest.mark.parametrize("base", ["debian:bookworm-slim", "debian:trixie-slim"])
def test_a_stated_base_is_kept(project, base):
    project.configure(f'container.base_image = "{base}"')
    assert select(project, a=needing("2.43"))[1].base == base


def test_a_version_that_the_loader_can_do_without_is_not_needed(tmp_path):
    program = tmp_path / "program"
    program.write_bytes(needing("2.99"))
    assert "GLIBC_2.99" in needs_of(program).symbol_versions
    with program.open("r+b") as file:
        table = ELFFile(file).get_section_by_name(".gnu.version_r")
        [entry] = [it for _, all_ in table.iter_versions() for it in all_ if "2.99" in it.name]
        flags = table["sh_offset"] + table.data().index(entry["vna_hash"].to_bytes(4, "little")) + 4
        file.seek(flags)
        file.write(b"\x02")  # VER_FLG_WEAK
    assert "GLIBC_2.99" not in needs_of(program).symbol_versions


def test_a_damaged_file_is_read_without_an_error_or_a_hang(tmp_path):
    elf, program = ELFFile(io.BytesIO(TRUE)), tmp_path / "program"
    header = elf["e_shoff"] + elf.get_section_index(".gnu.version_r") * elf["e_shentsize"]
    for place in range(header + 3, header + elf["e_shentsize"], 4):
        for content in (TRUE[:place], TRUE[:place] + b"\xff" + TRUE[place + 1 :]):
            program.write_bytes(content)
            assert needs_of(program).architecture in (
                None,
                needs_of(Path("/usr/bin/true")).architecture,
            )


@pytest.mark.docker
def test_the_default_base_has_the_versions_that_we_count_on(engine):
    libraries = "/usr/lib/*/libc.so.6 /usr/lib/*/libstdc++.so.6 /usr/lib/*/libgcc_s.so.1"
    command = ["sh", "-c", f"grep -aohE '[A-Z]+_[0-9.]+' {libraries}"]
    defined = engine.containers.run(images.runtime_image(engine).id, command, remove=True).split()
    counted_on = {f"{family}_{it}" for family, it in DEFAULT_RELEASE.symbol_versions.items()}
    assert counted_on <= set(map(bytes.decode, defined))


@pytest.mark.docker
def test_what_the_file_alone_rules_out_is_refused_with_no_image(project, engine, monkeypatch):
    monkeypatch.setattr(arms, "runtime_image", lambda *_: pytest.fail("asked for an image"))
    selection, builds = select(project, new=needing("2.99"), other=TRUE[:18] + b"\xf3" + TRUE[19:])
    builds.check(engine)
    new, other = selection.problems.found
    assert "builds.new.binary: it needs GLIBC_2.99, and the newest base, debian:forky-slim" in new
    assert "builds.other.binary: it is built for the architecture riscv64" in other


@pytest.mark.docker
def test_each_binary_is_started_in_the_plain_image(project, engine):
    broken = TRUE.replace(b"libc.so.6", b"libq.so.6")
    selection, builds = select(project, broken=broken, sound=b"#!/bin/sh\n")
    builds.check(engine)
    [problem] = selection.problems.found
    assert "builds.broken.binary" in problem
    assert "the library libq.so.6 is missing" in problem


@pytest.mark.parametrize(
    ("system", "glibc", "compiled_on"),
    [
        ("debian 12", "2.36", "stated"),
        ("debian 13", "2.41", "stated"),
        ("ubuntu 24.04", "2.39", "debian:bookworm-slim"),
        ("debian", "2.43", "debian:trixie-slim"),
    ],
)
def test_a_source_is_compiled_on_a_glibc_that_the_base_has(monkeypatch, system, glibc, compiled_on):
    monkeypatch.setattr(images, "runtime_image", lambda _, base: base)
    monkeypatch.setattr(images, "library_versions", lambda *_: {"os": system, "glibc": glibc})
    monkeypatch.setattr(images, "extended_image", lambda _, runtime, it: (runtime, it.stage))
    assert images.toolchain_image(None, "stated") == (compiled_on, "toolchain")
