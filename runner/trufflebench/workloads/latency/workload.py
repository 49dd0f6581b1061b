"""The latency workload."""

from collections.abc import Sequence
from typing import Any

from trufflebench.passes.running import Pass
from trufflebench.passes.spec import Work
from trufflebench.subjects.subject import Search
from trufflebench.support.progress import Step
from trufflebench.workloads.attempts import check_answered
from trufflebench.workloads.latency.capture import across_corpora, run_latency
from trufflebench.workloads.latency.grading import LatencyGrader
from trufflebench.workloads.latency.options import LatencyConfig, LatencyOptions
from trufflebench.workloads.latency.presentation import LatencyPresentation
from trufflebench.workloads.latency.summary import LatencySummary
from trufflebench.workloads.workload import (
    Capacity,
    Grader,
    GradingInputs,
    PlannedPass,
    Planning,
    Workload,
)


class LatencyWorkload(Workload[LatencyOptions]):
    name = "latency"
    summary = LatencySummary
    presentation = LatencyPresentation(name)
    options = LatencyOptions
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
            Search(it.id, current.adapter.queries(it)[0], work.home or it.corpus)
            for it in work.tasks
        ]
        with current.measured_subject() as subject:
            run_latency(subject, searches, across_corpora(searches), settings, step)
            check_answered(subject)

    def grader(self, inputs: GradingInputs) -> Grader:
        return LatencyGrader(inputs)
