"""A run directory made from records, for measuring and testing reports. No figure in it is real.

Each task has a search and ten shows of 25 lines, as in the demo.
"""

import hashlib
import json
import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from trufflebench.record import events, summary
from trufflebench.record.gpu import GpuSample
from trufflebench.record.journal import EVENTS_FILE, SAMPLES_FILE
from trufflebench.record.run import (
    MANIFEST_FILE,
    RUN_FILE,
    SUMMARY_FILE,
    ArmRecord,
    BuildRecord,
    CorpusRecord,
    HostRecord,
    RunRecord,
    write_record,
)
from trufflebench.record.samples import ProcessSample
from trufflebench.scoring.evidence import EvidenceStep
from trufflebench.scoring.usage import Latency, Usage
from trufflebench.support.paths import encode_path
from trufflebench.workloads.registry import summary_model
from trufflebench.workloads.retrieval.grading import summarize_retrieval
from trufflebench.workloads.retrieval.summary import TaskRow

CORPUS, HITS, LINES, LINE_BYTES = "corpus", 10, 25, 50
_HASH = "0" * 64
_Line = tuple[dict[str, Any], events.Record]  # fields of Stamp, and an event or a sample


def make_run(directory: Path, tasks: int, arms: Sequence[str], mark: str = "") -> None:
    """Later arms find more, and one with `cuda` in its name has GPU samples.

    `mark` ends every task's id, query, path and line of source.
    """
    directory.mkdir(parents=True, exist_ok=True)
    entries = [made_up_task(number, mark) for number in range(tasks)]
    manifest = json.dumps(manifest_of(entries)).encode()
    (directory / MANIFEST_FILE).write_bytes(manifest)
    run = _run_record([it["id"] for it in entries], arms, hashlib.sha256(manifest).hexdigest())
    write_record(directory / RUN_FILE, run)
    summaries = {
        name: _make_arm(directory / name, run.arms[name], entries, skill, mark)
        for skill, name in enumerate(arms)
    }
    shared = run.model_dump(include={"manifest_sha256", "scope", "sandbox", "rounds", "tokenizer"})
    whole = summary_model()(
        **shared,
        label="made up",
        split="development",
        held_out_claim=False,
        corpora=[CORPUS],
        absent_corpora=[],
        void_tasks={},
        arms=summaries,
    )
    write_record(directory / SUMMARY_FILE, whole)


def made_up_task(number: int, mark: str) -> dict[str, Any]:
    file = {"path": f"src/answer_{number}.rs{mark}", "sha256": _HASH}
    span = {"start": 2 * LINE_BYTES, "end": 6 * LINE_BYTES}
    return {
        "id": f"task-{number}{mark}",
        "query": f"where is the answer to question {number} worked out{mark}",
        **dict.fromkeys(("language", "intent", "prompt"), "made up"),
        "corpus": CORPUS,
        "labels": [{**file, **span, "provenance": "made up"}],
        "snapshot": {"parent_revision": "v1", "files": [file]},
    }


def manifest_of(tasks: list[dict[str, Any]]) -> dict[str, Any]:
    limits = ("tool_calls", "emitted_tokens", "output_tokens_per_call")
    return {
        "schema_version": 2,
        "workflow_version": "gpu-navigation-v1",
        "split": "development",
        "held_out_claim": False,
        "limits": {**{f"maximum_{it}": 12000 for it in limits}, "task_timeout_seconds": 600},
        "solver_arms": [],
        "arms": [],
        "corpora": {CORPUS: {"root": CORPUS, "parent_revision": "v1", "language": "made up"}},
        "tasks": tasks,
    }


def _run_record(task_ids: list[str], arms: Sequence[str], manifest_sha256: str) -> RunRecord:
    host = dict.fromkeys(("name", "kernel", "cpu", "python", "docker"), "made up")
    return RunRecord(
        format=1,  # it has no seals
        trufflebench="0",
        started_at="2000-01-01T00:00:00+00:00",
        config_path="/made up/bench.toml",
        config={},
        manifest_path="/made up/manifest.json",
        manifest_sha256=manifest_sha256,
        task_ids=task_ids,
        stale_tasks={},
        workloads=["retrieval"],
        rounds=1,
        scope="member",
        sandbox="docker",
        tokenizer="o200k_base",
        host=HostRecord(**host, cpu_count=2, memory_bytes=2**34, gpus=None),
        corpora={CORPUS: CorpusRecord(root=CORPUS, commit=None, fingerprint=_HASH, files=1)},
        absent_corpora=[],
        arms={
            name: ArmRecord(
                **dict.fromkeys(("runtime", "gpu_uuid", "rerank_gpu_uuid")),
                build=BuildRecord(name=name, binary_sha256=_HASH),
                semantic="cuda" in name,
                rerank=False,
                provider="cuda" if "cuda" in name else None,
                models={},
            )
            for name in arms
        },
    )


