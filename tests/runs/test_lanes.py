"""The proof of semantic, reranking and CUDA arms: the double, with a fake NVML in this process."""

import json
import os
from contextlib import suppress

import psutil
import pytest

from tests.doubles.nvml import MIB, OLD_DRIVER, UUIDS, FakeCard, FakeNvml
from tests.project import Outcome
from trufflebench.execution.controller import execute
from trufflebench.execution.preflight import plan_run
from trufflebench.execution.selection import Request
from trufflebench.support.errors import InputError
from trufflebench.telemetry.card_meter import CardMeter

BOTH_LANES = 'semantic = true\nrerank = true\ninference = "inference.toml"\n'


def workers():
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            found += [process.pid] * (process.cmdline()[-1:] == ["semantic-worker-serve"])
    return found


@pytest.fixture
def nvml(monkeypatch):
    cards = [FakeCard(uuid) for uuid in UUIDS]
    return FakeNvml(cards, holdings=lambda _: dict.fromkeys(workers(), 900 * MIB)).install(
        monkeypatch
    )


@pytest.fixture
def run(project, nvml):
    (project.root / "models").mkdir()
    (project.root / "models" / "model.onnx").write_bytes(b"weights")
    (project.root / "inference.toml").write_text(
        'provider = "cuda"\nmodel_dir = "models"\nrerank_model_dir = "models"\narena_bytes = 1024\n'
    )

    def in_process(*tasks, **options):
        out = project.root / "run"
        request = Request(project.config, tasks=tasks, sandbox="local", out=out, **options)
        directory, summary = execute(plan_run(request))
        return Outcome(int(not summary.passed), "", "", directory)

    return in_process


def test_a_cuda_arm_is_proven_on_each_of_its_cards(project, run):
    project.add_double(arm=BOTH_LANES + "gpu = 1\nrerank_gpu = 0", cold_searches=2)
    done = run()
    arm = done.arm()
    assert (arm["status"], arm["provider"], arm["retrieval"]["mean_file_recall_at_5"]) == (
        "ok",
        "cuda",
        1,
    )
    checks = {check["name"]: check["detail"] for check in arm["checks"]}
    for when in ("before measuring", "after measuring"):
        assert checks[f"worker {when}"] == f"cuda on {UUIDS[1]}, {UUIDS[0]}"
        for uuid in UUIDS:
            assert (
                checks[f"{uuid[:12]} {when}"] == f"the subject's processes hold 900 MiB on {uuid}"
            )
    assert checks["semantic-check"] == f"the vectors made on {UUIDS[1]} agree with the CPU's"
    [parity] = done.events(operation="semantic-check")
    assert json.loads(parity["stdout"])["visible"] == UUIDS[1]
    assert parity["pass"] < done.events(operation="index")[0]["pass"]
    resources = arm["resources"]
    assert (resources["peak_gpu_memory_bytes"], resources["peak_gpu_memory_source"]) == (
        1800 * MIB,
        "process",
    )
    assert list(resources["phases"]) == ["index", "prepare", "warmup", "measure"]
    # The cold searches fell on throwaway queries, so no task had to try again.
    assert [row["attempts"] for row in done.rows().values()] == [1, 1, 1]
    assert done.events(operation="search", task="door")[0]["argv"][-4:-2] == ["--sem", "--rerank"]
    assert "--sem" not in done.events(operation="index")[0]["argv"]


@pytest.mark.parametrize(
    ("fault", "status", "reason"),
    [
        ("wrong_cuda_vectors", "failed", "parity failed: cpu_cuda_min=0.71"),
        ("lexical_fallback", "void", "semantic_status is unavailable"),
        ("worker_dies", "void", "after measuring: the worker's state is NotRunning"),
    ],
)
def test_a_broken_lane_is_never_scored(project, run, fault, status, reason):
    """One fault for each stage: the check of the card, warm-up, and the proof after measuring."""
    project.add_double(arm=BOTH_LANES + "warmup_seconds = 3", faults=[fault])
    done = run("drink")
    arm = done.arm()
    assert (done.code, arm["status"], arm["retrieval"]["mrr"]) == (1, status, None), arm["reason"]
    assert reason in arm["reason"]


def test_a_worker_that_says_cuda_and_holds_no_gpu_memory_is_void(project, run, nvml):
    nvml.holdings = lambda _: {os.getppid(): 5000 * MIB}
    project.add_double(arm=BOTH_LANES)
    arm = run("drink").arm()
    assert arm["status"] == "void"
    assert "hold 0 MiB" in arm["reason"]
    assert any(f"PID {os.getppid()}" in warning for warning in arm["warnings"])


