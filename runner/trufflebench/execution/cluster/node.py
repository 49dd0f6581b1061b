"""Our process on a node. It keeps what it is sent in the node's own cache, and runs passes."""

import hashlib
import logging
import platform
import queue
from contextlib import ExitStack
from functools import cache, partial
from logging.handlers import QueueHandler
from pathlib import Path
from typing import NamedTuple

from trufflebench.builds.engine import connect, engine_errors, error_in, find_image
from trufflebench.execution.cluster import parcels
from trufflebench.execution.executor import ARM_FAILURES, run_pass
from trufflebench.execution.host import describe_host
from trufflebench.passes.prepared import copy_index
from trufflebench.passes.spec import Indexing, PassSpec
from trufflebench.record.gpu import Card
from trufflebench.record.run import HostRecord
from trufflebench.sandbox.container import DockerBackend
from trufflebench.sandbox.interface import Spec
from trufflebench.sources import cache_entries
from trufflebench.sources.cache_holds import hold, holding
from trufflebench.sources.cache_limit import trim_cache
from trufflebench.sources.contents import contents_of
from trufflebench.sources.tree import link_or_copy
from trufflebench.support import progress
from trufflebench.support.disk_errors import explained
from trufflebench.support.errors import ArmError, InputError
from trufflebench.support.locations import cache_directory, scratch_directory
from trufflebench.telemetry.cards import driver_problem, gpu_host, select_card, visible_cards
from trufflebench.telemetry.presence import present

JOURNALS_FOLDER, INDEX_FOLDER = "journals", "index"  # in the parcel that a pass leaves


class Ended(NamedTuple):
    digest: str  # of its parcel
    error: Exception | None
    warnings: list[str]


@cache
def code_digest() -> str:
    """A release's number would not tell two checkouts apart."""
    files = contents_of(Path(__file__).parents[2]).items()
    own = sorted(
        (path, it.digest)
        for path, it in files
        if not {"__pycache__", "_bundled"} & set(path.split("/"))
    )
    return hashlib.sha256(repr(own).encode()).hexdigest()


def identity() -> tuple[str, str]:
    """What a node must share with the driver."""
    return code_digest(), platform.machine()


def check_node(drivers: tuple[str, str], gpus: int) -> HostRecord:
    code, machine = drivers
    if machine != platform.machine():  # an emulator would run the images, at a misleading speed
        raise InputError(
            f"it is an {platform.machine()} host, but the driver builds for {machine}. "
            "Start it without the resource 'trufflebench'."
        )
    if code != code_digest():
        raise InputError(
            f"its trufflebench ({code_digest()[:12]}) is not the driver's ({code[:12]}), and may "
            "measure differently. Install the same one there, and start the node again."
        )
    return describe_host(connect(), gpu_host() if gpus else None)


