"""One bisection from end to end, with cargo and the engine."""

import json

import pytest

from tests.doubles.cargo_project import commit_files, create_cargo_project, run_git

LABELLED = "src/net.rs"


def state_of(root):
    return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in root.rglob("*")}


@pytest.mark.docker
def test_a_planted_regression_is_found_past_a_commit_that_does_not_compile(project, engine):
    source = project.root / "source"
    [good] = create_cargo_project(engine, source, LABELLED)
    sound = (source / "src/main.rs").read_text()
    worse = sound.replace("member, root, HIT", 'member, root, "README.md"')
    assert worse != sound
    broken, mended, culprit = (
        commit_files(source, {"src/main.rs": text}) for text in ("fn main() { oops }", sound, worse)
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
