"""Making the command's text the same under any locale, and its result the same for any reader."""

import io
import os
import sys
from typing import Any


def use_utf8() -> None:
    """Python fixes the encoding of paths and files as it starts, so it is started again."""
    if not sys.flags.utf8_mode and sys.getfilesystemencoding() != "utf-8":
        os.execv(sys.executable, [sys.executable, "-Xutf8", *sys.orig_argv[1:]])


def outlive_readers() -> None:
    """After `| head` has left, the command goes on, and its exit code is still its verdict."""
    for name, errors in (("stdout", "surrogateescape"), ("stderr", "backslashreplace")):
        if (stream := getattr(sys, name)) is None:  # it was closed, as by `>&-`
            setattr(sys, name, open(os.devnull, "w", errors=errors))  # noqa: SIM115
        elif stream is getattr(sys, f"__{name}__"):
            raw = io.BufferedWriter(_Output(stream.fileno(), "w", closefd=False))
            setattr(sys, name, io.TextIOWrapper(raw, "utf-8", errors, line_buffering=True))


class _Output(io.FileIO):
    has_failed = False

    def write(self, data: Any, /) -> int:
        try:
            return len(data) if self.has_failed else super().write(data)
        except BrokenPipeError:
            return len(data)
        except OSError as error:
            self.has_failed = True  # or Python would try again as it exits, with a traceback
            raise OSError(error.errno, f"{error.strerror} where the output goes") from error
