import re

import pytest

from trufflebench.builds.builder import read_recipe
from trufflebench.support.locations import bundled_file

DOCKERFILE = """\
ARG BASE
ARG CUDA=13

FROM ${BASE} AS toolchain
COPY cargo.toml /

# Why we download.
FROM ${BASE} AS downloads
COPY --chown=0:0 pins.txt host-setting[s] /build/
RUN fetch \\
    # a remark in mid-command
    everything

FROM ${BASE} AS runtime
COPY --from=downloads /out /out

FROM runtime AS cuda
ARG CUDA
"""


@pytest.fixture
def dockerfile(tmp_path):
    (tmp_path / "pins.txt").write_text("a==1")
    (tmp_path / "cargo.toml").write_text("[build]")
    (tmp_path / "manifest.json").write_text("{}")
    (tmp_path / "Dockerfile").write_text(DOCKERFILE)
    return tmp_path / "Dockerfile"


def test_a_recipe_holds_only_the_stages_arguments_and_files_that_its_stage_needs(dockerfile):
    recipe = read_recipe(dockerfile, "runtime")
    assert recipe.dockerfile.splitlines() == [
        "ARG BASE",
        "FROM ${BASE} AS downloads",
        "COPY --chown=0:0 pins.txt host-setting[s] /build/",
        "RUN fetch     everything",
        "FROM ${BASE} AS runtime",
        "COPY --from=downloads /out /out",
    ]
    assert recipe.files == {"pins.txt": b"a==1"}


def test_a_stage_brings_those_under_it(dockerfile):
    lines = read_recipe(dockerfile, "cuda").dockerfile.splitlines()
    stages = [line.split()[-1] for line in lines if line.startswith("FROM")]
    assert stages == ["downloads", "runtime", "cuda"]
    assert "ARG CUDA=13" in lines


@pytest.mark.parametrize(
    ("file", "old", "new", "changes"),
    [
        ("Dockerfile", "everything", "less", True),
        ("pins.txt", "1", "2", True),
        ("Dockerfile", "Why we", "How we", False),
        ("Dockerfile", "CUDA=13", "CUDA=14", False),
        ("Dockerfile", "cargo.toml /", "cargo.toml /etc/", False),
        ("cargo.toml", "build", "net", False),
    ],
)
def test_the_tag_follows_only_what_the_stage_needs(dockerfile, file, old, new, changes):
    before = read_recipe(dockerfile, "runtime").tag("sha256:1")
    edited = dockerfile.with_name(file)
    edited.write_text(edited.read_text().replace(old, new))
    assert (read_recipe(dockerfile, "runtime").tag("sha256:1") != before) == changes


def test_the_tag_follows_the_base(dockerfile):
    recipe = read_recipe(dockerfile, "runtime")
    assert recipe.tag("sha256:1") != recipe.tag("sha256:2")


def test_the_runtime_stage_takes_one_file_from_the_checkout():
    recipe = read_recipe(bundled_file("Dockerfile.cuda"), "runtime")
    assert list(recipe.files) == ["requirements/image.txt"]


@pytest.mark.parametrize(
    ("stage", "unwanted"),
    [
        ("runtime", "cuda|cargo|onnx"),
        ("runtime-cpu", "cuda|cargo"),
        ("runtime-cuda", "cargo"),
        ("toolchain", "cuda|onnx"),
    ],
)
def test_no_image_pays_for_anothers_downloads(stage, unwanted):
    recipe = read_recipe(bundled_file("Dockerfile.cuda"), stage)
    assert re.findall(unwanted, recipe.dockerfile) == []
    assert recipe.base_argument == ("BASE" if stage == "runtime" else "RUNTIME")
