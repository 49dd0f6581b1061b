import json

import pytest

from tests.answers.trial_runs import ids_by_trial, make_trials, paired
from tests.compare.conftest import command  # noqa: F401 - a fixture


@pytest.fixture(autouse=True)
def _apart(tmp_path, monkeypatch):
    """A cache of its own."""
    monkeypatch.setenv("TRUFFLEBENCH_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def run(tmp_path):
    return make_trials(tmp_path / "run", bm25=paired())


@pytest.fixture
def score(command, tmp_path):  # noqa: F811
    """Exports a run, and imports these scores, which are by trial."""

    def give(run, scores, *flags):
        assert command("answers", "export", run)[0] == 0
        ids, sheet = ids_by_trial(run), tmp_path / "sheet.csv"
        sheet.write_text("id,score\n" + "".join(f"{ids[it]},{scores[it]}\n" for it in scores))
        return command("answers", "import", run, sheet, *(flags or ("--grader", "Ada")))

    return give


@pytest.fixture
def effect_of(command):  # noqa: F811
    def read(run, *flags):
        (effect,) = json.loads(command("compare", run, "--json", *flags)[1])["trials"]
        return effect | {"rows": {row["metric"]: row for row in effect["comparisons"]}}

    return read
