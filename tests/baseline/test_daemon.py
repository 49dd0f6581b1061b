"""The daemon's life: starting on demand, serving, and stopping."""

import os
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

from trufflebench.support.tokens import VOCABULARY_VARIABLE


def test_clients_that_come_at_once_share_one_detached_daemon(fresh):
    fresh.ask("--no-daemon", "index")
    assert fresh.daemons() == []
    queries = ["lantern", "corridor", "bolt"] * 2
    with ThreadPoolExecutor(len(queries)) as pool:
        found = list(pool.map(lambda query: fresh.files(query)[0], queries))
    assert found == ["alpha/rooms/00.txt", "alpha/long.txt", "alpha/latch.rs"] * 2

    [daemon] = fresh.daemons()
    assert os.path.samefile(daemon.cmdline()[0], sys.executable)
    assert daemon.cmdline()[1:3] == ["-IS", str(fresh.program)]
    assert os.getsid(daemon.pid) == daemon.pid
    assert {os.readlink(f"/proc/{daemon.pid}/fd/{fd}") for fd in range(3)} == {"/dev/null"}

    assert fresh.ask("stop") == {"status": "stopped"}
    assert fresh.ask("stop") == {"status": "not_running"}
    assert list(fresh.cache.rglob("*.sock")) == []


def test_handles_outlive_a_killed_daemon(fresh):
    fresh.ask("index")
    handle = fresh.handle("bolt")
    [daemon] = fresh.daemons()
    daemon.kill()
    assert fresh.ask("show", handle)["path"] == "latch.rs"


def test_bad_and_silent_clients_do_not_disturb_the_daemon(bm25, monkeypatch):
    before = bm25.daemons()
    monkeypatch.chdir(bm25.cache / "bm25")
    with socket.socket(socket.AF_UNIX) as silent:
        silent.connect("daemon.sock")
        for request in (b"", b"\xff\xfe\0\0\0--cache", b"/\0--cache\0/\0search"):
            with socket.socket(socket.AF_UNIX) as client:
                client.connect("daemon.sock")
                client.sendall(request)
        assert bm25.files("bolt") == ["alpha/latch.rs"]
    assert bm25.daemons() == before


def test_a_second_daemon_is_refused(bm25):
    assert bm25.error("serve") == "daemon_running: another daemon serves this cache"


def test_a_daemon_that_cannot_start_says_why(fresh):
    del fresh.environment[VOCABULARY_VARIABLE]
    assert fresh.error("status") == (
        "daemon_failed: tokenizer_unavailable: "
        "set TIKTOKEN_CACHE_DIR to a directory that holds the o200k_base vocabulary"
    )
    assert fresh.ask("--no-daemon", "status")["generation"] == 0


def test_no_daemon_prints_the_same_bytes(bm25):
    assert (
        bm25.run("--no-daemon", "search", "lantern").stdout == bm25.run("search", "lantern").stdout
    )
