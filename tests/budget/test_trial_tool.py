"""`trial-tool` with real processes. Each wrapper is a fork, which has the tokenizer loaded."""

import json
import os
import signal
import subprocess
import sys
import time
import traceback

import psutil
import pytest

from trufflebench.cli.dropins import trial_tool
from trufflebench.cli.main import main


class Wrapper:
    def __init__(self, directory):
        self.directory = directory
        self.state_file, self.log_file = directory / "state.json", directory / "log.jsonl"
        self.options = ["trial-tool", "--state", str(self.state_file), "--log", str(self.log_file)]

    def start(self, *command, blocked=(), stdout=1):
        if pid := os.fork():
            return pid
        try:
            os.setsid()
            signal.pthread_sigmask(signal.SIG_BLOCK, blocked)
            os.chdir(self.directory)
            for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
                os.dup2(os.open(name, os.O_RDWR | os.O_CREAT | os.O_APPEND), descriptor)
            os.dup2(stdout, 1)
            sys.argv, sys.stderr = ["trufflebench", *self.options, *command], os.fdopen(2, "w", 1)
            main()
        except SystemExit as ending:
            os._exit(ending.code)
        finally:
            traceback.print_exc()
            os._exit(99)

    def run(self, *command):
        return exit_code(self.start(*command))

    def text(self, name):
        return (self.directory / name).read_text()

    def pids(self, count):
        """Those that the command wrote down."""
        file = self.directory / "pids"
        wait_until(lambda: file.exists() and len(file.read_text().split()) == count)
        return [int(pid) for pid in file.read_text().split()]

    @property
    def log(self):
        return [json.loads(line) for line in self.text("log.jsonl").splitlines()]

    @property
    def calls(self):
        return json.loads(self.text("state.json"))["calls"]


