"""From the selected builds to binaries and images: first the quick checks, then the building."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import docker

from trufflebench.builds.arm_image import arm_image, why_it_is_foreign
from trufflebench.builds.binaries import Binary
from trufflebench.builds.debian_releases import fitting_base, why_no_base_fits
from trufflebench.builds.elf import needs_of
from trufflebench.builds.engine import engine_errors
from trufflebench.builds.images import Image, library_versions, runtime_image
from trufflebench.builds.installs import Installed, Packages, installed_image, installed_on_host
from trufflebench.builds.revisions import SourceRevision, resolve_source, warn_of_edits
from trufflebench.execution.selection import Selection
from trufflebench.record.run import BuildRecord, RuntimeRecord
from trufflebench.sources.corpora import locate_source
from trufflebench.subjects.adapter import BuildParts
from trufflebench.subjects.options import BuildConfig
from trufflebench.subjects.registry import adapter_for
from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.support.fields import expand_variables

_IN_CUDA_IMAGE = re.compile(r"lib(cublas|cudart|cudnn|cufft|curand|nvJitLink|nvrtc)")


@dataclass(frozen=True)
class Built:
    binary: Binary | None
    record: BuildRecord
    runtime: RuntimeRecord | None = None
    programs: list[str] = field(default_factory=list)  # folders for the start of PATH


class Builds:
    """The selected builds, pinned now so that a later commit or rebuild cannot reach this run."""

    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self.pinned: dict[str, Binary | SourceRevision | None] = {}
        self._parts: dict[str, BuildParts] = {}
        for name, build in selection.builds.items():
            with selection.blaming(self._field_of(name)):
                self._parts[name] = adapter_for(build).parts(build, selection.path)
                self.pinned[name] = self._revision(name, build) or self._parts[name].prebuilt
        self._prebuilt = {
            name: binary
            for name, binary in self.pinned.items()
            if isinstance(binary, Binary) and selection.builds[name].binary
        }

    @cached_property
    def base(self) -> str:
        """One base image for all arms, so that no comparison is of two systems' libraries."""
        programs = (needs_of(binary.path) for binary in self._prebuilt.values())
        return self._selection.config.container.base_image or fitting_base(programs)

    def check(self, client: docker.DockerClient | None) -> None:
        """Notes each build that could not run. That needs at most the plain runtime image."""
        if client:
            for name, binary in self._prebuilt.items():
                with self._selection.blaming(self._field_of(name)):
                    self._try_binary(name, binary, client)
        elif self._selection.request.sandbox == "local":
            for name, pinned in self.pinned.items():
                if isinstance(pinned, SourceRevision):
                    self._selection.add_problem(
                        f"builds.{name}",
                        "is compiled in a container, which --sandbox local does without. "
                        f"Build it yourself, and pass --binary {name}=PATH.",
                    )

    def build_arms(self, client: docker.DockerClient | None) -> dict[str, Built]:
        """Each arm's binary and, with an engine, its image. Every failed build is reported."""
        selection, builds = self._selection, {}
        for name in selection.builds:
            with selection.blaming(f"builds.{name}"):
                builds[name] = self._built(name, client)
        selection.problems.raise_if_any()
        arms = {}
        for name, arm in selection.arms.items():
            with selection.blaming(f"builds.{arm.build}"):
                arms[name] = self._installed(name, builds[arm.build], client)
            selection.problems.raise_if_any()
        return arms

    def build_arm(self, name: str, client: docker.DockerClient | None) -> Built:
        return self._installed(name, self._built(self._selection.arms[name].build, client), client)

    def _installed(self, arm: str, built: Built, client: docker.DockerClient | None) -> Built:
        packages = self._parts[built.record.name].packages
        if not client:
            return _with_packages(built, installed_on_host(packages))
        runtime = runtime_image(client, self.base, self._selection.requirements[arm].runtime)
        return _with_image(built, packages, client, runtime)

    def _field_of(self, build: str) -> str:
        if build in self._selection.request.binaries:
            return f"--binary {build}"
        config = self._selection.builds[build]
        return f"builds.{build}{'.binary' if config.binary else '.source' if config.source else ''}"

    def _revision(self, name: str, build: BuildConfig) -> SourceRevision | None:
        if not (build.source and build.revision):
            return None
        source = locate_source(build.source, self._selection.path)
        revision, request = expand_variables(build.revision), self._selection.request
        with progress.needed_for(f"the build {name}"):
            resolved = resolve_source(source, revision)
        if name not in {**request.revisions, **request.build_commits}:  # the config chose it
            warn_of_edits(source, revision)
        return resolved

    def _try_binary(self, name: str, binary: Binary, client: docker.DockerClient) -> None:
        """Reads the file first, so that no image is built only to refuse it."""
        selection, needs = self._selection, needs_of(binary.path)
        with engine_errors("describe itself"):
            architecture = client.version()["Arch"]
        if reason := why_it_is_foreign(needs, architecture):
            raise InputError(f"{reason}. Build it for this machine, or give its source.")
        if not selection.config.container.base_image and (reason := why_no_base_fits(needs)):
            raise InputError(
                f"{reason}. Give its source, build it on an older system, or set "
                "container.base_image to an image that has apt and those libraries."
            )
        arms = selection.requirements.items()
        has_models = any(it.runtime for arm, it in arms if selection.arms[arm].build == name)
        needs_cuda = has_models and any(map(_IN_CUDA_IMAGE.match, needs.libraries))
        if not (needs_cuda or self._parts[name].packages):
            arm_image(client, runtime_image(client, self.base), binary, None)

    def _built(self, name: str, client: docker.DockerClient | None) -> Built:
        build, parts, pinned = self._selection.builds[name], self._parts[name], self.pinned[name]
        record = partial(BuildRecord, name=name, tool=build.tool, **parts.recorded)
        if not isinstance(pinned, SourceRevision):
            sha256 = pinned.sha256 if pinned else None
            return Built(pinned, record(baseline=build.baseline, binary_sha256=sha256))
        assert client  # `check` refuses a source without one
        compiled = parts.compile(client, pinned, self.base)
        return Built(
            compiled.binary,
            record(
                binary_sha256=compiled.binary.sha256,
                commit=pinned.commit,
                worktree_sha256=pinned.worktree_sha256,
                features=sorted(set(build.features)),
                toolchain=compiled.toolchain,
            ),
        )


def _with_packages(built: Built, installed: Installed) -> Built:
    record = built.record.model_copy(update={"packages": installed.versions})
    return replace(built, record=record, programs=installed.path)


def _with_image(
    built: Built, packages: Packages, client: docker.DockerClient, plain: Image
) -> Built:
    runtime, installed = installed_image(client, plain, packages)
    built = _with_packages(built, installed)
    image = (
        arm_image(client, runtime, built.binary, built.record.commit) if built.binary else runtime
    )
    return replace(
        built,
        record=built.record.model_copy(update={"image_id": image.id}),
        runtime=RuntimeRecord(
            image_id=runtime.id,
            base=runtime.base,
            base_id=runtime.base_id,
            bootstrapped=runtime.bootstrapped,
            libraries=library_versions(client, plain),
        ),
    )
