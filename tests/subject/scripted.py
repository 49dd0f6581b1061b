"""trufflepig's driver over a sandbox that starts no process, and gives a test's replies instead."""

import itertools
from collections import Counter
from contextlib import nullcontext

from tests.replies import execution
from trufflebench.record.events import Caution, Check
from trufflebench.record.journal import Recorder
from trufflebench.record.run import ArmRecord, BuildRecord
from trufflebench.sandbox.interface import Sandbox
from trufflebench.sandbox.local import LocalBackend
from trufflebench.subjects.client import Client
from trufflebench.subjects.options import Timeouts
from trufflebench.subjects.registry import DEFAULT_ADAPTER
from trufflebench.subjects.setup import Layout, Setup

CARD = "GPU-11111111-2222-3333-4444-555555555555"
# The flags of the first three generations. Later ones add none that the driver asks for.
FIRST_HELP = "--root --workspace --no-workspace --member --cache --budget --no-daemon --wait --sem"
SECOND_HELP = f"{FIRST_HELP} --no-sem"
THIRD_HELP = f"{SECOND_HELP} --rerank --no-rerank"
READY_WORKER = {
    "state": "Ready",
    "provider": "cuda",
    "gpu_uuid": CARD,
    "loaded": True,
    "pending": 0,
    "config_fingerprint": "c0",
    "model_fingerprint": "f0",
    "handshake_match": True,
    "error": None,
    "rerank_loaded": True,
    "rerank_gpu_uuid": CARD,
    "rerank_error": None,
    "rerank_pending": 0,
}


class ScriptedSubject(Recorder):
    """A CUDA arm on the corpus `alpha`. It is both the journal and the sandbox's connection.

    `replies` has a list for each verb, whose last entry answers every further call.
    """

    def __init__(self, directory, replies, *, semantic=True, rerank=True, **timeouts):
        super().__init__("a")
        self.events, self.calls = [], Counter()
        defaults = {"--help": [THIRD_HELP.encode()], "semantic worker status": [READY_WORKER]}
        self._replies = {
            verb: itertools.chain(given, itertools.repeat(given[-1]))
            for verb, given in (defaults | replies).items()
        }
        cards = {"provider": "cuda", "gpu_uuid": CARD, "rerank_gpu_uuid": CARD if rerank else None}
        build = BuildRecord(name="a", binary_sha256="0" * 64)
        setup = Setup(
            arm=ArmRecord(
                build=build, runtime=None, semantic=semantic, rerank=rerank, models={}, **cards
            ),
            binary=directory / "trufflepig",
            scope="member",
            timeouts=Timeouts(**timeouts),
            warmup_seconds=120,
            vocabulary=None,
            settings=cards | {"model_dir": str(directory / "models")},
        )
        layout = Layout(setup, {"alpha": directory / "alpha"}, LocalBackend(), directory)
        connect = DEFAULT_ADAPTER.install(setup, layout, None)
        sandbox = Sandbox(None, None, "python3", self, layout.environment, "")
        self.driver = connect(Client(sandbox, self))

    def run(self, commands, environment, timeout_seconds, places=()):
        [argv] = commands
        verb = max((it for it in self._replies if set(it.split()) <= set(argv)), key=len)
        self.calls[verb] += 1
        return [execution(next(self._replies[verb]))]

    def event(self, event):
        self.events.append(event)

    def embed(self):
        self.driver.embed(nullcontext())

    @property
    def checks(self):
        return {it.name: it.detail for it in self.events if isinstance(it, Check)}

    @property
    def warnings(self):
        return [it.message for it in self.events if isinstance(it, Caution)]
