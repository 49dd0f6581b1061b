"""What `run` refuses before it fetches or builds anything large."""

import os
import re
import shutil
from types import SimpleNamespace

import docker
import pytest

from tests.doubles.gpu_engine import GpuEngine
from tests.doubles.libcuda import build_libcuda
from tests.doubles.nvml import UUIDS, FakeCard, FakeNvml
from tests.formats.validation import ARM
from tests.project import Outcome
from tests.sources.trees import commit
from trufflebench.builds.images import runtime_image
from trufflebench.execution import arms, frozen, preflight
from trufflebench.execution.controller import execute
from trufflebench.execution.selection import Request
from trufflebench.sources import corpora
from trufflebench.support.errors import InputError
from trufflebench.support.locations import cache_root

CUDA_ARM = '[arms.cuda]\nbuild = "b"\nsemantic = true\nrerank = true\nprovider = "cuda"\n'
CORPORA = (
    '[corpora]\nalpha = "corpora/alpha"\n'
    f'beta = {{ archive = "http://127.0.0.1/beta.zip", sha256 = "{"0" * 64}" }}\n'
)
# How runc ends under the AppArmor profile of snap's engine.
SNAP_EXEC = "echo 'exec /sbin/docker-init: operation not permitted' >&2; exit 255"
as_root = pytest.mark.skipif(os.getuid() != 0, reason="only root reads what its sandbox cannot")


class LargeWorkError(Exception):
    pass


@pytest.fixture
def host(project, monkeypatch):
    """A fit GPU host, and a config that needs a download of each kind."""

    def large_work(*_):
        raise LargeWorkError

    project.add(ARM + CUDA_ARM + CORPORA)
    for module, name in (
        (corpora, "download"),
        (preflight, "obtain_models"),
        (arms, "_with_image"),
    ):
        monkeypatch.setattr(module, name, large_work)
    disk = SimpleNamespace(total=1 << 50, free=1 << 40)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: disk)
    return SimpleNamespace(
        nvml=FakeNvml([FakeCard(uuid) for uuid in UUIDS]).install(monkeypatch),
        engine=GpuEngine(hook=build_libcuda()).install(monkeypatch),
        disk=disk,
    )


def refusal(project, sandbox="docker", **options):
    with pytest.raises(InputError) as refused:
        preflight.plan_run(Request(project.config, sandbox=sandbox, **options))
    return str(refused.value).replace(f"{project.root}/", "")


@pytest.mark.docker
def test_a_fit_host_is_tried_in_the_plain_image_with_a_passs_settings(project, host, engine):
    project.add('[container]\nmemory = "300MiB"\npids = 99')
    with pytest.raises(LargeWorkError):
        preflight.plan_run(Request(project.config))
    tried = [it for it in host.engine.created if "trufflebench.sandbox" in (it["Labels"] or ())]
    assert {it["Image"] for it in tried} == {runtime_image(engine).id}
    for settings in (it["HostConfig"] for it in tried):
        assert (settings["Memory"], settings["PidsLimit"]) == (300 << 20, 99)
        assert (settings["SecurityOpt"], settings["CapDrop"]) == (["no-new-privileges"], ["ALL"])


@pytest.mark.docker
@pytest.mark.usefixtures("engine")
def test_cuda_that_fails_in_a_container(project, host):
    host.engine.hook = build_libcuda(803)
    said = refusal(project)
    assert said.startswith(
        "bench.toml: arms.cuda: CUDA does not work in a sandbox: cuInit failed with "
        "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH (803)"
    )
    assert said.endswith("These can run here: --arm a")
    assert not list(cache_root().rglob("README.md"))  # no corpus was copied first
    assert "Toolkit" not in said


@pytest.mark.docker
@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("has_agent", [False, True])
def test_snaps_engine(project, host, monkeypatch, engine, has_agent):
    create = docker.APIClient.create_container_from_config

    def confined(api, config, *arguments, **options):
        if "no-new-privileges" in config["HostConfig"].get("SecurityOpt", ()):
            config |= {"Entrypoint": ["/bin/sh", "-c", SNAP_EXEC], "Cmd": []}
        return create(api, config, *arguments, **options)

    monkeypatch.setattr(docker.APIClient, "create_container_from_config", confined)
    host.engine.info["DockerRootDir"] = "/var/snap/docker/common/var-lib-docker"
    if has_agent:
        image = runtime_image(engine).id
        project.configure('workloads = ["trials"]')
        project.add(f'[agent]\nkind = "command"\nimage = "{image}"\ncommand = ["true"]')
    said = refusal(project)
    assert "operation not permitted. This Docker was installed as a snap" in said
    assert "Toolkit" not in said


@as_root
@pytest.mark.docker
@pytest.mark.usefixtures("engine")
def test_files_that_the_sandboxs_user_cannot_read(project, host):
    (project.root / "model").mkdir()
    (project.root / "model/model.onnx").touch(0o600)
    (project.root / "own.toml").write_text('model_dir = "model"')
    project.add('[arms.own]\nbuild = "b"\nsemantic = true\ninference = "own.toml"')
    project.file("alpha/README.md").chmod(0o640)
    in_place = '{ path = "corpora/alpha", in_place = true }'
    project.config.write_text(project.config.read_text().replace('"corpora/alpha"', in_place))
    [corpus] = refusal(project, arms=["own"]).splitlines()  # the model is read from a copy
    assert corpus.startswith("bench.toml: corpora.alpha: in a sandbox, user 65534:65534")
    assert "cannot read 1 of 3 files, such as /corpus/alpha/README.md" in corpus
    assert "chmod" not in corpus


