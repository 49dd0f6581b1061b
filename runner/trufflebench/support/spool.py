"""A mapping whose values lie on disk, for what grows with a run and is seldom read."""

import os
import pickle
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from typing import TypeVar, cast

from trufflebench.support.locations import cache_directory

_Value = TypeVar("_Value")


class Spool(Mapping[str, _Value]):
    """Its file has no name, so no other program can alter the pickles, and a kill leaves none."""

    def __init__(self) -> None:
        # Not under /tmp, which may be held in memory.
        self._file = tempfile.TemporaryFile(dir=cache_directory("scratch"))  # noqa: SIM115
        self._places: dict[str, tuple[int, int]] = {}  # each value's size and offset
        weakref.finalize(self, self._file.close)

    def __setitem__(self, key: str, value: _Value) -> None:
        start = self._file.tell()
        self._places[key] = self._file.write(pickle.dumps(value)), start
        self._file.flush()

    def __getitem__(self, key: str) -> _Value:
        return cast(_Value, pickle.loads(os.pread(self._file.fileno(), *self._places[key])))

    def __contains__(self, key: object) -> bool:
        return key in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)
