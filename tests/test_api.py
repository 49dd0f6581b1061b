import io
import json
import subprocess
import sys

import pandas
import pytest

import trufflebench
from tests.project import HITS


@pytest.fixture
def run(project, monkeypatch):
    project.add_double("old")
    project.add_double("new", hits=HITS | {"which drink": []})
    monkeypatch.chdir(project.root)
    return trufflebench.run("bench.toml", sandbox="local", tasks=["d*"], exclude_tasks="retry")


def test_a_run_is_made_loaded_compared_and_exported(run, project):
    assert (run.passed, run.report.is_file()) == (True, True)
    assert trufflebench.load("latest").summary == run.summary
    assert [(it["arm"], it["task_id"], it["file_recall_at_10"]) for it in run.rows()] == [
        *(("old", "door", 1), ("old", "drink", 1), ("new", "door", 1), ("new", "drink", 0))
    ]
    comparison = trufflebench.compare(run, baseline="new", metrics="acc_at_1")
    differences = {it.metric: it.difference for it in comparison.comparisons}
    assert (differences["file_recall_at_10"], differences["acc_at_1"]) == (0.5, 0.5)
    printed = project.command(
        "compare", run.directory, "--baseline=new", "--metric=acc_at_1", "--json"
    )
    assert json.loads(printed.stdout) == comparison.model_dump(mode="json")

    other = trufflebench.run("bench.toml", sandbox="local", arms="old", tasks="retry", out="other")
    twice = ("./other", other.directory, f"{run.directory}:new")
    exported = project.command("export", run.directory, *twice).stdout
    table, rows = pandas.read_csv(io.StringIO(exported)), [*run.rows(), *other.rows()]
    assert list(table) == list(rows[0])
    for column in ("run", "corpus", "binary_sha256", "peak_memory_bytes", "emitted_tokens"):
        assert table[column].tolist() == [it[column] for it in rows]
    assert table["corpus"].tolist() == ["alpha", "beta", "alpha", "beta", "alpha"]
    assert pandas.to_datetime(table["date"]).dt.tz is not None
    assert table.groupby("arm")["file_recall_at_10"].mean().to_dict() == {"new": 0.5, "old": 1}

    (other.directory / "run.json").write_text("{")
    with pytest.raises(trufflebench.InputError, match=r"run\.json"):
        trufflebench.load(other)


def test_a_run_stays_itself_in_another_working_directory(run, monkeypatch, tmp_path_factory):
    loaded, rows = trufflebench.load("latest"), run.rows()
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    assert (run.rows(), loaded.rows(), loaded.report.is_file()) == (rows, rows, True)


def test_bad_input_raises_the_public_error(tmp_path):
    with pytest.raises(trufflebench.InputError, match=r"gone\.toml"):
        trufflebench.run(tmp_path / "gone.toml")
    with pytest.raises(trufflebench.InputError, match="Use 'docker' or 'local'"):
        trufflebench.run(tmp_path / "gone.toml", sandbox="podman")


def test_importing_the_package_imports_nothing_else():
    code = (
        "import sys; before = {*sys.modules}; import trufflebench; print({*sys.modules} - before)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "{'trufflebench'}\n"
