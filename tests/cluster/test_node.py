"""What travels to a node and back. The node is real, but lives in this process."""

import os
from contextlib import contextmanager

import pytest

from tests.cluster.doubles import install_cards
from tests.cluster.grades import seals
from tests.doubles.libcuda import build_libcuda
from tests.doubles.nvml import UUIDS
from tests.project import Outcome
from trufflebench.builds.images import runtime_image
from trufflebench.execution import arms
from trufflebench.execution.cluster import interface, parcels
from trufflebench.execution.cluster.node import Node
from trufflebench.execution.controller import conduct
from trufflebench.execution.selection import Request
from trufflebench.subjects.trufflepig import inference
from trufflebench.support.errors import ArmError


class OneNode:
    def __init__(self, on_first_use=lambda: None):
        self.calls, self._on_first_use = [], on_first_use

    @contextmanager
    def node(self):
        if not self.calls:
            self._on_first_use()
        node = Node()
        yield lambda name, *given: self.calls.append((name, *given)) or getattr(node, name)(*given)

    def close(self):
        pass

    def count(self, name):
        return sum(it[0] == name for it in self.calls)


def run_on(cluster, project, monkeypatch, name="run"):
    monkeypatch.setattr(interface, "connect", lambda gpus: cluster)
    request = Request(project.config, tasks=["drink"], executor="ray", out=project.root / name)
    directory, summary = conduct(request)
    return Outcome(int(not summary.passed), "", "", directory)


def test_a_folder_arrives_as_it_was_or_not_at_all(project, tmp_path):
    (sent := tmp_path / "sent" / "empty").mkdir(parents=True)
    (sent.parent / "link").symlink_to("/arm/cache/file")
    (program := sent.parent / os.fsdecode(b"caf\xe9")).write_text("#!/bin/sh\n")
    program.chmod(0o555)
    digest = parcels.folder_digest(sent.parent)
    with parcels.new_parcel() as parcel:
        parcels.pack(sent.parent, parcel)
        parcels.unpack(parcel, tmp_path / "whole", digest)
        sent.rmdir()
        with pytest.raises(ArmError, match="changed on its way"):
            parcels.unpack(parcel, tmp_path / "other", parcels.folder_digest(sent.parent))
    assert (tmp_path / "whole" / program.name).stat().st_mode & 0o777 == 0o555
    assert os.readlink(tmp_path / "whole" / "link") == "/arm/cache/file"


@pytest.mark.docker
@pytest.mark.slow
def test_each_input_travels_once_in_bounded_chunks(project, engine, monkeypatch):
    monkeypatch.setattr(parcels, "CHUNK_BYTES", 1 << 20)
    project.add_double()
    first, second = OneNode(), OneNode()
    assert run_on(first, project, monkeypatch).arm()["retrieval"]["mrr"] == 1
    assert first.count("keep_folder") == 2  # the snapshot and the vocabulary, but not the index
    assert max(len(it[1]) for it in first.calls if it[0] == "write") == 1 << 20
    assert run_on(second, project, monkeypatch, "again").arm()["index_reused"] is True
    assert second.count("write") == 0


@pytest.mark.docker
@pytest.mark.slow
def test_a_cuda_arm_takes_the_nodes_cards_and_models(project, engine, monkeypatch):
    """The driver has no GPU: the cards appear only when a node is asked for."""

    def assign_cards():
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
        install_cards(monkeypatch, build_libcuda())

    # The double only looks for its libraries, so it needs no CUDA image.
    for library in ("ONNXRUNTIME_LIBRARY", "CUDNN_LIBRARY"):
        monkeypatch.setattr(inference, library, "/usr/bin/python3")
    monkeypatch.setattr(arms, "runtime_image", lambda client, base, *_: runtime_image(client, base))
    (project.root / "models").mkdir()
    (project.root / "models" / "model.onnx").write_bytes(b"weights")
    (project.root / "inference.toml").write_text('provider = "cuda"\nmodel_dir = "models"\n')
    project.add_double(arm='semantic = true\ninference = "inference.toml"\n')
    cluster = OneNode(assign_cards)
    done = run_on(cluster, project, monkeypatch)
    assert done.arm()["status"] == "ok", done.arm()["reason"]
    checks = {it["name"]: it["detail"] for it in done.arm()["checks"]}
    assert checks["worker after measuring"] == f"cuda on {UUIDS[1]}"
    assert cluster.count("keep_folder") == 3
    [measured] = seals(done.directory, workload="retrieval")
    assert measured["hardware"]["gpus"][0].startswith("NVIDIA Fake 4090")
