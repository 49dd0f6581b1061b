"""Latency: each query once, then searches one at a time, then waves of concurrent clients."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from trufflebench.passes.running import Pass
from trufflebench.passes.spec import Work
from trufflebench.subjects.subject import Search, Subject
from trufflebench.support.errors import SpoiltPassError
from trufflebench.support.progress import Step
from trufflebench.workloads.latency.grading import LatencyGrader
from trufflebench.workloads.latency.options import LatencyConfig, LatencyOptions
from trufflebench.workloads.latency.presentation import LatencyPresentation
from trufflebench.workloads.latency.summary import LatencySummary
from trufflebench.workloads.workload import (
    Capacity,
    PlannedPass,
    Planning,
    Workload,
)

REQUEST_SECONDS = 30


class LatencyWorkload(Workload[LatencyOptions]):
    name = "latency"
    summary = LatencySummary
    grader = LatencyGrader
    presentation = LatencyPresentation(name)
    options = LatencyOptions
    mounts = "workspace"
    is_timed = True
    needs_tokenizer = True

    def fitted(
        self, config: LatencyOptions, capacity: Capacity
    ) -> tuple[LatencyOptions, str | None]:
        """A stated number of clients is kept, with a warning, since older builds have no limit."""
        latency, admitted = config.latency, capacity.searches
        if admitted is None or latency.clients <= admitted:
            return config, None
        if "clients" not in latency.model_fields_set:
            lowered = latency.model_copy(update={"clients": admitted})
            return config.model_copy(update={"latency": lowered}), None
        warning = (
            f"latency.clients is {latency.clients}, but the newest {capacity.tool} admits only "
            f"{admitted} of this run's semantic searches at once, so the concurrent gate may fail "
            f"for {', '.join(capacity.limited_arms)}. Remove the key, or set it to {admitted}."
        )
        return config, warning if capacity.limited_arms else None

    def recorded(self, config: LatencyOptions) -> dict[str, Any]:
        return config.model_dump(mode="json", include={"latency"})

    def plan(self, planning: Planning[LatencyOptions]) -> Sequence[PlannedPass]:
        return [PlannedPass(planning.tasks, planning.config.latency.model_dump(mode="json"))]

    def capture(self, current: Pass, work: Work, step: Step) -> None:
        settings = LatencyConfig.model_validate(work.options)
        searches = [
            Search(it.id, current.adapter.queries(it)[0], work.home or current.corpus_of(it))
            for it in work.tasks
        ]
        with current.measured_subject() as subject:
            time_first_sights(subject, first_sights(searches, current.adapter.query_key), step)
            time_repeats(subject, searches, across_corpora(searches), settings, step)
            subject.check_answered()


def first_sights(searches: Sequence[Search], key: Callable[[str], str]) -> list[Search]:
    """The first search of each query. The tool may answer a repeat from a cache, in any corpus."""
    firsts: dict[str, Search] = {}
    for search in searches:
        firsts.setdefault(key(search.query), search)
    return list(firsts.values())


def across_corpora(searches: Sequence[Search]) -> Iterator[Search]:
    """One from each corpus in turn, for ever, since a tool may limit the searches of one corpus."""
    by_corpus: dict[str, list[Search]] = {}
    for search in searches:
        by_corpus.setdefault(search.corpus, []).append(search)
    return map(next, itertools.cycle(map(itertools.cycle, by_corpus.values())))


def time_first_sights(
    subject: Subject, searches: Sequence[Search], step: Step, *, is_warm_up: bool = False
) -> None:
    """A tool may cache each query's work, so only these searches pay for all of it."""
    with (
        subject.phase("warmup" if is_warm_up else "measure"),
        subject.journal.at(series="first_seen"),
    ):
        for number, search in enumerate(searches, start=1):
            step.detail = f"first sight of query {number} of {len(searches)}"
            if is_warm_up:
                _request(subject, [search])
            elif _was_paused(subject, [search]):  # asked again, it would not be new
                raise SpoiltPassError(
                    f"the job was paused during the first search of {search.task}"
                )


def time_repeats(
    subject: Subject,
    searches: Sequence[Search],
    for_waves: Iterator[Search],
    settings: LatencyConfig,
    step: Step,
) -> None:
    with subject.phase("measure"):
        with subject.journal.at(series="serial"):
            for index in range(settings.serial):
                step.detail = f"request {index + 1} of {settings.serial}"
                _request(subject, [searches[index % len(searches)]])
        for wave in range(1, settings.waves + 1):
            step.detail = f"wave {wave} of {settings.waves}"
            with subject.journal.at(series="concurrent", wave=wave):
                _request(subject, list(itertools.islice(for_waves, settings.clients)))


def _request(subject: Subject, together: Sequence[Search]) -> None:
    pauses = 0
    while _was_paused(subject, together):
        pauses += 1
        subject.note_pause(f"a {subject.journal.stamp.series} request", pauses)


def _was_paused(subject: Subject, together: Sequence[Search]) -> bool:
    made = subject.search_together(together, subject.page_budget, REQUEST_SECONDS)
    return any(it.call.paused_ns for it in made)
