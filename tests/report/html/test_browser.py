"""One page, loaded once, whose every piece of text tries to be markup."""

import json
from dataclasses import replace

import pytest

from benchmarks.made_up_run import make_run
from tests.report.html.pages import add_latency, edited
from trufflebench.report.html.page import write_report
from trufflebench.report.presentation import GradedRun
from trufflebench.runs.comparing import arms_of_run, compare, compare_sources, presentations
from trufflebench.runs.reading import read_run
from trufflebench.support.errors import Problems

pytestmark = pytest.mark.browser

MARKUP = "<script>window.ran=1<!--<img src=x onerror='ran=1'>\"&amp;%{x}<b>"
MARK, MARK_SHOWN = f"{MARKUP}</script>\x1b\u202e", f"{MARKUP}</script>\\x1b\\u202e"
TASKS = 20


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("marked")
    make_run(directory, TASKS, ["old", "cuda"], MARK)
    with edited(directory / "summary.json") as summary:
        for arm in summary["arms"].values():
            add_latency(arm, [0.1, 0.2])
    stored = read_run(directory, Problems())
    old, cuda = arms_of_run(GradedRun(directory, stored.summary, stored.run, stored.manifest))
    # Across runs, an arm's name holds that of its directory.
    old = replace(old, shown=old.shown.model_copy(update={"name": MARKUP}))
    comparison = compare([old, cuda]).model_copy(update={"warnings": [f"{MARK}\0\ud800"]})
    write_report(comparison, presentations(), directory / "report.html")
    return directory


@pytest.fixture(scope="module")
def loaded(browser, run):
    page, seen = browser.new_page(), []
    page.set_default_timeout(120_000)
    page.on("request", lambda request: seen.append(request.url))
    page.on("console", lambda message: seen.append(message.text))
    page.on("pageerror", lambda error: seen.append(str(error)))
    page.goto((run / "report.html").as_uri())
    return page, seen


@pytest.fixture
def page(loaded, run):
    page, seen = loaded
    yield page
    assert seen == [(run / "report.html").as_uri()]  # no other request, and no error
    assert page.evaluate("[window.ran ?? null, document.images.length]") == [None, 0]


def test_the_verdict_and_its_cost_are_on_the_first_screen_as_text(page):
    assert page.inner_text(".verdict") == f"cuda is better than {MARKUP}"
    assert page.inner_text(".cautions") == f"Warning: {MARK_SHOWN}\\x00\\ud800"
    box = page.locator(".finding").bounding_box()
    assert box["y"] + box["height"] < page.viewport_size["height"]


def test_a_task_opens_to_its_query_labels_hits_and_verified_lines(page):
    assert page.locator(".details").count() == 0
    page.fill("[name=search]", "question 3 ")
    page.press(".task button", "Enter")
    assert page.inner_text("blockquote").endswith(f"question 3 worked out{MARK_SHOWN}")
    assert page.inner_text(".labels") == f"corpus/src/answer_3.rs{MARK_SHOWN} bytes 100 to 300"
    answer = page.locator(".answer").last
    assert answer.locator(".ranking li").count() == 10
    assert answer.locator(".ranking .labelled").inner_text().startswith("corpus/src/answer_3.rs<")
    assert answer.locator(".line.labelled").all_text_contents() == [
        f"{at + 1}    let answer_{at} = work_out(&question, 1);{MARK_SHOWN}" for at in range(2, 6)
    ]
    page.fill("[name=search]", "")


def test_the_grid_lists_a_page_of_tasks_and_finds_those_lost(page, run):
    assert page.inner_text(".count") == f"15 of {TASKS} shown"
    page.dispatch_event(".more", "click")
    assert page.locator(".task").count() == TASKS
    arms = json.loads((run / "summary.json").read_text())["arms"]
    pairs = zip(*(arm["retrieval"]["tasks"] for arm in arms.values()), strict=True)
    lost = sum(new["reciprocal_rank"] < old["reciprocal_rank"] for old, new in pairs)
    page.select_option("[name=metric]", "reciprocal_rank")
    page.select_option("[name=filter]", "lost")
    assert page.locator(".task").count() == page.locator(".task .lost").count() == lost > 0


def test_the_counts_of_won_and_lost_agree_across_the_page_on_every_metric(page):
    tally = page.inner_text(".verdicts .group").rpartition(": ")[2]
    assert page.locator(".tally").last.inner_text() == tally
    for metric in ("file_recall_at_10", "top_1"):
        page.select_option("[name=metric]", metric)
        for count, outcome in map(str.split, tally.split(", ")):
            page.select_option("[name=filter]", outcome)
            assert page.inner_text(".count").endswith(f" of {count} shown")


def test_every_chart_is_drawn_with_names_as_text_and_fits_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.locator(".plot").count() == page.locator(".plot:has(.trace, .dot)").count() == 12
    assert page.locator("#recall .legend .arm").first.text_content() == MARKUP
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.set_viewport_size({"width": 1280, "height": 720})


def test_the_policy_stops_any_other_script_and_any_request(loaded):
    page, seen = loaded
    refused = page.evaluate("""async () => {
        const refused = [];
        addEventListener("securitypolicyviolation", (it) => refused.push(it.effectiveDirective));
        document.body.append(Object.assign(document.createElement("script"), {text: "ran = 1"}));
        await fetch("data:,").catch(() => {});
        await new Promise((done) => setTimeout(done, 200));
        return refused.sort();
    }""")
    del seen[1:]
    assert refused == ["connect-src", "script-src-elem"]


@pytest.mark.parametrize("width", [390, 1280])
def test_forty_arms_lead_with_their_ranking_and_leave_room_for_the_tasks(browser, forty, width):
    page = browser.new_page(viewport={"width": width, "height": 800})
    page.goto(forty.as_uri())
    assert page.locator("section").first.locator(".ranked tbody tr").count() == 40
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.locator(".task th").first.bounding_box()["width"] > 150
    page.locator(".task").first.locator("td").nth(30).click()
    assert page.locator(".answer h4").all_inner_texts() == ["setting-0", "setting-30"]


@pytest.fixture(scope="module")
def forty(tmp_path_factory):
    directory = tmp_path_factory.mktemp("forty")
    make_run(directory, 3, [f"setting-{number}" for number in range(40)])
    write_report(compare_sources([str(directory)]), presentations(), directory / "report.html")
    return directory / "report.html"
