"""`--sem`, `--rerank` and the `semantic` verbs, with the real model on the CPU."""

import shutil

import pytest

LANES = ("--sem", "--rerank")


def issues(baseline, *arguments):
    return baseline.ask("search", *arguments)["coverage"][0]["issues"]


def completed(regions):
    counts = {"cursor": regions, "total": regions, "cached": regions, "missing": 0, "failures": 0}
    return {"generation": 1, "state": "completed", **counts, "error": None}


def test_sem_finds_a_paraphrase_that_bm25_misses(prepared):
    assert prepared.files("--no-sem", "unlock fastener") == []
    found = prepared.files("--sem", "-n", "2", "unlock fastener")
    assert found == ["alpha/latch.rs", "alpha/door.py"]
    assert issues(prepared, "--sem", "unlock fastener") == {"semantic_status": "ready"}


def test_files_that_both_rankings_hold_come_first_and_each_comes_once(prepared):
    found = prepared.files("--sem", "open the entrance")
    assert found[:2] == ["alpha/door.py", "alpha/hall.py"]
    assert len(found) == len(set(found)) == 16


def test_rerank_reorders_the_lexical_hits_and_adds_none(prepared):
    assert prepared.files("open the entrance") == ["alpha/door.py", "alpha/hall.py"]
    assert prepared.files("--rerank", "open the entrance") == ["alpha/hall.py", "alpha/door.py"]
    assert issues(prepared, "--rerank", "open the entrance") == {"rerank_status": "ready"}


def test_a_query_with_no_words_finds_nothing_and_skips_the_reranker(prepared):
    assert prepared.files(*LANES, "?!") == []
    assert issues(prepared, *LANES, "?!") == {
        "semantic_status": "ready",
        "rerank_status": "skipped",
    }


def test_a_long_query_that_is_not_utf8_is_answered(prepared):
    query = "caf\udce9 " + "bolt " * 5000
    assert issues(prepared, *LANES, query) == {"semantic_status": "ready", "rerank_status": "ready"}


def test_show_accepts_the_lane_flags(prepared):
    handle = prepared.handle(*LANES, "unlock fastener")
    assert prepared.ask(*LANES, "show", handle)["path"] == "latch.rs"


def test_prepare_and_status_reply_for_each_member(prepared):
    members = [{"member": "alpha", **completed(17)}, {"member": "beta", **completed(2)}]
    status = prepared.ask("--no-daemon", "semantic", "status")
    assert status == {"workspace": "house", "command": "semantic status", "members": members}
    waited = {"captured_generation": 1, "state": "completed", "status": completed(2)}
    reply = prepared.ask("--member", "beta", "semantic", "prepare", "--wait")
    assert reply["waited"] == [{"member": "beta", "status": waited}]


def test_the_worker_names_its_provider(prepared):
    assert prepared.ask("semantic", "worker", "status") == {
        "state": "Ready",
        "provider": "cpu",
        "gpu_uuid": None,
        "loaded": True,
        "handshake_match": True,
        "error": None,
        "rerank_loaded": True,
        "rerank_gpu_uuid": None,
        "rerank_error": None,
    }


def test_a_copied_cache_gives_the_same_bytes(prepared, fresh, model):
    shutil.copytree(prepared.cache, fresh.cache, ignore=shutil.ignore_patterns("*.sock"))
    fresh.target = prepared.target
    fresh.configure(model_dir=model, rerank_model_dir=model)
    fresh.ask(*LANES, "search", "bolt")
    fresh.settled_worker()
    search = (*LANES, "search", "lamp")
    assert fresh.run(*search).stdout == prepared.run(*search).stdout


def test_vectors_belong_to_one_generation_of_a_single_root(fresh, model):
    fresh.target = ["--root", fresh.corpus / "odd", "--budget", "100000"]
    fresh.configure(model_dir=model)
    assert fresh.ask("semantic", "status")["generation"] == 0
    assert fresh.error("semantic", "prepare").startswith("not_indexed: ")
    fresh.ask("index")
    assert fresh.ask("semantic", "prepare") == completed(264)
    assert fresh.ask("--sem", "search", "photo")["coverage"]["semantic_status"] == "ready"

    (fresh.corpus / "odd/vacant.txt").write_text("tenant\n")
    fresh.ask("index")
    assert fresh.ask("semantic", "status")["missing"] == 264
    assert fresh.ask("--sem", "search", "tenant")["coverage"]["semantic_status"] == "partial"
    assert fresh.files("--sem", "tenant") == ["odd/vacant.txt"]

    (fresh.corpus / "odd/vacant.txt").write_text("lodger\n")
    status = fresh.ask("semantic", "prepare")
    reason = "stale_source: vacant.txt has changed; index and search again"
    assert (status["state"], status["error"]) == ("failed", reason)


@pytest.mark.parametrize(("flag", "lane"), [("--sem", "semantic"), ("--rerank", "rerank")])
def test_a_search_without_the_daemon_is_lexical_and_says_so(prepared, flag, lane):
    assert issues(prepared, "--no-daemon", "--budget", "9000", flag, "bolt") == {
        f"{lane}_status": "unavailable",
        f"{lane}_reason": "daemon_needed: the daemon holds the model; leave out --no-daemon",
    }


def test_a_preparation_that_broke_off_goes_on_from_its_last_whole_chunk(fresh, model):
    root = fresh.corpus / "many"
    root.mkdir()
    for number in range(520):
        (root / f"{number:03}.txt").write_text("lamp\n")
    fresh.target = ["--root", root, "--budget", "100000"]
    fresh.configure(model_dir=model)
    fresh.ask("index")
    (root / "519.txt").write_text("changed\n")
    assert fresh.ask("semantic", "prepare")["state"] == "failed"
    assert fresh.ask("semantic", "status")["cached"] == 512

    (root / "519.txt").write_text("lamp\n")
    [chunk] = fresh.cache.rglob("*.vectors-chunks/*")
    marked = b"mark" + chunk.read_bytes()[4:]
    chunk.write_bytes(marked)
    assert fresh.ask("semantic", "prepare") == completed(520)
    [vectors] = fresh.cache.rglob("*.vectors")
    assert marked in vectors.read_bytes()
    assert not chunk.parent.exists()