def exit_code(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def wrapper(tmp_path, tokenizer, vocabulary, monkeypatch):
    monkeypatch.setattr(trial_tool, "vocabulary_directory", lambda: vocabulary)
    return Wrapper(tmp_path)


def test_the_command_has_the_callers_stdin_directory_and_exit_code(wrapper):
    (wrapper.directory / "stdin").write_text("hello\n")
    assert wrapper.run("sh", "-c", "cat; ls stdin >&2; exit 3", "--log") == 3
    assert (wrapper.text("stdout"), wrapper.text("stderr")) == ("hello\n", "stdin\n")


@pytest.mark.parametrize(("used", "racers"), [(11, 2), (0, 50)])
def test_racing_calls_get_only_the_calls_that_are_left(wrapper, used, racers):
    wrapper.state_file.write_text(json.dumps({"calls": used}))
    started = [wrapper.start("--", "sh", "-c", "echo >> ran") for _ in range(racers)]
    left = 12 - used
    assert sorted(map(exit_code, started)) == [0] * left + [124] * (racers - left)
    assert (wrapper.text("ran"), wrapper.calls) == ("\n" * left, 12)
    assert ["command" in line for line in wrapper.log] == [True] * left + [False] * (racers - left)


@pytest.mark.parametrize(
    ("used", "status", "said"),
    [(12, "maximum_tool_calls", "all 12 calls are used"), (11, "command_error", "could not start")],
)
def test_a_missing_command_is_tried_only_within_the_budget(wrapper, used, status, said):
    wrapper.state_file.write_text(json.dumps({"calls": used}))
    assert (wrapper.run("./missing"), wrapper.log[0]["status"], wrapper.calls) == (124, status, 12)
    assert said in wrapper.text("stderr")


@pytest.mark.parametrize("victim", ["wrapper", "its group", "its worker", "by SIGTERM"])
def test_a_killed_wrapper_gives_no_free_call_and_leaves_no_child(wrapper, victim):
    script = "trap '' TERM; sleep 99 & a=$!; setsid sleep 99 & echo $PPID $$ $a $! > pids; wait"
    pid = wrapper.start("sh", "-c", script, blocked=[signal.SIGTERM] * (victim == "its group"))
    descendants = wrapper.pids(4)
    target = {"its group": -pid, "its worker": descendants[0]}.get(victim, pid)
    os.kill(target, signal.SIGTERM if victim == "by SIGTERM" else signal.SIGKILL)
    assert exit_code(pid) in (-9, 137, 130)
    wait_until(lambda: all(map(is_gone, descendants)))
    assert wrapper.run("true") == 0
    assert ([line["status"] for line in wrapper.log], wrapper.calls) == (["interrupted", "ok"], 2)


def test_the_group_ends_with_the_command_but_a_daemon_serves_on(wrapper):
    daemon = "setsid sh -c 'echo $$ >> pids; exec sleep 99' &"
    wait = "until [ $(wc -l < pids) = 2 ]; do sleep 0.01; done"
    assert wrapper.run("sh", "-c", f"sleep 99 & echo $! > pids; {daemon} {wait}") == 0
    straggler, server = wrapper.pids(2)
    assert (is_gone(straggler), is_gone(server)) == (True, False)
    assert wrapper.run("kill", str(server)) == 0  # so the daemon holds no lock


def test_the_trials_end_stops_a_command_that_ignores_sigterm(wrapper, monkeypatch):
    budget = trial_tool.Budget(task_timeout_seconds=0.5)
    monkeypatch.setattr(trial_tool, "Budget", lambda: budget)
    assert wrapper.run("sh", "-c", "trap '' TERM; exec sleep 99") == 124
    assert (wrapper.log[0]["status"], wrapper.log[0]["return_code"]) == ("timeout", 124)


def test_a_flood_is_cut_at_the_ceiling_even_inside_a_character(wrapper):
    assert wrapper.run("sh", "-c", "yes é | head -c 1100000; exec sleep 99") == 124
    (line,) = wrapper.log
    assert (line["status"], line["delivered_emitted_tokens"]) == ("output_limit", 900)
    assert line["stdout_bytes"] > 2**20
    assert line["stdout_capture_truncated"]
    assert wrapper.text("stdout") == "é\n" * 450


@pytest.mark.parametrize(
    ("command", "said"), [(["--"], "there is no command"), (["true"], "is not valid JSON")]
)
def test_bad_input_exits_2_and_logs_nothing(wrapper, command, said):
    wrapper.state_file.write_text("{")
    wrapper.log_file.touch()
    assert (wrapper.run(*command), wrapper.log) == (2, [])
    assert said in wrapper.text("stderr")


def test_without_a_tokenizer_nothing_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("TRUFFLEBENCH_VOCABULARY", str(tmp_path / "missing"))
    wrapper = Wrapper(tmp_path)
    assert (wrapper.run("echo", "ran"), wrapper.text("stdout")) == (2, "")
    assert "o200k_base" in wrapper.text("stderr")


def test_a_call_imports_no_heavy_library(wrapper):
    argv = [sys.executable, "-X", "importtime", "-m", "trufflebench", *wrapper.options, "true"]
    lines = subprocess.run(argv, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "tiktoken" in imported
    assert not imported & {"pydantic", "typer", "requests", "rich", "psutil", "filelock", "numpy"}
    assert not imported & {"dataclasses", "zipfile"}


def test_output_that_has_no_reader_is_not_logged_as_delivered(wrapper):
    reading, writing = os.pipe()
    os.close(reading)
    pid = wrapper.start("echo", "unread", stdout=writing)
    os.close(writing)
    assert exit_code(pid) == 124
    assert [(it["status"], it["complete_delivery"]) for it in wrapper.log] == [
        ("interrupted", False)
    ]


def test_a_kill_that_falls_in_the_fork_of_the_command_still_ends_it(wrapper, monkeypatch):
    def kill_in_the_next_fork(*arguments, run=trial_tool.run_on_host):
        os.register_at_fork(after_in_parent=lambda: signal.raise_signal(signal.SIGTERM))
        return run(*arguments)

    monkeypatch.setattr(trial_tool, "run_on_host", kill_in_the_next_fork)
    assert wrapper.run("sleep", "20") == 130
    assert [it["status"] for it in wrapper.log] == ["interrupted"]
