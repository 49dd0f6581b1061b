"""The images that arms run in, and their base: tagged by content, built once, and known by ID."""

import hashlib
import json
import os
import warnings
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any, Literal

import docker
from docker import auth
from docker.errors import DockerException
from docker.models.images import Image as EngineImage
from docker.utils import parse_repository_tag
from requests import RequestException

from trufflebench.builds.bootstrap import BOOTSTRAPPED_LABEL, bootstrap_base
from trufflebench.builds.builder import Recipe, build_image, read_recipe
from trufflebench.builds.debian_releases import BOOKWORM, DEFAULT_BASE, TRIXIE, Release, release_of
from trufflebench.builds.elf import version_key
from trufflebench.builds.engine import engine_errors, error_in, find_image, find_or_make_image
from trufflebench.builds.jobs import run_job
from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.support.locations import bundled_file, cache_directory
from trufflebench.support.previews import stop_any_preview
from trufflebench.support.staging import staged_file

# Where Dockerfile.cuda puts them. ONNX Runtime's provider libraries lie beside it.
ONNXRUNTIME_LIBRARY = PurePosixPath("/opt/onnxruntime/libonnxruntime.so.1.29.0")
CUDNN_LIBRARY = PurePosixPath("/opt/cudnn/libcudnn.so.9")

PULL_VARIABLE = "TRUFFLEBENCH_PULL"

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


class _NotPulledError(Exception):
    """Its text is the reason."""


def resolve_base(client: docker.DockerClient, base: str) -> EngineImage:
    """The engine's own copy, else a pulled one, else one that is bootstrapped."""
    if image := find_image(client, base):
        return image
    release = release_of(base)
    if release and (image := find_image(client, release.bootstrap_tag)):
        return image
    stop_any_preview()
    try:
        return _pull(client, base)
    except _NotPulledError as reason:
        problem = f"{base} is not in the engine and cannot be pulled ({reason})"
    if release is None:
        raise InputError(
            f"the base image {problem}. Correct base_image, or bring it with `docker load`."
        )
    tag = release.bootstrap_tag
    progress.log.warning(
        "%s, so an equivalent is bootstrapped from Debian's packages, as %s", problem, tag
    )
    return find_or_make_image(client, tag, lambda: bootstrap_base(client, tag, release))


def _pull(client: docker.DockerClient, base: str) -> EngineImage:
    policy = os.environ.get(PULL_VARIABLE) or "missing"
    if policy == "never":
        raise _NotPulledError(f"{PULL_VARIABLE}=never")
    if policy != "missing":
        raise InputError(f"{PULL_VARIABLE} is {policy!r}. Set it to 'missing' or 'never'.")
    login, remark = _login_for(base)
    try:
        with progress.step(f"Pulling {base}, as the base of the images") as step:
            for message in client.api.pull(base, stream=True, decode=True, auth_config=login):
                if refusal := error_in(message):
                    raise _NotPulledError(refusal + remark)
                step.detail = message.get("status", "")
    except (DockerException, RequestException) as error:
        raise _NotPulledError(f"{getattr(error, 'explanation', error)}{remark}") from error
    return client.images.get(base)


def _login_for(image: str) -> tuple[dict[str, Any], str]:
    """The login that `docker pull` would send, or a remark on why there is none.

    Only a pull needs a login, so only a pull runs the user's credential helper.
    """
    registry, _ = auth.resolve_repository_name(parse_repository_tag(image)[0])
    config = auth.load_config()
    try:
        with warnings.catch_warnings(action="ignore"):  # the remark repeats the SDK's warning
            return dict(config.resolve_authconfig(registry) or {}), ""
    except (DockerException, KeyError, ValueError):  # the last two if it printed something else
        helper = f"docker-credential-{config.get_credential_store(registry)}"
        return {}, f"; no login was sent, since {helper} is not on PATH or does not work"


def library_versions(client: docker.DockerClient, image: Image) -> dict[str, str]:
    """Those of the system, glibc, Python, SQLite, ripgrep, any compilers, and every wheel.

    The image itself reports them. It never changes, so it is asked once.
    """
    key = hashlib.sha256(f"{image.id}{_REPORT_VERSIONS}".encode()).hexdigest()
    record = cache_directory("versions") / f"{key}.json"
    if not record.is_file():
        with staged_file(record) as draft:
            draft.write_text(_ask_versions(client, image.id))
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
