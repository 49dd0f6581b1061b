"""What a subject can see during a real run, and what a run leaves behind."""

import json
import os
import signal
from pathlib import Path

import psutil
import pytest

from tests.project import slow_in_docker
from tests.sandbox.commands import is_alive, wait_for

# Answers every call, and on a search reports each file that it can find outside the system's.
LOOKOUT = """#!/bin/sh
case "$*" in
*--help*) echo "--workspace --member --no-daemon" ;;
*" search "*)
    touch /arm/cache/mark-of-NAME "$TRUFFLEPIG_SYSTEM_DIR/mark-of-NAME"
    find / -type f -not -path '/proc/*' -not -path '/sys/*' -not -path '/usr/*' \\
        -not -path '/var/*' -not -path '/etc/*' -not -path '/sbin/*' >&2 2>/dev/null
    echo '{"hits": []}' ;;
*) echo '{"generation": 1, "coverage": {"indexed_files": 3}}' ;;
esac
"""


@pytest.mark.docker
@pytest.mark.usefixtures("engine")
def test_an_arm_sees_its_corpus_and_no_manifest_or_other_arms_cache(project):
    for name in ("first", "second"):
        (project.root / name).write_text(LOOKOUT.replace("NAME", name))
        project.add(f'[builds.{name}]\nbinary = "{name}"\n[arms.{name}]\nbuild = "{name}"')
    run = project.run("--task", "drink", sandbox="docker")
    [search] = run.events("second", operation="search", task="drink")
    assert set(search["stderr"].splitlines()) - {"/.dockerenv", "/probe/.trufflebench-scratch"} == {
        *("/arm/cache/mark-of-second", "/arm/router/mark-of-second", "/corpus/beta/menu.luau"),
        *("/given/listing", "/given/workspace.toml", "/subject/trufflepig"),
        *("/probe/inspector.py", "/probe/passwd", "/probe/probe.py"),
    }


@pytest.mark.parametrize(
    ("ending", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)]
)
@slow_in_docker
def test_a_run_stopped_in_mid_call_leaves_its_events_and_no_process(
    project, sandbox_kind, ending, code, request
):
    project.add_double(search_faults={"which drink": "hang"})
    run = project.start("run", project.config, "--sandbox", sandbox_kind, "--out", "run")
    events = project.root / "run" / "a" / "events.jsonl"
    # The first corpus's two tasks are done, and the pass of the second has warmed up.
    wait_for(lambda: events.exists() and events.read_text().count('"name": "warm-up"') == 2)
    if sandbox_kind == "docker":
        engine = request.getfixturevalue("engine")
        ours = {"label": f"trufflebench.sandbox={run.pid}"}
        [container] = engine.containers.list(filters=ours)
        top = psutil.Process(container.attrs["State"]["Pid"])
    else:
        top = psutil.Process(run.pid)
    wait_for(lambda: len(top.children(recursive=True)) == 4)  # probe, router, coordinator, call
    processes = top.children(recursive=True)

    run.send_signal(ending)
    _, stderr = run.communicate()
    assert (run.returncode, "Traceback" in stderr) == (code, False)
    if ending == signal.SIGKILL:  # the probe then tidies up by itself
        wait_for(lambda: not any(map(is_alive, processes)))
    else:
        assert not any(map(is_alive, processes))
        assert not list(Path(os.environ["TRUFFLEBENCH_CACHE"]).glob("scratch/*"))
    if sandbox_kind == "docker":
        wait_for(lambda: not engine.containers.list(all=True, filters=ours, ignore_removed=True))
    ends = [json.loads(line) for line in events.read_text().splitlines() if "attempt_end" in line]
    assert [end["task"] for end in ends] == ["door", "retry"]


def test_a_missing_daemon_is_refused_before_any_work(project, tmp_path):
    project.add_double()
    run = project.run(sandbox="docker", DOCKER_HOST=f"unix://{tmp_path}/absent.sock")
    assert (run.code, run.stdout, run.directory.exists()) == (2, "", False)
    assert "--sandbox local" in run.stderr
