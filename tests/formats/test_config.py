"""The config: each mistake gives one problem, which names the field and the fix."""

import pytest

from tests.formats.validation import ARM, problems_of
from trufflebench.execution.config import ConfigFile
from trufflebench.support.errors import InputError, Problems
from trufflebench.support.fields import resolve_path

SECRET_URL = "https://me:secret@127.0.0.1/x.git"
ONLY_ALPHA = 'tasks = ["door"]\n[corpora]\nalpha = '

BEFORE_THE_ARM = {
    "round = 2": "round: is not a known key. Did you mean 'rounds'?",
    "rounds = 0": "rounds: should be greater than 0, not 0.",
    "rounds = true": "rounds: should be a valid integer, not True.",
    'scope = "home"': "scope: should be 'member', 'all' or 'native', not 'home'.",
    'tasks = "door"': "tasks: should be a valid list, not 'door'.",
    "tasks = []": "tasks: is empty. Add at least one entry.",
    'tasks = ["dor"]': "tasks: 'dor' matches no task. Did you mean 'door'?",
    'workloads = ["retrieval", "retrieval"]': "workloads: 'retrieval' is listed twice. Remove one.",
    "[timeouts]\ncall_seconds = nan": "timeouts.call_seconds: should be a finite number, not nan.",
    "[container]\nmemory = 16": "container.memory: 16 is no size of 32 MiB or more. "
    "Write it as '16GiB'.",
    "[container]\nmemory = inf": "container.memory: inf is no size of 32 MiB or more. "
    "Write it as '16GiB'.",
    '[models]\nembedder = "a\\u0000"': "models.embedder: holds a NUL or a lone surrogate. "
    "Remove that character.",
    ONLY_ALPHA + '"gone"': "corpora.alpha: gone is not a directory. "
    "Correct the path, or choose other tasks with --task.",
    ONLY_ALPHA + '"${UNSET}"': "corpora.alpha: ${UNSET} is not set. "
    "Export it, or write out its value.",
    ONLY_ALPHA + '"${UNSET:-}"': "corpora.alpha: ${UNSET:-} expands to nothing. "
    "Export the variable, or write out the path.",
    ONLY_ALPHA + "{}": "corpora.alpha: needs exactly one of: path, archive, package, source.",
    ONLY_ALPHA + '{archive = "a.tar"}': "corpora.alpha: archive needs sha256. Add it.",
    ONLY_ALPHA + '{path = "a", revision = "main"}': "corpora.alpha: revision has no meaning "
    "beside path. Remove it.",
    ONLY_ALPHA + f'"{SECRET_URL}"': "corpora.alpha: is a URL, but must be a path. "
    "Only `source` and `archive` take a URL.",
    ONLY_ALPHA + f'{{package = "{SECRET_URL}"}}': "corpora.alpha.package: a value with a URL is "
    "not one release. Write it as 'psutil==7.0.0'.",
    f'builds.c = "{SECRET_URL}"': "builds.c: should be a table of keys and values, "
    "not a value with a URL.",
}
IN_THE_ARM = {
    "semantc = true": "arms.a.semantc: is not a known key. Did you mean 'semantic'?",
    "rounds = 2": "arms.a.rounds: belongs at the top level. Move it above the first table.",
    "semantic = true": 'arms.a: does not say where inference runs. Add provider = "cuda" or "cpu".',
    "gpu = 0": "arms.a: gpu has no effect on a lexical arm. Add semantic = true, or remove it.",
    'semantic = true\nprovider = "cpu"\ngpu = 0': "arms.a: names a GPU, but its provider is "
    '"cpu". Keep one of the two.',
    '[arms.c]\nbuild = "B"': "arms.c.build: there is no [builds.B]. Did you mean 'b'?",
    '[arms.c]\nbiuld = "b"': "arms.c.biuld: is not a known key. Did you mean 'build'?",
    '[arms."../c"]\nbuild = "b"': "arms.../c: '../c' cannot be a name. "
    "Use 1 to 64 letters, digits, '_' and '-', not '-' first.",
}


@pytest.mark.parametrize(
    ("toml", "problem"),
    [
        *((f"{text}\n{ARM}", problem) for text, problem in BEFORE_THE_ARM.items()),
        *((ARM + text, problem) for text, problem in IN_THE_ARM.items()),
        ("", 'arms: is missing. Add [arms.NAME] with build = "BUILD".'),
        (ARM.replace("arms.", "arm."), "arm: is not a known key. Did you mean 'arms'?"),
        (ARM.replace("builds.", "build."), "build: is not a known key. Did you mean 'builds'?"),
        ("arms = 3", "arms: should be a table of keys and values, not 3."),
    ],
)
def test_one_mistake_is_one_problem(project, toml, problem):
    project.configure(toml)
    assert problems_of(project) == [f"bench.toml: {problem}"]


@pytest.mark.parametrize("top", ['corpus.alpha = "x"', "workspace = 1", 'task = ["door"]'])
def test_a_lost_key_is_not_replaced_by_its_default(project, top):
    project.file("beta").rename(project.root / "elsewhere")
    project.configure(f"{top}\n{ARM}")
    assert len(problems_of(project)) == 1


def test_a_misspelt_manifest_key_hides_no_other_problem(project):
    project.config.write_text('manifset = "manifest.json"\n' + ARM.replace("/bin/sh", "gone"))
    assert problems_of(project) == [
        "bench.toml: manifset: is not a known key. Did you mean 'manifest'?",
        "bench.toml: builds.b.binary: there is no file at gone. "
        "Correct the path, or build the program.",
    ]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b"a = ", "is not valid TOML: Invalid value (at end of document). Correct it there."),
        ("é = 1".encode("latin-1"), "is not UTF-8 (byte 0). Save it as UTF-8."),
    ],
)
def test_a_file_that_cannot_be_parsed(project, content, problem):
    project.config.write_bytes(content)
    assert problems_of(project) == [f"bench.toml: {problem}"]


def test_a_file_saved_on_windows_loads_with_the_documented_defaults(project):
    project.config.write_text(f'manifest = "m"\n{ARM}', "utf-8-sig", newline="\r\n")
    problems = Problems()
    config = ConfigFile(project.config, problems).config
    assert problems.found == []
    assert (config.tasks, config.workloads) == (["*"], ["retrieval"])
    assert (config.rounds, config.scope, config.arms["a"].warmup_seconds) == (1, "member", 120)
    assert (config.timeouts.call_seconds, config.timeouts.index_seconds) == (60, 21600)
    assert (config.container.memory, config.container.pids) == (16 * 2**30, 4096)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("a b/../c", "configs/c"),
        ("~/c", "home/c"),
        ("${SET}/c", "configs/set/c"),
        ("${EMPTY:-~/d}/c", "home/d/c"),
        ("${UNSET:-${SET}/d}/c", "configs/set/d/c"),
        ("${SET:-${UNSET}/d}/c", "configs/set/c"),
    ],
)
def test_paths_expand_and_start_at_their_file(tmp_path, monkeypatch, written, meant):
    for name, value in {"HOME": str(tmp_path / "home"), "SET": "set", "EMPTY": ""}.items():
        monkeypatch.setenv(name, value)
    assert resolve_path(written, tmp_path / "configs/bench.toml") == tmp_path / meant


def test_a_missing_config_is_named(tmp_path):
    with pytest.raises(InputError, match=r"gone.toml: cannot be read \(No such file"):
        ConfigFile(tmp_path / "gone.toml", Problems())
