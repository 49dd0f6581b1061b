import tempfile
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def place(monkeypatch):
    """A cache, locks and a temporary directory of the test's own, so `clean` sees no other."""
    # Short, or local scratch directories would be made and sought in /tmp itself.
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        root = Path(name).resolve()
        (root / "tmp").mkdir()
        monkeypatch.setenv("TRUFFLEBENCH_CACHE", str(root / "cache"))
        monkeypatch.setenv("TRUFFLEBENCH_LOCKS", str(root / "locks"))
        monkeypatch.setenv("TMPDIR", str(root / "tmp"))
        monkeypatch.setattr(tempfile, "tempdir", str(root / "tmp"))
        yield root
