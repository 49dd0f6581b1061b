import uuid

import pytest

from trufflebench.builds.arm_image import arm_image
from trufflebench.builds.binaries import SUBJECT_DIRECTORY, pin_binary
from trufflebench.builds.images import runtime_image
from trufflebench.support.errors import InputError

pytestmark = pytest.mark.docker


@pytest.fixture(scope="module")
def runtime(engine):
    return runtime_image(engine)


@pytest.fixture(scope="module")
def elf(engine, runtime):
    """A real program of the image, for tests to patch."""
    script = "import sys; print(open('/usr/bin/true', 'rb').read().hex())"
    output = engine.containers.run(runtime.id, ["python3", "-c", script], remove=True)
    return bytes.fromhex(output.decode())


class Baker:
    """Bakes images that can be told from any others by their commit."""

    def __init__(self, engine, runtime):
        self.engine, self.runtime = engine, runtime
        self.commit = uuid.uuid4().hex
        self.filters = {"label": f"trufflebench.commit={self.commit}"}

    def bake(self, content):
        return arm_image(self.engine, self.runtime, pin_binary(content, "trufflepig"), self.commit)

    def images(self):
        return self.engine.api.images(all=True, quiet=True, filters=self.filters)

    def containers(self):
        return self.engine.api.containers(all=True, filters=self.filters)


@pytest.fixture
def baker(engine, runtime, tmp_path, monkeypatch):
    monkeypatch.setenv("TRUFFLEBENCH_CACHE", str(tmp_path))
    baker = Baker(engine, runtime)
    yield baker
    assert baker.containers() == []
    for image in baker.images():
        engine.api.remove_image(image)


def test_the_image_holds_the_binary_that_its_labels_name(engine, runtime, baker, elf):
    image = baker.bake(elf)
    sha256 = pin_binary(elf, "trufflepig").sha256
    program = SUBJECT_DIRECTORY / "trufflepig"
    command = ["sh", "-c", f"{program} && sha256sum {program}"]
    output = engine.containers.run(image.id, command, user="54321", remove=True)
    assert output.decode().split() == [sha256, "/subject/trufflepig"]
    labels = engine.images.get(image.tag).labels
    assert labels["trufflebench.binary-sha256"] == sha256
    assert labels["trufflebench.commit"] == baker.commit
    assert (image.base, image.base_id) == (runtime.base, runtime.base_id)


def test_each_binary_has_one_image_and_a_repeat_only_looks_it_up(engine, baker, monkeypatch):
    first, second = baker.bake(b"#!/bin/sh\necho 1"), baker.bake(b"#!/bin/sh\necho 2")
    assert sorted(baker.images()) == sorted([first.id, second.id])
    monkeypatch.setattr(engine.api, "post", lambda url, **_: pytest.fail(f"posted to {url}"))
    assert baker.bake(b"#!/bin/sh\necho 1") == first


@pytest.mark.parametrize(
    "script",
    ["echo 'no such flag' >&2; exit 127", "trap '' TERM; sleep 600 & sleep 600"],
    ids=["fails", "hangs"],
)
def test_what_a_loaded_program_does_is_not_held_against_it(baker, monkeypatch, script):
    monkeypatch.setattr("trufflebench.builds.arm_image.DEADLINE_SECONDS", 1)
    assert [baker.bake(f"#!/bin/sh\n{script}".encode()).id] == baker.images()


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (
            lambda elf: elf.replace(b"GLIBC_2.34", b"GLIBC_2.99"),
            "it needs glibc 2.99, and the image has 2.41",
        ),
        (lambda elf: elf.replace(b"libc.so.6", b"libq.so.6"), "the library libq.so.6 is missing"),
        (lambda elf: elf.replace(b"ld-linux", b"ld-other"), "dynamic loader is missing"),
        (lambda elf: elf[:18] + b"\xf3\0" + elf[20:], "built for the architecture riscv64"),
        (lambda elf: elf[:40], r"the kernel cannot execute it \(ENOEXEC\)"),
        (lambda _: b"#!/usr/bin/env node\n", "its interpreter node is missing"),
    ],
    ids=["glibc", "library", "loader", "architecture", "truncated", "interpreter"],
)
def test_a_binary_that_cannot_load_is_refused_with_the_cause(baker, elf, spoil, reason):
    with pytest.raises(InputError, match=f"{reason}.* Set container.base_image"):
        baker.bake(spoil(elf))
    assert baker.images() == []
