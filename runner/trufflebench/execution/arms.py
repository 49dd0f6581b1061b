"""From an arm's config to something that can run: first the quick checks, then the building."""

import re
from dataclasses import dataclass, replace

import docker

from trufflebench.builds.arm_image import arm_image, why_it_is_foreign
from trufflebench.builds.binaries import Binary
from trufflebench.builds.compiler import compile_binary
from trufflebench.builds.debian_releases import fitting_base, why_no_base_fits
from trufflebench.builds.elf import Needs, needs_of
from trufflebench.builds.engine import engine_errors
from trufflebench.builds.images import library_versions, runtime_image
from trufflebench.builds.revisions import SourceRevision, resolve_source
from trufflebench.execution.selection import Selection
from trufflebench.record.run import BuildRecord, Provider, RuntimeRecord
from trufflebench.sources.corpora import locate_source
from trufflebench.subjects.adapter import Adapter
from trufflebench.subjects.options import BuildConfig
from trufflebench.support.errors import InputError
from trufflebench.support.fields import expand_variables

_IN_CUDA_IMAGE = re.compile(r"lib(cublas|cudart|cudnn|cufft|curand|nvJitLink|nvrtc)")


@dataclass(frozen=True)
class Built:
    binary: Binary
    record: BuildRecord
    runtime: RuntimeRecord | None = None


def pin_builds(selection: Selection) -> dict[str, Binary | SourceRevision]:
    """Fix what each build means now, so that a later commit or rebuild does not reach this run."""
    pinned: dict[str, Binary | SourceRevision] = {}
    for name, build in selection.builds.items():
        with selection.problems.blaming(selection.path, _field_of(name, selection)):
            pinned[name] = _pin(build, selection)
    return pinned


def base_for(selection: Selection, pinned: dict[str, Binary | SourceRevision]) -> str:
    """One base for all arms of the run, so that no comparison is of two systems' libraries."""
    programs = (needs_of(binary.path) for binary in _prebuilt(selection, pinned).values())
    return selection.config.container.base_image or fitting_base(programs)


def check_binaries_start(
    selection: Selection, pinned: dict[str, Binary | SourceRevision], client: docker.DockerClient
) -> None:
    """Note each prebuilt binary that cannot start. That needs at most the plain runtime image."""
    base = base_for(selection, pinned)
    for name, binary in _prebuilt(selection, pinned).items():
        with selection.problems.blaming(selection.path, _field_of(name, selection)):
            needs = needs_of(binary.path)
            _check_needs_can_be_met(needs, selection, client)
            arms = (
                selection.requirements.get(it)
                for it, arm in selection.arms.items()
                if arm.build == name
            )
            has_models = any(it and it.provider for it in arms)
            if not (has_models and any(map(_IN_CUDA_IMAGE.match, needs.libraries))):
                arm_image(client, runtime_image(client, base), binary, None)


def build_arms(
    selection: Selection,
    pinned: dict[str, Binary | SourceRevision],
    client: docker.DockerClient | None,
) -> dict[str, Built]:
    """Each arm's binary and, with an engine, its image. Every failed build is reported."""
    base, problems = base_for(selection, pinned), selection.problems
    builds = {}
    for name, build in selection.builds.items():
        with problems.blaming(selection.path, f"builds.{name}"):
            builds[name] = _built(selection.adapter, name, build, pinned[name], client, base)
    problems.raise_if_any()
    arms = {name: builds[arm.build] for name, arm in selection.arms.items()}
    if client:
        for name, built in arms.items():
            provider = selection.requirements[name].provider
            with problems.blaming(selection.path, f"builds.{built.record.name}"):
                arms[name] = _with_image(built, provider, client, base)
            problems.raise_if_any()
    return arms


def _field_of(build: str, selection: Selection) -> str:
    if build in selection.request.binaries:
        return f"--binary {build}"
    return f"builds.{build}.{'binary' if selection.builds[build].binary else 'source'}"


def _prebuilt(
    selection: Selection, pinned: dict[str, Binary | SourceRevision]
) -> dict[str, Binary]:
    return {
        name: binary
        for name, binary in pinned.items()
        if isinstance(binary, Binary) and selection.builds[name].binary
    }


def _check_needs_can_be_met(
    needs: Needs, selection: Selection, client: docker.DockerClient
) -> None:
    """From the file alone, so that no image is built only to refuse it."""
    with engine_errors("describe itself"):
        architecture = client.version()["Arch"]
    if reason := why_it_is_foreign(needs, architecture):
        raise InputError(f"{reason}. Build it for this machine, or give its source.")
    if not selection.config.container.base_image and (reason := why_no_base_fits(needs)):
        raise InputError(
            f"{reason}. Give its source, build it on an older system, or set "
            "container.base_image to an image that has apt and those libraries."
        )


def _pin(build: BuildConfig, selection: Selection) -> Binary | SourceRevision:
    if not (build.source and build.revision):
        return selection.adapter.prebuilt(build, selection.path)
    return resolve_source(
        locate_source(build.source, selection.path), expand_variables(build.revision)
    )


def _built(
    adapter: Adapter,
    name: str,
    build: BuildConfig,
    pinned: Binary | SourceRevision,
    client: docker.DockerClient | None,
    base: str,
) -> Built:
    if isinstance(pinned, Binary):
        record = BuildRecord(
            name=name, tool=adapter.name, baseline=build.baseline, binary_sha256=pinned.sha256
        )
        return Built(pinned, record)
    if client is None:
        raise InputError(
            "is compiled in a container, which --sandbox local does without. "
            f"Build it with cargo, and pass --binary {name}=PATH."
        )
    compiled = compile_binary(client, adapter.package, pinned, build.features, base)
    record = BuildRecord(
        name=name,
        tool=adapter.name,
        binary_sha256=compiled.binary.sha256,
        commit=pinned.commit,
        worktree_sha256=pinned.worktree_sha256,
        features=sorted(set(build.features)),
        toolchain=compiled.toolchain,
    )
    return Built(compiled.binary, record)


def _with_image(
    built: Built, provider: Provider | None, client: docker.DockerClient, base: str
) -> Built:
    runtime = runtime_image(client, base, provider)
    image = arm_image(client, runtime, built.binary, built.record.commit)
    return replace(
        built,
        record=built.record.model_copy(update={"image_id": image.id}),
        runtime=RuntimeRecord(
            image_id=runtime.id,
            base=runtime.base,
            base_id=runtime.base_id,
            bootstrapped=runtime.bootstrapped,
            libraries=library_versions(client, runtime),
        ),
    )
