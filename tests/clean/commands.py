"""Other trufflebench processes, reduced to what they hold."""

import subprocess
import sys
from contextlib import contextmanager

_PRELUDE = """
import sys
from trufflebench.support.locations import *
from trufflebench.support.staging import *
"""
SCRATCH = """
on_host = scratch_directory(short_temporary_directory(), "tb-")
in_cache = scratch_directory(cache_directory("scratch"), "pass-")
staged = staging_directory(cache_directory("exports"))
made = [it.__enter__() for it in (on_host, in_cache, staged)]
for directory in made:
    (directory / "data").write_bytes(b"x" * 1000)
print(*made, flush=True)
"""


@contextmanager
def command(script):
    """It runs the script, lives for the block, and is then killed."""
    arguments = [sys.executable, "-c", f"{_PRELUDE}{script}\nsys.stdin.read()"]
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen(arguments, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()
