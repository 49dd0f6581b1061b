import pytest

from trufflebench.support.errors import InputError
from trufflebench.tools.bisect.rendering import render_bisection


def test_the_report_names_the_commit_and_shows_both_rankings(bench):
    bench.commit("1", "1", "broken", "1", "2", "3")
    bisection = bench.bisect(metric=None, tasks=["retry"])
    assert bench.executed == ["c0", "c5", "c0", "c5", "c4"]
    assert bisection.passed
    text = render_bisection(bisection)
    for name, commit in bench.ids.items():
        text = text.replace(commit, name.upper()).replace(commit[:12], name.ljust(12, "_"))
    assert text == (
        "reciprocal_rank of a on task retry, development split: 5 commits, 4 builds\n"
        "\n"
        "Commit        Verdict   Value           Subject\n"
        "c0__________  good end  1, 1            c0\n"
        "c5__________  bad end   0.3333, 0.3333  c5\n"
        "c2__________  skipped   -               c2\n"
        "c3__________  good      1               c3\n"
        "c4__________  bad       0.5             c4\n"
        "\n"
        "First bad commit: C4 c4\n"
        "Before, at c3__________: 1. After, at c4__________: 0.5. "
        "That is 75% of the change between the ends.\n"
        "\n"
        "retry: retry with back off (1 -> 0.5)\n"
        "Rank    Before              After\n"
        "   1  * alpha/src/net.rs    (no corpus file)\n"
        "   2                      * alpha/src/net.rs\n"
        "\n"
        "* marks a labelled file.\n"
        "c2__________ was skipped: cannot compile it: error: oops\n"
        "c3__________ builds the same binary as c0__________, and shares its runs.\n"
    )


def test_skips_next_to_the_change_leave_every_candidate_listed(bench):
    bench.commit("1", "crashed", "broken", "2 a", "2 b")
    bisection = bench.bisect("peak_memory_bytes", skipped=("c3",))
    assert (bisection.outcome, bisection.first_bad, bisection.passed) == ("ambiguous", None, False)
    assert [bench.names[it] for it in bisection.candidates] == ["c1", "c2", "c3", "c4"]
    assert bench.executed[4:] == ["c1", "c0", "c1"]
    assert "c3" not in bench.compiled
    assert "is one of these 4" in render_bisection(bisection)
    assert "was skipped: the arm failed: crashed" in render_bisection(bisection)


@pytest.mark.parametrize(
    ("bad", "metric", "outcome", "reason"),
    [
        ("1", "top_1", "ends_overlap", "the same binary"),
        ("2", "file_recall_at_10", "ends_overlap", "do not differ in file_recall_at_10"),
        ("2", "search_p50_seconds", "ends_overlap", "may be noise"),
        ("crashed", "top_1", "end_not_measured", "at the bad end, the arm failed: crashed"),
        ("2", "emitted_tokens", "end_not_measured", "emitted_tokens is unknown"),
        ("2 flaky", "peak_memory_bytes", "end_not_measured", "calls failed, which would make it"),
    ],
)
def test_ends_that_cannot_be_told_apart_stop_it(bench, bad, metric, outcome, reason):
    bench.commit("1", "3", bad)
    bisection = bench.bisect(metric)
    assert (bisection.outcome, bisection.passed, bench.compiled) == (outcome, False, [])
    assert reason in render_bisection(bisection)


def test_a_fault_of_the_network_or_the_host_is_never_a_skip(bench):
    bench.commit("1", "offline", "2")
    with pytest.raises(InputError, match="cannot compile it"):
        bench.bisect()
    bench.programs[bench.ids["c1"]] = "3"
    bench.before_run = lambda _: "the engine is gone"
    with pytest.raises(InputError, match=r"the good end no longer runs.*the engine is gone"):
        bench.bisect()
    faults = ["a hiccup"]
    bench.before_run = lambda _: faults and faults.pop()
    assert bench.bisect().first_bad == bench.ids["c1"]
    assert bench.executed == ["c1", "c0", "c1"]


def test_the_same_command_resumes_until_a_corpus_changes(bench):
    def interrupt(name):
        if name == "c3":
            raise KeyboardInterrupt

    bench.commit("1", "1 a", "broken", "1 b", "2 a", "2 b")
    bench.out, bench.before_run = None, interrupt
    with pytest.raises(KeyboardInterrupt):
        bench.bisect()
    bench.before_run = lambda _: None
    assert bench.bisect().first_bad == bench.ids["c4"]
    assert bench.executed == bench.compiled == ["c3", "c4"]

    first = bench.directory
    bench.project.file("alpha/README.md").write_text("Edited.")
    bench.bisect()
    assert bench.directory != first
    assert bench.executed[:4] == ["c0", "c5", "c0", "c5"]


