"""The images that arms run in: tagged by content, built once, and known by ID."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Literal

import docker

from trufflebench.builds.base_images import resolve_base
from trufflebench.builds.bootstrap import BOOTSTRAPPED_LABEL
from trufflebench.builds.builder import Recipe, build_image, read_recipe
from trufflebench.builds.debian_releases import BOOKWORM, DEFAULT_BASE, TRIXIE, Release, release_of
from trufflebench.builds.elf import version_key
from trufflebench.builds.engine import engine_errors, find_or_make_image
from trufflebench.builds.jobs import run_job
from trufflebench.support.errors import InputError
from trufflebench.support.locations import bundled_file, cache_directory
from trufflebench.support.staging import staged_file

# Where Dockerfile.cuda puts them. ONNX Runtime's provider libraries lie beside it.
ONNXRUNTIME_LIBRARY = PurePosixPath("/opt/onnxruntime/libonnxruntime.so.1.29.0")
CUDNN_LIBRARY = PurePosixPath("/opt/cudnn/libcudnn.so.9")


TOOLCHAIN_PROGRAMS = ("cargo", "clang", "gcc", "mold", "rustc", "sccache")

_REPORT_VERSIONS = rf"""
import importlib.metadata, json, os, platform, re, shutil, sqlite3, subprocess

system = platform.freedesktop_os_release()
versions = dict(
    os=(system["ID"] + " " + system.get("VERSION_ID", "")).strip(),
    glibc=os.confstr("CS_GNU_LIBC_VERSION").split()[1],
    python=platform.python_version(),
    sqlite=sqlite3.sqlite_version,
)
for name, program in [("ripgrep", "rg"), *((name, name) for name in {TOOLCHAIN_PROGRAMS})]:
    if shutil.which(program):
        banner = subprocess.check_output([program, "--version"], text=True)
        versions[name] = re.search(r"\d+(\.\d+)+", banner)[0]
for wheel in importlib.metadata.distributions():
    versions[re.sub("[_.]", "-", wheel.name.lower())] = wheel.version
print(json.dumps(versions, sort_keys=True))
"""


@dataclass(frozen=True)
class Image:
    id: str
    tag: str
    base: str  # as it was asked for
    base_id: str
    bootstrapped: bool  # whether a stand-in made from Debian's packages served as the base


def runtime_image(
    client: docker.DockerClient,
    base: str = DEFAULT_BASE,
    provider: Literal["cpu", "cuda"] | None = None,
) -> Image:
    """Python with the baseline engine's libraries, ripgrep, and the provider's ONNX Runtime."""
    runtime = image_of(client, _recipe("runtime"), base, release_of(base))
    return extended_image(client, runtime, _recipe(f"runtime-{provider}")) if provider else runtime


def toolchain_image(client: docker.DockerClient, base: str = DEFAULT_BASE) -> Image:
    """The runtime with Rust, and all else that compiling the subject calls."""
    runtime = runtime_image(client, base)
    versions = library_versions(client, runtime)
    # Only these have rustc-web. What is compiled on one also runs on any newer glibc.
    if versions["os"] not in (BOOKWORM.system, TRIXIE.system):
        is_older = version_key(versions["glibc"]) < version_key(TRIXIE.symbol_versions["GLIBC"])
        runtime = runtime_image(client, (BOOKWORM if is_older else TRIXIE).image)
    return extended_image(client, runtime, _recipe("toolchain"))


def image_of(
    client: docker.DockerClient, recipe: Recipe, base: str, release: Release | None = None
) -> Image:
    """Build the recipe unless the engine has its image, in which case only the engine is asked."""
    with engine_errors(f"make the {recipe.stage} image on the base {base!r}"):
        base_image = resolve_base(client, base)
        base_id = str(base_image.id)
        tag = recipe.tag(base_id)
        image = find_or_make_image(
            client, tag, lambda: build_image(client, recipe, base_id, release)
        )
    return Image(str(image.id), tag, base, base_id, BOOTSTRAPPED_LABEL in base_image.labels)


def extended_image(client: docker.DockerClient, runtime: Image, recipe: Recipe) -> Image:
    extended = image_of(client, recipe, runtime.id, release_of(runtime.base))
    return replace(runtime, id=extended.id, tag=extended.tag)


def _recipe(stage: str) -> Recipe:
    return read_recipe(bundled_file("Dockerfile.cuda"), stage)


def library_versions(client: docker.DockerClient, image: Image) -> dict[str, str]:
    """The versions of the system, glibc, Python, SQLite, ripgrep, any compilers and every wheel."""
    question = f"{image.id}{_REPORT_VERSIONS}"
    return versions_asked_once(question, lambda: json.loads(_ask_versions(client, image.id)))


def versions_asked_once(question: str, ask: Callable[[], dict[str, str]]) -> dict[str, str]:
    """The answer is kept in the cache under `question`, which must include the image's ID."""
    record = cache_directory("versions") / f"{hashlib.sha256(question.encode()).hexdigest()}.json"
    if not record.is_file():
        with staged_file(record) as draft:
            draft.write_text(json.dumps(ask()))
    return dict(json.loads(record.read_text()))


def _ask_versions(client: docker.DockerClient, image_id: str) -> str:
    output: list[str] = []
    command = ["/usr/bin/python3", "-I", "-c", _REPORT_VERSIONS]
    with engine_errors(f"run the image {image_id}"):
        exit_code = run_job(client, image_id, command, output.append)
    last_line = "".join(output).strip().rpartition("\n")[2]
    if exit_code != 0:
        raise InputError(
            f"the image {image_id} cannot report its versions ({last_line}). "
            "Set container.base_image to one whose python3 is 3.11 or later."
        )
    return last_line
