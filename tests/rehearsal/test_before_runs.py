"""The rehearsal that `run` makes of its own accord."""

import pytest

from tests.doubles.install import install_double
from tests.project import HITS
from trufflebench.execution.rehearsal.before_runs import LARGE_CORPUS_FILES

pytestmark = pytest.mark.slow


def grow(project, files):
    for number in range(files - 1):
        project.file(f"beta/{number}.txt").write_text("x\n")


def test_a_new_binary_is_rehearsed_once_and_only_for_a_large_corpus(project):
    def rehearses():
        run = project.run("--task", "drink")
        assert run.code == 0, run.stderr
        return "a: rehearsing" in run.stderr

    project.add_double()
    grow(project, LARGE_CORPUS_FILES)
    assert not rehearses()
    grow(project, LARGE_CORPUS_FILES + 1)
    assert [rehearses(), rehearses()] == [True, False]
    install_double(project.root / "a.bin", hits=HITS, page_hits=9)
    assert rehearses()


def test_a_failed_rehearsal_stops_the_run_unless_it_keeps_going(project):
    project.add_double(faults=["finds_nothing"])
    grow(project, LARGE_CORPUS_FILES + 1)
    refused = project.run("--task", "drink")
    assert (refused.code, refused.directory.exists()) == (2, False)
    assert "no search found its word" in refused.stderr
    assert "indexing beta" not in refused.stderr
    kept = project.run("--task", "drink", "--keep-going")
    assert (kept.code, kept.rows()["drink"]["top_1"]) == (0, 1)
    assert "no search found its word" in kept.stderr
