"""A small benchmark on disk: two corpora, a manifest, a config and scripted binaries."""

import hashlib
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.doubles.install import install_double
from trufflebench.tasks.manifest import whole_manifest

FILES = {
    "alpha/src/door lock.rs": b"// doors\npub fn open_door() {\n    unlock();\n}\n",
    "alpha/src/net.rs": b"fn retry() {\r\n    back_off();\r\n}\r\n",
    "alpha/README.md": b"Doors and networks.\n",
    "beta/menu.luau": b"local drink = 'caf\xe9'\nreturn drink\n",
}
# By id: the query, the labelled file, and its first and last labelled line.
TASKS = {
    "door": ("open a door", "alpha/src/door lock.rs", 2, 4),
    "retry": ("retry with back off", "alpha/src/net.rs", 1, 3),
    "drink": ("which drink", "beta/menu.luau", 1, 2),
}
# `door` is found first, `retry` second, and `drink` first: recall 1, MRR 5/6.
HITS = {
    "open a door": ["alpha/src/door lock.rs:2-4", "alpha/README.md:1-1"],
    "retry with back off": ["alpha/README.md:1-1", "alpha/src/net.rs:1-3"],
    "which drink": ["beta/menu.luau:1-2"],
}
LIMITS = {
    "maximum_tool_calls": 12,
    "maximum_emitted_tokens": 12000,
    "maximum_output_tokens_per_call": 900,
    "task_timeout_seconds": 600,
}
SHORT_LATENCY = """
[latency]
serial = 2
clients = 2
waves = 1
serial_p95_seconds = 30
concurrent_p95_seconds = 30
"""

# For a long test: `make test` runs it on the host, and `make test-slow` in a container.
slow_in_docker = pytest.mark.parametrize(
    "sandbox_kind",
    ["local", pytest.param("docker", marks=[pytest.mark.docker, pytest.mark.slow])],
    indirect=True,
)


def task_entry(task_id, query, file, first, last):
    corpus, path = file.split("/", 1)
    lines = FILES[file].splitlines(keepends=True)
    frozen = {"path": path, "sha256": hashlib.sha256(FILES[file]).hexdigest()}
    span = {"start": len(b"".join(lines[: first - 1])), "end": len(b"".join(lines[:last]))}
    return {
        "id": task_id,
        "corpus": corpus,
        "language": "mixed",
        "intent": "concept",
        "query": query,
        "prompt": f"Where is this: {query}?",
        "labels": [{**frozen, **span, "provenance": "model-labelled"}],
        "snapshot": {"parent_revision": "v1", "files": [frozen]},
    }


def manifest_data():
    return {
        "schema_version": 2,
        "workflow_version": "gpu-navigation-v1",
        "split": "development",
        "held_out_claim": False,
        "limits": dict(LIMITS),
        "solver_arms": ["ordinarytools"],
        "arms": [],
        "corpora": {
            name: {"root": f"corpora/{name}", "parent_revision": "v1", "language": "mixed"}
            for name in ("alpha", "beta")
        },
        "tasks": [task_entry(task_id, *task) for task_id, task in TASKS.items()],
    }


def as_manifest(data):
    return whole_manifest(Path("manifest.json"), json.dumps(data).encode())


@dataclass
class Outcome:
    code: int
    stdout: str
    stderr: str
    directory: Path | None = None

    @property
    def summary(self):
        return json.loads((self.directory / "summary.json").read_text())

    def arm(self, name="a"):
        return self.summary["arms"][name]

    def rows(self, name="a"):
        return {row["task_id"]: row for row in self.arm(name)["retrieval"]["tasks"]}

    def events(self, name="a", file="events.jsonl", **wanted):
        lines = map(json.loads, (self.directory / name / file).read_text().splitlines())
        return [line for line in lines if wanted.items() <= line.items()]


def _without_traceback(code, stdout, stderr):
    assert "Traceback" not in stderr, stderr
    return Outcome(code, stdout, stderr)


class Project:
    """Its commands are forks of `warm`, if given. `start` and `cold_command` never are."""

    def __init__(self, root, warm=None):
        self.root = root
        self._warm = warm
        self.config = root / "bench.toml"
        self.manifest = root / "manifest.json"
        self._tables = []
        self._runs = 0
        for file, content in FILES.items():
            self.file(file).parent.mkdir(parents=True, exist_ok=True)
            self.file(file).write_bytes(content)
        self.write_manifest(manifest_data())
        self.configure()

    def file(self, name):
        return self.root / "corpora" / name

    def write_manifest(self, data):
        self.manifest.write_text(json.dumps(data, indent=2))

    def configure(self, top=""):
        """Write the config: `top` is TOML to put before the builds and arms."""
        self._top = top
        self.config.write_text("\n".join(['manifest = "manifest.json"', top, *self._tables]))

    def add(self, tables):
        self._tables.append(tables)
        self.configure(self._top)

    def add_double(self, name="a", arm="", **script):
        """An arm, with a build of the same name. `arm` is more TOML for the arm's table."""
        install_double(self.root / f"{name}.bin", **{"hits": HITS, **script})
        self.add(f'[builds.{name}]\nbinary = "{name}.bin"\n[arms.{name}]\nbuild = "{name}"\n{arm}')

    def start(self, *arguments, **environment):
        return subprocess.Popen(
            [sys.executable, "-m", "trufflebench", *map(str, arguments)],
            cwd=self.root,
            env={**os.environ, **environment},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def command(self, *arguments, **environment):
        whole = {**os.environ, **environment}
        if not (self._warm and self._warm.can_run(whole)):
            return self.cold_command(*arguments, **environment)
        return _without_traceback(*self._warm.run(list(map(str, arguments)), self.root, whole))

    def cold_command(self, *arguments, **environment):
        """In a new interpreter, with imports and a hash seed of its own."""
        process = self.start(*arguments, **environment)
        stdout, stderr = process.communicate()
        return _without_traceback(process.returncode, stdout, stderr)

    def run(self, *arguments, sandbox="local", **environment):
        self._runs += 1
        out = self.root / f"run{self._runs}"
        outcome = self.command(
            "run", self.config, "--sandbox", sandbox, "--out", out, *arguments, **environment
        )
        outcome.directory = out
        return outcome
