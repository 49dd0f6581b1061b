"""Sandboxes for the benchmarks, as a run would start them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from trufflebench.builds.engine import connect
from trufflebench.sandbox.interface import Mount, Sandbox
from trufflebench.tools.selftest.sandboxes import SandboxFactory


@contextmanager
def container(mounts: Sequence[Mount] = ()) -> Iterator[Sandbox]:
    with SandboxFactory(connect()).start(mounts) as subjects:
        yield subjects.sandbox
