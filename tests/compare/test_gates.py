import json
from dataclasses import replace

import pytest

from tests.compare.records import arm, compared, hits, results, row
from trufflebench.execution.config import ConfigFile
from trufflebench.runs.comparing import compare
from trufflebench.support.errors import InputError, Problems
from trufflebench.verdicts.accepted_losses import AcceptedLoss, read_accepted_losses
from trufflebench.verdicts.comparison import QuotedLabel
from trufflebench.verdicts.gates import Gates, apply_gates
from trufflebench.workloads.retrieval.summary import MissedSpan

RECALL, TOKENS, TIME = "file_recall_at_10", "emitted_tokens", "serial_median_seconds"
REGRESSION, TASK_LOSS = Gates(regression=True), Gates(task_loss=True)


def assert_fails(comparison, gates, reason):
    """With no reason, that it passes."""
    failures = apply_gates(comparison, gates).gate_failures
    assert [reason in it for it in failures] == ([True] if reason else []), failures


@pytest.mark.parametrize(
    ("before", "after", "gates", "reason"),
    [
        ("1111100", "0000000", REGRESSION, "falls by 0.714 of full marks from a to b"),
        ("1" * 10, "0" + "1" * 9, REGRESSION, ""),
        ("1" * 10, "0" + "1" * 9, Gates(max_drop=0.05), "more than --max-drop 0.05"),
        ("1" * 10, "1" * 10, Gates(max_drop=0), ""),
        ("1" * 10, "000" + "1" * 7, replace(REGRESSION, max_drop=0.3), ""),
        ("1" * 99, "0" * 6 + "1" * 93, REGRESSION, "b is worse than a"),
        ("1" * 99, "0" * 6 + "1" * 93, Gates(max_drop=0.1), ""),
        ("11", "11", REGRESSION, ""),
        ("11", "00", replace(REGRESSION, max_drop=1), "a verdict needs 6 tasks, not 2"),
        ("1" + "0" * 19, "0" * 20, REGRESSION, "could not have failed for b: a scores too little"),
        ("00", "01", TASK_LOSS, "could not have lost a label"),
        ("1" * 10, "1", REGRESSION, "not judged"),
        ("1" * 10, "1", TASK_LOSS, "not judged"),
        ("1", "1" * 10, REGRESSION, ""),
    ],
)
def test_gates_on_a_score(before, after, gates, reason):
    assert_fails(compared(a=arm(hits(before)), b=arm(hits(after))), gates, reason)


@pytest.mark.parametrize(
    ("rounds", "slower", "max_drop", "reason"),
    [
        (1, 9, None, "could not have failed for b: a verdict needs 6 rounds, not 1"),
        (1, 1.3, 0.2, "rises by 30.0%"),
        (1, 1.1, 0.2, ""),
        (6, 1, None, ""),
    ],
)
def test_gates_on_a_timing(rounds, slower, max_drop, reason):
    comparison = compared(a=arm(medians=[1] * rounds), b=arm(medians=[slower] * rounds))
    assert_fails(comparison, Gates([TIME], regression=True, max_drop=max_drop), reason)


@pytest.mark.parametrize(
    ("before", "after", "reason"), [(100, 130, "30.0%"), (0, 0, ""), (9, 1, "")]
)
def test_a_cost_drops_by_rising(before, after, reason):
    comparison = compared(a=arm(hits("11", tokens=before)), b=arm(hits("11", tokens=after)))
    assert_fails(comparison, Gates([TOKENS], max_drop=0.2), reason)


@pytest.mark.parametrize("gates", [REGRESSION, TASK_LOSS, Gates(max_drop=0.5)])
def test_no_gate_passes_over_a_void_task(gates):
    arms = results(a=arm(hits("1" * 8)), b=arm(hits("1" * 8)))
    arms = [replace(it, origin=replace(it.origin, void_tasks=["gone"])) for it in arms]
    assert_fails(compare(arms), gates, "not in every arm: gone")


@pytest.mark.parametrize(
    ("before", "after", "tasks", "gates", "reason"),
    [
        (0.35, 0, 54, REGRESSION, "b is worse than a on label_coverage"),
        (0.35, 0, 3, REGRESSION, "label_coverage falls by 0.35 of full marks"),
        (0.35, 0.3, 3, REGRESSION, ""),
        (0, 0, 54, REGRESSION, ""),
        (0.35, 0, 3, replace(REGRESSION, max_drop=0.5), ""),
        (0.35, 0, 54, replace(REGRESSION, metrics=[RECALL]), ""),
        (0.35, 0, 54, Gates(max_drop=0.1), ""),
    ],
)
def test_the_right_files_without_their_labelled_bytes(before, after, tasks, gates, reason):
    a, b = (arm(hits("1" * tasks, label_coverage=it)) for it in (before, after))
    assert_fails(compared(a=a, b=b), gates, reason)


