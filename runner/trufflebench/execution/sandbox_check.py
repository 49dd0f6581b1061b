"""A real sandbox, started before anything large is fetched or built, to find what a pass would."""

import os
from collections.abc import Mapping, Sequence

import docker

from trufflebench.builds.images import runtime_image
from trufflebench.execution.host_health import Disk, DiskNeed, Finding, check_cgroups, image_need
from trufflebench.execution.selection import Selection
from trufflebench.passes.proof import reading_problem
from trufflebench.passes.spec import MountedCorpus
from trufflebench.record.events import SandboxRecord
from trufflebench.sandbox.container import DockerBackend
from trufflebench.sandbox.interface import Backend, ContainerConfig, Mount, Spec
from trufflebench.sandbox.local import LocalBackend
from trufflebench.subjects.setup import corpus_mounts
from trufflebench.support import progress
from trufflebench.support.errors import ArmError, InputError


class SandboxCheck:
    """The run's passes must use its `backend`, which remembers how a GPU can be reached."""

    def __init__(
        self, selection: Selection | None, client: docker.DockerClient | None, base: str
    ) -> None:
        self._selection, self._client = selection, client
        self._limits = selection.config.container if selection else ContainerConfig()
        self._image_id = runtime_image(client, base).id if client else None
        self.backend: Backend = DockerBackend(client) if client else LocalBackend()
        # Both are filled in when a container has started.
        self.findings: list[Finding] = []
        self.disk_needs: list[DiskNeed] = []

    def start(self, in_place: Mapping[str, MountedCorpus]) -> SandboxRecord:
        """Notes a problem for each of these corpora that the sandbox cannot read."""
        try:
            with progress.step("Trying a sandbox"), self.backend.scratch() as scratch:
                return self._look_inside(in_place, Mount(scratch / "arm", "/arm", writable=True))
        except ArmError as error:
            raise InputError(f"no sandbox works on this host: {error}") from error

    def check_gpus(self, uuids: Sequence[str]) -> None:
        environment = {"CUDA_VISIBLE_DEVICES": ",".join(uuids)}  # as an inference worker has it
        try:
            with progress.step("Trying CUDA in a sandbox"):
                self.backend.check_gpus(Spec([], environment, self._limits, self._image_id, uuids))
        except ArmError as error:
            raise InputError(f"CUDA does not work in a sandbox: {error}") from error

    def _look_inside(self, corpora: Mapping[str, MountedCorpus], private: Mount) -> SandboxRecord:
        private.source.mkdir(mode=0o700)
        mounts = corpus_mounts({name: it.root for name, it in corpora.items()})
        for name, mount in mounts.items():
            paths = (
                f"{self.backend.path_of(mount)}/{it}" for it in corpora[name].fingerprint.files
            )
            (private.source / name).write_bytes(os.fsencode("\0".join(paths)))
        inside = self.backend.path_of(private)
        spec = Spec([private, *mounts.values()], {}, self._limits, self._image_id)
        with self.backend.start(spec) as sandbox:
            storage = sandbox.inspect("storage", inside)
            if not storage["writable"]:
                raise ArmError(
                    f"user {sandbox.record.user} cannot write {private.source.parent} from inside. "
                    "Turn off the engine's userns-remap, or set TRUFFLEBENCH_CACHE to a local "
                    "folder that SELinux lets a container write."
                )
            for name, corpus in corpora.items():
                problem = reading_problem(
                    sandbox, f"{inside}/{name}", len(corpus.fingerprint.files)
                )
                if problem and self._selection:
                    self._selection.add_problem(f"corpora.{name}", f"in a sandbox, {problem}")
            if self._client and self._image_id:
                self.findings = [check_cgroups(sandbox.record, sandbox.processes is not None)]
                # A container's root lies on the disk that holds the engine's images.
                disk = Disk(storage["total_bytes"], storage["free_bytes"])
                self.disk_needs = [image_need(self._selection, self._client, self._image_id, disk)]
            return sandbox.record
