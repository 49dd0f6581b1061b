"""The `run` command, under each interpreter that an agent's image may have."""

import os
import shutil
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import playwright
import pytest

from trufflebench.workloads.trials.agents.command import SOCKET_NAME, serve_one
from trufflebench.workloads.trials.agents.secrets import Redactor
from trufflebench.workloads.trials.sockets import listening

NODE = Path(playwright.__file__).with_name("driver") / "node"


@pytest.mark.parametrize("interpreter", ["python3", "node", "perl"])
def test_run_gives_both_streams_the_exit_code_and_refusals(interpreter, open_tool, tmp_path):
    # The `python3` on PATH may be a version manager's script, which needs the rest of PATH.
    known = {"node": NODE, "python3": os.path.realpath(sys.executable)}
    program = known.get(interpreter) or shutil.which(interpreter)
    if not program:
        pytest.skip(f"no {interpreter}")
    (tmp_path / interpreter).symlink_to(program)
    door = open_tool(maximum_tool_calls=1)

    def run(command):
        client = subprocess.Popen(
            [
                "/bin/sh",
                str(files("trufflebench.workloads.trials.agents") / "scripts/run"),
                command,
            ],
            env={"PATH": str(tmp_path), "TRUFFLEBENCH_SOCKET": SOCKET_NAME},
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )
        serve_one(server, door, Redactor([]))
        return *client.communicate(), client.returncode

    with listening(tmp_path / SOCKET_NAME) as server:
        server.settimeout(60)
        assert run("echo 'café 1 2'\necho é >&2; exit 3") == ("café 1 2\n", "é\n", 3)
        stdout, stderr, code = run("--version")
    assert (stdout, code) == ("", 124)
    assert stderr.startswith("run: refused, as all 1 calls are used")
