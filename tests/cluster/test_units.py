"""How passes are grouped, lost, joined and graded. The nodes are made up, and run passes here."""

import queue
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from types import SimpleNamespace

import pytest

from tests.cluster.grades import grades, hosts_by_snapshot, seals
from tests.project import HITS, SHORT_LATENCY, Outcome
from trufflebench.execution.cluster import units
from trufflebench.execution.cluster.interface import NodeLostError
from trufflebench.execution.controller import execute
from trufflebench.execution.executor import run_pass
from trufflebench.execution.preflight import plan_run
from trufflebench.execution.selection import Request
from trufflebench.record.events import Abort, Stamp
from trufflebench.record.gpu import GpuIdle, GpuSample
from trufflebench.record.journal import Journal, read_events
from trufflebench.record.run import Hardware, read_run_record
from trufflebench.record.seals import seal_leftovers
from trufflebench.runs.losses import check_journals
from trufflebench.support.errors import ArmError, InputError
from trufflebench.telemetry.gpu_usage import GpuUsage


@dataclass
class MadeUpCluster:
    """Each unit gets a node of a new name, and one unit runs at a time."""

    prefix: str = "node"
    is_alike: bool = True
    before_pass: object = lambda spec, arm: None
    names: queue.Queue = field(default_factory=queue.Queue)

    def __post_init__(self):
        self.names.put(1)

    @contextmanager
    def node(self):
        number = self.names.get()
        try:
            yield lambda method: (self, f"{self.prefix}-{number}")
        finally:
            self.names.put(number + 1)

    def close(self):
        pass


class MadeUpHost:
    def __init__(self, call, plan, presence):
        (self._cluster, name), self._backend = call("open"), plan.backend
        self.host = SimpleNamespace(name=name)

    def run_pass(self, spec, out):
        self._cluster.before_pass(spec, out.name)
        cpu = "Steady" if self._cluster.is_alike else f"CPU of {self.host.name}"
        hardware = Hardware(cpu=cpu, cpu_count=2, memory_gib=8)
        changes = {"host": self.host.name, "hardware": hardware}
        run_pass(spec.model_copy(update=changes), out, self._backend)


@pytest.fixture
def run(project, monkeypatch):
    monkeypatch.setattr(units, "RemoteHost", MadeUpHost)

    def on(cluster, **options):
        request = Request(project.config, sandbox="local", out=project.root / "run", **options)
        directory, summary = execute(replace(plan_run(request), cluster=cluster))
        return Outcome(int(not summary.passed), "", "", directory)

    return on


def once(error, arm, snapshot):
    left = [error]

    def before_pass(spec, name):
        if left and (name, getattr(spec.job, "snapshot", None)) == (arm, snapshot):
            raise left.pop()

    return before_pass


def test_a_lost_unit_runs_again_for_all_arms_and_leaves_no_line(project, run):
    project.add_double("a")
    project.add_double("b")
    losing = MadeUpCluster(before_pass=once(NodeLostError("it is gone"), "b", "beta"))
    done = run(losing, tasks=["drink"])
    assert (done.code, hosts_by_snapshot(done.directory)) == (0, {"beta": {"node-2"}})
    for arm in "ab":
        assert len(seals(done.directory, arm, workload="retrieval")) == 1
        assert done.arm(arm)["retrieval"]["mrr"] == 1
        assert done.arm(arm)["retrieval"]["search_latency"]["p50_seconds"] > 0
        assert any("a node was lost" in it for it in done.arm(arm)["warnings"])
    check_journals(done.directory, read_run_record(done.directory))


def test_a_unit_that_loses_every_node_stops_the_run(project, run):
    def lose(spec, arm):
        raise NodeLostError("out of memory")

    project.add_double()
    with pytest.raises(InputError, match=r"3 nodes were lost .* on beta.*--resume"):
        run(MadeUpCluster(before_pass=lose), tasks=["drink"])


