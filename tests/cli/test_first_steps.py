"""What a new user meets: init, the end of a run, the help, and the config's schema."""

import json
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import jsonschema
import pytest
from typer.main import get_command
from typer.testing import CliRunner

from tests.doubles.install import install_double
from tests.project import HITS
from tests.sources.trees import commit, git
from trufflebench.cli.app import make_app

REPOSITORY = Path(__file__).parents[2]
THINGS = ("socket timeout", "cookie expiry", "header size", "retry delay", "cache quota")
NO_DOCKER = {"DOCKER_HOST": "unix:///nowhere.sock"}


def source(thing, limit):
    name = thing.replace(" ", "_")
    return f"def {name}(value):\n    return min(value, {limit})\n".encode()


def make_history(root, things=THINGS):
    files = {f"{thing.split()[0]}.py": source(thing, 1) for thing in THINGS}
    commit(root, files)
    for thing in things:
        (root / f"{thing.split()[0]}.py").write_bytes(source(thing, 20))
        git(root, "commit", "--all", "--message", f"Fix overflow of the {thing} under load")


@pytest.fixture
def empty(project, tmp_path):
    """A project whose commands run in an empty folder, with no trufflepig in its home."""
    project.root = tmp_path / "the user's folder"
    project.root.mkdir()
    return project


def init_and_run(project, repository, **environment):
    environment |= {"HOME": str(project.root)}
    begun = project.command("init", repository, **environment)
    assert begun.code == 0, begun.stderr
    advised = begun.stdout.rpartition("Next: trufflebench ")[2]
    ran = project.command(*shlex.split(advised), **environment)
    assert ran.code == 0, ran.stdout + ran.stderr
    return begun.stdout, ran.stdout.splitlines()


def test_init_writes_what_runs_without_docker_and_the_run_ends_in_a_verdict(empty, tmp_path):
    make_history(tmp_path / "app")
    said, ran = init_and_run(empty, "../app", **NO_DOCKER)
    assert "with 5 tasks from the commits" in said
    assert "To get more:" in said
    assert ran[-2].startswith(
        "Cannot tell whether bm25 is better than ripgrep on File Recall@10: 1.000 against 1.000"
    )
    assert (empty.root / ran[-1].removeprefix("The report is ")).is_file()
    assert empty.command("grade", "latest").stdout.splitlines()[-2:] == ran[-2:]

    config = empty.root / "bench.toml"
    config.write_text(re.sub(r"(?m)^# (\w+ = )", r"\1", config.read_text()))
    assert "pages-limit-5" in empty.command("validate", config).stdout
    again = empty.command("init", "../app")
    assert (again.code, "bench.toml" in again.stderr) == (2, True)


def test_a_history_with_no_task_gives_an_example_and_advice_that_works(empty, tmp_path):
    make_history(tmp_path / "app", ())
    said, _ = init_and_run(empty, tmp_path / "app", **NO_DOCKER)
    own = empty.root / "tasks.toml"
    own.write_text(
        f'{own.read_text()}\n[[tasks]]\nid = "mine"\nquery = "quota"\nlabels = ["cache.py:2"]'
    )
    assert (
        empty.command(*shlex.split(re.search("`trufflebench (tasks freeze.*)`", said)[1])).code == 0
    )
    assert "Tasks: 2." in empty.command("validate", "bench.toml").stdout


def test_init_finds_trufflepig_and_the_root_of_a_checkout(empty, tmp_path):
    make_history(empty.root)
    (tmp_path / ".cargo/bin").mkdir(parents=True)
    binary = install_double(tmp_path / ".cargo/bin/trufflepig", hits=HITS)
    empty.root /= "bench"
    empty.root.mkdir()
    assert empty.command("init", HOME=str(tmp_path)).code == 0
    builds = tomllib.loads((empty.root / "bench.toml").read_text())["builds"]
    assert builds == {"ripgrep": {"tool": "ripgrep"}, "trufflepig": {"binary": str(binary)}}
    assert empty.command("validate", "bench.toml").code == 0


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("gone", "is no directory"),
        (".", "is not a git repository"),
        ("https://a.invalid/b", "Clone"),
    ],
)
def test_init_writes_nothing_without_a_repository(empty, written, said):
    done = empty.command("init", written)
    assert (done.code, said in done.stderr, list(empty.root.iterdir())) == (2, True, [])


def test_init_asks_for_a_first_commit(empty):
    git(empty.root, "init")
    assert "has no commit yet" in empty.command("init").stderr


@pytest.mark.parametrize("path", [[], ["tasks"], ["tasks", "import"], ["answers"]])
def test_the_help_lists_every_command_with_its_whole_summary(path):
    app = make_app()
    group = get_command(app)
    for name in path:
        group = group.commands[name]
    shown = " ".join(CliRunner().invoke(app, [*path, "--help"]).stdout.split())
    for name, command in group.commands.items():
        assert f" {name} {command.help.split('.')[0].splitlines()[0]}" in shown.replace("- ", "-")


def test_the_shell_completes_commands():
    variables = {"_TRUFFLEBENCH_COMPLETE": "complete_bash", "COMP_WORDS": "trufflebench hi"}
    command = [sys.executable, "-m", "trufflebench"]
    assert subprocess.check_output(command, env=variables | {"COMP_CWORD": "1"}).split() == [
        b"history"
    ]


@pytest.fixture(scope="module")
def schema():
    return json.loads(CliRunner().invoke(make_app(), ["schema"]).stdout)


def test_the_schema_takes_every_shipped_config_and_every_short_form(schema):
    short = """
        manifest = ["a.json", "b.json"]
        corpora.app = "~/app"
        container.memory = "4GiB"
        builds.b = { tool = "command", output = "lines", models.embedder = "folder" }
        arms.a = { build = "b", gpu = 1, sweep.depth = [1, 2] }"""
    shipped = [it.read_text() for it in REPOSITORY.glob("configs/*.toml")]
    for text in (short, *shipped):
        jsonschema.validate(tomllib.loads(text), schema)


@pytest.mark.parametrize("fault", ["round = 2", 'workloads = ["latncy"]', "arms.a.limit = 3"])
def test_the_schema_refuses_a_mistake(schema, fault):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(tomllib.loads(f'manifest = "m.json"\n{fault}'), schema)