class Node:
    """It lives for one unit, and keeps the cache entries that it uses until the unit ends."""

    def __init__(self) -> None:
        self._held = ExitStack()
        self._warnings: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()

    def open(
        self, drivers: tuple[str, str], gpus: int, run_name: str, drivers_presence: Path | None
    ) -> HostRecord:
        """Checks the node again, since it may have joined after the run began."""
        try:
            host = check_node(drivers, gpus)
        except InputError as error:
            raise InputError(f"the node {platform.node()}: {error}") from error
        self._backend, self._parcel = DockerBackend(connect()), parcels.new_parcel()
        self._tried_cards: set[tuple[str, ...]] = set()
        self._presence = drivers_presence
        if not (drivers_presence and drivers_presence.exists()):  # the driver is on another host
            self._presence = self._held.enter_context(present(run_name)).path
        handler = QueueHandler(self._warnings)
        handler.setLevel(logging.WARNING)
        progress.log.addHandler(handler)
        self._held.callback(progress.log.removeHandler, handler)
        return host

    def close(self) -> None:
        self._parcel.close()
        self._held.close()

    def card(self, number: int, has_pinned_runtime: bool) -> Card:
        """Of those that Ray assigned, which it lists in CUDA_VISIBLE_DEVICES."""
        host = gpu_host()
        if has_pinned_runtime and (problem := driver_problem(host)):
            raise InputError(problem)
        assigned = sorted(it.index for it in visible_cards(host))
        if number >= len(assigned):
            raise InputError("Ray assigned a GPU that the driver does not list. Check --num-gpus.")
        return select_card(host, assigned[number], pinned_runtime=has_pinned_runtime)

    def clear(self) -> None:
        self._parcel.seek(0)
        self._parcel.truncate()

    def write(self, chunk: bytes) -> None:
        self._parcel.write(chunk)

    def read(self) -> bytes:
        return self._parcel.read(parcels.CHUNK_BYTES)

    def find_folder(self, digest: str) -> tuple[Path, str] | None:
        """Its place here, and its stamp."""
        hold(entry := _place_of(digest))
        cache_entries.note_use(entry)
        return (entry, cache_entries.stamp_of(entry)) if cache_entries.is_intact(entry) else None

    def keep_folder(self, digest: str) -> tuple[Path, str]:
        """Unpacks what was written."""
        fill = partial(parcels.unpack, self._parcel, digest=digest)
        entry = cache_entries.kept_directory(_place_of(digest), fill, "receive the same files")
        trim_cache()
        return entry, cache_entries.stamp_of(entry)

    def has_image(self, image_id: str) -> bool:
        with engine_errors("list its images"):
            return find_image(self._backend.client, image_id) is not None

    def load_image(self, image_id: str) -> None:
        """Loads what was written. An image's ID is a hash over all that it holds."""
        self._parcel.seek(0)
        with engine_errors("load an image"):
            said = self._backend.client.api.load_image(self._parcel)  # type: ignore[no-untyped-call]
            errors = [error_in(it) for it in said]
        if not self.has_image(image_id):
            cause = next(filter(None, errors), "the engine gave it another ID")
            raise InputError(
                f"the image {image_id} did not load: {cause}. Check the engine's free space, and "
                "that `docker info` names the same storage driver as on the driver's host."
            )

    def run(self, written: str, arm: str, continues_embedding: bool) -> Ended:
        """Leaves a parcel to be read, with the pass's journals and any index that it kept."""
        spec = PassSpec.model_validate_json(written).model_copy(update={"presence": self._presence})
        kept = spec.job.cache if isinstance(spec.job, Indexing) else None
        error: Exception | None = None
        with scratch_directory(cache_directory("scratch"), "pass-") as scratch, ExitStack() as held:
            (journals := scratch / "out" / JOURNALS_FOLDER / arm).mkdir(parents=True)
            for it in (kept, kept.unfinished()) if kept else ():
                held.enter_context(holding(it.directory))
            if kept and spec.index and continues_embedding:  # this path marks it as unfinished
                kept.unfinished().store(spec.index)
                spec = spec.model_copy(update={"index": kept.unfinished().directory})
            self._try_cards(spec)
            try:
                run_pass(spec, journals, self._backend)
            except ARM_FAILURES as caught:
                error = ArmError(explained(caught)) if isinstance(caught, OSError) else caught
                kept = kept and kept.unfinished()
            if kept and kept.exists():
                kept.link_into(index := scratch / "out" / INDEX_FOLDER)
                if not error:  # so that it is not sent back here for the next pass
                    fill = partial(copy_index, index, copy=link_or_copy)
                    place = _place_of(parcels.folder_digest(index))
                    cache_entries.kept_directory(place, fill, "keep the same index")
            self.clear()
            parcels.pack(scratch / "out", self._parcel)
            said = [self._warnings.get().getMessage() for _ in range(self._warnings.qsize())]
            return Ended(parcels.folder_digest(scratch / "out"), error, said)

    def _try_cards(self, spec: PassSpec) -> None:
        """Finds the route by which this engine gives a container a GPU."""
        uuids = tuple(it.uuid for it in spec.cards)
        if uuids and uuids not in self._tried_cards:
            variables = {"CUDA_VISIBLE_DEVICES": ",".join(uuids)}
            image_id = spec.setup.arm.build.image_id
            self._backend.check_gpus(Spec([], variables, spec.container, image_id, uuids))
            self._tried_cards.add(uuids)


def _place_of(digest: str) -> Path:
    """Among the snapshots, so that the cache's limit and `clean` apply to it."""
    return cache_directory("snapshots") / digest[:20]
