"""Whose fault a failed compile is: the revision's, the toolchain's or the host's."""

import re

from trufflebench.builds.work_log import WorkLog
from trufflebench.support.errors import InputError
from trufflebench.support.progress import Step

# Cargo exits with 101 whatever went wrong, so only its words say whose fault it was.
_FAULT_IN_MANIFESTS = re.compile(
    r"--locked was passed|failed to (parse|load) (manifest|lock file)"
    r"|--> \S*Cargo\.toml:|failed to read `/source/"
)
_QUOTED_SOURCE = re.compile(r"^ *\d+ [|+-].*", re.MULTILINE)
_FAULT_IN_SOURCE = re.compile(r"^error\b", re.MULTILINE)
_FAULT_IN_TOOLCHAIN = re.compile(
    r"^\s*(error(\[E0658\]|: rustc \S+ is not supported|: linker `\S+` not found)"
    r"|error: could not execute process|feature `\S+` is required|this version of Cargo is older"
    r"|lock file version \S+ (requires|was found)|The system library `\S+` required by crate)"
)
_FAULT_IN_HOST = re.compile(
    r"SIGKILL|SIGTERM|SIGBUS|\bKilled\b|No space left|Disk quota exceeded|Disk full"
    r"|Input/output error|Cannot allocate memory|out of memory|memory allocation of"
    r"|Too many open files|Resource temporarily unavailable|Permission denied|sccache: error"
)


class CompileError(InputError):
    """A revision gives no binary through a fault of its own, not the host's or the network's."""


class CompileLog(WorkLog):
    def __init__(self, step: Step, subject: str, toolchain_tag: str) -> None:
        super().__init__(step, watch_for=_FAULT_IN_TOOLCHAIN)
        self._subject, self._toolchain_tag = subject, toolchain_tag

    @property
    def blames_host(self) -> bool:
        return _FAULT_IN_HOST.search(self._messages) is not None

    def fetch_failure(self) -> InputError:
        return self._toolchain_failure() or self.failure(
            f"cannot fetch the crates of {self._subject}. Check the network, cargo's mirror "
            "settings, and that Cargo.lock matches Cargo.toml.",
            CompileError if self._blames_revision(_FAULT_IN_MANIFESTS) else InputError,
        )

    def compile_failure(self) -> InputError:
        if failure := self._toolchain_failure():
            return failure
        if not self._blames_revision(_FAULT_IN_SOURCE):
            return self.cut_short()
        return self.failure(
            f"cannot compile {self._subject}. Correct the source, or the build's revision or "
            "features.",
            CompileError,
        )

    def cut_short(self) -> InputError:
        return self.failure(
            f"the compile of {self._subject} was cut short. Check the engine's memory and free "
            "space, and the cache's free space and permissions."
        )

    def _toolchain_failure(self) -> InputError | None:
        if not self.watched_line:
            return None
        return self.failure(
            f"{self._subject} needs a newer Rust, or a tool or library, that the toolchain image "
            f"lacks ({self.watched_line}). Run `docker rmi {self._toolchain_tag}` to get "
            "Debian's newest Rust, or build the program yourself and name it with `binary`."
        )

    def _blames_revision(self, fault: re.Pattern[str]) -> bool:
        return bool(fault.search(self._messages)) and not self.blames_host

    @property
    def _messages(self) -> str:
        return _QUOTED_SOURCE.sub("", self.end)
