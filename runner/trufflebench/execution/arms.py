"""From the selected builds to binaries and images: first the quick checks, then the building."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import docker

from trufflebench.builds.arm_image import arm_image, why_it_is_foreign
from trufflebench.builds.binaries import Binary
from trufflebench.builds.compiler import compile_binary
from trufflebench.builds.debian_releases import fitting_base, why_no_base_fits
from trufflebench.builds.elf import needs_of
from trufflebench.builds.engine import engine_errors
from trufflebench.builds.images import library_versions, runtime_image
from trufflebench.builds.revisions import SourceRevision, resolve_source
from trufflebench.execution.selection import Selection
from trufflebench.record.run import BuildRecord, Provider, RuntimeRecord
from trufflebench.sources.corpora import locate_source
from trufflebench.subjects.options import BuildConfig
from trufflebench.support.errors import InputError
from trufflebench.support.fields import expand_variables

_IN_CUDA_IMAGE = re.compile(r"lib(cublas|cudart|cudnn|cufft|curand|nvJitLink|nvrtc)")


@dataclass(frozen=True)
class Built:
    binary: Binary
    record: BuildRecord
    runtime: RuntimeRecord | None = None


class Builds:
    """The selected builds, pinned now so that a later commit or rebuild cannot reach this run."""

    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self.pinned: dict[str, Binary | SourceRevision] = {}
        for name, build in selection.builds.items():
            with selection.blaming(self._field_of(name)):
                self.pinned[name] = self._pin(build)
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
                        f"Build it with cargo, and pass --binary {name}=PATH.",
                    )

    def build_arms(self, client: docker.DockerClient | None) -> dict[str, Built]:
        """Each arm's binary and, with an engine, its image. Every failed build is reported."""
        selection, builds = self._selection, {}
        for name in selection.builds:
            with selection.blaming(f"builds.{name}"):
                builds[name] = self._built(name, client)
        selection.problems.raise_if_any()
        arms = {name: builds[arm.build] for name, arm in selection.arms.items()}
        if client:
            for name, built in arms.items():
                provider = selection.requirements[name].provider
                with selection.blaming(f"builds.{built.record.name}"):
                    arms[name] = _with_image(built, provider, client, self.base)
                selection.problems.raise_if_any()
        return arms

    def _field_of(self, build: str) -> str:
        if build in self._selection.request.binaries:
            return f"--binary {build}"
        return f"builds.{build}.{'binary' if self._selection.builds[build].binary else 'source'}"

    def _pin(self, build: BuildConfig) -> Binary | SourceRevision:
        if not (build.source and build.revision):
            return self._selection.adapter.prebuilt(build, self._selection.path)
        source = locate_source(build.source, self._selection.path)
        return resolve_source(source, expand_variables(build.revision))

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
        has_models = any(it.provider for arm, it in arms if selection.arms[arm].build == name)
        if not (has_models and any(map(_IN_CUDA_IMAGE.match, needs.libraries))):
            arm_image(client, runtime_image(client, self.base), binary, None)

    def _built(self, name: str, client: docker.DockerClient | None) -> Built:
        adapter, build = self._selection.adapter, self._selection.builds[name]
        pinned = self.pinned[name]
        if isinstance(pinned, Binary):
            record = BuildRecord(
                name=name, tool=adapter.name, baseline=build.baseline, binary_sha256=pinned.sha256
            )
            return Built(pinned, record)
        assert client  # `check` refuses a source without one
        compiled = compile_binary(client, adapter.package, pinned, build.features, self.base)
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
