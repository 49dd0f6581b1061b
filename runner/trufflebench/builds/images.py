"""The images that arms run in: tagged by content, built once, and known by ID."""

from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Literal

import docker

from trufflebench.builds.base_image import resolve_base
from trufflebench.builds.bootstrap import BOOTSTRAPPED_LABEL
from trufflebench.builds.builder import build_image
from trufflebench.builds.debian_releases import BOOKWORM, DEFAULT_BASE, TRIXIE, Release, release_of
from trufflebench.builds.elf import version_key
from trufflebench.builds.engine import engine_errors, find_or_make_image
from trufflebench.builds.recipes import Recipe, read_recipe
from trufflebench.builds.versions import versions_in
from trufflebench.support.locations import bundled_file

# Where Dockerfile.cuda puts them. ONNX Runtime's provider libraries lie beside it.
ONNXRUNTIME_LIBRARY = PurePosixPath("/opt/onnxruntime/libonnxruntime.so.1.29.0")
CUDNN_LIBRARY = PurePosixPath("/opt/cudnn/libcudnn.so.9")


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
    return _extend(client, runtime, f"runtime-{provider}") if provider else runtime


def toolchain_image(client: docker.DockerClient, base: str = DEFAULT_BASE) -> Image:
    """The runtime with Rust, and all else that compiling the subject calls."""
    runtime = runtime_image(client, base)
    versions = library_versions(client, runtime)
    # Only these have rustc-web. What is compiled on one also runs on any newer glibc.
    if versions["os"] not in (BOOKWORM.system, TRIXIE.system):
        is_older = version_key(versions["glibc"]) < version_key(TRIXIE.symbol_versions["GLIBC"])
        runtime = runtime_image(client, (BOOKWORM if is_older else TRIXIE).image)
    return _extend(client, runtime, "toolchain")


def library_versions(client: docker.DockerClient, image: Image) -> dict[str, str]:
    """Those of the system, glibc, Python, SQLite, ripgrep, any compilers, and every wheel."""
    return versions_in(client, image.id)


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


def _extend(client: docker.DockerClient, runtime: Image, stage: str) -> Image:
    extended = image_of(client, _recipe(stage), runtime.id, release_of(runtime.base))
    return replace(runtime, id=extended.id, tag=extended.tag)


def _recipe(stage: str) -> Recipe:
    return read_recipe(bundled_file("Dockerfile.cuda"), stage)
