"""The commands that write beside or into a run replace nobody's work."""

import pytest

from tests.sources.trees import commit, git
from trufflebench.runs.directory import check_usable, hide_from_git
from trufflebench.support.errors import InputError


@pytest.mark.parametrize(
    ("words", "name"),
    [
        ("export RUN --out .", "tasks.csv"),
        ("export RUN --format trec --out .", "b.run"),
        ("report RUN --out page.html", "page.html"),
        ("compare RUN --report page.html", "page.html"),
    ],
)
def test_a_users_file_is_kept_and_the_commands_own_is_replaced(runs, command, words, name):
    (runs / name).write_text("mine")
    code, printed, said = command(*words.replace("RUN", "old").split())
    assert (code, printed, (runs / name).read_text()) == (2, "", "mine")
    assert "--force" in said
    assert command(*words.replace("RUN", "old").split(), "--force")[0] == 0
    assert command(*words.replace("RUN", "new:b").split())[0] == 0
    assert (runs / name).read_text() != "mine"


def test_a_runs_edited_report_is_kept_by_all_that_write_it_again(runs, command):
    report = runs / "old/report.html"
    report.write_text("annotated")
    (runs / "old/summary.json").unlink()
    assert all("--force" in command(verb, "old")[2] for verb in ("report", "grade"))
    with pytest.raises(InputError, match="grade old --force"):
        check_usable(report.parent.relative_to(runs), resume=True)
    assert (report.read_text(), (runs / "old/summary.json").exists()) == ("annotated", False)
    assert command("grade", "old", "--force")[0] == command("report", "old")[0] == 0


def test_a_run_that_has_no_receipts_owns_its_report(runs, command):
    (runs / "old/.report.html.trufflebench").unlink()
    (runs / "old/report.html").write_text("an earlier release's")
    assert command("report", "old")[0] == 0
    assert (runs / "old/report.html").read_text().startswith("<!DOCTYPE html>")


def test_a_run_inside_a_checkout_is_no_change_to_it(runs, command):
    commit(runs / "checkout", {"main.rs": b""})
    run = (runs / "old").rename(runs / "checkout/run")
    assert command("export", run, "--format", "trec")[0] == 0
    assert git(runs / "checkout", "status", "--porcelain", "--untracked-files=all") == ""


def test_a_directory_that_was_only_hidden_is_still_empty(tmp_path):
    hide_from_git(tmp_path)
    for resume in (False, True):
        check_usable(tmp_path, resume=resume)
    (tmp_path / ".gitignore").write_text("mine")
    with pytest.raises(InputError, match="is in use"):
        check_usable(tmp_path, resume=True)
