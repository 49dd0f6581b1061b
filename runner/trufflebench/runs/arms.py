"""A stored run's arms, in the shape that is compared."""

from collections.abc import Iterator, Sequence

from trufflebench.report.presentation import GradedRun, Presentations
from trufflebench.subjects.registry import DEFAULT_ADAPTER
from trufflebench.support.documents import repeated
from trufflebench.tasks.task import Task
from trufflebench.verdicts.arms import ArmResults, SourceFacts
from trufflebench.verdicts.comparison import ComparedArm
from trufflebench.verdicts.metrics import WorkloadResults
from trufflebench.workloads.registry import WORKLOADS


def presentations() -> Presentations:
    """Those of every registered workload, whether or not a run had it."""
    found = [workload.presentation for workload in WORKLOADS.values()]
    if twice := repeated(metric.name for it in found for metric in it.metrics):
        raise ValueError(f"two workloads declare the metric {twice[0]!r}. Rename one.")
    return found


def arms_of_run(run: GradedRun, warnings: Sequence[str] = ()) -> list[ArmResults]:
    read = {it.workload: it.read(run) for it in presentations()}
    origin = _origin(run, [it for by_arm in read.values() for it in by_arm.values()], warnings)
    return [
        ArmResults(
            ComparedArm(
                name=name,
                name_in_source=name,
                source=origin.source,
                status=arm.status,
                reason=arm.reason,
                build=arm.build,
                run=run.record,
                summary=arm,
            ),
            origin,
            {workload: by_arm[name] for workload, by_arm in read.items() if name in by_arm},
        )
        for name, arm in run.summary.arms.items()
    ]


def _origin(
    run: GradedRun, results: Sequence[WorkloadResults], warnings: Sequence[str]
) -> SourceFacts:
    summary, record = run.summary, run.record
    setting: dict[str, str] = {"sandbox": summary.sandbox, "search scope": summary.scope}
    corpora, snapshots = None, {}
    if record:
        corpora = {name: it.fingerprint for name, it in record.corpora.items()}
        if any(it.sees_unindexed_files(record) for it in presentations()):
            snapshots = {name: it.snapshot for name, it in record.corpora.items() if it.snapshot}
        setting["host"] = f"{record.host.name} ({record.host.cpu})"
        if record.home:
            setting["home member"] = record.home
    for it in results:
        setting |= it.setting
    void = (f"task {task} is void: {why}" for task, why in summary.void_tasks.items())
    return SourceFacts(
        source=str(run.directory),
        split=summary.split,
        held_out_claim=summary.held_out_claim,
        manifest_sha256=summary.manifest_sha256,
        corpora=corpora,
        snapshots=snapshots,
        scope=summary.scope,
        setting=setting,
        definitions={it.id: _definition(it) for it in run.manifest.tasks} if run.manifest else None,
        notes=tuple(_notes(run)),
        warnings=(*warnings, *void),
    )


def _notes(run: GradedRun) -> Iterator[str]:
    directory = run.directory
    if run.summary.sandbox == "local":
        yield f"{directory} used the local sandbox: mounts, network and limits were not enforced."
    if absent := ", ".join(run.summary.absent_corpora):
        yield f"Absent from {directory}, so not competing for the page: {absent}."


def _definition(task: Task) -> str:
    """All that decides a task's score. Its prose and the order of its labels do not."""
    labels = {repr((it.file, it.span)) for it in task.labels}
    return repr((DEFAULT_ADAPTER.queries(task), task.requires_ctx, sorted(labels)))
