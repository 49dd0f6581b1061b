"""Writing the files that a user names or may edit, without replacing anybody's work.

Beside each output lies a hidden receipt, which says who wrote which content. It travels with the
folder, so the answer is the same on another machine and with an empty cache.
"""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from trufflebench.support.errors import InputError

DERIVING = "grade"  # the one writer of reports and traces, which several commands bring up to date

# With `>> log` these lead to a plain file, which must be added to and not replaced.
_DESCRIPTORS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")


@dataclass(frozen=True)
class Outputs:
    """One writer's files. Call `check` before slow work; `write` checks again."""

    writer: str  # names the command, and also its input where each input has its own output
    force: bool = False
    owns_names: bool = False  # whether a file with no receipt is ours, as in a run's directory

    def objection(self, path: Path) -> str | None:
        """Why this file may be somebody's work, or None if it is safe to replace."""
        if self.force or _is_stream(path) or not (path.is_file() and path.stat().st_size):
            return None
        receipt = _read_receipt(path)
        line = self._line(path.read_bytes())
        if line in receipt or (self.owns_names and not receipt):
            return None
        if any(it.split()[0] == line.split()[0] for it in receipt):
            return "was written by another command, or from another source"
        if receipt:
            return "has changed since trufflebench wrote it"
        return "exists, and has no receipt to show that this command wrote it"

    def check(self, *paths: Path) -> None:
        problems = []
        for path in paths:
            if fault := _why_unwritable(path):
                problems.append(f"{path}: cannot be written ({fault}). Name another place.")
            elif objection := self.objection(path):
                problems.append(f"{path}: {objection}. Move it, or pass --force to replace it.")
        if problems:
            raise InputError(*problems)

    def write(self, files: Mapping[Path, bytes]) -> None:
        """Every file is checked and drafted before any is replaced. Links are written through."""
        changed = {path: new for path, new in files.items() if not holds(path, new)}
        self.check(*changed)
        with ExitStack() as cleanup:
            drafts = {}
            for path, content in changed.items():
                with _blaming(path):
                    if _is_stream(path):
                        with path.open("ab") as stream:
                            stream.write(content)
                    else:
                        drafts[path] = cleanup.enter_context(_draft(_real(path), content))
            for path, draft in drafts.items():
                with _blaming(path):
                    # The old content stays on the receipt, in case the new never takes its place.
                    old = self._line(path.read_bytes()) if path.is_file() else None
                    kept = [line for line in _read_receipt(path) if line == old]
                    _write_receipt(path, [self._line(changed[path]), *kept])
                    draft.replace(_real(path))
        self.note(*(files.keys() - changed.keys()))

    def note(self, *paths: Path) -> None:
        """Give a receipt to files that already hold this writer's output."""
        for path in paths:
            if (line := self._line(path.read_bytes())) not in _read_receipt(path):
                _write_receipt(path, [line])

    def _line(self, content: bytes) -> str:
        writer = hashlib.sha256(os.fsencode(self.writer)).hexdigest()  # it may hold a path
        return f"{hashlib.sha256(content).hexdigest()} {writer[:16]}"


def holds(path: Path, content: bytes) -> bool:
    return not _is_stream(path) and path.is_file() and path.read_bytes() == content


def _is_stream(path: Path) -> bool:
    is_special = path.exists() and not (path.is_file() or path.is_dir())
    return is_special or os.path.abspath(path).startswith(_DESCRIPTORS)


def _why_unwritable(path: Path) -> str | None:
    if path.is_dir():
        return "it is a directory"
    nearest = next(it for it in _real(path).parents if it.exists())
    if _is_stream(path) or (nearest.is_dir() and os.access(nearest, os.W_OK)):
        return None
    return f"{nearest} is no directory that you can write"


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _receipt_of(path: Path) -> Path:
    real = _real(path)
    return real.with_name(f".{real.name}.trufflebench")


def _read_receipt(path: Path) -> list[str]:
    with suppress(OSError):
        lines = _receipt_of(path).read_text(errors="replace").splitlines()
        return [line for line in lines if line.strip()]
    return []


def _write_receipt(path: Path, lines: list[str]) -> None:
    """A failure is ignored: in /tmp another user may own the name, and the output still stands."""
    receipt, text = _receipt_of(path), "".join(f"{line}\n" for line in lines)
    with suppress(OSError), _draft(receipt, text.encode()) as draft:
        draft.replace(receipt)


@contextmanager
def _draft(destination: Path, content: bytes) -> Iterator[Path]:
    draft = destination.with_name(f".{uuid.uuid4().hex}.partial")
    destination.parent.mkdir(parents=True, exist_ok=True)
    try:
        with draft.open("xb") as file:
            if destination.is_file():  # first, so that a private file is never readable
                shutil.copymode(destination, draft)
            file.write(content)
        yield draft
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{path}: cannot be written ({error.strerror}). Check the free space and the "
            "permissions there."
        ) from error
