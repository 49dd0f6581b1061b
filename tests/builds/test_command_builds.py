"""Building a revision with a config's own command, in the real toolchain image."""

import pytest

from tests.doubles.cargo_project import commit_files, create_cargo_project, run_git
from tests.images import shared_runtime, shared_toolchain
from trufflebench.builds import commands
from trufflebench.builds.cargo import CompileError
from trufflebench.builds.commands import build_artifact
from trufflebench.builds.debian_releases import DEFAULT_BASE
from trufflebench.builds.installs import Packages
from trufflebench.builds.revisions import resolve_source
from trufflebench.support.errors import InputError
from trufflebench.support.locations import CACHE_VARIABLE

MAKEFILE = "out/search: main.c\n\tmkdir -p out && cc -o $@ $<\n"
MAIN = '#include <stdio.h>\nint main(void) { puts("%s"); }\n'


@pytest.mark.parametrize("artifact", ["/usr/bin/rg", "../search", "."])
def test_an_artifact_outside_the_repository_is_refused_before_any_work(artifact):
    with pytest.raises(InputError, match="is not a file inside the repository"):
        build_artifact(None, None, ["make"], artifact, Packages(), DEFAULT_BASE)


@pytest.mark.slow
@pytest.mark.docker
class TestInTheToolchain:
    @pytest.fixture
    def source(self, engine, tmp_path, monkeypatch):
        shared_toolchain(engine)
        monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "cache"))
        run_git(tmp_path, "init", "--initial-branch=main", "source")
        for word in ("old", "new"):
            commit_files(tmp_path / "source", {"Makefile": MAKEFILE, "main.c": MAIN % word})
        return tmp_path / "source"

    @pytest.fixture
    def build(self, engine, source):
        def build(*command, revision="main", artifact="out/search", source=source):
            resolved = resolve_source(source, revision)
            return build_artifact(engine, resolved, command, artifact, Packages(), DEFAULT_BASE)

        return build

    @pytest.fixture
    def run(self, engine):
        def run(built, *arguments):
            image, mount = shared_runtime(engine).id, f"{built.binary.path}:/program:ro"
            command = ["/program", *arguments]
            return engine.containers.run(image, command, volumes=[mount], remove=True).decode()

        return run

    def test_each_commit_is_built_once_outside_the_checkout(self, build, run, source, monkeypatch):
        old, new = build("make", revision="main~1"), build("make")
        assert (run(old), run(new)) == ("old\n", "new\n")
        assert not (source / "out").exists()
        monkeypatch.setattr(commands, "_build", None)
        assert build("make") == new

    def test_a_cargo_that_the_command_starts_finds_its_crates(self, engine, build, run, tmp_path):
        create_cargo_project(engine, tmp_path / "rust", "hit.py")
        built = build(
            "sh", "-c", "cargo build", artifact="target/debug/trufflepig", source=tmp_path / "rust"
        )
        assert "hello hit.py" in run(built, "--version")

    @pytest.mark.parametrize(
        ("command", "artifact", "message"),
        [
            (["make", "typo"], "out/search", "(?s)`make typo` failed .* No rule to make target"),
            (["make"], "out/typo", "`make` left no program at out/typo"),
            (["make"], "main.c", "main.c is neither an ELF executable nor a #! script"),
        ],
    )
    def test_a_failed_build_is_blamed_on_its_commit(self, build, command, artifact, message):
        with pytest.raises(CompileError, match=message):
            build(*command, artifact=artifact)
