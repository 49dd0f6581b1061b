"""Which daemons would answer for the caller's cache. They are only looked at, never signalled.

A daemon answers any client, whatever its build, so it and not the named binary would be measured.
"""

import itertools
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from trufflebench.sandbox.inspector import origin_of
from trufflebench.support.errors import InputError


@dataclass(frozen=True)
class DaemonWatch:
    binary_sha256: str
    cache: Path | None  # None for the binary's default
    workspace: Path

    def refuse_foreign(self) -> None:
        if foreign := self._foreign(self.serving()):
            raise InputError(
                f"{foreign}, so its answers would pass for this binary's. "
                "Stop it, or give this run a cache of its own."
            )

    def after_calls(self, warn: Callable[[str], None]) -> list[dict[str, Any]]:
        """A router that was already running starts daemons from its own executable."""
        daemons = self.serving()
        if foreign := self._foreign(daemons):
            warn(f"{foreign}, so these may not be this binary's results")
        return daemons

    def serving(self) -> list[dict[str, Any]]:
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):  # it has ended, or is another user's
                argv = process.cmdline()
                if argv and argv[-1].endswith("serve") and self._is_served_by(process, argv):
                    origin = origin_of(process.pid, argv)
                    found.append({"pid": process.pid, "verb": argv[-1], **origin})
        return found

    def _is_served_by(self, process: psutil.Process, argv: list[str]) -> bool:
        if argv[-1] == "history-serve":  # it answers no search, and ends by itself
            return False
        if self.cache is None:
            return self.workspace in _paths_after("--workspace", argv, process)
        caches = list(_paths_after("--cache", argv, process))
        # A router's arguments name no place, but it holds a lock in its directory.
        held = [Path(file.path) for file in process.open_files() if file.path.endswith(".lock")]
        return any(path.is_relative_to(self.cache) for path in caches + held)

    def _foreign(self, daemons: list[dict[str, Any]]) -> str:
        return "; ".join(
            f"PID {it['pid']} ({it['path']} {it['verb']}) is another build, and serves "
            f"{self.cache or self.workspace}"
            for it in daemons
            if it["sha256"] != self.binary_sha256
        )


def _paths_after(flag: str, argv: list[str], process: psutil.Process) -> Iterator[Path]:
    for word, value in itertools.pairwise(argv):
        if word == flag:
            yield Path(os.path.realpath(os.path.join(process.cwd(), value)))
