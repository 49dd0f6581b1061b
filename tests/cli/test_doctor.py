"""`trufflebench doctor`, with fake cards and disks, and the real engine where one is needed."""

import json
import re
import shutil
from types import SimpleNamespace

import pynvml
import pytest
from typer.testing import CliRunner

from tests.doubles.gpu_engine import GpuEngine
from tests.doubles.libcuda import build_libcuda
from tests.doubles.nvml import UUIDS, FakeNvml
from tests.formats.validation import ARM
from tests.sources.trees import commit
from trufflebench.cli.app import make_app
from trufflebench.execution import host_health
from trufflebench.execution.host_health import Disk, check_cgroups, image_need
from trufflebench.record.events import SandboxRecord
from trufflebench.support.errors import InputError
from trufflebench.tools import doctor

CUDA_ARM = '[arms.cuda]\nbuild = "b"\nsemantic = true\nrerank = true\nprovider = "cuda"\n'
NO_DRIVER = {"nvmlInit": pynvml.NVML_ERROR_LIBRARY_NOT_FOUND}


@pytest.fixture
def machine(project, monkeypatch):
    """A fit GPU host, for a test to spoil."""
    project.add(ARM)
    disk = SimpleNamespace(total=2**50, free=50 * 2**30)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: disk)
    engine = GpuEngine(hook=build_libcuda()).install(monkeypatch)
    return SimpleNamespace(engine=engine, disk=disk, nvml=FakeNvml().install(monkeypatch))


def invoke(*arguments):
    return CliRunner().invoke(make_app(), ["doctor", *map(str, arguments)], catch_exceptions=False)


def examine(check, *arguments, sandbox="local"):
    """The exit code, and that check's findings."""
    result = invoke(*arguments, "--json", "--sandbox", sandbox)
    report = json.loads(result.stdout)
    assert report["passed"] == (result.exit_code == 0)
    findings = (it for it in report["checks"] if it["check"] == check)
    return result.exit_code, [f"{it['status']}: {it['message']}" for it in findings]


