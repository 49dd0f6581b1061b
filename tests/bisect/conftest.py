"""Real histories, configs and plans. Compiling and running are scripted by the commits."""

from dataclasses import replace

import pytest

from tests.bisect.histories import import_history
from trufflebench.builds.cargo import CompileError
from trufflebench.execution.preflight import plan_run
from trufflebench.execution.selection import Request
from trufflebench.record.run import write_record
from trufflebench.record.summary import Resources
from trufflebench.scoring.usage import Latency
from trufflebench.subjects.trufflepig import adapter
from trufflebench.support.errors import InputError
from trufflebench.tools.bisect import controller, runs
from trufflebench.tools.bisect.history import Revisions
from trufflebench.workloads.registry import summary_model
from trufflebench.workloads.retrieval.summary import RetrievalSummary, TaskRow


class Bench:
    """Commits c0, c1 and so on. Each has a program: its rank for the labelled file, or a fault.

    Text after a space only makes it another binary, unless it is `flaky`: then a search fails.
    """

    def __init__(self, project):
        self.project, self.out = project, project.root / "out"
        self.compiled, self.executed = [], []
        self.before_run = lambda name: None  # may return the reason of a failed arm
        self.seconds = lambda rank: len(self.executed)  # a host that slows down
        project.add('[builds.b]\nsource = "source"\nrevision = "main"\n[arms.a]\nbuild = "b"')

    def commit(self, *programs):
        parents = {f"c{n}": [f"c{n - 1}"] * bool(n) for n in range(len(programs))}
        self.ids = import_history(self.project.root / "source", parents)
        self.names = {commit: name for name, commit in self.ids.items()}
        self.programs = dict(zip(self.ids.values(), programs, strict=True))

    def bisect(self, metric="reciprocal_rank", tasks=(), arm="a", skipped=(), force=False):
        self.compiled, self.executed = [], []
        request = Request(self.project.config, [arm], tasks, out=self.out)
        revisions = Revisions("c0", list(self.ids)[-1], skipped)
        self.directory, bisection = controller.run_bisection(
            request, revisions, metric, force=force
        )
        return bisection

    def compile(self, client, package, revision, *_):
        self.compiled.append(self.names[revision.commit])
        if fault := {"broken": CompileError, "offline": InputError}.get(
            self.programs[revision.commit]
        ):
            raise fault("cannot compile it. Mend it. The log ends:\n    error: oops\n    more")

    def plan(self, request):
        commit, binary = request.revisions["b"], self.project.root / "program"
        binary.write_text(f"#!{self.programs[commit]}")
        plan = plan_run(replace(request, sandbox="local", revisions={}, binaries={"b": binary}))
        [arm] = plan.arms
        build = arm.record.build.model_copy(update={"commit": commit})
        record = arm.record.model_copy(update={"build": build})
        arm = replace(arm, setup=arm.setup.model_copy(update={"arm": record}))
        return replace(plan, request=request, arms=[arm])

    def execute(self, plan, presence):
        build, out = plan.arms[0].record.build, plan.request.out
        out.mkdir(parents=True)
        self.executed.append(self.names[build.commit])
        program = self.programs[build.commit].split()[0]
        reason = self.before_run(self.executed[-1]) or (None if program.isdigit() else program)
        rank = 1 if reason else int(program)
        errors = int(self.programs[build.commit].endswith("flaky"))
        arm = dict(
            **dict.fromkeys(("provider", "index_reused", "index_seeded_from")),
            semantic=False,
            rerank=False,
            checks=[],
            warnings=["a search failed"] * errors,
            status="failed" if reason else "ok",
            reason=reason,
            build=build,
            retrieval=_retrieval(plan.workset.valid_tasks, rank, self.seconds(rank), errors),
            resources=Resources(peak_memory_bytes=rank << 20),
        )
        summary = summary_model()(
            label=None,
            split="development",
            held_out_claim=False,
            rounds=1,
            manifest_sha256="",
            scope="member",
            sandbox="docker",
            tokenizer=None,
            corpora=[],
            absent_corpora=[],
            void_tasks=plan.workset.labelled.stale,
            arms={"a": arm},
        )
        write_record(out / "summary.json", summary)
        return out, summary


def _retrieval(tasks, rank, seconds, errors):
    rows = [
        TaskRow(
            task_id=task.id,
            corpus=task.corpus,
            status="ok",
            file_recall_at_5=rank <= 5,
            file_recall_at_10=rank <= 10,
            reciprocal_rank=1 / rank,
            top_1=rank == 1,
            ranking=[None] * (rank - 1) + [f"{task.corpus}/{task.labels[0].path}"],
            relevant_total=1,
        )
        for task in tasks
    ]
    times = dict.fromkeys(("p50_seconds", "p95_seconds", "maximum_seconds"), seconds)
    latency = Latency(requests=len(rows), errors=errors, nonready_responses=0, **times)
    return RetrievalSummary(graded_tasks=len(rows), search_latency=latency, tasks=rows)


@pytest.fixture
def bench(project, monkeypatch):
    bench = Bench(project)
    monkeypatch.chdir(project.root)
    monkeypatch.setattr(controller, "plan_run", bench.plan)
    monkeypatch.setattr(runs, "plan_run", bench.plan)
    monkeypatch.setattr(runs, "execute", bench.execute)
    monkeypatch.setattr(adapter, "compile_binary", bench.compile)
    monkeypatch.setattr(runs, "connect", lambda: None)
    return bench
