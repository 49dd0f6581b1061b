"""Whether each arm clearly beats a ranking that never reads the query."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from trufflebench.verdicts.arms import ArmResults, metrics_among
from trufflebench.verdicts.comparison import MetricComparison
from trufflebench.verdicts.metrics import DEFAULT_DETECTABLE, DEFAULT_HEADLINE
from trufflebench.verdicts.verdicts import judge

NAME = "query-blind"


def against_query_blind(
    arms: Sequence[ArmResults], headline: str | None
) -> Iterator[tuple[MetricComparison, str | None]]:
    """Each arm's verdict, and the warning that it gets unless it is better.

    The metric is the headline, or the default if such a ranking has no score on that.
    """
    for arm in arms:
        workloads = {name: it.blind() for name, it in arm.workloads.items() if it.query_blind}
        blind = replace(arm, shown=arm.shown.model_copy(update={"name": NAME}), workloads=workloads)
        scored = {it: of for it, of in metrics_among([blind]).items() if workloads[of].values(it)}
        if not scored:
            continue
        metric = min(scored, key=lambda it: (it.name != headline, it.name != DEFAULT_HEADLINE))
        workload = scored[metric]
        rows, _ = judge(metric, workload, [(blind, arm)], DEFAULT_DETECTABLE)
        for row in rows.values():
            own, theirs = (it.results(workload).means[metric.name] for it in (arm, blind))
            yield row, None if row.verdict == "better" else _warning(row, own, theirs)


def _warning(row: MetricComparison, own: float, blind: float) -> str:
    relation = "is worse than" if row.verdict == "worse" else "does not clearly beat"
    return (
        f"{row.arm} {relation} a ranking that never reads the query: its {row.title} is "
        f"{own:.3f}, against {blind:.3f} for the files that the other tasks label most."
    )
