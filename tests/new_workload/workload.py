"""Asks each query twice, and scores whether the two rankings agree."""

from typing import Literal

from trufflebench.record.events import Event, Record
from trufflebench.report.presentation import Presentation
from trufflebench.support.fields import Table
from trufflebench.verdicts.metrics import Metric
from trufflebench.workloads.workload import PlannedPass, Workload


class Settings(Table):
    budget: int = 600


class Options(Table):
    stability: Settings = Settings()


class Compared(Event):
    type: Literal["compared"] = "compared"
    rankings: list[list[str]]


class Row(Record):
    task_id: str
    found_twice: float


class StabilitySummary(Record):
    tasks: list[Row]


class StabilityGrader:
    def __init__(self, inputs):
        self.wanted, self.rows = inputs.tasks.keys() - inputs.void.keys(), {}

    def add(self, stamp, event):
        if isinstance(event, Compared):
            first, second = event.rankings
            self.rows[stamp.task] = Row(
                task_id=stamp.task, found_twice=bool(first and first == second)
            )

    def lacking(self):
        return "comparison of every task" if self.wanted - self.rows.keys() else None

    def summarize(self, status):
        return StabilitySummary(tasks=list(self.rows.values())), []


class StabilityWorkload(Workload):
    name = "stability"
    options = Options
    events = (Compared,)
    summary = StabilitySummary
    grader = StabilityGrader
    presentation = Presentation(name, Metric("found_twice", "Found twice"))

    def plan(self, planning):
        return [PlannedPass(planning.tasks, planning.config.stability.budget)]

    def capture(self, current, work, step):
        def ranking(task):
            page = subject.call("search", task.query, task.corpus, work.options, 30).page
            return [hit.location.spelt for hit in page.hits]

        with current.measured_subject() as subject, subject.phase("measure"):
            for task in work.tasks:
                with current.journal.at(task=task.id):
                    current.journal.event(Compared(rankings=[ranking(task), ranking(task)]))
