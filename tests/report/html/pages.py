"""Changing a made-up run, and reading its report without a browser."""

import json
from contextlib import contextmanager
from html.parser import HTMLParser

from trufflebench.record.run import REPORT_FILE
from trufflebench.report.html.page import sections_of, write_report
from trufflebench.report.html.stored import read_arms
from trufflebench.runs.comparing import compare_sources, presentations
from trufflebench.support.errors import Problems


@contextmanager
def edited(path):
    data = json.loads(path.read_text())
    yield data
    path.write_text(json.dumps(data))


def series(seconds, limit):
    return {
        "requests": len(seconds),
        **dict.fromkeys(("p50_seconds", "p95_seconds", "maximum_seconds"), max(seconds)),
        "errors": 0,
        "nonready_responses": 0,
        "over_budget_responses": None,
        "p95_limit_seconds": limit,
        "passed": limit and max(seconds) <= limit,
        "seconds": seconds,
    }


def add_latency(arm, seconds):
    arm["latency"] = {
        "first_seen": series(seconds, None),
        "serial": series(seconds, 0.5),
        "concurrent": series(seconds, 1.0),
        "clients": 1,
        "waves": 1,
        "start_spread_seconds": [0],
        "serial_median_seconds_by_round": [seconds[0]],
        "passed": max(seconds) <= 0.5,
    }


def _charts(variables):
    by_reading = variables.get("readings") or {"": variables.get("charts", [])}
    return [it for charts in by_reading.values() for it in charts if it.lines or it.dots]


class Page(HTMLParser):
    """Each section's text, JSON and charts. All before the first section is `header`."""

    def __init__(self, *sources, **options):
        super().__init__()
        self.path = sources[0].parent / REPORT_FILE
        comparison, problems = compare_sources(list(map(str, sources)), **options), Problems()
        write_report(comparison, presentations(), self.path)
        sections = sections_of(
            comparison, read_arms(comparison, problems), presentations(), problems
        )
        self.charts = {it.name: _charts(it.variables) for it in sections}
        self._section, self._tag = "header", None
        self._words, self.data = {"header": []}, {}
        self.feed(self.path.read_text().partition("<body>")[2].partition("</main>")[0])
        self.text = {name: " ".join(words) for name, words in self._words.items()}

    def handle_starttag(self, tag, attrs):
        self._tag = tag
        if tag == "section":
            self._section = dict(attrs)["id"]
            self._words[self._section], self.data[self._section] = [], []

    def handle_endtag(self, tag):
        self._tag = None

    def handle_data(self, data):
        if self._tag == "script":
            self.data[self._section].append(json.loads(data))
        else:
            self._words[self._section] += data.split()
