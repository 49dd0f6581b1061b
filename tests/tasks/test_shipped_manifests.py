import tomllib
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
MANIFESTS = REPOSITORY / "manifests"


@pytest.mark.parametrize("name", ["demo", "demo-navigation"])
def test_a_shipped_manifest_is_what_its_source_freezes_to(tasks, tmp_path, caplog, name):
    source = MANIFESTS / f"{name}.tasks.toml"
    assert tasks("freeze", source, "--out", tmp_path / "new.json").code == 0
    assert (tmp_path / "new.json").read_text() == (MANIFESTS / f"{name}.json").read_text()
    assert [it.message for it in caplog.records if it.levelname == "WARNING"] == []
    config = tomllib.loads((REPOSITORY / "configs/demo.toml").read_text())
    assert tomllib.loads(source.read_text())["corpora"] == config["corpora"]


def test_the_shipped_bundle_is_current(tasks):
    bundle = tasks("prompts", MANIFESTS / "demo.json").stdout
    assert bundle == (MANIFESTS / "demo.prompts.json").read_text()


def test_a_shipped_manifest_says_where_its_source_is(tasks):
    shown = tasks("show", MANIFESTS / "demo-navigation.json", "--task", "byte-units-*").stdout
    assert "  docker-py/docker/constants.py:17-22\n      17 | BYTE_UNITS = {\n" in shown
    assert "  psutil/psutil/_common.py:825-833\n" in shown
