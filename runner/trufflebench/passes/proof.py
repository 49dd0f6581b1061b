"""Checks that the sandbox, and what runs in it, are what the record says."""

import time
from collections.abc import Mapping
from typing import Any

from trufflebench.record.run import ArmRecord
from trufflebench.sandbox.gpu_access import cuda_problem
from trufflebench.sandbox.interface import Sandbox
from trufflebench.sources.contents import Fingerprint
from trufflebench.subjects.client import Client
from trufflebench.subjects.registry import adapter_of
from trufflebench.subjects.setup import Layout
from trufflebench.support.errors import ArmError

_SECOND_LOOK_SECONDS = 0.25


def check_binary(client: Client, path: str, pinned: str) -> None:
    found = client.sandbox.inspect("sha256", path)
    detail = f"SHA-256 {found}" + ("" if found == pinned else f", not the pinned {pinned}")
    client.journal.check("binary", found == pinned, detail)


def check_corpora_readable(
    client: Client, layout: Layout, fingerprints: Mapping[str, Fingerprint]
) -> None:
    """An indexer skips what it cannot read, and a wrong mount looks like an empty corpus."""
    paths = [
        f"{layout.roots[corpus]}/{path}"
        for corpus, fingerprint in fingerprints.items()
        for path in fingerprint.files
    ]
    problem = reading_problem(client.sandbox, layout.give("listing", "\0".join(paths)), len(paths))
    detail = problem or f"user {client.sandbox.record.user} can read all {len(paths)} files"
    client.journal.check("corpora", problem is None, detail, otherwise=ArmError)


def reading_problem(sandbox: Sandbox, listing: str, count: int) -> str | None:
    """`listing` is the sandbox's path of a file that names `count` others."""
    refused = sandbox.inspect("unreadable", listing)
    if not refused["count"]:
        return None
    groups = ", ".join(map(str, sandbox.record.groups or ())) or "none"
    return (
        f"user {sandbox.record.user} (other groups: {groups}) cannot read {refused['count']} of "
        f"{count} files, such as {', '.join(refused['examples'])}. Run as their owner or a "
        "member of their group, or use a copy of your own. A sandbox never runs as root, and does "
        "not see a file system that is mounted inside the folder."
    )


def check_gpus_visible(client: Client, uuids: list[str]) -> None:
    """Some engines accept a request for GPUs, and ignore it."""
    problem = cuda_problem(client.sandbox, uuids)
    detail = problem or f"CUDA shows {', '.join(uuids)} in the container"
    client.journal.check("GPU access", problem is None, detail, otherwise=ArmError)


def check_daemons(client: Client, arm: ArmRecord, when: str) -> dict[int, str]:
    """Gives each daemon's verb, by its PID."""
    daemons, foreign = _daemons(client.sandbox, arm)
    if foreign:  # one that is just starting passes through env or a shell
        time.sleep(_SECOND_LOOK_SECONDS)
        daemons, foreign = _daemons(client.sandbox, arm)
    if foreign:
        detail = "; ".join(
            f"{daemon['verb']!r} runs {daemon['path']} (SHA-256 {daemon['sha256'] or 'unreadable'})"
            ", not the measured binary"
            for daemon in foreign[:3]
        )
    elif daemons and adapter_of(arm).daemon_suffix is None:
        detail = f"it left running: {', '.join(sorted(it['path'] for it in daemons))}"
    elif daemons:
        detail = f"the measured binary runs {', '.join(sorted(d['verb'] for d in daemons))}"
    else:
        detail = "none is running"
    client.journal.check(f"daemons {when}", not foreign, detail)
    return {daemon["pid"]: daemon["verb"] for daemon in daemons}


def _daemons(sandbox: Sandbox, arm: ArmRecord) -> tuple[list[Any], list[Any]]:
    if (suffix := adapter_of(arm).daemon_suffix) is None:
        return sandbox.inspect("daemons"), []
    daemons = sandbox.inspect("daemons", suffix)
    return daemons, [daemon for daemon in daemons if daemon["sha256"] != arm.build.binary_sha256]
