"""`trufflebench doctor`, on a made-up host unless the test says otherwise."""

import json
import shutil
from types import SimpleNamespace

import pynvml
import pytest
from typer.testing import CliRunner

from tests.doubles.nvml import FakeNvml
from tests.formats.validation import ARM
from tests.sources.trees import commit
from trufflebench.cli.app import make_app
from trufflebench.errors import InputError
from trufflebench.experiment import doctor, host, host_health

CUDA_ARM = '[arms.cuda]\nbuild = "b"\nsemantic = true\nrerank = true\nprovider = "cuda"\n'
NO_DRIVER = {"nvmlInit": pynvml.NVML_ERROR_LIBRARY_NOT_FOUND}


@pytest.fixture
def machine(project, tmp_path, monkeypatch):
    """A fit GPU host with no image yet, for a test to spoil."""
    project.add(ARM)
    engine = {"ServerVersion": "28.0", "CgroupVersion": "2", "Runtimes": {"nvidia": {}}}
    engine |= dict.fromkeys(("MemoryLimit", "CpuCfsQuota", "PidsLimit"), True)
    engine["DockerRootDir"] = str(tmp_path)
    client = SimpleNamespace(info=lambda: engine, api=SimpleNamespace(images=lambda name: []))
    disk = SimpleNamespace(free=50 * 2**30)
    for module in (doctor, host):
        monkeypatch.setattr(module, "connect", lambda: client)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: disk)
    monkeypatch.setattr(host_health, "_CONTAINER_MARKER", tmp_path / "dockerenv")
    return SimpleNamespace(engine=engine, disk=disk, nvml=FakeNvml().install(monkeypatch))


def invoke(*arguments):
    return CliRunner().invoke(make_app(), ["doctor", *map(str, arguments)], catch_exceptions=False)


def examine(check, *arguments):
    """The exit code, and that check's findings."""
    result = invoke(*arguments, "--json")
    report = json.loads(result.stdout)
    assert report["passed"] == (result.exit_code == 0)
    findings = (it for it in report["checks"] if it["check"] == check)
    return result.exit_code, [f"{it['status']}: {it['message']}" for it in findings]


def test_a_fit_host_gets_one_line_for_each_check(project, machine, tmp_path, vocabulary):
    project.add(CUDA_ARM)
    (project.root / "program").write_text("#!/bin/sh\n")
    project.config.write_text(project.config.read_text().replace("/bin/sh", "program"))
    result = invoke(project.config)
    shown = result.stdout.replace(str(tmp_path), "TMP").replace(str(vocabulary), "KEPT")
    assert result.exit_code == 0
    assert shown.splitlines() == [
        "ok       config       arms: a, cuda",
        "ok       engine       Docker 28.0",
        "ok       cgroups      version 2, with memory, CPU and process limits",
        "ok       GPU runtime  the NVIDIA Container Toolkit is installed",
        "ok       driver       580.65.06 runs CUDA 13, on GPU 0 (NVIDIA Fake 4090)",
        "ok       tokenizer    o200k_base is at KEPT/fb374d419588a4632f3f557e76b4b70aebbca790",
        "ok       models       embedder: a run would download "
        "jinaai/jina-embeddings-v2-base-code (0.60 GiB)",
        "ok       models       reranker: a run would download rozgo/bge-reranker-v2-m3 (2.13 GiB)",
        "ok       corpora      alpha: TMP/project/corpora/alpha, files to index: 3",
        "ok       corpora      beta: TMP/project/corpora/beta, files to index: 1",
        "ok       builds       b: binary a8076d3d28d2",
        "ok       disk         50.00 GiB free for the cache (TMP/cache) and images (TMP); "
        "models and images add 5.31 GiB",
    ]


def test_a_missing_gpu_fails_only_when_a_selected_arm_needs_one(project, machine):
    project.add(CUDA_ARM)
    machine.nvml.errors |= NO_DRIVER
    for arguments in ([], [project.config, "--arm", "a"]):
        code, [finding] = examine("driver", *arguments)
        assert (code, finding.partition(".")[0]) == (0, "note: only CUDA arms need one")
    code, [finding] = examine("driver", project.config)
    assert code == 2
    assert finding.startswith(f"failure: {project.config}: arms.cuda: No usable GPU")
    assert finding.endswith("These can run here: --arm a")


def test_an_old_driver_and_an_absent_card(project, machine):
    project.add(CUDA_ARM + "gpu = 3")
    code, [finding] = examine("driver", project.config)
    assert (code, "there is no usable GPU 3" in finding) == (2, True)
    machine.nvml.driver_version = "550.54"
    problem = "CUDA 13 needs NVIDIA driver 580 or later, and this host has 550.54."
    assert examine("driver") == (0, [f"warning: {problem} Upgrade the driver."])
    code, [finding] = examine("driver", project.config)
    assert (code, problem in finding) == (2, True)


