"""Sandboxes for the benchmarks, as a run would start them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from trufflebench.builds.engine import connect
from trufflebench.sandbox.interface import Mount, Sandbox
from trufflebench.tools.selftest.rig import Rig


@contextmanager
def container(mounts: Sequence[Mount] = ()) -> Iterator[Sandbox]:
    with Rig.of(connect()).stage(mounts) as stage:
        yield stage.sandbox
