"""The retrieval workload."""

from trufflebench.passes.running import Pass
from trufflebench.passes.spec import Work
from trufflebench.support.fields import Table
from trufflebench.support.progress import Step
from trufflebench.workloads.retrieval.capture import run_retrieval
from trufflebench.workloads.retrieval.grading import RetrievalGrader
from trufflebench.workloads.retrieval.presentation import RetrievalPresentation
from trufflebench.workloads.retrieval.summary import RetrievalSummary
from trufflebench.workloads.workload import (
    Grader,
    GradingInputs,
    Workload,
)


class RetrievalWorkload(Workload[Table]):
    name = "retrieval"
    summary = RetrievalSummary
    presentation = RetrievalPresentation(name)
    verbs = frozenset({"search", "show"})
    manifest_version = 2

    def capture(self, current: Pass, work: Work, step: Step) -> None:
        assert work.limits
        with current.measured_subject() as subject:
            run_retrieval(subject, current.adapter, work.tasks, work.limits, step)

    def grader(self, inputs: GradingInputs) -> Grader:
        return RetrievalGrader(inputs)
