"""What runs share beyond a cache's own locks: the engine's images, and git's lock files."""

import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from docker.errors import ImageNotFound

from tests.sources.test_two_at_once import together
from tests.sources.trees import commit
from trufflebench.builds import engine
from trufflebench.sources.git_revisions import resolve_commit


def test_runs_with_caches_of_their_own_build_an_image_once(tmp_path, monkeypatch):
    monkeypatch.setenv("TRUFFLEBENCH_LOCKS", str(tmp_path))
    all_missed_it = threading.Barrier(4)
    built = []

    def lock_of_another_cache(*_):
        all_missed_it.wait()
        return nullcontext()

    def get(tag):
        if not built:
            raise ImageNotFound(tag)
        return built[-1]

    def make():
        time.sleep(0.05)
        built.append(len(built))

    monkeypatch.setattr(engine, "taking_turns", lock_of_another_cache)
    client = SimpleNamespace(images=SimpleNamespace(get=get))
    assert together(lambda _: engine.find_or_make_image(client, "a:1", make)) == [0] * 4


def test_gits_locks_go_once_no_git_is_left_to_need_them(cache, tmp_path):
    source = tmp_path / "source"
    commit(source, {"file": b"1"})
    mirror = resolve_commit(source.as_uri(), "main").repository
    newer = commit(source, {"file": b"2"})
    locks = [mirror / "shallow.lock", mirror / f"refs/pinned/{newer}.lock"]
    for lock in locks:
        lock.touch()
    orphan = ["git", "cat-file", "--batch"]
    with ThreadPoolExecutor(1) as pool, subprocess.Popen(orphan, cwd=mirror, stdin=subprocess.PIPE):
        fetching = pool.submit(resolve_commit, source.as_uri(), "main")
        with pytest.raises(TimeoutError):
            fetching.result(0.3)
        assert all(lock.exists() for lock in locks)
    assert fetching.result().id == newer
