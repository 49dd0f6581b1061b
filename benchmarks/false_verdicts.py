"""How often equal arms get a verdict, over simulated comparisons."""

import random
from collections.abc import Iterator

from trufflebench.verdicts.arms import ArmResults, SourceFacts
from trufflebench.verdicts.comparison import ComparedArm
from trufflebench.verdicts.metrics import TaskResult, WorkloadResults
from trufflebench.verdicts.verdicts import judge
from trufflebench.workloads.retrieval.presentation import RetrievalPresentation

COMPARISONS = 1000
_ORIGIN = SourceFacts("simulated", "simulated", held_out_claim=False)
_METRICS = {it.name: it for it in RetrievalPresentation.metrics}
_SIMULATED = ("file_recall_at_10", "reciprocal_rank", "emitted_tokens")


def measure() -> Iterator[str]:
    from scipy.stats import binom

    most = int(binom.ppf(0.99, COMPARISONS, 0.05))
    yield f"of {COMPARISONS} (target: 5%, which sampling error lets reach {most})"
    for tasks, arms in ((12, 2), (200, 2), (12, 4)):
        generator = random.Random(f"{tasks} {arms}")
        false = dict.fromkeys(_SIMULATED, 0)
        for _ in range(COMPARISONS):
            ease = [generator.random() for _ in range(tasks)]
            baseline, *others = (_arm(str(name), ease, generator) for name in range(arms))
            for name in false:
                rows, _ = judge(_METRICS[name], "retrieval", [(baseline, it) for it in others], 0.1)
                false[name] += any(row.verdict != "cannot_tell" for row in rows.values())
        counts = ", ".join(f"{name} {count}" for name, count in false.items())
        yield f"{tasks} tasks, {arms} arms, comparisons with any verdict: {counts}"


def _arm(name: str, ease: list[float], generator: random.Random) -> ArmResults:
    """Every arm has the same chances on a task, and its own luck."""
    results = {}
    for task, chance in enumerate(ease):
        labels = 1 + task % 3
        found = sum(generator.random() < chance for _ in range(labels))
        reciprocal_rank = 1 / generator.randint(1, 10) if found else 0
        tokens = round(generator.lognormvariate(8 - chance, 0.5))
        values = dict(zip(_SIMULATED, (found / labels, reciprocal_rank, tokens), strict=True))
        results[str(task)] = TaskResult(values)
    shown = ComparedArm(name=name, name_in_source=name, source=_ORIGIN.source, status="ok")
    retrieval = WorkloadResults(metrics=RetrievalPresentation.metrics, tasks=results)
    return ArmResults(shown, _ORIGIN, {"retrieval": retrieval})
