import shutil

import pytest
from typer.testing import CliRunner

from tests.project import HITS, Project
from trufflebench.cli.app import make_app
from trufflebench.support.errors import InputError
from trufflebench.support.tokens import VOCABULARY_FILE


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory, vocabulary, warm):
    """`b` finds nothing for `drink`, and ranks `retry` third, after a repeated file."""
    root = tmp_path_factory.mktemp("compare")
    project = Project(root / "project", warm)
    project.add_double("a")
    repeats = ["alpha/README.md:1-1", "alpha/README.md:1-1", "alpha/src/net.rs:1-3"]
    project.add_double(
        "b", generation=1, hits=HITS | {"which drink": [], "retry with back off": repeats}
    )
    outcome = project.run(
        TRUFFLEBENCH_CACHE=str(root / "cache"),
        TRUFFLEBENCH_LOCKS=str(root / "locks"),
        TRUFFLEBENCH_VOCABULARY=str(vocabulary / VOCABULARY_FILE),
    )
    assert outcome.code == 0, outcome.stderr
    return outcome.directory


@pytest.fixture
def runs(finished_run, tmp_path, monkeypatch):
    """The working directory, with two copies of that run: `old` and `new`."""
    monkeypatch.chdir(tmp_path)
    for name in ("old", "new"):
        shutil.copytree(finished_run, tmp_path / name)
    return tmp_path


@pytest.fixture(scope="session")
def command():
    """Runs a command in this process. Gives its exit code, its stdout and its refusal."""
    app = make_app()

    def run(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)))
        if isinstance(result.exception, InputError):
            return 2, result.stdout, str(result.exception)
        if result.exception and not isinstance(result.exception, SystemExit):
            raise result.exception
        return result.exit_code, result.stdout, ""

    return run
