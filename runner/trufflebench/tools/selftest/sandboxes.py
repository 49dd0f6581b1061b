"""Sandboxes as a run would start them, with the selftest's subjects in place of a search tool."""

import itertools
import json
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import docker

from trufflebench.builds.images import runtime_image
from trufflebench.record.events import Execution
from trufflebench.record.gpu import Card
from trufflebench.record.journal import Journal, read_samples
from trufflebench.record.summary import Resources
from trufflebench.sandbox.container import DockerBackend
from trufflebench.sandbox.interface import (
    PYTHON_FLAGS,
    Backend,
    ContainerConfig,
    Mount,
    Sandbox,
    Spec,
)
from trufflebench.sandbox.local import LocalBackend
from trufflebench.sources.tree import make_world_readable
from trufflebench.support.errors import ArmError
from trufflebench.telemetry.card_meter import CardMeter
from trufflebench.telemetry.resources import summarize_resources
from trufflebench.telemetry.sampler import Sampler

SUBJECTS = Path(__file__).with_name("subjects.py")

_PATIENCE_SECONDS = 60
_POLL_SECONDS = 0.01
# Without a locale Python sets one, and the children of a stopwatch would then take time to load it.
_ENVIRONMENT = {"LC_ALL": "C"}
_DETACH = 'output=$1; shift; "$@" >"$output" 2>&1 &'


class Daemon:
    """A detached subject. It reports through a file, since a client would be measured too."""

    def __init__(self, name: str, output: Path, sandbox: Sandbox) -> None:
        self._name, self._output, self._sandbox = name, output, sandbox
        self._heard = 0

    def truth(self) -> Any:
        """Waits for its next line."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while len(lines := self._lines()) <= self._heard:
            self._sandbox.check_memory()
            if time.monotonic() > deadline:
                raise ArmError(f"the subject {self._name} said nothing in {_PATIENCE_SECONDS} s")
            time.sleep(_POLL_SECONDS)
        self._heard += 1
        try:
            return json.loads(lines[self._heard - 1])
        except ValueError:
            raise ArmError(f"the subject {self._name} failed: {lines[-1]}") from None

    def _lines(self) -> list[str]:
        written = self._output.read_text(errors="replace") if self._output.exists() else ""
        return written.split("\n")[:-1]


def graded(sampler: Sampler, *calls: Execution) -> Resources:
    """The figures of one `measure` phase, from the grader that a run uses."""
    peak = max((call.max_rss_bytes or 0 for call in calls), default=0)
    samples = read_samples(sampler.journal.directory)
    return summarize_resources(samples, {"measure": peak}, arm_is_ok=True)[0]


class SubjectSandbox:
    """A live sandbox with the subjects in it."""

    def __init__(self, sandbox: Sandbox, on_host: Path, inside: str) -> None:
        self.sandbox, self.on_host, self._inside = sandbox, on_host, inside
        self._numbers = itertools.count()

    def path(self, name: str) -> str:
        """Where a subject may write a file of that name."""
        return f"{self._inside}/{name}"

    def argv(self, *subject: object) -> list[str]:
        return [self.sandbox.python, *PYTHON_FLAGS, self.path(SUBJECTS.name), *map(str, subject)]

    def run(self, argv: list[str]) -> Execution:
        done = self.sandbox.run(argv, _PATIENCE_SECONDS)
        self.sandbox.check_memory()
        if done.return_code != 0:
            said = done.stderr.decode(errors="replace").strip()[-300:] or done.ending
            raise ArmError(f"{argv[0]} failed: {said}")
        return done

    def call(self, *subject: object) -> tuple[Execution, Any]:
        """The call, and the true figure that the subject printed."""
        done = self.run(self.argv(*subject))
        return done, json.loads(done.stdout)

    def detach(self, *subject: object) -> Daemon:
        name = f"daemon-{next(self._numbers)}"
        self.run(["/bin/sh", "-c", _DETACH, "sh", self.path(name), *self.argv("stay", *subject)])
        return Daemon(str(subject[0]), self.on_host / name, self.sandbox)

    @contextmanager
    def measuring(self, meters: Sequence[CardMeter] = ()) -> Iterator[Sampler]:
        directory = self.on_host.with_name(f"journal-{next(self._numbers)}")
        sampler = Sampler(Journal(directory), self.sandbox.processes, meters)
        with sampler.phase("measure"):
            yield sampler


class SandboxFactory:
    def __init__(self, client: docker.DockerClient | None) -> None:
        """With no engine, its sandboxes run on the bare host."""
        self.backend: Backend = DockerBackend(client) if client else LocalBackend()
        self.image_id = runtime_image(client).id if client else None

    def check_gpu(self, card: Card) -> None:
        self.backend.check_gpus(self._spec([], card))

    @contextmanager
    def start(
        self, mounts: Sequence[Mount] = (), card: Card | None = None
    ) -> Iterator[SubjectSandbox]:
        with self.backend.scratch() as scratch:
            shared = Mount(scratch / "selftest", "/selftest", writable=True)
            shared.source.mkdir()
            shutil.copyfile(SUBJECTS, shared.source / SUBJECTS.name)
            make_world_readable(shared.source)
            with self.backend.start(self._spec([shared, *mounts], card)) as sandbox:
                yield SubjectSandbox(sandbox, shared.source, self.backend.path_of(shared))

    def _spec(self, mounts: Sequence[Mount], card: Card | None) -> Spec:
        return Spec(
            mounts=mounts,
            environment=_ENVIRONMENT | ({"CUDA_VISIBLE_DEVICES": card.uuid} if card else {}),
            limits=ContainerConfig(),
            image_id=self.image_id,
            gpus=[card.uuid] if card else [],
        )
