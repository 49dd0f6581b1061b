"""Running a pass on a node: sending what it reads, and taking back what it made."""

from functools import partial
from pathlib import Path
from typing import IO

from trufflebench.builds.engine import engine_errors
from trufflebench.execution.cluster import parcels
from trufflebench.execution.cluster.interface import NodeCall, NodeLostError, cards_needed
from trufflebench.execution.cluster.node import INDEX_FOLDER, JOURNALS_FOLDER, Ended, identity
from trufflebench.execution.executor import ARM_FAILURES
from trufflebench.execution.preflight import Plan
from trufflebench.passes.spec import Indexing, PassSpec, Watch, Work
from trufflebench.record.gpu import Card
from trufflebench.record.run import Hardware, HostRecord
from trufflebench.record.staged import append_sealed
from trufflebench.sandbox.container import DockerBackend
from trufflebench.sources.contents import cache_stamp
from trufflebench.subjects.registry import FINGERPRINTED
from trufflebench.support import progress
from trufflebench.support.documents import map_strings
from trufflebench.support.errors import ArmError, SpoiltPassError, VoidArmError
from trufflebench.support.locations import cache_directory, scratch_directory

_digests: dict[tuple[Path, str], str] = {}  # by folder and stamp, as a model is large to hash


class RemoteHost:
    def __init__(self, call: NodeCall, plan: Plan, presence: Path | None) -> None:
        self._call, self._plan = call, plan
        gpus = cards_needed(it for arm in plan.arms for it in arm.cards)
        run_name = plan.request.config.name
        self.host: HostRecord = call("open", identity(), gpus, run_name, presence)

    def run_pass(self, spec: PassSpec, out: Path) -> None:
        """As the local `run_pass`. An index that it makes is kept in the driver's cache too."""
        try:
            self._run(spec, out)
        except NodeLostError as error:
            raise NodeLostError(f"{self.host.name} stopped answering ({error})") from error
        except ARM_FAILURES as error:
            kinds = (it for it in (VoidArmError, SpoiltPassError) if isinstance(error, it))
            raise next(kinds, ArmError)(f"on {self.host.name}: {error}") from error

    def _run(self, spec: PassSpec, out: Path) -> None:
        job = spec.job
        kept = job.cache if isinstance(job, Indexing) else None
        continues = bool(kept and spec.index == kept.unfinished().directory)
        corpora = ", ".join(it.name for it in spec.corpora.values())
        title = job.title if isinstance(job, Work) else f"{job.kind.replace('_', ' ')} of {corpora}"
        progress.log.info("%s: %s, on %s", out.name, title, self.host.name)
        self._send_image(spec.setup.arm.build.image_id)
        written = self._moved(spec).model_dump_json()
        ended: Ended = self._call("run", written, out.name, continues)
        for warning in ended.warnings:
            progress.log.warning("%s", warning)
        scratch_area = cache_directory("scratch")
        with parcels.new_parcel() as parcel, scratch_directory(scratch_area, "pass-") as scratch:
            parcel.writelines(iter(partial(self._call, "read"), b""))
            parcels.unpack(parcel, scratch / "out", ended.digest)
            append_sealed(scratch / "out" / JOURNALS_FOLDER / out.name, out)
            index = scratch / "out" / INDEX_FOLDER
            if kept and index.exists():
                (kept.unfinished() if ended.error else kept).store(index)
            if kept and not (ended.error and index.exists()):
                kept.unfinished().discard()
        if ended.error:
            raise ended.error

    def _moved(self, spec: PassSpec) -> PassSpec:
        """With the node's copies of its folders, and the node's cards."""
        job, setup, arm = spec.job, spec.setup, spec.setup.arm
        watches = [*(it.watch for it in spec.corpora.values()), *spec.watches]
        folders = {*(it.root for it in watches), spec.index, setup.vocabulary}
        there = {it: self._send_folder(it) for it in folders if it}
        for watch in watches:  # the files that were sent must still be the recorded ones
            if not watch.holds(FINGERPRINTED):
                raise ArmError(watch.problem)
        cards: dict[str, Card] = {
            it.uuid: self._call("card", it.index, arm.semantic or arm.rerank) for it in spec.cards
        }
        renamed = {str(it): str(place) for it, (place, _) in there.items()}
        renamed |= {stand_in: it.uuid for stand_in, it in cards.items()}

        def moved(watch: Watch) -> Watch:
            place, stamp = there[watch.root]
            return Watch.of_cache_entry(place, "an input", stamp)

        vocabulary = setup.vocabulary and there[setup.vocabulary][0]
        uuids = arm.model_dump(include={"gpu_uuid", "rerank_gpu_uuid"})
        uuids, settings = map_strings(lambda it: renamed.get(it, it), [uuids, setup.settings])
        of_setup = {
            "arm": arm.model_copy(update=uuids),
            "settings": settings,
            "vocabulary": vocabulary,
        }
        changes = {
            "host": self.host.name,
            "hardware": Hardware.of(self.host, cards.values()),
            "job": job.model_copy(update={"vocabulary": vocabulary})
            if isinstance(job, Work)
            else job,
            "setup": setup.model_copy(update=of_setup),
            "cards": list(cards.values()),
            "corpora": {
                name: it.model_copy(update={"root": there[it.root][0], "watch": moved(it.watch)})
                for name, it in spec.corpora.items()
            },
            "index": spec.index and there[spec.index][0],
            "watches": list(map(moved, spec.watches)),
        }
        return spec.model_copy(update=changes)

    def _send_folder(self, folder: Path) -> tuple[Path, str]:
        if (known := (folder, cache_stamp(folder))) not in _digests:
            _digests[known] = parcels.folder_digest(folder)
        found: tuple[Path, str] | None = self._call("find_folder", _digests[known])
        if found is None:
            with parcels.new_parcel() as parcel:
                parcels.pack(folder, parcel)
                self._send(parcel)
            found = self._call("keep_folder", _digests[known])
        assert found
        return found

    def _send_image(self, image_id: str | None) -> None:
        if image_id and not self._call("has_image", image_id):
            assert isinstance(self._plan.backend, DockerBackend)
            progress.log.info("Sending the image %s to %s", image_id[7:19], self.host.name)
            with parcels.new_parcel() as parcel:
                with engine_errors("save an image"):
                    parcel.writelines(self._plan.backend.client.api.get_image(image_id))
                parcel.seek(0)
                self._send(parcel)
            self._call("load_image", image_id)

    def _send(self, parcel: IO[bytes]) -> None:
        self._call("clear")
        while chunk := parcel.read(parcels.CHUNK_BYTES):
            self._call("write", chunk)
