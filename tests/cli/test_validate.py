"""`trufflebench validate`, across all the files that a config names."""

import shutil

import pytest
from typer.testing import CliRunner

from tests.formats.validation import ARM, problems_of
from tests.project import manifest_data
from trufflebench.cli.app import make_app


def test_a_valid_config_is_summed_up(project):
    project.add(ARM)
    result = CliRunner().invoke(make_app(), ["validate", str(project.config)])
    assert (result.exit_code, result.stdout.splitlines(True)[0]) == (
        0,
        f"{project.config} is valid. Arms: a. Corpora: alpha, beta. Tasks: 3. "
        "Labelled files, all unchanged: 3.\n",
    )


def test_every_problem_of_every_file_is_listed_at_once(project):
    project.configure(
        f'round = 2\nworkspace = "space.toml"\n{ARM}semantic = true\ninference = "inference.toml"\n'
        '[builds.old]\nbinary = "gone"\n[arms.old]\nbuild = "old"'
    )
    (project.root / "inference.toml").write_text('provider = "gpu"')
    (project.root / "space.toml").write_text(
        '[members.alpha]\npath = "corpora/alpha"\n[members.beta]\npath = "gone"'
    )
    project.write_manifest(manifest_data() | {"split": 1})
    project.file("alpha/src/net.rs").unlink()
    outcome = project.command("validate", "bench.toml")
    assert (outcome.code, outcome.stdout) == (2, "")
    assert outcome.stderr.replace(f"{project.root}/", "").splitlines() == [
        "Reading alpha",
        "error: bench.toml: round: is not a known key. Did you mean 'rounds'?",
        "error: bench.toml: arms.a: inference.toml: provider: "
        "should be 'cpu' or 'cuda', not 'gpu'.",
        "error: bench.toml: builds.old.binary: there is no file at gone. "
        "Correct the path, or build the program.",
        "error: manifest.json: split: should be a valid string, not 1.",
        "error: space.toml: members.beta.path: gone is not a directory. "
        "Correct the path, or choose other tasks with --task.",
        "error: manifest.json: tasks['retry']: alpha/src/net.rs is missing. "
        "Use alpha at v1, or label the task again.",
    ]


@pytest.mark.parametrize("scope", ["member", "all"])
def test_what_is_not_selected_may_be_absent(project, scope):
    project.configure(
        f'scope = "{scope}"\n{ARM}[builds.old]\nbinary = "${{UNSET}}"\n[arms.old]\nbuild = "old"'
    )
    shutil.rmtree(project.file("beta"))
    assert problems_of(project, arms=["a"], tasks=["door", "re*"]) == []
    assert len(problems_of(project)) == 2


def test_misspelt_options_are_named(project):
    project.add(ARM)
    assert problems_of(project, arms=["A"], tasks=["drnk"], binaries={"x": project.config}) == [
        "bench.toml: --arm: 'A' is not in this config. Did you mean 'a'?",
        "bench.toml: --binary: 'x' is not in this config. Use one of: b.",
        "bench.toml: --task: 'drnk' matches no task. Did you mean 'drink'?",
    ]


@pytest.mark.parametrize("linked", ["alpha/src/net.rs", "alpha/src"])
def test_a_link_cannot_lead_a_label_out_of_its_corpus(project, linked):
    project.add(ARM)
    # A sibling whose name starts like the corpus's would pass a comparison of strings.
    project.file(linked).symlink_to(project.file(linked).rename(project.file("alpha-outside")))
    [problem] = problems_of(project, tasks=["retry"])
    assert "alpha/src/net.rs is a link that leaves the corpus." in problem


def test_a_corpus_may_be_reached_through_a_link(project):
    project.add(ARM)
    project.file("alpha").symlink_to(project.file("alpha").rename(project.root / "real"))
    assert problems_of(project) == []


def test_converted_line_ends_are_told_from_other_changes(project):
    project.add(ARM)
    file = project.file("beta/menu.luau")
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    [problem] = problems_of(project)
    assert "has CRLF line ends (check it out with core.autocrlf=false)" in problem


def test_a_corpus_that_is_mounted_in_place_may_not_hold_the_manifest(project):
    project.add(ARM)
    project.manifest.symlink_to(project.manifest.rename(project.file("beta/manifest.json")))
    project.configure('tasks = ["drink"]\ncorpora.beta = "corpora/beta"')
    assert problems_of(project) == []
    project.configure(
        'tasks = ["drink"]\ncorpora.beta = { path = "corpora/beta", in_place = true }'
    )
    assert problems_of(project) == [
        "bench.toml: corpora.beta: is mounted in place, so every arm would see "
        "corpora/beta/manifest.json. Remove in_place, or move that elsewhere: --out and "
        "TRUFFLEBENCH_CACHE move the results and the cache."
    ]
    project.file("beta/.gitignore").write_text("*.json")
    project.file("beta/copy.json").write_bytes(project.manifest.read_bytes())
    assert "corpora/beta/copy.json" in problems_of(project)[0]


@pytest.mark.parametrize(("tokens", "code"), [(5000, 0), (5001, 2)])
def test_a_limit_on_output_that_codex_would_cut_is_refused(project, tokens, code):
    data = manifest_data()
    data["limits"]["maximum_output_tokens_per_call"] = tokens
    project.write_manifest(data)
    agent = 'agent = { kind = "codex", model = "m", secret_variables = ["K"] }'
    project.configure(f'workloads = ["trials"]\n{agent}\n{ARM}')
    done = project.command("validate", "bench.toml")
    assert (done.code, "can deliver only 5000 whole" in done.stderr) == (code, bool(code))
