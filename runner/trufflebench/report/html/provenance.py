"""What was run, on what, and the command that runs it again."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from trufflebench.record.events import PassStart, SandboxRecord
from trufflebench.record.journal import read_events
from trufflebench.record.run import RunRecord
from trufflebench.report.comparison_wording import counted
from trufflebench.report.html.stored import StoredArm
from trufflebench.report.publishing import published_command
from trufflebench.subjects.registry import adapter_of
from trufflebench.support.errors import InputError
from trufflebench.support.sizes import gibibytes

Facts = dict[str, str]

_GPU_ROUTES = {"cdi": "CDI", "gpus": "--gpus", "hook": "NVIDIA's hook"}


def repeat_command(run: RunRecord) -> str:
    if run.command:
        return published_command(run.command)
    arguments = ["run", run.config_path]
    for arm in run.arms:
        arguments += ["--arm", arm]
    if run.sandbox != "docker":
        arguments += ["--sandbox", run.sandbox]
    return published_command(["trufflebench", *arguments])


def run_facts(run: RunRecord) -> Facts:
    host = run.host
    facts = {
        "Started": run.started_at,
        "trufflebench": run.trufflebench,
        "Workloads": f"{', '.join(run.workloads)}; {counted(run.rounds, 'round')}",
        "Scope": run.scope,
        "Manifest": run.manifest_path,
        "Manifest SHA-256": run.manifest_sha256,
        "Tokenizer": run.tokenizer or "none, so tokens are unknown",
        "Sandbox": f"Docker {host.docker}"
        if run.sandbox == "docker"
        else "local: mounts, network and limits were not enforced",
        "Host": f"{host.name}, {host.kernel}, {gibibytes(host.memory_bytes, 1)}",
        "CPU": host.cpu + (f", {counted(host.cpu_count, 'core')}" if host.cpu_count else ""),
    }
    if host.usable_cores and host.usable_cores != host.cpu_count:
        facts["CPU"] += f", of which the controller could use {host.usable_cores:g}"
    if run.options.executor != "local":
        facts["Driver's host"] = f"{facts.pop('Host')}, {facts.pop('CPU')}"
    if host.gpus:
        facts["NVIDIA driver"] = host.gpus.driver_version
        for card in host.gpus.cards:
            capability = card.compute_capability and f"compute capability {card.compute_capability}"
            parts = (card.name or "name unknown", capability, card.uuid)
            facts[f"GPU {card.index}"] = ", ".join(filter(None, parts))
    for name, corpus in run.corpora.items():
        commit = f"commit {corpus.commit}, " if corpus.commit else ""
        facts[f"Corpus {name}"] = (
            f"{counted(corpus.files, 'file')}, {commit}fingerprint {corpus.fingerprint}"
        )
    if run.absent_corpora:
        facts["Absent corpora"] = ", ".join(run.absent_corpora)
    return facts


def arm_facts(arm: StoredArm) -> Facts:
    facts: dict[str, str | None] = {
        "Source": f"{arm.compared.source}, arm {arm.compared.name_in_source}"
    }
    if build := arm.compared.build:
        facts |= {
            "Build": build.name + (f" (baseline engine, {build.baseline})" * bool(build.baseline)),
            "Tool": build.tool,
            "Binary SHA-256": build.binary_sha256,
            "Script SHA-256": build.script_sha256,
            "Lock file SHA-256": build.lock_sha256,
            "Packages": _versions(build.packages),
            "Commit": build.commit,
            "Uncommitted edits": build.worktree_sha256,
            "Features": ", ".join(build.features or ()),
            "Toolchain": _versions(build.toolchain or {}),
            "Image": build.image_id,
        }
    if record := arm.run and arm.run.arms.get(arm.compared.name_in_source):
        lanes = ["lexical", *["semantic"] * record.semantic, *["rerank"] * record.rerank]
        facts |= {
            "Lanes": None if record.build.definition else ", ".join(lanes),
            "Provider": record.provider,
            "Not proven": adapter_of(record).unproven,
            "Search settings": _versions(
                {key: str(it) for key, it in record.search.model_dump().items() if it}
            ),
            "Format": record.format if record.format != "json" else None,
            "GPU": record.gpu_uuid,
            "Reranker's GPU": record.rerank_gpu_uuid,
            "Models": _versions(record.models),
        }
        if runtime := record.runtime:
            facts["Base image"] = f"{runtime.base}, {runtime.base_id}"
            facts["Libraries"] = _versions(runtime.libraries)
    if sandbox := _first_sandbox(arm):
        facts |= {
            "Sandbox user": sandbox.user,
            "Its other groups": ", ".join(map(str, sandbox.groups or ())),
            "Open files allowed": str(sandbox.open_files_limit or ""),
            "GPU passed by": sandbox.gpu_route and _GPU_ROUTES[sandbox.gpu_route],
        }
    if summary := arm.summary:
        facts |= {f"Node {name}": str(it) for name, it in sorted(summary.hosts.items())}
        facts |= {
            "Index": {True: "reused", False: "made in this run", None: None}[summary.index_reused],
            "Snapshots indexed in this run": str(summary.indexes_made or ""),
            "Index seeded from": summary.index_seeded_from,
        }
    return {title: fact for title, fact in facts.items() if fact}


def _first_sandbox(arm: StoredArm) -> SandboxRecord | None:
    if arm.run:
        with suppress(InputError):  # a damaged journal is reported where it is read whole
            directory = Path(arm.compared.source, arm.compared.name_in_source)
            for _, event in read_events(directory, PassStart):
                return event.sandbox
    return None


def _versions(versions: Mapping[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in versions.items())
