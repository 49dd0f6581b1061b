import fcntl
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest

from trufflebench.record.gpu import Card
from trufflebench.support import locks as host_locks
from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.telemetry.presence import claim_cards

FIRST, SECOND = (
    Card(uuid=uuid, index=0, name=None, memory_total_bytes=None) for uuid in ("GPU-a", "GPU-b")
)
HOLDER = """
import sys
from trufflebench.record.gpu import Card
from trufflebench.telemetry.presence import claim_cards
with claim_cards([Card(uuid="GPU-a", index=0, name=None, memory_total_bytes=None)]):
    print("held", flush=True)
    sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def locks(tmp_path, monkeypatch):
    monkeypatch.setenv("TRUFFLEBENCH_LOCKS", str(tmp_path / "locks"))
    return tmp_path / "locks"


def is_held(locks, card):
    with (locks / f"trufflebench-{card.uuid}.lock").open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def test_cards_are_held_for_the_block_and_one_may_be_named_twice(locks):
    with claim_cards([FIRST, SECOND, FIRST]):
        assert [is_held(locks, FIRST), is_held(locks, SECOND)] == [True, True]
    assert [is_held(locks, FIRST), is_held(locks, SECOND)] == [False, False]


def test_every_user_can_open_the_lock(locks):
    with claim_cards([FIRST]):
        assert (locks / "trufflebench-GPU-a.lock").stat().st_mode & 0o777 == 0o666


def test_a_run_waits_empty_handed_for_a_named_holder_until_it_dies(locks, monkeypatch):
    waits = []
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER], **pipes) as holder:
        assert holder.stdout.readline() == b"held\n"

        @contextmanager
        def kill_the_holder(label):
            waits.append((label, is_held(locks, SECOND)))
            holder.kill()
            yield

        monkeypatch.setattr(progress, "step", kill_the_holder)
        with claim_cards([SECOND, FIRST]):
            assert is_held(locks, FIRST)
    user = psutil.Process().username()
    label = f"Waiting for GPU-a, which is held by {user}'s run (PID {holder.pid})"
    assert waits == [(label, False)]


def test_an_unusable_directory_names_the_variable(locks):
    locks.touch()
    with pytest.raises(InputError, match="Set TRUFFLEBENCH_LOCKS"), claim_cards([FIRST]):
        pass


@pytest.mark.parametrize(("mode", "chosen"), [(0o1777, True), (0o755, False)])
def test_the_system_directory_is_used_only_if_anyone_can_write_it(locks, monkeypatch, mode, chosen):
    locks.mkdir()
    locks.chmod(mode)
    monkeypatch.delenv("TRUFFLEBENCH_LOCKS")
    monkeypatch.setattr(host_locks, "_SYSTEM_LOCKS", locks)
    assert str(host_locks.lock_directory()) == (str(locks) if chosen else "/tmp")
