"""What every sandbox promises. Each test runs on the bare host and in a real container."""

import hashlib
import os
import resource
import signal

import psutil
import pytest
from docker.types import Ulimit

from tests.sandbox.commands import daemon, is_alive, python, shell, wait_for
from trufflebench.sandbox.connection import OUTPUT_LIMIT_BYTES
from trufflebench.sandbox.interface import Mount
from trufflebench.support.errors import ArmError


def test_streams_stay_apart_and_keep_their_bytes(sandbox):
    done = shell(sandbox, r"printf 'a\377\0b'; printf 'warning' >&2; exit 3")
    assert (done.stdout, done.stderr) == (b"a\xff\0b", b"warning")
    assert (done.ending, done.return_code) == ("exited", 3)


def test_arguments_arrive_as_they_were_given(sandbox):
    done = sandbox.run(["/usr/bin/printf", "%s|", "two words", "café", "$HOME", ""], 30)
    assert done.stdout == "two words|café|$HOME||".encode()


def test_a_command_gets_its_environment_and_none_of_ours(start, monkeypatch):
    monkeypatch.setenv("TRUFFLEPIG_WORKER_BINARY", "/another/binary")
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    with start(environment={"GIVEN": "yes"}) as sandbox:
        lines = sandbox.run(["/usr/bin/env"], 30).stdout.decode().splitlines()
    assert sorted(line.split("=")[0] for line in lines) == ["GIVEN", "PATH"]


def test_the_limit_on_open_files_is_set_and_recorded(backend, start):
    """From the soft limit of 1,024 that Docker 29 and a login both give."""
    inherited = resource.getrlimit(resource.RLIMIT_NOFILE)
    if backend.kind == "docker":
        backend.lockdown["ulimits"] = [Ulimit(name="nofile", soft=1024, hard=4000)]
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, inherited[1]))
    try:
        with start() as sandbox:
            limit = int(shell(sandbox, "ulimit -Sn").stdout)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, inherited)
    wanted = 4000 if backend.kind == "docker" else min(65536, inherited[1])
    assert (limit, sandbox.record.open_files_limit) == (wanted, wanted)


def test_stdin_is_empty_and_not_the_probes(sandbox):
    assert shell(sandbox, "cat; echo end").stdout == b"end\n"


def test_a_signal_death_is_told_from_an_exit(sandbox):
    assert shell(sandbox, "kill -SEGV $$").return_code == -signal.SIGSEGV
    assert shell(sandbox, "kill -PIPE $$").return_code == -signal.SIGPIPE  # so not left ignored


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        (["/no/such/program"], b"No such file"),
        (["/bin/true", "nul\0"], b"null byte"),
        (["/bin/true", "\ud800"], b"surrogate"),
        (["/bin/true", "x" * 200_000], b"too long"),
    ],
    ids=["missing", "nul", "surrogate", "long"],
)
def test_a_command_that_cannot_start_costs_only_itself(sandbox, argv, cause):
    done = sandbox.run(argv, 30)
    assert (done.ending, done.return_code) == ("not_started", None)
    assert cause in done.stderr
    assert shell(sandbox, "echo next").stdout == b"next\n"


