"""Arms built from records, with no run behind them."""

from pathlib import Path

from trufflebench.record.run import BuildRecord
from trufflebench.record.summary import Resources
from trufflebench.report.presentation import GradedRun
from trufflebench.runs.comparing import arms_of_run, compare
from trufflebench.scoring.usage import Usage
from trufflebench.workloads.latency.summary import LatencySeries, LatencySummary
from trufflebench.workloads.navigation.summary import NavigationRow, NavigationSummary
from trufflebench.workloads.registry import summary_model
from trufflebench.workloads.retrieval.summary import MissedSpan, RetrievalSummary, TaskRow


def row(task, found=("a",), labels=("a",), tokens=100, censored=False, **fields):
    """A task whose page holds the files `found`, each shown in full."""
    recall = len(set(found) & set(labels)) / len(labels)
    return TaskRow(
        **{
            "task_id": task,
            "corpus": "c",
            "status": "ok",
            "file_recall_at_5": recall,
            "file_recall_at_10": recall,
            "ranking": [f"c/{file}" for file in found],
            "relevant_total": len(labels),
            "missed_evidence": [
                MissedSpan(path=it, start=0, end=9) for it in labels if it not in found
            ],
            "usage": Usage(
                tool_calls=1,
                stdout_bytes=1,
                stderr_bytes=0,
                latency_seconds=1,
                tokenizer="o200k_base",
                emitted_tokens=None if censored else tokens,
                emitted_tokens_lower_bound=tokens,
                token_cost_censored=censored,
            ),
            **fields,
        }
    )


def hits(pattern, **fields):
    """'1101' finds its file in all tasks but the third."""
    return [row(f"t{n}", "a" if it == "1" else "z", **fields) for n, it in enumerate(pattern)]


def _latency(medians):
    series = LatencySeries(
        **dict.fromkeys(("p50_seconds", "p95_seconds", "maximum_seconds"), 0.25),
        **dict.fromkeys(("requests", "errors", "nonready_responses", "over_budget_responses"), 0),
        p95_limit_seconds=2,
        passed=True,
        seconds=[],
    )
    return LatencySummary(
        **dict.fromkeys(("first_seen", "serial", "concurrent"), series),
        clients=1,
        waves=1,
        start_spread_seconds=[],
        serial_median_seconds_by_round=medians,
        passed=True,
    )


def arm(rows=None, medians=None, completed=None, status="ok"):
    replayed = [
        NavigationRow(
            task_id=f"t{n}", status="complete", completed=it, evidence_recall=it, relevant_total=1
        )
        for n, it in enumerate(completed or ())
    ]
    return {
        "status": status,
        "reason": None if status == "ok" else "another binary served it",
        "build": BuildRecord(name="b", binary_sha256="0" * 64),
        "semantic": False,
        "rerank": False,
        "provider": None,
        "index_reused": None,
        "index_seeded_from": None,
        "checks": [],
        "warnings": [],
        "retrieval": RetrievalSummary(tasks=rows) if rows else None,
        "navigation": NavigationSummary(tasks=replayed) if replayed else None,
        "latency": _latency(medians) if medians else None,
        "resources": Resources(peak_memory_bytes=5 << 20, peak_rss_bytes=9 << 20),
    }


def summary(**arms):
    return summary_model()(
        label=None,
        split="development",
        held_out_claim=False,
        manifest_sha256="0" * 64,
        scope="member",
        corpora=["c"],
        absent_corpora=[],
        sandbox="docker",
        rounds=1,
        tokenizer="o200k_base",
        void_tasks={},
        arms=arms,
    )


def results(source="run", **arms):
    return arms_of_run(GradedRun(Path(source), summary(**arms)))


def compared(**arms):
    return compare(results(**arms))


def verdict_on(comparison, metric, arm=None):
    (found,) = (
        row for row in comparison.comparisons if row.metric == metric and arm in (None, row.arm)
    )
    return found
