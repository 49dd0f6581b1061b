"""An arm's two append-only files: each line reaches the disk as it happens."""

import json
import mmap
import re
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic import ConfigDict, TypeAdapter, ValidationError

from trufflebench.record.events import Caution, Check, Event, Record, Stamp
from trufflebench.record.samples import Sample
from trufflebench.support import progress
from trufflebench.support.documents import Model, field_name
from trufflebench.support.errors import ArmError, InputError, VoidArmError

EVENTS_FILE = "events.jsonl"
SAMPLES_FILE = "samples.jsonl"

_Record = TypeVar("_Record")
_Event = TypeVar("_Event", bound=Event)
_LAZY = ConfigDict(defer_build=True)
_SAMPLE: TypeAdapter[Sample] = TypeAdapter(Sample, config=_LAZY)
_SAMPLES = TypeAdapter(list[Sample], config=_LAZY)
_STAMPS = TypeAdapter(list[Stamp], config=_LAZY)
_BATCH = 200
_START = re.compile(rb'\{"type": "(\w+)", [^{]{0,200}?"phase": (?:null|"(\w+)")')
_ADVICE = "Restore it from a copy of the run."


class Recorder(ABC):
    """Where an arm's events go."""

    def __init__(self, name: str) -> None:
        self.name, self.stamp = name, Stamp()
        self.keeps_going = False  # whether the arm goes on once it is void
        self.is_void = False

    @abstractmethod
    def event(self, event: Event) -> None: ...

    @contextmanager
    def at(self, **place: Any) -> Iterator[None]:
        """Stamp all that the block writes with these fields of Stamp."""
        outer = self.stamp
        self.stamp = outer.model_copy(update=place)
        try:
            yield
        finally:
            self.stamp = outer

    def warn(self, message: str) -> None:
        progress.log.warning("%s: %s", self.name, message)
        self.event(Caution(message=message))

    def check(
        self, name: str, passed: bool, detail: str, *, otherwise: type[ArmError] = VoidArmError
    ) -> None:
        """Record one line of the arm's proof, and end the arm if it does not hold."""
        voids = not passed and otherwise is VoidArmError
        if voids and self.keeps_going:
            self._go_on_void(name, detail, of_last_search=False)
            return
        self.event(Check(name=name, passed=passed, detail=detail, voids=voids))
        if not passed:
            raise otherwise(f"{name}: {detail}")

    def void_for_last_search(self, name: str, detail: str) -> None:
        """A failed check that other rules of readiness could pass, from the same reply."""
        if self.keeps_going:
            self._go_on_void(name, detail, of_last_search=True)
        else:
            self.check(name, False, detail)

    def _go_on_void(self, name: str, detail: str, *, of_last_search: bool) -> None:
        if not self.is_void:
            progress.log.warning("%s: void, but it keeps going: %s: %s", self.name, name, detail)
        self.is_void = True
        check = Check(name=name, passed=False, detail=detail, kept_going=True)
        self.event(check.model_copy(update={"of_last_search": of_last_search}))


class Journal(Recorder):
    def __init__(self, arm_directory: Path) -> None:
        """Goes on from what the files already hold."""
        super().__init__(arm_directory.name)
        arm_directory.mkdir(exist_ok=True)
        self.directory = arm_directory
        self._lock = threading.Lock()
        for name in (EVENTS_FILE, SAMPLES_FILE):
            (arm_directory / name).touch()

    def event(self, event: Event) -> None:
        self._append(EVENTS_FILE, event)

    def sample(self, sample: Sample) -> None:
        self._append(SAMPLES_FILE, sample)

    def _append(self, name: str, record: Record) -> None:
        body = record.model_dump()
        with self._lock:
            stamp = self.stamp.model_dump() | {"monotonic_ns": time.monotonic_ns()}
            append_line(self.directory / name, {"type": body["type"], **stamp, **body})


def append_line(path: Path, content: dict[str, Any]) -> None:
    line = json.dumps(content).encode() + b"\n"
    with open(path, "ab", buffering=0) as file:
        size = file.tell()
        try:
            while line:
                line = line[file.write(line) :]
        except BaseException:  # a full disk, or Ctrl-C: no line may follow half of one
            file.truncate(size)
            raise


def drop_torn_line(path: Path) -> None:
    with path.open("a+b") as file:
        if size := file.tell():
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                whole = content.rfind(b"\n") + 1
            if whole < size:
                file.truncate(whole)


class Line(NamedTuple):
    """A line that is not yet parsed. Calls are most of a file, and some readers want few."""

    path: Path
    number: int
    text: bytes

    def kind(self) -> tuple[str, str | None]:
        """An event's type and phase, from the start of the line if that is as we wrote it."""
        if start := _START.match(self.text):
            return start[1].decode(), start[2].decode() if start[2] else None
        stamp, event = self.event(Event)
        return event.type, stamp.phase

    def event(self, kind: type[_Event]) -> tuple[Stamp, _Event]:
        return self._parse(lambda data: (Stamp.model_validate(data), kind.model_validate(data)))

    def sample(self) -> tuple[Stamp, Sample]:
        return self._parse(lambda data: (Stamp.model_validate(data), _SAMPLE.validate_python(data)))

    def parsed(self, model: type[Model]) -> Model:
        return self._parse(model.model_validate)

    def _parse(self, validate: Callable[[Any], _Record]) -> _Record:
        try:
            return validate(json.loads(self.text))
        except ValidationError as error:
            fault = error.errors()[0]
            raise self.damage(f"damaged ({field_name(fault['loc'])}: {fault['msg']})") from error
        except (ValueError, RecursionError) as error:
            raise self.damage("not JSON") from error

    def damage(self, fault: str) -> InputError:
        return InputError(f"{self.path}: line {self.number} is {fault}. {_ADVICE}")


def read_events(
    arm_directory: Path, *kinds: type[_Event], are_all: bool = False
) -> Iterator[tuple[Stamp, _Event]]:
    """Events of other kinds are passed over unread. With `are_all`, one of those is damage."""
    by_type = {kind.model_fields["type"].default: kind for kind in kinds}
    for line in event_lines(arm_directory):
        name, _ = line.kind()
        if name in by_type:
            yield line.event(by_type[name])
        elif are_all:
            raise line.damage(f"damaged (type: {name!r:.40} is no kind of event)")


def read_samples(arm_directory: Path) -> Iterator[tuple[Stamp, Sample]]:
    """A long run has millions, so they are parsed in batches."""
    lines = lines_of(arm_directory / SAMPLES_FILE)
    while batch := list(islice(lines, _BATCH)):
        text = b"[%s]" % b",".join([line.text for line in batch])
        try:
            parsed = list(
                zip(_STAMPS.validate_json(text), _SAMPLES.validate_json(text), strict=True)
            )
        except ValidationError:
            parsed = []
        # Line by line, the samples before any damage are still given, and its line is named.
        yield from parsed if len(parsed) == len(batch) else (line.sample() for line in batch)


def event_lines(arm_directory: Path) -> Iterator[Line]:
    return lines_of(arm_directory / EVENTS_FILE)


def lines_of(path: Path, offset: int = 0) -> Iterator[Line]:
    try:
        file = path.open("rb", buffering=1 << 16)
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). {_ADVICE}") from error
    with file:
        file.seek(offset)
        for number, text in enumerate(file, start=1):
            if text.endswith(b"\n"):  # a killed run may leave its last line torn
                yield Line(path, number, text)