def test_runs_made_under_other_conditions_are_never_mixed(bench):
    def edit(_):
        bench.project.configure("rounds = 2")

    bench.commit("1", "3", "2")
    bench.before_run = edit
    with pytest.raises(InputError, match=r"changed during the bisection \(config\)"):
        bench.bisect()
    bench.project.manifest.write_text(bench.project.manifest.read_text() + "\n")
    with pytest.raises(InputError, match=r"other conditions \(config, manifest, tasks\)"):
        bench.bisect(tasks=["door", "drink"])


def test_a_void_task_an_improvement_and_the_runs_warnings_are_said(bench):
    bench.commit("2", "1 flaky")
    bench.project.file("beta/menu.luau").write_text("Edited.")
    bisection = bench.bisect()
    assert (bisection.first_bad, bisection.passed) == (bench.ids["c1"], False)
    text = render_bisection(bisection)
    assert all(part in text for part in ("on 2 tasks", "Task drink is void", "an improvement"))
    assert text.count(f"At {bench.ids['c1'][:12]}: a search failed") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"arm": "b"}, "--arm: 'b' is not in this config"),
        ({"arm": "engine"}, "builds.bm25: is the baseline engine, which has no commits"),
        ({"tasks": ["dor"]}, "'dor' matches no task. Did you mean 'door'"),
        ({"metric": "file_recall_at10"}, "Did you mean 'file_recall_at_10'"),
        ({"metric": "evidence_recall"}, "needs the navigation workload"),
        ({"metric": None}, "Pass --task ID or --metric NAME"),
    ],
)
def test_bad_input_is_refused_before_any_work(bench, arguments, message):
    bench.commit("1", "2")
    bench.project.add('[builds.bm25]\nbaseline = "bm25"\n[arms.engine]\nbuild = "bm25"')
    with pytest.raises(InputError, match=message):
        bench.bisect(**arguments)
    assert not bench.out.exists()


def test_a_timing_is_bisected_in_pairs_on_a_host_that_slows_down(bench):
    bench.commit("2", "2 again", "3", "3 again")
    bench.seconds = lambda rank: rank * 1.05 ** len(bench.executed)
    bisection = bench.bisect("search_p95_seconds")
    assert (bisection.first_bad, bisection.share_of_change) == (bench.ids["c2"], pytest.approx(1))
    assert bench.executed[4:10] == ["c0", "c3", "c3", "c0", "c0", "c3"]
    assert "paired test over 8 pairs" in render_bisection(bisection)
    assert (bench.bisect("search_p95_seconds"), bench.executed) == (bisection, [])


def test_ends_that_differ_by_luck_in_their_first_runs_name_no_commit(bench):
    bench.commit("1 version one", "1 version two")
    times = iter([1.0, 1.2, 1.1, 1.3, *[1.1, 1.0] * 8])
    bench.seconds = lambda _: next(times)
    bisection = bench.bisect("search_p50_seconds")
    assert (bisection.outcome, bisection.first_bad) == ("ends_overlap", None)


def test_a_commit_that_noise_misplaced_is_not_named(bench):
    bench.commit("1", "1 again", "2")
    # The host is slow in just those runs that place the middle commit.
    bench.seconds = lambda rank: (
        2 if bench.executed[-1] == "c1" and bench.executed.count("c1") < 5 else rank
    )
    bisection = bench.bisect("search_p50_seconds")
    assert (bisection.outcome, bisection.passed) == ("not_confirmed", False)


def test_an_edited_result_is_replaced_only_by_force(bench):
    bench.commit("1", "1", "2")
    bench.bisect()
    bench.bisect("top_1")
    result = bench.directory / "bisect.json"
    edited = result.read_text().replace('"notes": [', '"notes": ["Confirmed."')
    result.write_text(edited)
    bench.commit("1", "1", "2", "3")
    with pytest.raises(InputError, match=r"bisect\.json: has changed .* pass --force"):
        bench.bisect()
    assert (result.read_text(), bench.executed) == (edited, [])
    bench.bisect(force=True)
    assert "Confirmed." not in result.read_text()
