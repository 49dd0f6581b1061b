import re

import pytest

from tests.answers.trial_runs import ids_by_trial, make_trials, paired, trial
from tests.report.html.pages import edited
from trufflebench.workloads.trials.answers.blinding import blind, without_corpus_name

SET = "9f2c41d07be3a6558c10de4477ab03f1"


@pytest.mark.parametrize(
    ("assisted", "ordinary", "both"),
    [
        ("I used Trufflepig to find it.", "I used rg to find it.", "I used a search to find it."),
        ("The `trufflepig` tool gave x.", "grep gave x.", "A search gave x."),
        ("From `trufflepig search 'a b'`: x", "From `sed -n 1,9p a.rs`: x", "From a search: x"),
        (f"Per `trufflepig show {SET}:1`.", "Per `cat src/a.rs`.", "Per a search."),
        ("In file:///corpus/c/src/a%20b.rs#L3.", "In ./src/a b.rs:3.", "In src/a b.rs:3."),
        ("Using trufflepig, I saw x.", "Using cat, I saw x.", "Using a search, I saw x."),
        ("Lines 2-4 (`verified: true`) do it.", "Lines 2-4 do it.", "Lines 2-4 do it."),
        ("Seen. `verified: true` rg gave x.", "Seen. rg gave x.", "Seen. A search gave x."),
        ("In src/a%20b.rs.", "In src/a b.rs.", "In src/a b.rs."),
        ("I sought `sym:run`.", "I sought `run`.", "I sought `run`."),
        ("In `path:src/a.rs:3-9`.", "In `/corpus/c/src/a.rs:3-9`.", "In `src/a.rs:3-9`."),
        (f"In a.rs (handle `{SET}:2`).", "In a.rs.", "In a.rs."),
        (f"In a.rs, read:{SET}:2@40.", "In a.rs.", "In a.rs."),
        ("I ran trufflepig-agent.", "I ran grep.", "I ran a search."),
        (
            "By `refs open`, and `map src/`.",
            "By `rg open`, and `ls src/`.",
            "By a search, and a search.",
        ),
        ("I tried `re:fn .*x lang:rust`.", "I tried `rg 'fn .*x'`.", "I tried a search."),
        ("So:\ntrufflepig map src/ -n 3\nx", "So:\n$ ls src/\nx", "So:\nx"),
        (
            f"{SET}:1\ta.rs:3-9\trun\n  4: fn run()\ncoverage: c complete; scope home\n"
            f"next: more {SET}@1 (-n N raises the page size)\ntruncated: true",
            "a.rs:3-9\n4: fn run()",
            "a.rs:3-9\n4: fn run()",
        ),
        (
            "a.rs (c) lines 3-4\n3\tfn a()\n4\t  b\n"
            f"next: show read:{SET}:1@9\nverified: current file",
            "a.rs:3-4\n     3\tfn a()\n4:  b",
            "a.rs:3-4\n3:fn a()\n4:  b",
        ),
        ("In a.rs [9f2c41d0…:2].", "In a.rs.", "In a.rs."),
        (f"So:\n```\ntrufflepig show {SET}:1\n```\nx", "So:\n```sh\n$ rg -n a\n```\nx", "So:\nx"),
        (
            f'{{"hits":[{{"handle":"{SET}:1","file":"file:///corpus/c/a.rs","start_line":3}}]}}',
            "a.rs:3",
            "a.rs:3",
        ),
    ],
)
def test_both_arms_ways_of_saying_a_thing_become_one(assisted, ordinary, both):
    assert (blind(assisted, ""), blind(ordinary, "")) == (both, both)


@pytest.mark.parametrize(
    "answer",
    [
        "It calls `find` and `cat`, then head.next at src/grep.rs:12 or ../a.rs.",
        'It sends {"id": 1} to 127.0.0.1:80, and used `std::path::Path` at 12:30.',
        "It joins them using cat(a, b), once verified.",
        "It runs `map`, `ctx.run()` and `map = {}` at file:line, so coverage: none.",
        "A handle is closed in `close(handle)`; see ip6::1, `f32:4` and a1b2c3d4.",
    ],
)
def test_what_is_said_about_the_code_stays(answer):
    assert blind(answer, "") == answer


def test_a_task_about_a_tool_keeps_its_name_but_not_its_use():
    answer = "trufflepig ranks hits. I ran `trufflepig search rank`."
    assert blind(answer, "How does trufflepig rank?") == "trufflepig ranks hits. I ran a search."
    assert blind("I used Trufflepig to see.", "trufflepig") == "I used a search to see."


