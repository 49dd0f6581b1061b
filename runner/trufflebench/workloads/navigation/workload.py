"""The oracle-assisted navigation replay: each call is the one that the navigator asks for."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from pydantic import model_validator

from trufflebench.passes.running import Pass
from trufflebench.passes.spec import Work
from trufflebench.scoring.replies import Exchange
from trufflebench.subjects.subject import Subject
from trufflebench.support.fields import Table
from trufflebench.support.progress import Step
from trufflebench.support.tokens import Tokenizer
from trufflebench.tasks.task import Task
from trufflebench.workloads.attempts import attempt_each, why_unready
from trufflebench.workloads.navigation.grading import NavigationGrader
from trufflebench.workloads.navigation.navigator import CALL_SECONDS, REPLY_BUDGET, Navigator
from trufflebench.workloads.navigation.presentation import NavigationPresentation
from trufflebench.workloads.navigation.summary import NavigationSummary
from trufflebench.workloads.workload import Workload


class NavigationOptions(Table):
    @model_validator(mode="before")
    @classmethod
    def _crosses_corpora_by_default(cls, data: Any) -> Any:
        workloads = data.get("workloads") if isinstance(data, dict) else None
        navigates = isinstance(workloads, list) and "navigation" in workloads
        return {"scope": "all", **data} if navigates else data


class NavigationWorkload(Workload[NavigationOptions]):
    name = "navigation"
    summary = NavigationSummary
    grader = NavigationGrader
    presentation = NavigationPresentation(name)
    options = NavigationOptions
    verbs = frozenset({"search", "more", "show", "ctx"})
    manifest_version = 1
    has_fixed_budget = True
    mounts = "workspace"

    def capture(self, current: Pass, work: Work, step: Step) -> None:
        tokenizer = Tokenizer(work.vocabulary) if work.vocabulary else None

        def replay(task: Task, labelled: Mapping[str, bytes]) -> str | None:
            navigator = Navigator(task, current.adapter.queries(task), labelled, tokenizer)
            return navigate(
                subject, navigator, work.home or task.corpus, partial(why_unready, subject, task)
            )

        # Its pages are bounded by their budget alone.
        with (
            current.measured_subject(hit_limit=None, must_name_root=True) as subject,
            subject.phase("measure"),
        ):
            attempt_each(subject, work.tasks, replay, step)


def navigate(
    subject: Subject, navigator: Navigator, home: str, objection: Callable[[Exchange], str | None]
) -> str | None:
    """Makes the navigator's calls. If `objection` rejects a search, stops and gives its reason."""
    while move := navigator.next_move:
        exchange = subject.call(move.operation, move.argument, home, REPLY_BUDGET, CALL_SECONDS)
        if move.operation == "search" and (unready := objection(exchange)):
            return unready
        navigator.observe(exchange)
    return None
