"""The double must refuse what trufflepig refuses, or the driver's tests prove nothing."""

import fcntl
import hashlib
import json
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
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

    def run(self, *words, timeout=30):
        flags = [word for pair in self.flags.items() for word in pair]
        argv = [self.base / "tp", *flags, *words]
        return subprocess.run(
            argv, cwd=self.base, env=self.env, capture_output=True, timeout=timeout
        )

    def json(self, *words, code=0):
        done = self.run(*words)
        assert done.returncode == code, done.stderr
        return json.loads(done.stdout)

    def issues(self, *words):
        return self.json(*words)["coverage"][0]["issues"]

    def daemons(self):
        """The live daemons of this bench, by verb."""
        found = {}
        for record in self.base.rglob("*.json"):
            if record.stem in ("daemon", "worker") and record.with_suffix(".sock").exists():
                process = psutil.Process(json.loads(record.read_text())["pid"])
                found[process.cmdline()[-1]] = process
        return found


@pytest.fixture
def bench():
    with tempfile.TemporaryDirectory(dir="/tmp") as base:  # socket paths must be short
        bench = Bench(Path(base))
        yield bench
        for process in bench.daemons().values():
            process.kill()


@pytest.mark.parametrize("generation", range(1, 7))
def test_each_dialect_searches_and_shows(bench, generation):
    bench.install(generation=generation, show_rows=2, page_hits=1)
    hits, page = [], bench.json("search", " door")
    while hits.extend(page["hits"]) or page["next"]:
        page = bench.json("more", page["next"])
    expected = {1: ["alpha", "beta", "alpha"], 5: ["alpha"], 6: ["alpha"]}
    assert [hit["member"] for hit in hits] == expected.get(generation, ["alpha", "beta"])
    assert hits[0]["path" if generation == 1 else "file"].endswith("a%20b.rs")
    shown = bench.json("show", hits[0]["handle"])
    assert [row["text"] for row in shown["lines"]] == ["one\n", r"\xff\x5c\x0a"]
    assert shown["revision"] != hashlib.sha256(SOURCE).hexdigest()
    assert bench.json("show", shown["next"])["lines"][0]["text"] == "three"
    assert bench.json("ctx", hits[0]["handle"])["hit"]["path"] == "a%20b.rs"
    assert ("system-serve" in bench.daemons()) == (generation >= 4)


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


def test_a_single_root_has_no_workspace_keys(bench):
    bench.install(members=())
    del bench.flags["--workspace"]
    assert bench.json("index")["coverage"]["indexed_files"] == 1
    page = bench.json("search", "door")
    assert "repository" not in bench.json("show", page["hits"][0]["handle"])


def test_lanes_need_preparation_and_a_warm_worker_but_cached_queries_do_not(bench):
    bench.install(cold_searches=1)
    bench.json("--member", "beta", "semantic", "prepare", "--wait")
    assert bench.json("semantic", "worker", "status")["gpu_uuid"] == UUID
    assert bench.issues("--sem", "search", "door")["semantic_reason"] == "semantic_loading"
    assert bench.issues("--sem", "search", "door")["semantic_status"] == "partial"
    waited = bench.json("semantic", "prepare", "--wait")["waited"]
    assert [row["status"]["status"]["missing"] for row in waited] == [0, 0]
    assert bench.issues("--rerank", "search", "door") == {"rerank_status": "ready"}
    assert bench.issues("--sem", "--rerank", "search", '"door"') == {"rerank_status": "skipped"}
    bench.json("semantic", "worker", "stop")
    assert bench.issues("--sem", "search", "door") == {"semantic_status": "ready"}
    assert bench.json("semantic", "worker", "status")["state"] == "NotRunning"


def with_many_files(bench, count, **script):
    for number in range(count - 1):
        (bench.base / f"alpha/part_{number:04}.rs").write_text(f"fn part_{number}() {{}}\n" * 90)
    bench.install(members=["alpha"], **script)
    bench.flags["--member"] = "alpha"


@pytest.mark.parametrize(
    ("generation", "files", "status"), [(6, 128, "ready"), (6, 129, "partial"), (5, 129, "ready")]
)
def test_the_newest_says_partial_past_128_candidates(bench, generation, files, status):
    with_many_files(bench, files, generation=generation)
    bench.json("semantic", "prepare", "--wait")
    assert bench.issues("--sem", "search", "door")["semantic_status"] == status


def test_a_large_corpus_gives_the_row_of_the_source_within_the_budget(bench, tokenizer):
    with_many_files(bench, 1200)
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