@pytest.mark.docker
def test_a_fit_host_gets_one_line_for_each_check(
    project, machine, engine, tmp_path, vocabulary, monkeypatch
):
    monkeypatch.setattr(host_health, "find_image", lambda *_: True)
    project.add(CUDA_ARM)
    (project.root / "program").write_text("#!/bin/sh\n")
    project.config.write_text(project.config.read_text().replace("/bin/sh", "program"))
    result = invoke(project.config)
    shown = result.stdout.replace(str(tmp_path), "TMP").replace(str(vocabulary), "KEPT")
    shown = re.sub(r"user \d+:\d+, with \d+", "user U, with N", shown)
    shown = re.sub(
        r"(ok     |warning)  (disk +)\S+( GiB free for the engine.*peak).*", r"\2N\3", shown
    )
    assert result.exit_code == 0
    assert shown.splitlines() == [
        "ok       config       arms: a, cuda",
        f"ok       engine       Docker {engine.info()['ServerVersion']}",
        "ok       driver       580.65.06, with GPU 0 (NVIDIA Fake 4090, compute capability 8.9)",
        "ok       tokenizer    o200k_base is at KEPT/fb374d419588a4632f3f557e76b4b70aebbca790",
        "ok       models       embedder: a run would download "
        "jinaai/jina-embeddings-v2-base-code (0.60 GiB)",
        "ok       models       reranker: a run would download rozgo/bge-reranker-v2-m3 (2.13 GiB)",
        "ok       corpora      alpha: TMP/project/corpora/alpha, files to index: 3",
        "ok       corpora      beta: TMP/project/corpora/beta, files to index: 1",
        "ok       builds       b: binary a8076d3d28d2",
        "ok       sandbox      one started, as user U, with N open files",
        "ok       cgroups      the limits were applied, and the processes can be sampled",
        f"ok       GPU runtime  CUDA works in a sandbox, on {UUIDS[0]}",
        "ok       disk         50.00 GiB free for the cache (TMP/cache); "
        "models and images need 2.73 GiB at their peak",
        "disk         N GiB free for the engine's images; "
        "models and images need 0.00 GiB at their peak",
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


def test_trials_on_the_bare_host_fail_as_their_run_would(project, machine):
    project.configure('workloads = ["trials"]')
    project.add('[agent]\nkind = "command"\nimage = "agent:1"\ncommand = ["agent", "{prompt}"]')
    code, [finding] = examine("agent", project.config)
    assert (code, "need the Docker sandbox" in finding) == (2, True)


def test_an_old_driver_and_an_absent_card(project, machine):
    project.add(CUDA_ARM + "gpu = 3")
    code, [finding] = examine("driver", project.config)
    assert (code, "there is no usable GPU 3" in finding) == (2, True)
    machine.nvml.driver_version = "550.54"
    problem = "CUDA 13 needs NVIDIA driver 580 or later, and this host has 550.54."
    assert examine("driver") == (0, [f"warning: {problem} Upgrade the driver."])
    code, [finding] = examine("driver", project.config)
    assert (code, problem in finding) == (2, True)


def test_a_card_that_no_arm_could_use(project, machine):
    machine.nvml.cards[0].compute_capability = (10, 0)
    code, [finding] = examine("driver")
    assert (code, finding[:8], "compute capability 10.0" in finding) == (0, "warning:", True)
    project.add(CUDA_ARM)
    assert examine("driver", project.config)[0] == 2


def test_cuda_that_does_not_start_fails_only_when_an_arm_needs_it(project, machine, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(build_libcuda(802).parent))
    project.add(CUDA_ARM)
    for arguments, wanted in (([], (0, "warning")), ([project.config], (2, "failure"))):
        code, [finding] = examine("GPU runtime", *arguments)
        assert (code, finding.partition(":")[0]) == wanted
        assert "CUDA_ERROR_SYSTEM_NOT_READY" in finding


def test_limits_that_were_not_applied_and_hidden_processes_are_warnings():
    record = SandboxRecord(kind="docker", isolation_enforced=True, user="1:1", pid_limit=99)
    assert check_cgroups(record, True).message.startswith(
        "the engine did not apply these limits: memory."
    )
    assert "memory and CPU figures will be null" in check_cgroups(record, False).message


@pytest.mark.docker
@pytest.mark.usefixtures("engine")
def test_a_rootless_engines_loopback_is_noted(machine):
    machine.nvml.errors |= NO_DRIVER
    machine.engine.info["SecurityOptions"] = ["name=seccomp,profile=builtin", "name=rootless"]
    [finding] = examine("network", sandbox="docker")[1]
    assert finding.startswith("note: the engine is rootless")


@pytest.mark.parametrize(("free", "code", "status"), [(2, 2, "failure"), (3, 0, "warning")])
def test_the_disk_must_hold_what_a_run_would_add(project, machine, free, code, status):
    project.add(CUDA_ARM)
    machine.disk.free = free * 2**30
    exit_code, [finding] = examine("disk", project.config)
    assert (exit_code, finding.partition(":")[0]) == (code, status)
    assert f"Free {3.73 - free:.2f} GiB" in finding


@pytest.mark.docker
def test_a_missing_image_counts_at_the_peak_of_its_build(machine, engine):
    def need():
        cuda = SimpleNamespace(requirements={"a": SimpleNamespace(runtime="cuda")}, builds={})
        return image_need(cuda, engine, "sha256:another", Disk(0, 0))

    machine.engine.info["DriverStatus"] = [["Backing Filesystem", "extfs"]]
    assert need().size_bytes == 3 * 2_650_000_000
    machine.engine.info["DriverStatus"] = [["driver-type", "io.containerd.snapshotter.v1"]]
    assert need().size_bytes == 4.5 * 2_650_000_000
    assert "containerd's root" in need().purpose


def test_only_the_docker_sandbox_needs_an_engine(machine, monkeypatch):
    def connect():
        raise InputError("no engine. Start it.")

    monkeypatch.setattr(doctor, "connect", connect)
    assert examine("engine", sandbox="docker") == (2, ["failure: no engine. Start it."])
    assert examine("engine")[0] == 0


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
    checks = json.loads(invoke(project.config, "--json", "--sandbox", "local").stdout)["checks"]
    failed = [it["check"] for it in checks if it["status"] == "failure"]
    assert failed == ["config", "models", "corpora", "builds"]


def test_the_host_is_examined_although_the_config_cannot_be_read(project, machine):
    code, [finding] = examine("sandbox", project.root / "gone.toml")
    assert (code, finding.startswith("ok: one started")) == (2, True)


def test_a_cache_that_cannot_be_made_is_a_failure(project, machine, monkeypatch):
    monkeypatch.setenv("TRUFFLEBENCH_CACHE", str(project.config))
    code, [finding] = examine("disk")
    assert (code, "Not a directory" in finding) == (2, True)


@pytest.mark.docker
@pytest.mark.usefixtures("engine")
def test_a_container_can_compile(project, machine):
    commit(project.root / "source", {"Cargo.toml": b""})
    project.add('[builds.new]\nsource = "source"\nrevision = "main"\n[arms.new]\nbuild = "new"')
    assert examine("builds", project.config, sandbox="docker")[0] == 0


def test_the_local_sandbox_cannot_compile(project, machine):
    commit(project.root / "source", {"Cargo.toml": b""})
    project.add('[builds.new]\nsource = "source"\nrevision = "main"\n[arms.new]\nbuild = "new"')
    code, findings = examine("builds", project.config)
    assert code == 2
    assert findings[-1].endswith("Build it yourself, and pass --binary new=PATH.")
