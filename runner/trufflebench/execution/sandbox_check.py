"""A real sandbox, started before anything large is fetched or built, to find what a pass would."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import docker

from trufflebench.builds.images import runtime_image
from trufflebench.execution.disk_space import Disk
from trufflebench.execution.workset import Workset
from trufflebench.passes.proof import reading_problem
from trufflebench.record.events import SandboxRecord
from trufflebench.sandbox.container import DockerBackend
from trufflebench.sandbox.interface import Backend, ContainerConfig, Mount, Spec
from trufflebench.sandbox.local import LocalBackend
from trufflebench.subjects.setup import corpus_mounts
from trufflebench.support import progress
from trufflebench.support.errors import ArmError, InputError


@dataclass(frozen=True)
class Folder:
    """One of the user's own, which a pass would mount."""

    field: str  # where the config names it
    mount: Mount
    files: Collection[str]


@dataclass(frozen=True)
class Seen:
    record: SandboxRecord
    sees_processes: bool
    root_disk: Disk  # in a container, the one that holds the engine's images
    unreadable: dict[str, str]  # by a folder's field, the problem


class SandboxCheck:
    """Its `backend` keeps what was learnt, so the run's passes must use that one."""

    def __init__(
        self, client: docker.DockerClient | None, base: str, container: ContainerConfig
    ) -> None:
        self.backend: Backend = DockerBackend(client) if client else LocalBackend()
        self.image_id = runtime_image(client, base).id if client else None
        self._limits = container

    def start(self, folders: Sequence[Folder]) -> Seen:
        try:
            with progress.step("Trying a sandbox"), self.backend.scratch() as scratch:
                return self._look_inside(folders, Mount(scratch / "arm", "/arm", writable=True))
        except ArmError as error:
            raise InputError(f"no sandbox works on this host: {error}") from error

    def check_gpus(self, uuids: Sequence[str]) -> None:
        environment = {"CUDA_VISIBLE_DEVICES": ",".join(uuids)}  # as an inference worker has it
        try:
            with progress.step("Trying CUDA in a sandbox"):
                self.backend.check_gpus(Spec([], environment, self._limits, self.image_id, uuids))
        except ArmError as error:
            raise InputError(f"CUDA does not work in a sandbox: {error}") from error

    def _look_inside(self, folders: Sequence[Folder], private: Mount) -> Seen:
        private.source.mkdir(mode=0o700)
        for number, folder in enumerate(folders):
            paths = (f"{self.backend.path_of(folder.mount)}/{file}" for file in folder.files)
            (private.source / str(number)).write_bytes(os.fsencode("\0".join(paths)))
        mounts = [private, *(folder.mount for folder in folders)]
        inside = self.backend.path_of(private)
        with self.backend.start(Spec(mounts, {}, self._limits, self.image_id)) as sandbox:
            storage = sandbox.inspect("storage", inside)
            if not storage["writable"]:
                raise ArmError(
                    f"user {sandbox.record.user} cannot write {private.source.parent} from inside. "
                    "Turn off the engine's userns-remap, or set TRUFFLEBENCH_CACHE to a local "
                    "folder that SELinux lets a container write."
                )
            unreadable = {
                folder.field: f"in a sandbox, {problem}"
                for number, folder in enumerate(folders)
                if (problem := reading_problem(sandbox, f"{inside}/{number}", len(folder.files)))
            }
            disk = Disk(storage["total_bytes"], storage["free_bytes"])
            return Seen(sandbox.record, sandbox.processes is not None, disk, unreadable)


def folders_of(workset: Workset | None) -> list[Folder]:
    """The corpora that are mounted in place. All else lies in the cache, and is readable."""
    mounted = workset.mounted if workset else {}
    roots = {name: it.root for name, it in mounted.items() if it.snapshot is None}
    return [
        Folder(f"corpora.{name}", mount, mounted[name].fingerprint.files)
        for name, mount in corpus_mounts(roots).items()
    ]
