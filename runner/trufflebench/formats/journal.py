"""An arm's two append-only files: each line reaches the disk as it happens."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from trufflebench import progress
from trufflebench.errors import ArmError, InputError, VoidArmError
from trufflebench.formats.documents import field_name
from trufflebench.formats.events import Caution, Check, Event, Record, Stamp
from trufflebench.formats.samples import Sample

EVENTS_FILE = "events.jsonl"
SAMPLES_FILE = "samples.jsonl"

_Line = TypeVar("_Line")


class Journal:
    def __init__(self, arm_directory: Path) -> None:
        """Goes on from what the files already hold."""
        arm_directory.mkdir(exist_ok=True)
        self.directory = arm_directory
        self._lock = threading.Lock()
        self.stamp = Stamp()
        for name in (EVENTS_FILE, SAMPLES_FILE):
            _drop_torn_line(arm_directory / name)

    @contextmanager
    def at(self, **place: Any) -> Iterator[None]:
        """Stamp all that the block writes with these fields of Stamp."""
        outer = self.stamp
        self.stamp = outer.model_copy(update=place)
        try:
            yield
        finally:
            self.stamp = outer

    def event(self, event: Event) -> None:
        self._append(EVENTS_FILE, event)

    def sample(self, sample: Sample) -> None:
        self._append(SAMPLES_FILE, sample)

    def warn(self, message: str) -> None:
        progress.log.warning("%s: %s", self.directory.name, message)
        self.event(Caution(message=message))

    def check(
        self, name: str, passed: bool, detail: str, *, otherwise: type[ArmError] = VoidArmError
    ) -> None:
        """Record one line of the arm's proof, and end the arm if it does not hold."""
        voids = not passed and otherwise is VoidArmError
        self.event(Check(name=name, passed=passed, detail=detail, voids=voids))
        if not passed:
            raise otherwise(f"{name}: {detail}")

    def _append(self, name: str, record: Record) -> None:
        body = record.model_dump()
        with self._lock, open(f"{self.directory}/{name}", "ab", buffering=0) as file:
            stamp = self.stamp.model_dump() | {"monotonic_ns": time.monotonic_ns()}
            line = json.dumps({"type": body["type"], **stamp, **body}).encode() + b"\n"
            size = file.tell()
            try:
                while line:
                    line = line[file.write(line) :]
            except (
                BaseException
            ):  # a full disk or Ctrl-C; a later line must not follow half of this
                file.truncate(size)
                raise


def _drop_torn_line(path: Path) -> None:
    with path.open("a+b") as file:
        file.seek(0)
        whole = sum(len(line) for line in file if line.endswith(b"\n"))
        if whole < file.tell():
            file.truncate(whole)


def read_events(arm_directory: Path) -> Iterator[tuple[Stamp, Event]]:
    return _read(arm_directory / EVENTS_FILE, TypeAdapter(Event))


def read_samples(arm_directory: Path) -> Iterator[tuple[Stamp, Sample]]:
    return _read(arm_directory / SAMPLES_FILE, TypeAdapter(Sample))


def _read(path: Path, adapter: TypeAdapter[_Line]) -> Iterator[tuple[Stamp, _Line]]:
    advice = "Restore it from a copy of the run."
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). {advice}") from error
    with file:
        for number, line in enumerate(file, start=1):
            if not line.endswith(b"\n"):  # what a killed run leaves behind
                return
            try:
                data = json.loads(line)
                yield Stamp.model_validate(data), adapter.validate_python(data)
            except ValidationError as error:
                fault = error.errors()[0]
                cause = f"{field_name(fault['loc'])}: {fault['msg']}"
                raise InputError(f"{path}: line {number} is damaged ({cause}). {advice}") from error
            except (ValueError, RecursionError) as error:
                raise InputError(f"{path}: line {number} is not JSON. {advice}") from error
