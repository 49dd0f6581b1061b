"""A tool that make builds, bisected from end to end."""

import pytest

from tests.doubles.cargo_project import commit_files, run_git
from tests.images import copy_known_versions, shared_toolchain
from tests.tools.made_up import arm

BUILD = """
[builds.a]
tool = "command"
source = "source"
revision = "main"
build = ["make"]
artifact = "out/find"
install = { apt = ["make"] }
search = ["{binary}", "{query}"]
output = "lines"
"""
MAKEFILE = "out/find: find.c\n\tmkdir out\n\tcc -o out/find find.c\n"


def program(hit):
    return f"""#include <stdio.h>
    #include <unistd.h>
    int main(void) {{ return access("{hit}", F_OK) ? 1 : puts("{hit}") < 0; }}"""


@pytest.mark.docker
@pytest.mark.slow
def test_a_planted_regression_is_found_past_a_commit_that_does_not_build(project, engine):
    shared_toolchain(engine)
    copy_known_versions()
    run_git(project.root, "init", "--initial-branch=main", "source")
    sound = program("src/net.rs")
    *_, culprit = (
        commit_files(project.root / "source", {"Makefile": MAKEFILE, "find.c": text})
        for text in (sound, "oops", sound, program("README.md"))
    )
    project.add(BUILD + arm())
    ends = ("--good", "main~3", "--bad", "main")
    done = project.command("bisect", project.config, "--arm", "a", *ends, "--task", "retry")
    assert done.code == 0, done.stderr
    assert f"First bad commit: {culprit}" in done.stdout
    assert "`make` failed" in done.stdout
