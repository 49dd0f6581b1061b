"""A workload that only declares its metrics is shown, compared, exported and bisected by."""

import csv
import io
import json
from types import SimpleNamespace

import pytest
import typer

from benchmarks.made_up_run import make_run
from tests.report.html.pages import Page, edited
from trufflebench.cli.results import finish
from trufflebench.record.events import Record
from trufflebench.report.presentation import Presentation
from trufflebench.runs.reading import read_run
from trufflebench.support.errors import Problems
from trufflebench.tools.bisect import readings
from trufflebench.tools.bisect.directory import Run
from trufflebench.verdicts.metrics import Metric
from trufflebench.workloads.registry import WORKLOADS
from trufflebench.workloads.workload import Workload


class SpellingRow(Record):
    task_id: str
    corrected: float | None
    guesses: float | None


class SpellingSummary(Record):
    tasks: list[SpellingRow]


class Spelling:
    """As much of a workload as a stored run needs."""

    name = "spelling"
    summary = SpellingSummary
    run_parts = Workload.run_parts
    presentation = Presentation(
        name,
        Metric("corrected", "Typos corrected"),
        Metric("guesses", "Guesses per task", "cost", unit="guesses", digits=1),
    )


@pytest.fixture
def run(tmp_path, monkeypatch):
    """`new` corrects none of the six valid tasks that `old` corrects, and guesses less."""
    monkeypatch.setitem(WORKLOADS, "spelling", Spelling())
    make_run(tmp_path / "run", 7, ["old", "new"])
    with edited(tmp_path / "run/summary.json") as summary:
        summary["workloads"] = ["spelling"]
        for name, corrected, guesses in (("old", 1, 4), ("new", 0, 2.5)):
            rows = [
                {"task_id": f"task-{n}", "corrected": corrected, "guesses": guesses}
                for n in range(6)
            ]
            void = {"task_id": "task-6", "corrected": None, "guesses": None}
            summary["arms"][name] |= {"retrieval": None, "spelling": {"tasks": [*rows, void]}}
    return tmp_path / "run"


def words(text):
    return " ".join(text.split())


def test_it_has_rows_in_the_runs_table(run, capsys):
    with pytest.raises(typer.Exit):
        finish(run, read_run(run, Problems()).summary, as_json=False, checks=False)
    assert "Typos corrected 1.000 0.000 Guesses per task 4.0 2.5" in words(capsys.readouterr().out)


def test_it_gets_verdicts_and_gates(run, command):
    rows = json.loads(command("compare", run, "--json")[1])["comparisons"]
    assert [(it["metric"], it["n"], it["verdict"]) for it in rows] == [
        ("corrected", 6, "worse"),
        ("guesses", 6, "better"),
    ]
    assert "Typos corrected -1.0000" in words(command("compare", run)[1])
    assert "| Guesses per task | -1.50 |" in command("compare", run, "--format", "markdown")[1]
    gate = ("compare", run, "--fail-on-regression", "--metric")
    assert [command(*gate, metric)[0] for metric in ("corrected", "guesses")] == [1, 0]


def test_it_has_lines_in_the_csv(run, command):
    lines = list(csv.DictReader(io.StringIO(command("export", run)[1])))
    cells = [(it["arm"], it["workload"], it["corrected"], it["guesses"]) for it in lines]
    assert (
        cells == [("old", "spelling", "1.0", "4.0")] * 6 + [("new", "spelling", "0.0", "2.5")] * 6
    )


def test_it_has_a_place_in_the_report(run):
    page = Page(run)
    assert page.text["verdicts"].startswith("new is worse than old on Typos corrected")
    assert "Guesses per task 2.5 against 4.0" in page.text["verdicts"]
    assert page.charts["ranking"][0].x.title == "guesses"
    assert "lost task-0 Typos corrected 1 -> 0" in page.text["tasks"]


def test_it_can_be_bisected_by(run):
    config = SimpleNamespace(workloads=["spelling"])
    assert readings.choose_metrics(None, config, has_tasks=True) == ["corrected"]
    assert readings.choose_metrics("guesses", config, has_tasks=False) == ["guesses"]
    summary = read_run(run, Problems()).summary
    alone = Run(run, summary.model_copy(update={"arms": {"new": summary.arms["new"]}}))
    assert [readings.value(alone, metric) for metric in ("corrected", "guesses")] == [0, 2.5]


def test_two_workloads_cannot_share_a_metrics_name(run, command):
    WORKLOADS["spelling"].presentation = Presentation("spelling", Metric("top_1", "First guess"))
    with pytest.raises(ValueError, match="top_1"):
        command("compare", run)


def test_an_unknown_format_of_export_is_refused_with_the_known_ones(run, command):
    code, _, said = command("export", run, "--format", "xml")
    assert (code, "Use one of: csv, trec, agent-result." in said) == (2, True)
