"""Several runs that want the same entry of one cache. Locks part threads as they do processes."""

import hashlib
import io
import os
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor

from tests.clean.commands import command
from tests.sources.trees import commit, write_tree
from trufflebench.builds.binaries import pin_binary
from trufflebench.passes.prepared import PreparedCache
from trufflebench.sources import git
from trufflebench.sources.archives import unpacked_archive
from trufflebench.sources.downloads import download
from trufflebench.sources.models import Model, ModelFile, obtain_model

CONTENT = b"#!" + bytes(range(256)) * 1000
SHA256 = hashlib.sha256(CONTENT).hexdigest()
FILES = {f"src/{number}.rs": b"%d" % number for number in range(20)}


def together(work, runs=4):
    start = threading.Barrier(runs)

    def run(number):
        start.wait()
        return work(number)

    with ThreadPoolExecutor(runs) as pool:
        return list(pool.map(run, range(runs)))


def files_of(root):
    return {str(it.relative_to(root)): it.read_bytes() for it in root.rglob("*") if it.is_file()}


def test_a_download_is_fetched_once_and_outlives_a_killed_try(cache, server):
    (server.folder / "file").write_bytes(CONTENT)
    script = f"""
from trufflebench.sources import downloads
def stall(url, partial):
    partial.write_bytes(b"#!"); print(flush=True); sys.stdin.read()
downloads._fetch = stall
downloads.download("", "{SHA256}")"""
    with command(script) as killed:
        assert killed.stdout.readline() == "\n"
    assert together(lambda _: download(f"{server.url}/file", SHA256).read_bytes()) == [CONTENT] * 4
    assert server.requests == ["/file"]


def test_a_model_is_fetched_once(cache, server, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    write_tree(server.folder, {"a/b/resolve/c/model.onnx": CONTENT})
    model = Model("a/b", "c", (ModelFile("model.onnx", len(CONTENT), SHA256),))
    assert together(lambda _: files_of(obtain_model(model))) == [{"model.onnx": CONTENT}] * 4
    assert len(server.requests) == 1


def test_archives_exports_and_binaries_are_whole_for_every_run(cache, tmp_path):
    head = git.Commit(tmp_path / "repository", commit(tmp_path / "repository", FILES))
    with tarfile.open(tmp_path / "source.tar", "w") as archive:
        for name, content in FILES.items():
            member = tarfile.TarInfo(f"top/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    unpacked = together(
        lambda _: files_of(unpacked_archive(SHA256, lambda: tmp_path / "source.tar"))
    )
    assert unpacked == together(lambda _: files_of(git.export_commit(head))) == [FILES] * 4
    assert together(lambda _: pin_binary(CONTENT, "subject").path.read_bytes()) == [CONTENT] * 4
    assert [len(os.listdir(cache / it)) for it in ("archives", "exports", "binaries")] == [1] * 3


def test_a_kept_index_is_never_a_mix_of_two(cache, tmp_path):
    index = PreparedCache("key", "lineage", SHA256)

    def store_and_read(number):
        built = write_tree(tmp_path / f"built{number}", dict.fromkeys(FILES, b"%d" % number))
        with index.in_turn():
            index.store(built)
        with index.in_turn():
            index.link_into(tmp_path / f"copy{number}")
        copy = files_of(tmp_path / f"copy{number}")
        return len(copy), len(set(copy.values()))

    assert together(store_and_read) == [(len(FILES), 1)] * 4