def test_a_resumed_arm_is_not_compared_with_passes_of_another_node(project, run):
    project.add_double("a")
    project.add_double("b")
    failing = MadeUpCluster("old", before_pass=once(ArmError("no disk"), "b", "beta"))
    first = run(failing, tasks=["drink"])
    assert (first.arm("a")["status"], first.arm("b")["status"]) == ("ok", "failed")
    done = run(MadeUpCluster("new"), tasks=["drink"], resume=True)
    assert (done.code, hosts_by_snapshot(done.directory)) == (0, {"beta": {"new-1"}})
    assert list(done.arm("a")["hosts"]) == ["new-1"]
    assert done.arm("a")["retrieval"]["search_latency"]["requests"] == 1


def test_no_time_is_pooled_over_unlike_hardware(project, run):
    project.configure('workloads = ["retrieval", "latency"]\nrounds = 1\n' + SHORT_LATENCY)
    project.add_double()
    done = run(MadeUpCluster(is_alike=False), tasks=["door", "drink"])
    arm, retrieval = done.arm(), done.arm()["retrieval"]
    why = retrieval["times_unknown"]
    assert "unlike hardware: node-1 (CPU of node-1, 2 cores, 8 GiB) and node-2" in why
    times = [retrieval["search_latency"][f"{it}_seconds"] for it in ("p50", "p95", "maximum")]
    times += [retrieval["mean_latency_seconds"], retrieval["usage"]["latency_seconds"]]
    assert [*times, arm["resources"]["cpu_seconds"]] == [None] * 6
    assert arm["resources"]["phases"] == {}
    for figure in ("cpu_seconds", "phases.measure", "phases.index"):
        assert "unlike hardware" in arm["resources"]["unknown"][figure]
    # These rest on one host each, or on no clock.
    assert all(row["search_seconds"] > 0 for row in retrieval["tasks"])
    assert arm["latency"]["serial"]["p50_seconds"] > 0
    assert arm["resources"]["peak_memory_bytes"] > 0
    assert hosts_by_snapshot(done.directory, "a")[None] == {"node-3"}
    report = project.command("report", done.directory)
    assert (report.code, report.stderr.count("error")) == (0, 0)
    assert "CPU of node-3" in (done.directory / "report.html").read_text()


@pytest.mark.slow
def test_one_snapshot_of_failed_searches_is_a_miss_as_on_one_host(project, run):
    project.add_double(search_faults={"which drink": "error"})
    done = run(MadeUpCluster())
    assert (done.arm()["status"], done.arm()["retrieval"]["unavailable"]) == ("ok", 1)
    assert grades(done.summary) == grades(project.run().summary)


def test_an_arm_that_answers_on_no_node_has_failed_and_stays_so(project, run):
    project.add_double(search_faults=dict.fromkeys(HITS, "error"))
    for resume in (False, True):
        arm = run(MadeUpCluster(), resume=resume).arm()
        assert (arm["status"], arm["reason"]) == ("failed", "searches: not one gave a page")


def test_a_void_arm_stays_void_whatever_a_unit_beside_it_brings(tmp_path):
    def runner(name, status=None):
        journal = Journal(tmp_path / name)
        if status:
            journal.event(Abort(status=status, reason=name))
            seal_leftovers(journal.directory)
        state = {"is_aborted": bool(status), "is_void": status == "void"}
        return SimpleNamespace(journal=journal, caches=[], earlier_caches=[], **state)

    own = runner("own")
    joining = units.Units(MadeUpCluster(), {"a": own})
    for number, status in enumerate(["failed", None, "void", "failed", None]):
        joining._join({"a": runner(str(number), status)})
    assert [it.status for _, it in read_events(own.journal.directory, Abort)] == ["failed", "void"]
    assert (own.is_aborted, own.is_void) == (True, True)


@pytest.mark.parametrize(("passes", "peak"), [((1, 1), 700), ((1, 2), 400)])
def test_gpu_memory_adds_up_only_over_the_cards_of_one_pass(passes, peak):
    usage = GpuUsage()
    for number, card, held in zip(passes, ("GPU-a", "GPU-b"), (300, 400), strict=True):
        usage.add(Stamp(pass_number=number), GpuIdle(card=card))
        sample = GpuSample(card=card, subject_memory_bytes=held, subject_memory_source="process")
        usage.add(Stamp(pass_number=number, phase="measure"), sample)
    assert usage.summarize().peak_gpu_memory_bytes == peak
