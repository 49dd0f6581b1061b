"""What can be checked of compose.yaml and its scripts without starting a container."""

import hashlib
import os
import re
import subprocess
from pathlib import Path

import pytest

from trufflebench.builds.debian_releases import DEFAULT_BASE, RELEASES

REPOSITORY = Path(__file__).parents[2]
CUDA_SERVICES = {"arm-cuda", "arm-cuda_rerank", "bench-cuda"}


def text_of(file):
    return (REPOSITORY / file).read_text()


@pytest.fixture(scope="module")
def services(compose_command):
    """Each service's text, as Compose renders it."""
    profiles = re.findall(r"profiles: \[(.+)\]", text_of("compose.yaml"))
    command = [*compose_command, *(f"--profile={name}" for name in profiles), "config"]
    variables = {"CUDA_VISIBLE_DEVICES": "1,2", "HF_ENDPOINT": "http://127.0.0.1:1"}
    rendered = subprocess.check_output(
        command, cwd=REPOSITORY, env=os.environ | variables, text=True
    )
    return {name: re.search(rf"^  {name}:\n(    .*\n)+", rendered, re.M)[0] for name in profiles}


def those_with(services, text):
    return {name for name, definition in services.items() if text in definition}


def test_only_cuda_services_ask_for_cards_and_they_know_which_are_allowed(services):
    assert those_with(services, "CONTROLLER_GPUS: all") == CUDA_SERVICES
    assert those_with(services, "CUDA_VISIBLE_DEVICES: 1,2") == {*CUDA_SERVICES, "arms"}


def test_every_service_knows_the_model_mirror(services):
    assert those_with(services, "HF_ENDPOINT: http://127.0.0.1:1") == set(services)


def test_every_setting_of_the_controller_is_passed_on():
    sources = "".join(path.read_text() for path in REPOSITORY.glob("runner/**/*.py"))
    settings = set(re.findall(r'VARIABLE = "((?:TRUFFLEBENCH|HF)_\w+)"', sources))
    assert "TRUFFLEBENCH_DEBIAN_SECURITY_MIRROR" in settings
    assert settings <= set(
        re.findall(r"\w+", text_of("compose.yaml") + text_of("compose/launch.sh"))
    )


def test_composes_image_is_tagged_by_its_content():
    """Compose runs an image that it has, however old."""
    links = sorted(os.listdir(REPOSITORY / "compose/launcher/links"))
    content = text_of("compose/launcher/Dockerfile") + "".join(f"{name}\n" for name in links)
    digest = hashlib.sha256(content.encode()).hexdigest()
    assert f"image: trufflebench-launcher:{digest[:16]}\n" in text_of("compose.yaml")


def test_the_controller_has_the_base_of_the_arms():
    [release] = (it for it in RELEASES if it.image == DEFAULT_BASE)
    names = f"PULLED={release.image}\nBOOTSTRAPPED={release.bootstrap_tag}\n"
    assert names in text_of("compose/build-image.sh")


@pytest.mark.parametrize(
    ("path", "complaint"),
    [("{}/lunatci", "which does not exist"), ("~/lunatic", "Give an absolute path")],
)
def test_a_bad_path_is_named_and_nothing_is_created(tmp_path, path, complaint):
    path = path.format(tmp_path)
    done = subprocess.run(
        ["sh", REPOSITORY / "compose/launch.sh", "--version"],
        env={"PATH": os.defpath, "HOME": str(tmp_path), "LUNATIC_SRC": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2
    assert f"LUNATIC_SRC is {path}" in done.stderr
    assert complaint in done.stderr
    assert list(tmp_path.iterdir()) == []
