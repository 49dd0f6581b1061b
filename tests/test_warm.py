"""A forked command must end as one in a new interpreter does, or no test of the CLI holds."""

import os

import pytest


@pytest.mark.parametrize(
    ("arguments", "code"),
    [(["--help"], 0), (["validate", "bench.toml"], 0), (["grade", "absent"], 2), (["nothing"], 2)],
)
def test_a_fork_ends_as_a_new_interpreter_does(project, arguments, code):
    project.add_double()
    forked = project.command(*arguments)
    assert (forked.code, forked) == (code, project.cold_command(*arguments))


def test_a_fork_has_its_own_environment_and_umask(project, tmp_path):
    project.add_double()
    before = os.umask(0o077)
    try:
        run = project.run("--task", "drink", TRUFFLEBENCH_CACHE=str(tmp_path / "elsewhere"))
    finally:
        os.umask(before)
    assert (tmp_path / "elsewhere" / "binaries").is_dir()
    assert (run.code, run.directory.stat().st_mode & 0o777) == (0, 0o700)


def test_a_setting_that_python_reads_at_its_start_gets_a_new_interpreter(project):
    assert "import time:" in project.command("--help", PYTHONPROFILEIMPORTTIME="1").stderr
