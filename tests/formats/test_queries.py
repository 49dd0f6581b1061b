"""Prose that trufflepig would read as its own syntax."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.formats.validation import ARM, problems_of
from tests.project import HITS, manifest_data
from trufflebench.subjects.trufflepig.queries import as_sent, free_text, is_exact, query_problems
from trufflebench.tasks.task import Label, Task

PIECES = ["in", "file", "-file", "lang", "kind", "ws", "all", "re", "sym", "x", ":", " ", "\n"]


def asking(project, query, top="", **fields):
    data = manifest_data()
    data["tasks"][1] |= {"query": query, **fields}
    project.write_manifest(data)
    project.configure(top)


@pytest.mark.parametrize(
    ("query", "sent"),
    [
        ("results in: a crash", "results in  a crash"),
        ("lang: de", "lang  de"),
        ("open\nfile:///home/x", "open\nfile ///home/x"),
        ("file::open -file:x kind:bug ws:all", "file :open -file x kind bug ws all"),
        ("in:file:x", "in file x"),
        ("re: your bug, re: mine", "re  your bug, re: mine"),
        ("login: std::fs ws://host File:x", "login: std::fs ws://host File:x"),
    ],
)
def test_prose_is_sent_with_a_space_for_each_filter_words_colon(query, sent):
    assert (as_sent(query, True), as_sent(query, None)) == (sent, query)


@given(st.lists(st.sampled_from(PIECES)))
def test_no_syntax_is_left_in_prose(parts):
    sent = as_sent("".join(parts), True)
    assert (free_text(sent), is_exact(sent)) == (sent.strip(), False)


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("results in: a crash", "'in:' is read as a filter with no value"),
        ("lang: de", "'lang:' is read as a filter with no value"),
        (
            "set lang:de",
            "'lang:de' is read as a filter for a language that trufflepig does not know",
        ),
        ("log in:out", "'in:out' is read as a filter for a corpus that the run does not have"),
        (
            "file:///home/x",
            "'file:///home/x' is read as a filter that leaves out every labelled file",
        ),
        ("x -file:src", "'-file:src' is read as a filter that leaves out every labelled file"),
        ("x lang:lua", "'lang:lua' is read as a filter that leaves out every labelled file"),
        ("x in:beta", "'in:beta' is read as a filter that leaves out every labelled file"),
        ("re: the crash", "'re:' is read as the start of an exact search"),
    ],
)
def test_a_task_that_would_be_misread_is_named_until_it_says_what_it_means(project, query, cause):
    project.add(ARM)
    asking(project, query, 'scope = "native"')
    [problem] = problems_of(project)
    assert problem.startswith(
        f"manifest.json: tasks['retry'].query: {cause}. If the query is prose"
    )
    assert problems_of(project, tasks=["door"]) == []
    for meaning in (True, False):
        asking(project, query, 'scope = "native"', query_is_prose=meaning)
        assert problems_of(project) == []


def test_it_is_named_before_its_corpus_is_fetched(project):
    project.add(ARM)
    far = f'{{ archive = "http://127.0.0.1:9/a.zip", sha256 = "{"0" * 64}" }}'
    asking(project, "results in: a crash", f'tasks = ["retry"]\ncorpora.alpha = {far}')
    run = project.run()
    assert (run.code, "'in:' is read as a filter" in run.stderr) == (2, True)
    assert "a.zip" not in run.stderr


@pytest.mark.parametrize(
    "query",
    [
        "retry lang:Rust",
        "retry lang:lua lang:rs",
        "file:src/",
        "file:./src/ne file:other",
        "x -file:docs in:alpha",
        "re:r.try",
    ],
)
def test_a_filter_that_can_find_a_label_needs_no_word_from_its_task(project, query):
    project.add(ARM)
    asking(project, query)
    assert problems_of(project) == []


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("lang:rs lang:ts", "'lang:ts' is read as a filter that leaves out every labelled file ("),
        ("lang:lua file:src", "'file:src' is read as a filter that, with the other filters,"),
        ("lang:lua in:alpha", "'in:alpha' is read as a filter that, with the other filters,"),
        ("-file:src -file:ui", "'-file:ui' is read as a filter that, with the other filters,"),
        ("file:src -file:net", "'-file:net' is read as a filter that, with the other filters,"),
        ("in:alpha ws:all", "'in:alpha' and 'ws:all' both choose corpora"),
        ("in:alpha in:beta", "'in:beta' is read as a filter that, with the other filters,"),
        ("lang:ts lang:rs file:none file:src -file:ui in:alpha in:alpha", None),
    ],
)
def test_one_labelled_file_must_pass_all_the_filters_that_trufflepig_obeys(query, cause):
    labels = [Label("alpha", "src/net.rs", ""), Label("beta", "ui/menu.lua", "")]
    problems = [*query_problems(Task("t", f"x {query}", labels), ("alpha", "beta"), "native", None)]
    assert [it[: len(cause or "")] for it in problems] == ([cause] if cause else [])


@pytest.mark.parametrize(("scope", "word"), [("member", "ws:all"), ("all", "in:alpha")])
def test_a_selector_that_the_scope_would_contradict_is_refused(project, scope, word):
    project.add(ARM)
    asking(project, f"retry {word}", f'scope = "{scope}"', query_is_prose=False)
    [problem] = problems_of(project)
    assert f"{word!r} chooses corpora, and so does the config's scope" in problem


def test_a_run_refuses_unmarked_prose_before_any_work_and_scores_marked_prose(project):
    top = 'workloads = ["retrieval", "latency"]\n[latency]\nserial = 1\nclients = 1\nwaves = 1'
    project.add_double(hits={"results in  a crash": HITS["retry with back off"]})
    asking(project, "results in: a crash", top)
    refused = project.run()
    assert (refused.code, refused.directory.exists()) == (2, False)
    assert "tasks['retry'].query: 'in:' is read as a filter" in refused.stderr

    asking(project, "results in: a crash", top, query_is_prose=True)
    run = project.run("--task", "retry")
    assert (run.arm()["retrieval"]["mrr"], run.arm()["latency"]["serial"]["errors"]) == (0.5, 0)
