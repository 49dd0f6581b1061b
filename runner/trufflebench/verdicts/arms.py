"""An arm in the one shape that is compared, whatever it was read from."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from trufflebench.record.events import Record
from trufflebench.record.run import RunRecord
from trufflebench.record.summary import ArmSummary, Summary
from trufflebench.support.paths import encode_path
from trufflebench.verdicts.comparison import ComparedArm, Family, Figures
from trufflebench.verdicts.metrics import ANSWER_SCORE, METRICS, TOKENS, scores_of
from trufflebench.verdicts.task_result import Miss, TaskResult
from trufflebench.workloads.navigation.summary import NavigationRow
from trufflebench.workloads.retrieval.summary import TaskRow
from trufflebench.workloads.trials.answers.scores import Score, counting_scores
from trufflebench.workloads.trials.events import ASSISTED
from trufflebench.workloads.trials.results import ArmTrials, score_trials
from trufflebench.workloads.trials.summary import SCRIPTED_LABEL, TrialsRecord


@dataclass(frozen=True)
class Origin:
    """The conditions that the arms of one source share. None is unknown."""

    source: str
    split: str
    held_out_claim: bool
    manifest_sha256: str | None = None
    corpora: Mapping[str, str] | None = None  # fingerprints
    seen_by_agents: Mapping[str, str] = field(default_factory=dict)  # the snapshots' digests
    scope: str | None = None
    setting: Mapping[str, str] = field(default_factory=dict)  # all else that bears on cost
    definitions: Mapping[str, str] | None = None  # each task's question and labels
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class ArmResults:
    shown: ComparedArm
    origin: Origin
    tasks: Mapping[Family, Mapping[str, TaskResult]]  # the valid ones, by id
    round_medians: list[float | None] | None = None
    trials: ArmTrials | None = None
    labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # to show beside a metric

    @property
    def name(self) -> str:
        return self.shown.name

    @property
    def task_ids(self) -> set[str]:
        return {task for results in self.tasks.values() for task in results}


def labels_among(arms: Sequence[ArmResults]) -> dict[str, str]:
    """By metric, what must be said wherever these arms' figures are shown."""
    labels = {}
    for name, metric in METRICS.items():
        parts = [metric.label, *(it for arm in arms for it in arm.labels.get(name, ()))]
        if label := "; ".join(dict.fromkeys(filter(None, parts))):
            labels[name] = label
    return labels


def agent_labels(*, is_scripted: bool, of_score: Iterable[str]) -> dict[str, tuple[str, ...]]:
    common = (SCRIPTED_LABEL,) if is_scripted else ()
    labels = {name: common for name, it in METRICS.items() if it.family == "agents"}
    return {**labels, ANSWER_SCORE.name: (*common, *of_score)}


def arms_of_run(
    directory: Path,
    run: RunRecord | None,
    summary: Summary,
    definitions: Mapping[str, str] | None = None,
    scores: Sequence[Score] = (),
) -> list[ArmResults]:
    counting, agent = counting_scores(scores), run.own_part(TrialsRecord).agent if run else None
    trials = {
        name: score_trials(name, arm.trials, summary.void_tasks, counting)
        for name, arm in summary.arms.items()
        if arm.trials and arm.status == "ok"
    }
    graders = ", ".join(sorted({it.grader.label for it in counting.values()}))
    origin = Origin(
        source=str(directory),
        split=summary.split,
        held_out_claim=summary.held_out_claim,
        manifest_sha256=summary.manifest_sha256,
        corpora={name: it.fingerprint for name, it in run.corpora.items()} if run else None,
        seen_by_agents={name: it.snapshot for name, it in run.corpora.items() if it.snapshot}
        if run and agent
        else {},
        scope=summary.scope,
        setting={"sandbox": summary.sandbox, "search scope": summary.scope}
        | ({"host": f"{run.host.name} ({run.host.cpu})"} if run else {})
        | ({"home member": run.home} if run and run.home else {})
        | ({"agent": agent.label} if agent else {})
        | ({"grader": graders} if graders else {}),
        definitions=definitions,
        notes=tuple(_run_notes(directory, summary)),
        warnings=tuple(f"task {task} is void: {why}" for task, why in summary.void_tasks.items()),
    )
    return [
        ArmResults(
            ComparedArm(
                name=name,
                name_in_source=name,
                source=str(directory),
                status=arm.status,
                reason=arm.reason,
                build=arm.build,
                figures=_figures(arm) if arm.status == "ok" else Figures(),
                run=run,
                summary=arm,
            ),
            origin,
            _tasks(arm, trials.get(name)) if arm.status == "ok" else {},
            arm.latency.serial_median_seconds_by_round if arm.latency else None,
            trials.get(name),
            _labels(trials.get(name)),
        )
        for name, arm in summary.arms.items()
    ]


