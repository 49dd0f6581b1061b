"""One bisection from end to end, with cargo and the engine."""

import json

import pytest

from tests.doubles.cargo_project import HIT_FILE, MAIN, commit_files, run_git
from tests.images import copy_known_versions, shared_toolchain

# The tests' usual program, with no dependency and no optimizing: it is compiled four times.
STAND_INS = """
mod greeting { pub const GREETING: &str = ""; }
mod itoa {
    pub struct Buffer;
    impl Buffer { pub fn new() -> Self { Self } pub fn format(self, n: usize) -> usize { n } }
}
"""
PACKAGE = 'name = "trufflepig"\nversion = "0.1.0"\n'
FILES = {
    "Cargo.toml": f'[package]\n{PACKAGE}edition = "2024"\n[profile.release]\nopt-level = 0\n',
    "Cargo.lock": f"version = 4\n\n[[package]]\n{PACKAGE}",
    HIT_FILE: "src/net.rs",
}


def state_of(root):
    return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in root.rglob("*")}


@pytest.mark.docker
@pytest.mark.slow
def test_a_planted_regression_is_found_past_a_commit_that_does_not_compile(project, engine):
    shared_toolchain(engine)
    copy_known_versions()
    source = project.root / "source"
    run_git(project.root, "init", "--initial-branch=main", "source")
    sound = MAIN + STAND_INS
    worse = sound.replace("member, root, HIT", 'member, root, "README.md"')
    good, broken, mended, culprit = (
        commit_files(source, FILES | {"src/main.rs": text})
        for text in (sound, "fn main() { oops }", sound, worse)
    )
    (source / "src/main.rs").write_text("an edit that is not committed")
    project.add('[builds.b]\nsource = "source"\nrevision = "main"\n[arms.a]\nbuild = "b"')
    untouched = state_of(source)

    ends = ("--good", "main~3", "--bad", "main")
    done = project.command("bisect", project.config, "--arm", "a", *ends, "--task", "retry")
    assert done.code == 0, done.stderr
    assert f"First bad commit: {culprit} Change files" in done.stdout
    assert "   1  * alpha/src/net.rs    alpha/README.md" in done.stdout
    assert "cannot find value `oops`" in done.stdout

    [directory] = (project.root / "results").iterdir()
    steps = json.loads((directory / "bisect.json").read_text())["steps"]
    assert [(it["commit"], it["verdict"], it["values"], it["same_binary_as"]) for it in steps] == [
        (good, "good", [1, 1], None),
        (culprit, "bad", [0, 0], None),
        (broken, "skipped", [], None),
        (mended, "good", [1], good),
    ]
    assert len(list(directory.glob("runs/*/a/events.jsonl"))) == 4
    assert state_of(source) == untouched
    assert run_git(source, "status", "--porcelain") == "M src/main.rs"

    (directory / "bisect.json").write_text("annotated")
    again = ("bisect", project.config, "--arm", "a", *ends, "--task", "retry")
    assert "pass --force" in project.command(*again).stderr
    assert project.command(*again, "--force").code == 0
    assert json.loads((directory / "bisect.json").read_text())["steps"] == steps
