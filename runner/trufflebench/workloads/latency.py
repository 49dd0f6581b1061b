"""Each query once, then searches one at a time, then waves of clients that start together."""

import itertools
from collections.abc import Sequence

from trufflebench.formats.config import LatencyConfig
from trufflebench.progress import Step
from trufflebench.subject.client import PAGE_BUDGET, Search
from trufflebench.workloads.interface import AnySubject

REQUEST_SECONDS = 30


def run_latency(
    subject: AnySubject, searches: Sequence[Search], settings: LatencyConfig, step: Step
) -> None:
    def request(*together: Search) -> None:
        subject.search_together(together, PAGE_BUDGET, REQUEST_SECONDS)

    # trufflepig caches each query's vector, so only these searches pay for embedding one.
    with subject.phase("warmup"), subject.journal.at(series="first_seen"):
        for number, search in enumerate(searches, start=1):
            step.detail = f"first sight of query {number} of {len(searches)}"
            request(search)

    with subject.phase("measure"):
        with subject.journal.at(series="serial"):
            for index in range(settings.serial):
                step.detail = f"request {index + 1} of {settings.serial}"
                request(searches[index % len(searches)])
        in_turn = itertools.cycle(searches)
        for wave in range(1, settings.waves + 1):
            step.detail = f"wave {wave} of {settings.waves}"
            with subject.journal.at(series="concurrent", wave=wave):
                request(*itertools.islice(in_turn, settings.clients))
