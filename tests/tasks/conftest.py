import json

import pytest
import typer

from tests.project import Outcome
from trufflebench.cli.commands.tasks import tasks as group
from trufflebench.support.errors import InputError


@pytest.fixture
def here(tmp_path, monkeypatch):
    """The working directory, with a cache of its own."""
    monkeypatch.setenv("TRUFFLEBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def tasks(capsys):
    """`trufflebench tasks ...`, in this process."""
    command = typer.main.get_command(group)

    def run(*arguments):
        try:
            code = command.main(list(map(str, arguments)), standalone_mode=False)
        except InputError as error:
            return Outcome(2, capsys.readouterr().out, str(error))
        return Outcome(code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def freeze(here, tasks):
    """Writes tasks.toml, with a task for each list of labels, and freezes it as tasks.json."""

    def run(*label_lists, top="", corpora='app = "app"'):
        tables = (
            f'[[tasks]]\nid = "t{n}"\nquery = "a query"\nlabels = {json.dumps(labels)}\n'
            for n, labels in enumerate(label_lists, 1)
        )
        (here / "tasks.toml").write_text(f"{top}\n[corpora]\n{corpora}\n{''.join(tables)}")
        return tasks("freeze", "tasks.toml", "--out", "tasks.json")

    return run