def test_a_timeout_keeps_the_output_and_ends_the_children(sandbox):
    done = shell(sandbox, "trap '' TERM; echo half; sleep 600 & sleep 600", timeout=1)
    assert (done.ending, done.return_code, done.stdout) == ("timeout", None, b"half\n")
    wait_for(lambda: not sandbox.processes.pids())


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_flood_is_cut_at_the_limit(sandbox, stream):
    done = shell(sandbox, "yes" if stream == "stdout" else "yes >&2")
    assert (done.ending, done.return_code) == ("output_limit", None)
    assert getattr(done, stream) == b"y\n" * (OUTPUT_LIMIT_BYTES // 2)


def test_output_of_exactly_the_limit_is_whole(sandbox):
    done = shell(sandbox, f"head -c {OUTPUT_LIMIT_BYTES} /dev/zero")
    assert (done.ending, len(done.stdout)) == ("exited", OUTPUT_LIMIT_BYTES)


def test_a_daemon_that_keeps_the_pipes_neither_holds_the_call_nor_dies_with_it(sandbox):
    done = shell(sandbox, "sleep 600 & echo started")
    assert (done.ending, done.stdout) == ("exited", b"started\n")
    assert len(sandbox.processes.pids()) == 1


def test_commands_run_together_and_answer_in_order(start, backend):
    with backend.scratch() as scratch:
        mount = Mount(scratch, "/shared", writable=True)
        os.mkfifo(scratch / "pipe")
        pipe = f"{backend.path_of(mount)}/pipe"  # each end waits for the other
        with start([mount]) as sandbox:
            reader, writer = sandbox.run_together(
                [["/bin/cat", pipe], ["/bin/sh", "-c", f"echo met > {pipe}; echo wrote"]], 30
            )
    assert (reader.stdout, writer.stdout) == (b"met\n", b"wrote\n")


def test_commands_in_turn_do_not_overlap_and_end_with_one_that_is_stopped(sandbox):
    commands = [["/bin/echo", "one"], ["/bin/false"], ["/bin/sleep", "600"], ["/bin/echo", "late"]]
    first, second = sandbox.run_in_turn(commands[:2], 30, 60)
    assert (first.stdout, second.return_code) == (b"one\n", 1)
    assert first.started_ns + first.elapsed_ns <= second.started_ns
    for limits in ((0.05, 600), (600, 0.05)):  # its own time, or that of all
        assert [it.ending for it in sandbox.run_in_turn(commands[2:], *limits)] == ["timeout"]


def test_a_calls_peak_is_null_where_it_would_be_the_probes(sandbox):
    assert sandbox.run(["/bin/true"], 30).max_rss_bytes is None
    peak = python(sandbox, "held = b'x' * (100 << 20)").max_rss_bytes
    assert 100 << 20 < peak < 120 << 20


def test_ended_orphans_are_reaped(sandbox):
    shell(sandbox, "(sleep 0.05 &) ; true")
    probe = sandbox.processes._probe
    wait_for(lambda: not probe.children())


def test_end_all_ends_even_a_daemon_that_ignores_sigterm(sandbox):
    daemon(sandbox, "signal.signal(signal.SIGTERM, signal.SIG_IGN); os.fork()")
    assert len(sandbox.processes.pids()) == 2
    sandbox.end_all()
    assert sandbox.processes.pids() == set()
    assert shell(sandbox, "echo alive").stdout == b"alive\n"


@pytest.mark.parametrize("ending", [None, RuntimeError, KeyboardInterrupt])
def test_nothing_is_left_however_the_block_ends(start, ending):
    started = []

    def use():
        with start() as sandbox:
            daemon(sandbox, "")
            started.extend(
                [sandbox.processes._probe, *map(psutil.Process, sandbox.processes.pids())]
            )
            if ending:
                raise ending

    if ending:
        with pytest.raises(ending):
            use()
    else:
        use()
    assert [is_alive(process) for process in started] == [False, False]


def test_a_lost_probe_is_the_sandboxs_failure_and_not_the_calls(sandbox):
    with pytest.raises(ArmError, match="the sandbox ended"):
        shell(sandbox, "kill -KILL $PPID")


def test_a_daemons_origin_is_its_executable_or_its_script(start, backend, tmp_path):
    script = tmp_path / "programs" / "server"
    script.parent.mkdir()
    script.write_text("import subprocess\nsubprocess.run(['sleep', '600'])\n")
    mount = Mount(script.parent, "/programs")
    inside = f"{backend.path_of(mount)}/server"
    with start([mount]) as sandbox:
        shell(sandbox, f"{sandbox.python} -IS {inside} serve & sleep 601 &")
        wait_for(lambda: len(sandbox.processes.pids()) == 3)
        found = {daemon["verb"]: daemon["sha256"] for daemon in sandbox.inspect("daemons")}
        sleep = sandbox.inspect("sha256", "/bin/sleep")
    # The server's own child is its tool, and no daemon.
    assert found == {"serve": hashlib.sha256(script.read_bytes()).hexdigest(), "601": sleep}
