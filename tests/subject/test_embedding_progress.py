import queue

from trufflebench.subjects.trufflepig.embedding import progress_since
from trufflebench.subjects.trufflepig.replies import PreparationCounts
from trufflebench.support import progress


def test_progress_moves_during_one_wait(tmp_path, monkeypatch):
    lines = queue.SimpleQueue()
    monkeypatch.setattr(progress, "HEARTBEAT_SECONDS", 0.01)
    monkeypatch.setattr(progress.log, "info", lambda _, line: lines.put(line))
    (tmp_path / "index").write_bytes(bytes(1 << 20))
    counts = PreparationCounts(total=1500, cached=100, missing=1400, failures=0)
    with progress.step("embedding") as step:
        step.detail = progress_since(counts, tmp_path)
        (tmp_path / "member").mkdir()
        (tmp_path / "member/vectors").write_bytes(bytes(2 << 20))
        said = (lines.get(timeout=10) for _ in range(1000))
        assert any(it.endswith("2.0 MiB stored so far for 1,400 regions to do") for it in said)