def test_an_arm_that_leaves_the_card_between_its_proofs_is_void(project, run, nvml, monkeypatch):
    def holdings(_):
        [events] = (project.root / "run").glob("*/events.jsonl")
        ended = events.read_text().count('"type": "attempt_end"')
        return {} if ended == 1 else dict.fromkeys(workers(), 900 * MIB)

    monkeypatch.setattr("trufflebench.telemetry.sampler.INTERVAL_SECONDS", 0.01)
    nvml.holdings = holdings
    project.add_double(arm=BOTH_LANES)
    arm = run().arm()
    assert arm["status"] == "void"
    assert "while measuring: the subject held memory on" in arm["reason"]


def test_hidden_pids_are_proven_by_a_labelled_rise_over_idle(project, run, nvml):
    nvml.mode = "wsl2"
    project.add_double(arm=BOTH_LANES)
    arm = run("drink").arm()
    assert arm["status"] == "ok"
    assert arm["resources"]["peak_gpu_memory_source"] == "device_over_idle"
    assert "900 MiB over idle to 0 MiB" in arm["checks"][-1]["detail"]


@pytest.mark.parametrize(("own_bytes", "status"), [(0, "void"), (900 * MIB, "ok")])
def test_a_hidden_stranger_s_memory_is_not_the_subject_s(project, run, nvml, own_bytes, status):
    stranger = {}

    def holdings(_):
        if own := dict.fromkeys(workers(), own_bytes):  # it arrives with the worker, and stays
            stranger[os.getppid()] = 8000 * MIB
        return own | stranger

    def leave_between_passes(meter, idle=CardMeter.idle):
        stranger.clear()
        return idle(meter)

    nvml.mode, nvml.holdings = "hidden_pids", holdings
    project.add_double(arm=BOTH_LANES)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(CardMeter, "idle", leave_between_passes)
        arm = run("drink").arm()
    resources = arm["resources"]
    assert (arm["status"], resources["peak_gpu_memory_bytes"]) == (status, None)
    assert "8,000 MiB" in (arm["reason"] or resources["unknown"]["peak_gpu_memory_bytes"])


def test_a_lost_gpu_fails_its_arms_and_they_resume(project, run, nvml):
    def holdings(_):
        events = project.root / "run/cuda/events.jsonl"
        if events.exists() and '"phase": "measure"' in events.read_text():
            nvml.lose()
        return dict.fromkeys(workers(), 900 * MIB)

    project.add_double("lexical")
    project.add_double("cuda", arm=BOTH_LANES)
    project.add_double("later", arm=BOTH_LANES)
    sound, nvml.holdings = nvml.holdings, holdings
    done = run("drink")
    assert done.arm("lexical")["retrieval"]["mean_file_recall_at_5"] == 1
    for name in ("cuda", "later"):
        assert (done.arm(name)["status"], done.arm(name)["retrieval"]["mrr"]) == ("failed", None)
        assert "was lost during the run" in done.arm(name)["reason"]

    nvml.holdings, nvml.lost_with = sound, None
    done = run("drink", resume=True)
    assert [arm["retrieval"]["mrr"] for arm in done.summary["arms"].values()] == [1, 1, 1]


def test_an_old_driver_or_an_absent_card_is_refused_before_any_work(project, run, nvml):
    project.add_double(arm=BOTH_LANES + "gpu = 7")
    with pytest.raises(InputError, match=r"arms\.a: there is no usable GPU 7"):
        run()
    vars(nvml).update(OLD_DRIVER)
    with pytest.raises(InputError, match="needs NVIDIA driver 580"):
        run()
    assert not (project.root / "run").exists()


def test_a_host_without_a_gpu_is_told_which_arms_can_run(project, run, nvml):
    nvml.cards.clear()
    project.add_double("lexical")
    project.add_double("cuda", arm=BOTH_LANES)
    project.add('[builds.slow]\nsource = "absent"\nrevision = "main"\n[arms.slow]\nbuild = "slow"')
    with pytest.raises(InputError) as refusal:
        run()
    [problem] = refusal.value.problems
    assert "arms.cuda: No usable GPU" in problem
    assert problem.endswith("These can run here: --arm lexical --arm slow")
