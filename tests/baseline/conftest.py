"""The packed engine as a real process, over a small workspace of two members."""

import json
import os
import shutil
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import psutil
import pytest

from trufflebench.baseline.semantic.settings import SETTINGS_VARIABLE
from trufflebench.sources.models import obtain_model
from trufflebench.subjects.trufflepig.baseline_program import pack
from trufflebench.subjects.trufflepig.models import BASELINE_MODEL
from trufflebench.support.tokens import VOCABULARY_VARIABLE

CORPUS = {
    "alpha/door.py": (
        b"import latch\n\n# Swings it wide.\ndef openDoor(door):\n    return release_latch(door)\n"
    ),
    "alpha/latch.rs": b"pub fn release_latch(bolt: Bolt) {\n    bolt.slide();\n}\n",
    "alpha/hall.py": b"def enter():\n    openDoor(front)\n",
    "alpha/long.txt": b"".join(b"corridor %d\n" % number for number in range(1, 301)),
    **{f"alpha/rooms/{number:02}.txt": b"lantern\n" for number in range(12)},
    "beta/cellar.c": b"int\ncount_barrels(void) {\n    return lantern;\n}\n",
    "odd/crlf.txt": b"first\r\nwindows\rsame line\r\nno ending",
    "odd/caf\udce9 50%@?.txt": b"latin \xe9\\\n",
    "odd/spaces.txt": b" " * 2**20 + b"\nafterwards\n",
    "odd/picture.bin": b"secret\0",
    "odd/enormous.txt": b"secret\n" * 300_000,
    "odd/vacant.txt": b"",
    "odd/new\nline.txt": b"wrapped\n",
    "odd/.gitignore": b"skipped.txt\n",
    "odd/skipped.txt": b"secret\n",
    "odd/node_modules/pruned.txt": b"secret\n",
}


class Baseline:
    """One build of the engine, with a corpus and a cache of its own."""

    def __init__(self, ranker, directory, vocabulary):
        self.ranker = ranker
        self.corpus = directory / "corpus"
        self.cache = directory / ("longer-than-a-socket-address-" * 4)
        self.program = directory / "baseline"
        self.program.write_bytes(pack(ranker))
        self.program.chmod(0o755)
        for path, content in CORPUS.items():
            (self.corpus / path).parent.mkdir(parents=True, exist_ok=True)
            (self.corpus / path).write_bytes(content)
        self.workspace = directory / "space.toml"
        self.workspace.write_text(
            '[workspace]\nname = "house"\n'
            '[members.alpha]\npath = "corpus/alpha"\n[members.beta]\npath = "corpus/beta"\n'
        )
        self.target = ["--workspace", self.workspace, "--root", self.corpus / "alpha"]
        self.environment = {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            VOCABULARY_VARIABLE: str(vocabulary),
        }

    def run(self, *arguments):
        command = [self.program, "--cache", self.cache, *self.target, *arguments]
        return subprocess.run(command, env=self.environment, capture_output=True, timeout=60)

    def ask(self, *arguments):
        finished = self.run(*arguments)
        assert (finished.returncode, finished.stderr) == (0, b"")
        return json.loads(finished.stdout)

    def error(self, *arguments):
        finished = self.run(*arguments)
        message = json.loads(finished.stdout)["error"]
        assert (finished.returncode, finished.stderr.decode()) == (2, f"{message}\n")
        return message

    def files(self, *arguments):
        """What a search finds, relative to the corpus and spelt as in its URIs."""
        hits = self.ask("--budget", "9000", "search", *arguments)["hits"]
        return [hit["file"].removeprefix(f"file://{self.corpus}/") for hit in hits]

    def handle(self, *arguments):
        return self.ask("--budget", "9000", "search", *arguments)["hits"][0]["handle"]

    def configure(self, **settings):
        file = self.program.with_name("inference.toml")
        lines = (f"{key} = {json.dumps(value, default=str)}\n" for key, value in settings.items())
        file.write_text("".join(lines))
        self.environment[SETTINGS_VARIABLE] = str(file)

    def replace_module(self, name, source):
        """The program's own archive is searched before the installed libraries."""
        with zipfile.ZipFile(self.program, "a") as archive:
            archive.writestr(f"{name}.py", source)

    def settled_worker(self):
        """The worker's status, once the reranker, which loads last, has loaded or failed."""
        for _ in range(600):
            status = self.ask("semantic", "worker", "status")
            if status["rerank_loaded"] or status["rerank_error"]:
                return status
            time.sleep(0.1)
        pytest.fail(f"the worker never settled: {status}")

    def daemons(self):
        return [
            process
            for process in psutil.process_iter(["cmdline"])
            if (process.info["cmdline"] or [])[-3:] == ["--cache", str(self.cache), "serve"]
        ]


def _baseline(ranker, tmp_path_factory, vocabulary, members=()):
    if ranker == "grep" and shutil.which("rg") is None:
        pytest.skip("the grep ranker needs ripgrep")
    baseline = Baseline(ranker, tmp_path_factory.mktemp(ranker), vocabulary)
    try:
        for member in members:
            baseline.ask("--member", member, "index")
        yield baseline
    finally:
        baseline.run("stop")


@pytest.fixture(scope="session")
def bm25(tmp_path_factory, vocabulary):
    """Indexed, with its daemon running. It is shared, so tests leave it as it is."""
    yield from _baseline("bm25", tmp_path_factory, vocabulary, ["alpha", "beta"])


@pytest.fixture(scope="session")
def grep(tmp_path_factory, vocabulary):
    yield from _baseline("grep", tmp_path_factory, vocabulary, ["alpha", "beta"])


@pytest.fixture(scope="session")
def model():
    return obtain_model(BASELINE_MODEL)


@pytest.fixture(scope="session")
def prepared(tmp_path_factory, vocabulary, model):
    """As `bm25`, with its regions embedded and the real model loaded for both lanes."""
    for baseline in _baseline("bm25", tmp_path_factory, vocabulary, ["alpha", "beta"]):
        baseline.configure(provider="cpu", model_dir=model, rerank_model_dir=model, arena_bytes=1)
        baseline.ask("stop")  # the next daemon has the settings in its environment
        baseline.ask("semantic", "prepare", "--wait")
        baseline.settled_worker()
        yield baseline


@pytest.fixture(params=["bm25", "grep"])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def fresh(request, tmp_path_factory, vocabulary):
    """With no index and no daemon, for one test to change. The ranker is bm25 unless given."""
    yield from _baseline(getattr(request, "param", "bm25"), tmp_path_factory, vocabulary)


@pytest.fixture
def lone(fresh):
    """As `fresh`, but answering in each call's own process, with no need of the tokenizer."""
    fresh.target += ["--no-daemon", "--budget", "100000"]
    return fresh