def test_the_headline_is_the_default_metric():
    arms = results(a=arm([row("t", top_1=1)]), b=arm([row("t", top_1=0)]))
    assert_fails(compare(arms), REGRESSION, "")
    arms = [replace(it, origin=replace(it.origin, headline="top_1")) for it in arms]
    assert_fails(compare(arms), REGRESSION, "top_1 falls by 1")


@pytest.mark.parametrize(
    ("entry", "reason", "is_unused"),
    [
        ({"task": "t"}, "", False),
        ({"task": "t", "labels": ["c/x", "c/y"], "arm": "b"}, "", False),
        ({"task": "t", "labels": ["c/x"]}, "b lost c/y in task t", False),
        ({"task": "t", "arm": "other"}, "b lost c/x, c/y in task t", True),
        ({"task": "u"}, "b lost c/x, c/y in task t", True),
    ],
)
def test_only_the_losses_that_were_accepted_pass(entry, reason, is_unused):
    comparison = compared(a=arm([row("t", "xy", "xy")]), b=arm([row("t", "z", "xy")]))
    gates = replace(TASK_LOSS, accepted=[AcceptedLoss(**entry)])
    assert_fails(comparison, gates, reason)
    assert any("did not occur" in it for it in apply_gates(comparison, gates).warnings) == is_unused


@pytest.mark.parametrize(
    ("written", "reason"),
    [
        ("c/door%20lock.rs (bytes 0-9)", ""),
        ("c/door lock.rs", ""),
        ("c/door lock.rs:2-4", ""),
        ("c/door lock.rs:2-5", "b lost"),
        ("c/door", "b lost"),
    ],
)
def test_a_loss_is_accepted_in_each_spelling_that_is_printed(written, reason):
    files = ["door%20lock.rs"]
    unshown = [MissedSpan(path="door lock.rs", start=0, end=9)]
    after = row("t", files, files, missed_evidence=unshown)
    comparison = compared(a=arm([row("t", files, files)]), b=arm([after]))
    label = QuotedLabel(file="c/door lock.rs", span=(0, 9), lines=(2, 4), source=[])
    changes = [it.model_copy(update={"labels": [label]}) for it in comparison.task_changes]
    gates = replace(TASK_LOSS, accepted=[AcceptedLoss(task="t", labels=[written])])
    assert_fails(comparison.model_copy(update={"task_changes": changes}), gates, reason)


def test_a_loss_is_accepted_whichever_unicode_form_the_disk_has():
    files = ["e\N{COMBINING ACUTE ACCENT}"]
    before = row("t", files, files, ranking=["c/e%CC%81"])
    comparison = compared(a=arm([before]), b=arm([row("t", "z", files)]))
    assert_fails(comparison, TASK_LOSS, "b lost c/e%CC%81")
    gates = replace(TASK_LOSS, accepted=[AcceptedLoss(task="t", labels=["c/\xe9"])])
    assert_fails(comparison, gates, "")


def test_a_misspelt_key_does_not_accept_every_label(tmp_path):
    file = tmp_path / "accepted.toml"
    file.write_text('[[accepted]]\ntask = "t"\nlabel = ["c/x"]\n')
    with pytest.raises(InputError, match=r"accepted\[0\].label: .* Did you mean 'labels'"):
        read_accepted_losses(file)


def test_the_command_takes_mrr_and_a_file_of_losses(runs, command):
    (runs / "accepted.toml").write_text('[[accepted]]\ntask = "drink"\n')
    code, out, _ = command(
        "compare", "old", "--fail-on-task-loss", "--accept-losses", "accepted.toml"
    )
    assert (code, "Accepted: b lost beta/menu.luau" in out) == (0, True)
    code, out, _ = command("compare", "old", "--metric", "mrr", "--max-drop", "0.2")
    assert (code, "reciprocal_rank falls by" in out) == (1, True)
    assert "Give a share from 0 to 1" in command("compare", "old", "--max-drop", "10")[2]


@pytest.mark.parametrize(
    ("written", "kept", "problem"),
    [
        ("mrr", "reciprocal_rank", ""),
        ("top1", "top1", "headline: there is no metric 'top1'. Did you mean 'top_1'?"),
        ("completed", "completed", "completed needs the navigation workload"),
    ],
)
def test_a_configs_headline_is_a_metric_that_it_measures(project, written, kept, problem):
    project.configure(f'headline = "{written}"')
    project.add_double()
    problems = Problems()
    assert ConfigFile(project.config, problems).config.headline == kept
    assert [problem in it for it in problems.found] == ([True] if problem else [])


def test_a_runs_headline_leads_its_comparison(runs, command):
    record = json.loads((runs / "old/run.json").read_text())
    record["config"]["headline"] = "reciprocal_rank"
    (runs / "old/run.json").write_text(json.dumps(record))
    _, out, _ = command("compare", "new:a", "old:b", "--json", "--report", "both.html")
    assert json.loads(out)["headline"] == "reciprocal_rank"
    assert "<p>on MRR: " in (runs / "both.html").read_text()