@as_root
@pytest.mark.docker
@pytest.mark.usefixtures("engine")
def test_a_file_of_ones_group_is_read_and_one_that_is_closed_later_fails_the_arm(
    project, monkeypatch
):
    monkeypatch.setattr(os, "getgroups", lambda: [0, 4321])
    project.add('[corpora]\nbeta = { path = "corpora/beta", in_place = true }')
    project.add_double()
    file = project.file("beta/menu.luau")
    os.chown(file, 0, 4321)
    file.chmod(0o640)
    plan = preflight.plan_run(Request(project.config, tasks=["drink"], out=project.root / "run"))
    file.chmod(0o600)
    directory, summary = execute(plan)
    assert summary.arms["a"].status == "failed"
    assert "(other groups: 4321) cannot read 1 of 1 files" in summary.arms["a"].reason
    assert re.search("Its other groups.{1,40}4321", (directory / "report.html").read_text(), re.S)


@pytest.mark.slow
@pytest.mark.docker
def test_a_runs_passes_take_the_hook_when_cdi_is_stale(project, engine, monkeypatch):
    FakeNvml().install(monkeypatch)
    GpuEngine(project.root / "gone.so", build_libcuda()).install(monkeypatch)
    plain = runtime_image(engine)
    monkeypatch.setattr(arms, "runtime_image", lambda *_: plain)  # the double loads no CUDA
    (project.root / "model").mkdir()
    (project.root / "own.toml").write_text('provider = "cuda"\nmodel_dir = "model"')
    project.add_double(arm='semantic = true\ninference = "own.toml"', faults=["index_error"])
    request = Request(project.config, tasks=["drink"], out=project.root / "run")
    run = Outcome(1, "", "", execute(preflight.plan_run(request))[0])
    assert run.events(type="pass_start")[0]["sandbox"]["gpu_route"] == "hook"
    assert {it["name"]: it["passed"] for it in run.events(type="check")}["GPU access"]


@pytest.mark.parametrize(
    ("card", "cause"),
    [
        ({"compute_capability": (7, 0)}, "has compute capability 7.0"),
        ({"mig": True}, "is in MIG mode"),
    ],
)
def test_a_card_that_cannot_run_an_arm(project, host, card, cause):
    host.nvml.cards[:] = [FakeCard(**card)]
    assert f"arms.cuda: No usable GPU: GPU 0 (NVIDIA Fake 4090) {cause}" in refusal(
        project, "local"
    )


def test_a_runtime_of_ones_own_may_run_on_any_card_but_not_in_a_container(project, host):
    host.nvml.cards[:] = [FakeCard(compute_capability=(7, 0))]
    host.nvml.driver_version = "550.54.15"
    (project.root / "own.toml").write_text(
        'provider = "cuda"\nmodel_dir = "."\nruntime_library = "/opt/own/libonnxruntime.so"'
    )
    project.add('[arms.own]\nbuild = "b"\nsemantic = true\ninference = "own.toml"')
    with pytest.raises(LargeWorkError):
        preflight.plan_run(Request(project.config, ["own"], sandbox="local"))
    assert "needs NVIDIA driver 580" in refusal(project, arms=["own"])


def test_a_card_that_a_scheduler_gave_to_another(project, host, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    project.config.write_text(project.config.read_text().replace("rerank = true", "gpu = 0"))
    assert "GPU 0 is outside CUDA_VISIBLE_DEVICES='1'" in refusal(project, "local")


def test_a_mistyped_task_is_named_before_any_sandbox_starts(project, host, monkeypatch):
    monkeypatch.setattr(preflight, "SandboxCheck", None)
    assert "'dor' matches no task" in refusal(project, "local", tasks=["dor"])


def test_too_little_disk_for_the_models(project, host):
    host.disk.free = 2 << 30
    assert "need 2.73 GiB at their peak. Free 1.73 GiB" in refusal(project, "local")


def test_a_wrong_model_folder_or_a_build_that_needs_a_container(project, host):
    project.configure('models.reranker = "corpora"')
    assert refusal(project, "local").startswith("bench.toml: models.reranker: ")
    commit(project.root / "source", {"Cargo.toml": b""})
    project.add('[builds.new]\nsource = "source"\nrevision = "main"\n[arms.new]\nbuild = "new"')
    assert "is compiled in a container" in refusal(project, "local")


def test_a_local_corpus_is_read_once_although_another_must_be_fetched(project, caplog, monkeypatch):
    read, store = [], frozen.SnapshotStore
    monkeypatch.setattr(frozen, "SnapshotStore", lambda *it: read.append(it[1]) or store(*it))
    revision = commit(
        project.root / "beta", {"menu.luau": project.file("beta/menu.luau").read_bytes()}
    )
    project.file("alpha/.ignore").write_text("net.rs")
    project.add(ARM + '[corpora]\nalpha = "corpora/alpha"\n')
    project.add(f'beta = {{ source = "beta", revision = "{revision}" }}')
    plan = preflight.plan_run(Request(project.config, sandbox="local"))
    assert (len(plan.workset.valid_tasks), caplog.text.count("no arm can find")) == (2, 1)
    assert read == ["alpha", "beta"]


def test_corpora_keep_the_configs_order_although_the_first_is_fetched_last(project):
    revision = commit(
        project.root / "beta", {"menu.luau": project.file("beta/menu.luau").read_bytes()}
    )
    project.add(ARM + f'[corpora]\nbeta = {{ source = "beta", revision = "{revision}" }}\n')
    project.add('alpha = "corpora/alpha"')
    workset = preflight.plan_run(Request(project.config, sandbox="local")).workset
    assert list(workset.corpora) == ["beta", "alpha"]