@pytest.mark.parametrize(
    ("labelled", "answer", "cleaned"),
    [
        ("src/a.rs", "In c/src/a.rs", "In src/a.rs"),
        ("c/a.py", "c/c/a.py, c/a.py", "c/a.py, c/a.py"),
    ],
)
def test_the_corpus_is_not_named_before_a_path(labelled, answer, cleaned):
    assert without_corpus_name(answer, "c", [labelled]) == cleaned


def exported(run):
    return {path.name: path.read_text() for path in (run / "answers.blinded").glob("[!.]*")}


def test_the_export_has_the_question_and_source_and_nothing_that_names_an_arm(tmp_path, command):
    telling = trial("A00R", 0, f"trufflepig show {SET}:1 gave file:///corpus/corpus/a.rs ```")
    run = make_trials(tmp_path / "run", bm25=[*paired(20), telling, trial("B00R", 0, " ")])
    assert command("answers", "export", run)[0] == 0
    files, ids = exported(run), ids_by_trial(run)
    assert sorted(files) == ["answers.md", "rubric.md", "scores.csv"]
    assert not re.search(rf"truffle|ordinary|bm25|\b[AB]\d\d|file:|{SET}", str(files))
    assert len(ids) == 41
    assert all(re.fullmatch("ans-[a-z]{8}", it) for it in ids.values())
    assert re.findall("^## (.*)", files["answers.md"], re.M) == sorted(ids.values())
    assert sorted(ids, key=ids.get) != list(ids)
    item = files["answers.md"].partition(ids["B03"])[2].partition("\n## ")[0]
    assert "What happens in task-3?" in item
    assert "Task 3 is worth 1." in item
    assert re.findall(r"(\d+)  let step_(\d+)", item) == [(it, it) for it in "3456"]


def test_exporting_again_gives_the_same_ids_and_keeps_a_filled_sheet(run, command):
    command("answers", "export", run)
    first = exported(run)
    command("answers", "export", run)
    assert exported(run) == first
    (run / "answers.blinded/scores.csv").write_text("an afternoon's work")
    command("answers", "export", run)
    assert exported(run)["scores.csv"] == "an afternoon's work"
    assert exported(run)["scores-2.csv"] == first["scores.csv"]


def test_an_untouched_sheet_is_replaced_once_there_are_more_answers(run, command):
    command("answers", "export", run)
    first = exported(run)
    with edited(run / "summary.json") as summary:
        trials = summary["arms"]["bm25"]["trials"]["trials"]
        trials.append(trials[0] | {"trial": "B00R", "rerun": 1})
    command("answers", "export", run)
    assert exported(run).keys() == first.keys()
    assert exported(run)["scores.csv"].count("ans-") == first["scores.csv"].count("ans-") + 1


def test_an_edited_rubric_is_replaced_only_by_force_and_a_filled_sheet_never(run, command):
    command("answers", "export", run)
    first, edits = exported(run), {"rubric.md": "our own scale", "scores.csv": "filled in"}
    for name, text in edits.items():
        (run / "answers.blinded" / name).write_text(text)
    code, _, said = command("answers", "export", run)
    assert (code, exported(run)) == (2, first | edits)
    assert "rubric.md: has changed since trufflebench wrote it. Move it, or pass --force" in said
    assert command("answers", "export", run, "--force")[0] == 0
    assert [exported(run)[name] for name in edits] == [first["rubric.md"], "filled in"]


def test_an_edited_outcome_stops_an_import_before_any_score_is_stored(run, score):
    trials = {it.trial: 2 for it in paired()}
    assert score(run, trials)[0] == score(run, dict.fromkeys(trials, 3))[0] == 0
    (run / "agent_result.json").write_text("with our own limitations")
    scores = (run / "answer_scores.json").read_text()
    assert "pass --force" in score(run, trials)[2]
    assert (run / "answer_scores.json").read_text() == scores
    assert score(run, trials, "--grader", "Ada", "--force")[0] == 0
    assert '"total_score": 12' in (run / "agent_result.json").read_text()


def test_the_export_never_lies_beside_the_key_or_quotes_changed_source(run, command):
    assert "holds the run, and so its key" in command("answers", "export", run, "--out", run)[2]
    moved = (run.parent / "corpus").rename(run.parent / "moved")
    assert "--root NAME=DIR" in command("answers", "export", run)[2]
    assert command("answers", "export", run, "--root", f"corpus={moved}")[0] == 0
