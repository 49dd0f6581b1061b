"""trufflepig's own two files: the workspace and inference.toml."""

import tomllib

import pytest

from tests.formats.validation import ARM, problems_of
from trufflebench.subjects.trufflepig.config_files import (
    InferenceSettings,
    load_inference,
    render_inference,
    render_workspace,
)

ALPHA = '[members.alpha]\npath = "../corpora/alpha"\n'
BETA = '[members.beta]\npath = "../corpora/beta"\n'


@pytest.fixture
def workspace(project):
    project.configure(f'workspace = "spaces/space.toml"\n{ARM}')
    (project.root / "spaces").mkdir()
    return project.root / "spaces/space.toml"


def test_every_key_of_trufflepigs_is_accepted(project, workspace):
    header = '[workspace]\nname = "s"\nmembers = ["beta", "alpha"]\n'
    rest = "[semantic]\nenabled = true\nrerank = true\n[output]\nbudget = 9"
    workspace.write_text(header + ALPHA + BETA + rest)
    assert problems_of(project) == []


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (
            ALPHA,
            "members.beta: is missing, and selected tasks need it. "
            "Add it, or choose others with --task.",
        ),
        (
            ALPHA + BETA.replace("path", "pth"),
            "members.beta.pth: is not a known key. Did you mean 'path'?",
        ),
        (
            (ALPHA + BETA).replace("members", "member"),
            "member: is not a known key. Did you mean 'members'?",
        ),
        (
            f'[workspace]\nmembers = ["alpha"]\n{ALPHA}{BETA}',
            "workspace.members: differs from the [members.NAME] tables. List each exactly once.",
        ),
    ],
)
def test_one_mistake_is_one_problem(project, workspace, text, problem):
    workspace.write_text(text)
    assert problems_of(project) == [f"spaces/space.toml: {problem}"]


def test_a_written_workspace_keeps_awkward_paths():
    root = '/a "b"\\c/é😀'
    assert tomllib.loads(render_workspace({"m": root}))["members"] == {"m": {"path": root}}


def test_written_inference_settings_hold_only_what_is_set(tmp_path):
    settings = InferenceSettings(provider="cuda", model_dir="/é", arena_bytes=5)
    text = render_inference(settings)
    assert text == 'provider = "cuda"\nmodel_dir = "/é"\narena_bytes = 5\n'
    (tmp_path / "inference.toml").write_text(text)
    assert load_inference(tmp_path / "inference.toml") == settings