def test_the_gpu_runtime(project, machine, tmp_path, monkeypatch):
    def verdict(*arguments):
        code, [finding] = examine("GPU runtime", *arguments)
        return code, finding.partition(":")[0]

    project.add(CUDA_ARM)
    monkeypatch.setenv("PATH", str(tmp_path))
    machine.engine["Runtimes"] = {"runc": {}}
    assert (verdict(), verdict(project.config)) == ((0, "note"), (2, "failure"))
    (tmp_path / "dockerenv").touch()
    assert verdict(project.config) == (0, "warning")
    machine.engine["DiscoveredDevices"] = [{"ID": "nvidia.com/gpu=all"}]
    assert verdict(project.config) == (0, "ok")


def test_limits_that_the_engine_cannot_apply_are_a_warning(machine):
    machine.engine["MemoryLimit"] = False
    code, [finding] = examine("cgroups")
    assert code == 0
    assert finding.startswith(
        "warning: version 2, but the engine cannot apply these limits: memory"
    )


@pytest.mark.parametrize(("free", "code", "status"), [(5, 2, "failure"), (6, 0, "warning")])
def test_the_disk_must_hold_what_a_run_would_add(project, machine, free, code, status):
    project.add(CUDA_ARM)
    machine.disk.free = free * 2**30
    exit_code, [finding] = examine("disk", project.config)
    assert (exit_code, finding.partition(":")[0]) == (code, status)
    assert f"Free {6.31 - free:.2f} GiB" in finding


def test_only_the_docker_sandbox_needs_an_engine(machine, monkeypatch):
    def connect():
        raise InputError("no engine. Start it.")

    monkeypatch.setattr(doctor, "connect", connect)
    assert examine("engine") == (2, ["failure: no engine. Start it."])
    assert examine("engine", "--sandbox", "local")[0] == 0


def test_nothing_is_fetched(project, machine, monkeypatch):
    monkeypatch.delenv("TRUFFLEBENCH_VOCABULARY")
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(project.root))
    project.add(
        f'[corpora.alpha]\narchive = "http://me:secret@127.0.0.1/a.zip"\nsha256 = "{"0" * 64}"\n'
        '[corpora.beta]\nsource = "file:///beta"\nrevision = "manifest"'
    )
    assert examine("tokenizer") == (0, ["ok: a run would download o200k_base"])
    assert examine("corpora", project.config) == (
        0,
        [
            "ok: alpha: a run would download http://127.0.0.1/a.zip",
            "ok: beta: a run would look up v1 at file:///beta",
        ],
    )


def test_a_changed_labelled_file_fails_only_when_no_task_is_left(project, machine):
    project.file("beta/menu.luau").write_text("changed")
    code, findings = examine("corpora", project.config)
    assert (code, findings[-1].partition(":")[0]) == (0, "warning")
    project.configure('tasks = ["drink"]')
    assert examine("corpora", project.config)[0] == 2


def test_each_failure_comes_under_its_own_check(project, machine):
    project.configure("round = 1\nmodels.embedder = 'gone'")
    project.add(CUDA_ARM + '[builds.old]\nbinary = "gone"\n[arms.old]\nbuild = "old"')
    shutil.rmtree(project.file("beta"))
    checks = json.loads(invoke(project.config, "--json").stdout)["checks"]
    failed = [it["check"] for it in checks if it["status"] == "failure"]
    assert failed == ["config", "models", "corpora", "builds"]


def test_the_host_is_examined_although_the_config_cannot_be_read(project, machine):
    assert examine("engine", project.root / "gone.toml") == (2, ["ok: Docker 28.0"])


def test_a_cache_that_cannot_be_made_is_a_failure(project, machine, monkeypatch):
    monkeypatch.setenv("TRUFFLEBENCH_CACHE", str(project.config))
    code, [finding] = examine("disk")
    assert (code, "Not a directory" in finding) == (2, True)


@pytest.mark.docker
def test_a_real_engine(engine):
    assert examine("engine")[1] == [f"ok: Docker {engine.info()['ServerVersion']}"]


def test_the_local_sandbox_cannot_compile(project, machine):
    commit(project.root / "source", {"Cargo.toml": b""})
    project.add('[builds.new]\nsource = "source"\nrevision = "main"\n[arms.new]\nbuild = "new"')
    assert examine("builds", project.config)[0] == 0
    code, findings = examine("builds", project.config, "--sandbox", "local")
    assert code == 2
    assert findings[-1].endswith("Build it with cargo, and pass --binary new=PATH.")
