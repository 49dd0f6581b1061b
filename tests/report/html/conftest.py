import os
import shutil

import pytest

from benchmarks.made_up_run import make_run


@pytest.fixture
def run(tmp_path):
    """Twelve tasks, on which `cuda` is better than `old`."""
    make_run(tmp_path / "run", 12, ["old", "cuda"])
    return tmp_path / "run"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        if os.environ.get("CI") == "true":
            pytest.fail("CI must run the browser tests: chromium is not on PATH")
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)
