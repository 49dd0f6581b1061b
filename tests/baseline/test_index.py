"""Indexes and result sets: what the cache keeps, and for how long."""

import os
import shutil
import sys
import time

import pytest


def test_status_and_index_report_the_generation_and_coverage(lone):
    assert lone.ask("--member", "beta", "status")["generation"] == 0
    published = {
        "generation": 1,
        "coverage": {
            "total_files": 1,
            "indexed_files": 1,
            "excluded_files": 0,
            "walk_failures": 0,
            "indexed_bytes": 48,
        },
        "workspace": "house",
        "member": "beta",
        "repository": str(lone.corpus / "beta"),
    }
    assert lone.ask("--member", "beta", "index") == published
    abilities = {"semantic_feature": True, "tokenizer": "o200k_base"}
    assert lone.ask("--member", "beta", "status") == published | abilities


def test_an_unindexed_member_never_passes_for_a_miss(lone):
    lone.ask("--member", "beta", "index")
    reason = f"not_indexed: {lone.corpus / 'alpha'} has no index in this cache; run `index`"
    assert lone.error("search", "lantern") == f"workspace_unavailable: {reason}"
    row = lone.ask("search", "lantern ws:all")["coverage"][0]
    assert row == {"member": "alpha", "state": "unavailable", "reason": reason}


def test_a_changed_file_makes_its_handles_stale(lone):
    lone.ask("index")
    handle = lone.handle("bolt")
    assert lone.ask("index")["generation"] == 1
    (lone.corpus / "alpha/latch.rs").write_text("// bolt\n")
    assert (
        lone.error("show", handle) == "stale_source: latch.rs has changed; index and search again"
    )
    assert lone.ask("index")["generation"] == 2
    assert lone.error("ctx", handle) == "stale_result: the index has changed; search again"


def test_a_cache_can_move_and_gives_the_same_bytes(lone, tmp_path):
    lone.ask("index")
    moved = shutil.copytree(lone.cache, tmp_path / "cache")
    workspace = tmp_path / "moved.toml"
    workspace.write_text(lone.workspace.read_text().replace('"corpus', f'"{lone.corpus}'))
    expected = lone.ask("search", "lantern")
    shutil.rmtree(lone.cache)
    assert lone.ask("--cache", moved, "--workspace", workspace, "search", "lantern") == expected


def test_a_cache_inside_the_corpus_is_refused_before_anything_is_written(fresh):
    root = fresh.corpus / "alpha"
    fresh.cache = root / "cache"
    assert fresh.error("index") == f"invalid_cache: --cache lies inside {root}; move it out"
    assert not fresh.cache.exists()


def test_a_set_expires_after_ten_minutes(bm25):
    handle = bm25.handle("bolt ages")
    born = time.time() - 601
    os.utime(bm25.cache / "bm25/results" / f"{handle[:32]}.json", (born, born))
    assert bm25.error("show", handle).startswith("expired_result: ")
    assert bm25.handle("bolt ages") == handle
    assert bm25.ask("show", handle)["verified"] is True


def test_fifty_sets_are_kept(bm25):
    oldest, second, *_ = [bm25.handle(f"bolt {number}x") for number in range(51)]
    assert bm25.error("show", oldest).startswith("expired_result: ")
    assert bm25.ask("show", second)["verified"] is True


@pytest.mark.skipif(os.geteuid() == 0, reason="root can read any file")
@pytest.mark.parametrize("fresh", ["bm25", "grep"], indirect=True)
def test_an_unreadable_file_is_counted_and_passed_over(lone):
    (lone.corpus / "alpha/rooms/00.txt").chmod(0)
    assert lone.ask("index")["coverage"]["walk_failures"] == 1
    assert lone.files("lantern")[0] == "alpha/rooms/01.txt"


@pytest.mark.parametrize("fresh", ["grep"], indirect=True)
def test_grep_reads_live_files_and_needs_ripgrep(lone):
    lone.ask("index")
    (lone.corpus / "alpha/new.txt").write_text("trapdoor\n")
    assert lone.ask("show", lone.handle("trapdoor"))["lines"][0]["text"] == "trapdoor\n"
    lone.environment["PATH"] = os.path.dirname(sys.executable)
    if shutil.which("rg", path=lone.environment["PATH"]):
        pytest.skip("ripgrep lies beside this interpreter")
    message = "ripgrep_missing: the grep ranker needs `rg` on PATH; install ripgrep"
    assert lone.error("index") == message