def test_a_wait_that_gave_up_has_zeros_and_the_status_has_the_truth(bench):
    with_many_files(bench, 5, preparations=[("preparation_wait_deadline", 2)])
    [waited] = bench.json("semantic", "prepare", "--wait")["waited"]
    told, [true] = waited["status"]["status"], bench.json("semantic", "status")["members"]
    assert (told["state"], told["total"], told["missing"]) == ("failed", 0, 0)
    assert (true["state"], true["cached"], true["missing"]) == ("running", 2, 3)


@pytest.mark.parametrize(
    ("query", "error"),
    [("results in: a crash", "invalid_scope"), ("lang: de", "unknown_language"), ("re:", "empty")],
)
def test_prose_that_reads_as_syntax_is_an_error(bench, query, error):
    bench.install(members=["alpha"])
    assert error in bench.json("--member", "alpha", "search", query, code=2)["error"]
    assert bench.json("--member", "alpha", "search", "door file:///home/x")["hits"] == []


def test_a_wedge_lasts_as_long_as_its_coordinator(bench):
    bench.install(search_faults={"bad": "wedge_daemon"}, daemon_mib=64)
    bench.json("status")
    for query in ("bad", "door"):
        with pytest.raises(subprocess.TimeoutExpired):
            bench.run("search", query, timeout=2)
    coordinator = bench.daemons()["workspace-serve"]
    assert coordinator.memory_info().rss > 64 << 20
    assert os.getpgid(coordinator.pid) == coordinator.pid
    coordinator.kill()
    with next(bench.base.glob("c/workspace/*/daemon.lock")).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)  # granted once the process is gone
    assert bench.json("search", "door")["hits"]


def test_a_crash_leaves_half_a_reply(bench):
    bench.install(search_faults={"door": "crash"})
    done = bench.run("search", "door")
    assert (done.returncode, done.stdout[:1]) == (-signal.SIGSEGV, b"{")


def test_ctx_answers_as_scripted_for_each_file(bench):
    def context():
        return bench.json("ctx", handle)

    bench.flags["--member"] = "alpha"
    bench.install(members=(), relationships=2, ctx_faults={"beta/b.rs": "truncated"})
    handle = bench.json("--no-daemon", "search", "door")["hits"][0]["handle"]
    sound = context()
    assert (len(sound["relationships"]), sound["truncated"]) == (2, False)
    assert sound["hit"]["revision"] == bench.json("show", handle)["revision"]
    for fault, key in [
        ("no_relationships", "relationships"),
        ("truncated", "truncated"),
        ("wrong_revision", "hit"),
        ("wrong_path", "hit"),
        ("wrong_member", "member"),
    ]:
        bench.install(members=(), relationships=2, ctx_faults={"alpha/a b.rs": fault})
        assert [name for name, value in context().items() if value != sound[name]] == [key]


@pytest.mark.parametrize("delay", [0.3, {"door": 0.3, "other": 600}])
def test_a_search_sleeps_as_scripted(bench, delay):
    bench.install(members=(), search_seconds=delay)
    started = time.monotonic()
    assert bench.json("--no-daemon", "search", "door")["hits"]
    assert time.monotonic() - started >= 0.3


def test_a_misspelt_fault_is_refused(tmp_path):
    with pytest.raises(ValueError, match="hangs"):
        install_double(tmp_path / "tp", search_faults={"door": "hangs"})


@pytest.mark.parametrize(("generation", "code"), [(4, 0), (5, 2)])
def test_a_search_past_the_deadline_times_out_from_generation_5(bench, generation, code):
    bench.install(["alpha"], generation=generation, search_seconds=0.02, deadline_seconds=0.01)
    reply = bench.json("--no-daemon", "--member", "alpha", "search", "door", code=code)
    assert ("timed_out" in reply.get("error", "")) == bool(code)


@pytest.mark.parametrize(
    ("visible", "ordinal", "code"), [(UUID, "0", 0), (UUID, "1", 2), ("", "0", 2), ("-1", "0", 2)]
)
def test_the_cuda_check_needs_its_card_to_be_visible(bench, visible, ordinal, code):
    bench.install([])
    bench.env |= {"CUDA_VISIBLE_DEVICES": visible, "ORT_DYLIB_PATH": "/bin/sh"}
    reply = bench.json("semantic-check", "/", "cuda", ordinal, code=code)
    assert ("no CUDA-capable device" in reply.get("error", "")) == bool(code)
