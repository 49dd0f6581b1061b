"""A run that an earlier release wrote. Never regenerate it: add another when the format changes."""

import json
import re
import shutil
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture
def stored(project):
    return shutil.copytree(HERE / "format-1", project.root / "stored")


def figures(value, place=()):
    if not (value and isinstance(value, dict | list)):
        return {place: value}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return {at: leaf for key, part in parts for at, leaf in figures(part, (*place, key)).items()}


def test_grading_it_again_gives_every_figure_that_it_had(project, stored):
    then = figures(json.loads((stored / "summary.json").read_text()))
    roots = [f"--root={name}={HERE / 'corpora' / name}" for name in ("alpha", "beta")]
    assert project.command("grade", stored, *roots).code == 0
    now = figures(json.loads((stored / "summary.json").read_text()))
    assert {place: now.get(place, "absent") for place in then} == then


def test_it_is_compared_reported_and_exported_without_its_corpora(project, stored):
    compared = json.loads(project.command("compare", stored, "--json").stdout)["comparisons"]
    [recall] = [row for row in compared if row["metric"] == "file_recall_at_5"]
    assert (recall["n"], recall["difference"]) == (3, pytest.approx(1 / 3))
    assert project.command("report", stored).code == 0
    assert "which drink" in (stored / "report.html").read_text()
    assert (
        ",drink,which drink,ok,,1.0," in project.command("export", stored, "--format", "csv").stdout
    )


def test_its_report_ends_a_line_that_is_not_utf8_like_any_other(project, stored):
    roots = [f"--root={name}={HERE / 'corpora' / name}" for name in ("alpha", "beta")]
    project.command("grade", stored, *roots)
    page = (stored / "report.html").read_text()
    assert re.search(r"local drink = .{1,6}caf\\\\xe9", page)
    assert not re.search(r"xe9.{1,6}\\\\x0a", page)
