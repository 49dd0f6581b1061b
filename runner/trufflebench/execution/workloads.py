"""Giving each workload its part of a plan."""

from collections.abc import Set

from trufflebench.execution.preflight import Plan
from trufflebench.record.run import Workload
from trufflebench.subjects.subject import Subject
from trufflebench.subjects.trufflepig.client import Search
from trufflebench.support.progress import Step
from trufflebench.tasks.manifest import Manifest, Task
from trufflebench.tasks.navigation_manifest import NavigationTask
from trufflebench.workloads.attempts import check_answered
from trufflebench.workloads.latency.capture import dealt_across_corpora, run_latency
from trufflebench.workloads.navigation.capture import run_navigation
from trufflebench.workloads.retrieval.capture import run_retrieval


def run_workload(
    workload: Workload, subject: Subject, plan: Plan, step: Step, finished: Set[str]
) -> None:
    """`finished` has the tasks that an interrupted pass of this round already did."""
    workset = plan.workset
    left = [task for task in workset.valid_tasks if task.id not in finished]
    if workload == "latency":
        searches = [
            Search(it.id, it.sent_queries[0], workset.home_of(it)) for it in workset.valid_tasks
        ]
        run_latency(subject, searches, dealt_across_corpora(searches), plan.config.latency, step)
        check_answered(subject)
    elif isinstance(workset.manifest, Manifest):
        tasks = [task for task in left if isinstance(task, Task)]
        run_retrieval(subject, tasks, workset.manifest.limits, step)
    else:
        assert workset.home
        routes = [task for task in left if isinstance(task, NavigationTask)]
        labelled = workset.labelled.by_sha256
        run_navigation(subject, routes, workset.home, labelled, plan.tokenizer, step)