def _make_arm(
    directory: Path, arm: ArmRecord, tasks: list[dict[str, Any]], skill: int, mark: str
) -> Any:
    chance = random.Random(skill)
    ranks = [1 + int(chance.expovariate(0.1 + 0.2 * skill)) for _ in tasks]
    rows = [_row(task, rank, chance) for task, rank in zip(tasks, ranks, strict=True)]
    directory.mkdir()
    attempts = (_attempt(*it, skill, mark) for it in zip(tasks, ranks, strict=True))
    _write_lines(directory / EVENTS_FILE, (line for attempt in attempts for line in attempt))
    _write_lines(directory / SAMPLES_FILE, _samples(len(tasks), arm.provider == "cuda", chance))
    times = sorted(row.search_seconds or 0 for row in rows)
    latency = Latency(
        requests=len(times),
        p50_seconds=times[len(times) // 2],
        p95_seconds=times[int(0.95 * len(times))],
        maximum_seconds=times[-1],
        errors=0,
        nonready_responses=0,
    )
    return dict(
        **arm.model_dump(include={"build", "semantic", "rerank", "provider"}),
        **dict.fromkeys(("reason", "index_reused", "index_seeded_from")),
        status="ok",
        checks=[summary.CheckRow(name="binary", passed=True, detail=f"made up{mark}")],
        warnings=[],
        retrieval=summarize_retrieval(rows, latency),
        resources=summary.Resources(peak_memory_bytes=120 * 2**20, peak_rss_bytes=120 * 2**20),
    )


def _row(task: dict[str, Any], rank: int, chance: random.Random) -> TaskRow:
    path, found = task["labels"][0]["path"], int(rank <= HITS)
    costs = [chance.randint(500, 800) for _ in range(1 + HITS)]
    step = EvidenceStep(
        call=1 + rank,
        member=CORPUS,
        path=path,
        spans=[(0, LINES * LINE_BYTES)],
        emitted_tokens=sum(costs[: 1 + rank]),
        label_overlap_count=1,
        source_evidenced=1,
    )
    answer = f"{CORPUS}/{encode_path(path.encode())}"
    counts = ("metadata_discovered", "source_evidenced", "label_overlap_count")
    return TaskRow(
        **dict.fromkeys((*counts, "file_recall_at_10", "label_overlap_recall"), found),
        task_id=task["id"],
        corpus=CORPUS,
        status="ok",
        file_recall_at_5=rank <= 5,
        reciprocal_rank=found / rank,
        top_1=rank == 1,
        hits_emitted=HITS,
        ranking=[answer if at == rank else f"{CORPUS}/other_{at}.rs" for at in range(1, HITS + 1)],
        relevant_total=1,
        evidence=[step] * found,
        search_seconds=chance.lognormvariate(-2.5, 0.3),
        usage=Usage(
            tool_calls=len(costs),
            stdout_bytes=4 * sum(costs),
            stderr_bytes=0,
            latency_seconds=0.5,
            tokenizer="o200k_base",
            emitted_tokens=sum(costs),
            emitted_tokens_lower_bound=sum(costs),
            token_cost_censored=False,
        ),
    )


def _attempt(task: dict[str, Any], rank: int, skill: int, mark: str) -> Iterator[_Line]:
    stamp = {"round": 1, "workload": "retrieval", "phase": "measure", "task": task["id"]}
    for number in range(1 + HITS):
        # Each arm's lines differ, so that the report cannot keep them once for all.
        what = "answer" if number == rank else "other"
        lines = [
            {
                "line": 1 + at,
                "start": at * LINE_BYTES,
                "end": (1 + at) * LINE_BYTES,
                "text": f"    let {what}_{at} = work_out(&question, {skill});{mark}\n",
                "encoding": "utf8",
            }
            for at in range(LINES)
        ]
        call = events.Call(
            operation="show" if number else "search",
            budget=900,
            argv=["/subject/made-up", *["--flag", "value"] * 9],
            ending="exited",
            return_code=0,
            stdout=json.dumps({"verified": True, "lines": lines}).encode(),
            stderr=b"",
            started_ns=0,
            elapsed_ns=0,
            max_rss_bytes=None,
        )
        yield stamp, call
    yield stamp, events.AttemptEnd()


def _samples(tasks: int, on_gpu: bool, chance: random.Random) -> Iterator[_Line]:
    for phase, count in (("index", 30), ("warmup", 10), ("measure", 5 * tasks)):
        stamp = {"pass_number": 1, "phase": phase}
        for _ in range(count):
            rss = chance.randint(100, 120) * 2**20
            yield (
                stamp,
                ProcessSample(
                    processes=1,
                    rss_bytes=rss,
                    high_water_mark_bytes=rss,
                    cpu_seconds=0,
                    memory_bytes=rss,
                    peak_memory_bytes=rss,
                ),
            )
            if on_gpu:
                power = chance.uniform(90, 140)
                yield stamp, GpuSample(card="GPU-0", subject_memory_bytes=2**30, power_watts=power)


def _write_lines(path: Path, lines: Iterator[_Line]) -> None:
    with path.open("w") as file:
        for number, (place, record) in enumerate(lines):
            stamp = events.Stamp(monotonic_ns=number * 10**8, **place)
            print(
                json.dumps({"type": record.type} | stamp.model_dump() | record.model_dump()),
                file=file,
            )
