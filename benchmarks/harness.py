"""Sandboxes for the benchmarks, as a run would start them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from trufflebench.builds.engine import connect
from trufflebench.builds.images import runtime_image
from trufflebench.sandbox.container import DockerBackend
from trufflebench.sandbox.interface import Limits, Mount, Sandbox, Spec

_HOLD = "import time; held = b'x' * ({} << 20); print(flush=True); time.sleep(3600)"
_DETACH = (
    "import subprocess as s, sys; "
    "s.Popen([sys.executable, '-IS', '-c', sys.argv[1]], stdout=s.PIPE, start_new_session=True)"
    ".stdout.readline()"
)


@contextmanager
def container(mounts: Sequence[Mount] = ()) -> Iterator[Sandbox]:
    client = connect()
    spec = Spec(mounts, {}, Limits(4 << 30, None, 256), runtime_image(client).id)
    with DockerBackend(client).start(spec) as sandbox:
        yield sandbox


def start_daemon(sandbox: Sandbox, mebibytes: int) -> None:
    sandbox.run([sandbox.python, "-IS", "-c", _DETACH, _HOLD.format(mebibytes)], 60)
