"""Giving each workload its part of a plan."""

from collections.abc import Set

from trufflebench.experiment.preflight import Plan
from trufflebench.formats.config import Workload
from trufflebench.formats.manifest import Manifest, Task
from trufflebench.formats.navigation_manifest import NavigationTask
from trufflebench.progress import Step
from trufflebench.subject.client import Search
from trufflebench.subject.running import Subject
from trufflebench.workloads.attempts import check_answered
from trufflebench.workloads.latency import dealt_across_corpora, run_latency
from trufflebench.workloads.navigation import run_navigation
from trufflebench.workloads.retrieval import run_retrieval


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
