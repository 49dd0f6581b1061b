"""Each query once, then searches one at a time, then waves of clients that start together."""

import itertools
from collections.abc import Iterator, Sequence

from trufflebench.subjects.subject import PAGE_BUDGET, Search, Subject
from trufflebench.support.progress import Step
from trufflebench.workloads.latency.options import LatencyConfig

REQUEST_SECONDS = 30


def across_corpora(searches: Sequence[Search]) -> Iterator[Search]:
    """One from each corpus in turn, for ever, since a tool may limit the searches of one corpus."""
    by_corpus: dict[str, list[Search]] = {}
    for search in searches:
        by_corpus.setdefault(search.corpus, []).append(search)
    return map(next, itertools.cycle(map(itertools.cycle, by_corpus.values())))


def run_latency(
    subject: Subject,
    searches: Sequence[Search],
    for_waves: Iterator[Search],
    settings: LatencyConfig,
    step: Step,
) -> None:
    def request(*together: Search) -> None:
        subject.search_together(together, PAGE_BUDGET, REQUEST_SECONDS)

    # A tool may cache each query's vector, so only these searches pay for embedding one.
    with subject.phase("warmup"), subject.journal.at(series="first_seen"):
        for number, search in enumerate(searches, start=1):
            step.detail = f"first sight of query {number} of {len(searches)}"
            request(search)

    with subject.phase("measure"):
        with subject.journal.at(series="serial"):
            for index in range(settings.serial):
                step.detail = f"request {index + 1} of {settings.serial}"
                request(searches[index % len(searches)])
        for wave in range(1, settings.waves + 1):
            step.detail = f"wave {wave} of {settings.waves}"
            with subject.journal.at(series="concurrent", wave=wave):
                request(*itertools.islice(for_waves, settings.clients))
