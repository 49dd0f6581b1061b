"""The double must be as harsh as trufflepig, or the whole runs against it prove nothing.

A run that passes cannot show that the double has become lenient, so these tests do.
"""

import json
import os
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.doubles.install import install_double

HITS = {"door": ["beta/b.rs:1-1", "alpha/a b.rs:1-3", "alpha/a b.rs:2-2"]}
SOURCE = b"one\n\xff\\\nthree"
UUID = "GPU-11111111-2222-3333-4444-555555555555"


class Bench:
    def __init__(self, base):
        self.base = base
        for name in ("alpha/a b.rs", "beta/b.rs"):
            (base / name).parent.mkdir()
            (base / name).write_bytes(SOURCE)
        members = "".join(f'[members.{name}]\npath = "{name}"\n' for name in ("alpha", "beta"))
        (base / "w.toml").write_text('[workspace]\nname = "bench"\n' + members)
        models = 'model_dir = "/"\nrerank_model_dir = "/"\nruntime_library = "/bin/sh"\n'
        (base / "i.toml").write_text(f'provider = "cuda"\ngpu_uuid = "{UUID}"\n{models}')
        self.env = {"HOME": str(base), "PATH": os.environ["PATH"]}
        self.env["TRUFFLEPIG_INFERENCE_CONFIG"] = str(base / "i.toml")
        self.flags = {"--workspace": "w.toml", "--root": "alpha", "--cache": "c", "-b": "20000"}

    def install(self, members=("alpha", "beta"), **script):
        install_double(self.base / "tp", hits=HITS, **script)
        for member in members:
            self.json("--member", member, "--no-daemon", "index")

    def run(self, *words):
        flags = [word for pair in self.flags.items() for word in pair]
        argv = [self.base / "tp", *flags, *words]
        return subprocess.run(argv, cwd=self.base, env=self.env, capture_output=True, timeout=30)

    def json(self, *words, code=0):
        done = self.run(*words)
        assert done.returncode == code, done.stderr
        return json.loads(done.stdout)

    def kill_daemons(self):
        for record in self.base.rglob("*.json"):
            if record.stem in ("daemon", "worker") and record.with_suffix(".sock").exists():
                os.kill(json.loads(record.read_text())["pid"], signal.SIGKILL)


@pytest.fixture
def bench():
    with tempfile.TemporaryDirectory(dir="/tmp") as base:  # socket paths must be short
        bench = Bench(Path(base))
        yield bench
        bench.kill_daemons()


@pytest.mark.parametrize(
    ("generation", "flag"), [(1, "--no-sem"), (2, "--no-rerank"), (5, "--no-cache"), (6, "-door")]
)
def test_a_flag_that_the_build_lacks_is_refused_and_not_in_help(bench, generation, flag):
    bench.install(members=(), generation=generation)
    assert bench.run("search", flag).returncode == 2
    assert flag.encode() not in bench.run("--help").stdout


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        ({"--root": "."}, "invalid_root"),
        ({"--cache": "alpha/c"}, "invalid_cache"),
        ({"--cache": "c" * 60}, "SUN_LEN"),
        ({"--workspace": "i.toml"}, "unknown field"),
        ({"-b": "600"}, "budget_too_small"),
    ],
)
def test_a_bad_setup_is_refused(bench, flags, error):
    bench.install(members=())
    bench.flags |= flags
    assert error in bench.json("status", code=2)["error"]


def test_an_unindexed_home_looks_like_a_miss(bench):
    bench.install(members=["beta"])
    page = bench.json("search", "door")
    assert (page["hits"], page["coverage"][0]["state"]) == ([], "warming")
    assert bench.run("--member", "alpha", "search", "door").returncode == 2


def test_a_large_corpus_gives_the_row_of_the_source_within_the_budget(bench, tokenizer):
    for number in range(1199):
        (bench.base / f"alpha/part_{number:04}.rs").write_text(f"fn part_{number}() {{}}\n" * 90)
    bench.install(members=["alpha"])
    bench.flags["--member"] = "alpha"
    bench.json("semantic", "prepare", "--wait")
    bench.flags["-b"] = "600"
    reply = bench.run("--sem", "--rerank", "search", "door").stdout
    page = json.loads(reply)
    assert page["coverage"] == [
        {
            "member": "alpha",
            "state": "searched",
            "generation": 1,
            "retained": 1000,
            "truncated": True,
            "partial": True,
            "unsearched": 872,
            "unsearched_kinds": ["current_source_recheck"],
            "issues": {
                "semantic_status": "partial",
                "rerank_status": "ready",
                "semantic_regions": 1200,
                "semantic_total_regions": 1200,
                "semantic_scope": "query_filters",
                "current_source_recheck": {"status": "incomplete", "unsearched_paths": 872},
                "current_source_semantic": {"status": "unverified", "files": 872},
            },
        }
    ]
    assert (page["truncated"], 2 <= len(page["hits"]) <= 7) == (True, True)
    assert 450 < tokenizer.count(reply) <= 600
    shown = bench.run("show", "path:part_0001.rs:1-90").stdout
    assert json.loads(shown)["truncated"]
    assert 450 < tokenizer.count(shown) <= 600


@pytest.mark.parametrize(
    ("query", "error"),
    [("results in: a crash", "invalid_scope"), ("lang: de", "unknown_language"), ("re:", "empty")],
)
def test_prose_that_reads_as_syntax_is_an_error(bench, query, error):
    bench.install(members=["alpha"])
    assert error in bench.json("--member", "alpha", "search", query, code=2)["error"]
    assert bench.json("--member", "alpha", "search", "door file:///home/x")["hits"] == []


def test_a_misspelt_fault_is_refused(tmp_path):
    with pytest.raises(ValueError, match="hangs"):
        install_double(tmp_path / "tp", search_faults={"door": "hangs"})


@pytest.mark.parametrize(
    ("visible", "ordinal", "code"), [(UUID, "0", 0), (UUID, "1", 2), ("", "0", 2), ("-1", "0", 2)]
)
def test_the_cuda_check_needs_its_card_to_be_visible(bench, visible, ordinal, code):
    bench.install([])
    bench.env |= {"CUDA_VISIBLE_DEVICES": visible, "ORT_DYLIB_PATH": "/bin/sh"}
    reply = bench.json("semantic-check", "/", "cuda", ordinal, code=code)
    assert ("no CUDA-capable device" in reply.get("error", "")) == bool(code)