def _run_notes(directory: Path, summary: Summary) -> Iterator[str]:
    if summary.sandbox == "local":
        yield f"{directory} used the local sandbox: mounts, network and limits were not enforced."
    if absent := ", ".join(summary.absent_corpora):
        yield f"Absent from {directory}, so not competing for the page: {absent}."


def _labels(trials: ArmTrials | None) -> dict[str, tuple[str, ...]]:
    if trials is None:
        return {}
    is_scripted = trials.summary.agent.kind == "scripted"
    return agent_labels(is_scripted=is_scripted, of_score=trials.score_labels)


def _tasks(arm: ArmSummary, trials: ArmTrials | None) -> dict[Family, dict[str, TaskResult]]:
    tasks: dict[Family, dict[str, TaskResult]] = {}
    if arm.retrieval:
        tasks["retrieval"] = {it.task_id: _retrieval(it) for it in arm.retrieval.tasks}
    if arm.navigation:
        tasks["navigation"] = {it.task_id: _navigation(it) for it in arm.navigation.tasks}
    if trials:  # the ordinary ones never meet the arm
        tasks["agents"] = trials.results(ASSISTED)
    return {
        family: {task: result for task, result in results.items() if result.values}
        for family, results in tasks.items()
    }


def scores_in(row: Record, family: Family) -> dict[str, float]:
    scores = {name: getattr(row, name, None) for name in scores_of(family)}
    return {name: score for name, score in scores.items() if score is not None}


def _retrieval(row: TaskRow) -> TaskResult:
    values, usage = scores_in(row, "retrieval"), row.usage
    if usage and usage.tokenizer:
        values[TOKENS.name] = usage.emitted_tokens_lower_bound
    missed = [_miss(row.corpus, it.path, it.start, it.end) for it in row.missed_evidence]
    return TaskResult(
        values,
        censored=frozenset([TOKENS.name] if usage and usage.token_cost_censored else []),
        failed=row.status in ("unavailable", "error"),
        ranking=row.ranking,
        misses=_with_unranked_files(missed, row.ranking),
    )


def _navigation(row: NavigationRow) -> TaskResult:
    missed = [_miss(it.member, it.path, it.start, it.end) for it in row.missed_evidence]
    return TaskResult(
        scores_in(row, "navigation"),
        ranking=row.ranking,
        misses=_with_unranked_files(missed, row.ranking),
    )


def _miss(member: str, path: str, start: int | None, end: int | None) -> Miss:
    span = "its source" if start is None else f"bytes {start}-{end}"
    return Miss(f"{member}/{encode_path(path.encode())}", span)


def _with_unranked_files(missed: list[Miss], ranking: list[str | None]) -> frozenset[Miss]:
    return frozenset([*missed, *(Miss(it.file) for it in missed if it.file not in ranking)])


def _navigation_tokens(arm: ArmSummary) -> float | None:
    usage = arm.navigation and arm.navigation.usage
    if not (arm.navigation and arm.navigation.graded_tasks and usage and usage.emitted_tokens):
        return None
    return usage.emitted_tokens / arm.navigation.graded_tasks


def _figures(arm: ArmSummary) -> Figures:
    search = arm.retrieval.search_latency if arm.retrieval else None
    latency, resources = arm.latency, arm.resources
    graded = arm.retrieval or arm.navigation
    return Figures(
        declined_tasks=graded.declined_tasks if graded else None,
        index_bytes=arm.index_bytes,
        navigation_tokens=_navigation_tokens(arm),
        search_p50_seconds=search.p50_seconds if search else None,
        search_p95_seconds=search.p95_seconds if search else None,
        serial_p50_seconds=latency.serial.ready.p50_seconds if latency else None,
        serial_p95_seconds=latency.serial.ready.p95_seconds if latency else None,
        concurrent_p95_seconds=latency.concurrent.ready.p95_seconds if latency else None,
        latency_passed=latency.passed if latency else None,
        peak_rss_bytes=resources.peak_rss_bytes,
        peak_gpu_memory_bytes=resources.peak_gpu_memory_bytes,
        peak_gpu_memory_source=resources.peak_gpu_memory_source,
        gpu_joules_per_query=resources.gpu_joules_per_query,
    )
