import base64
import json
import os
import shlex
import subprocess

import psutil
import pytest

import trufflebench
from tests.project import FILES, manifest_data

NET = "alpha/src/net.rs"
READY = {"semantic_status": "ready", "rerank_status": "ready"}
CUDA = 'provider = "cuda"\ngpu_uuid = "GPU-11111111-2222-3333-4444-555555555555"\n'


def capture(caller, binary, arms="newfilefirstlexical", *more, tasks=("retry",)):
    data = manifest_data()
    caller.write_manifest(data | {"tasks": [it for it in data["tasks"] if it["id"] in tasks]})
    given = ["--manifest", caller.manifest, "--data-dir", caller.root, "--arms", arms]
    return caller.main(
        "run_retrieval", *given, "--new-binary", binary, "--old-binary", binary, *more
    )


def arm(caller, name="newfilefirstlexical"):
    return json.loads((caller.root / "retrieval" / f"{name}.json").read_text())


def scripted(caller, search="", show="", issues=None, provider="cuda"):
    """Indexed already. Its first hit is outside the root, and its second the labelled file."""
    hits = [{"file": "file:///elsewhere/src/net.rs"}]
    hits += [{"file": caller.file(NET).as_uri(), "handle": "s:2"}]
    lines = [
        {"start": start, "end": end, "encoding": "utf8", "text": FILES[NET][start:end].decode()}
        for start, end in ((0, 14), (14, len(FILES[NET])))
    ]
    replies = {
        "ws status": {"members": [{"member": it, "generation": 1} for it in ("alpha", "beta")]},
        "worker status": {"state": "Ready", "provider": provider},
        "search": {"hits": hits, "coverage": [{"state": "searched", "issues": issues or {}}]},
        "show": {"path": "src/net.rs", "revision": "r", "verified": True, "lines": lines}
        | {"member": "alpha", "repository": str(caller.file("alpha"))},
    }
    then = {"search": search, "show": show}
    cases = (
        f"*' {verb}'*) printf '%s\\n' '{json.dumps(reply)}'; {then.get(verb, '')} ;;"
        for verb, reply in replies.items()
    )
    return caller.script("\n".join(['case "$*" in', *cases, "esac"]))


def test_a_stray_hit_takes_a_rank_and_adjoining_lines_evidence_the_label(caller):
    code, summary = capture(caller, scripted(caller))
    [record] = arm(caller)["records"]
    page, shows = record["page"], record["show_validation"]
    assert (code, record["status"]) == (0, "ok")
    assert (page["file_recall_at_5"], page["file_recall_at_10"], page["hits_emitted"]) == (1, 1, 2)
    assert (shows["source_evidenced"], shows["label_overlap_count"]) == (1, 1)
    assert (shows["valid_show_count"], shows["valid_line_count"]) == (1, 2)
    assert summary["summaries"]["newfilefirstlexical"]["tool_calls"] == 2
    assert summary == json.loads((caller.root / "retrieval/summary.json").read_text())


def test_a_show_that_was_cut_short_earns_nothing_and_censors_the_cost(caller):
    capture(caller, scripted(caller, show="yes ' '"))
    [record] = arm(caller)["records"]
    shows = record["show_validation"]
    assert (shows["source_evidenced"], shows["label_overlap_count"]) == (0, 0)
    assert (record["status"], record["events"][1]["complete_delivery"]) == ("error", False)
    assert record["usage"]["token_cost_censored"]


def test_a_file_that_changes_during_the_search_voids_its_task_alone(caller):
    binary = scripted(caller, search=f"echo >> {caller.file(NET)}")
    code, summary = capture(caller, binary, tasks=("retry", "drink"))
    changed, other = arm(caller)["records"]
    assert (code, changed["status"], other["status"]) == (0, "invalid_snapshot", "ok")
    assert changed["page"]["file_recall_at_10"] is None
    totals = summary["summaries"]["newfilefirstlexical"]
    assert (totals["snapshot_invalid"], totals["tool_calls"]) == (1, 4)


@pytest.mark.parametrize(
    ("name", "flags", "issues"),
    [
        ("oldlexical", "", {}),
        ("newfilefirstlexical", "--no-sem ", {}),
        ("cuda", "--sem ", {"semantic_status": "ready"}),
        ("cuda_rerank", "--sem --rerank ", READY),
    ],
)
def test_each_arm_has_its_flags(caller, name, flags, issues):
    capture(caller, scripted(caller, issues=issues), name)
    cache = caller.root / ("old-cache" if name == "oldlexical" else "cache")
    start = f"--workspace {caller.workspace} --root {caller.file('alpha')} --cache {cache} --json"
    assert [" ".join(it["command"][1:]) for it in arm(caller, name)["records"][0]["events"]] == [
        f"{start} --budget 600 --limit 10 {flags}search retry with back off",
        f"{start} --budget 900 --limit 10 {flags}show s:2",
    ]


def test_both_streams_are_kept_and_counted_and_the_environment_is_the_callers(
    caller, tokenizer, monkeypatch
):
    monkeypatch.setenv("MINE", "kept")
    told = "$TRUFFLEPIG_INFERENCE_CONFIG $TRUFFLEPIG_SYSTEM_DIR $TRUFFLEPIG_SPOOL_DIR $MINE $(pwd)"
    capture(caller, scripted(caller, search=f"echo {told} >&2"))
    event, root = arm(caller)["records"][0]["events"][0], caller.root
    said = f"{root}/inference.toml {root}/cache/router {root}/cache/router/spool kept {root}\n"
    assert event["raw_stderr"] == said == base64.b64decode(event["raw_stderr_b64"]).decode()
    counts = [tokenizer.count(event[it].encode()) for it in ("raw_stdout", "raw_stderr")]
    assert event["emitted_tokens"] == sum(counts)
    assert (root / "cache/router").is_dir()


@pytest.mark.parametrize(("new", "code"), [("d", 0), ("c", 1), ("c/inner", 1), (".", 1)])
def test_old_and_new_caches_must_be_apart(caller, new, code):
    caches = ("--old-cache", "c", "--new-cache", new, "--warmup-seconds", 0)
    assert capture(caller, scripted(caller), "oldlexical,cuda", *caches)[0] == code
    assert ("equal or nested" in caller.said) == bool(code)


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ({"issues": {"semantic_status": "unavailable"}}, "semantic_status is unavailable"),
        ({"issues": {"semantic_status": "ready"}}, "rerank_status is absent"),
        ({"issues": READY, "provider": "cpu"}, "ran on cpu"),
    ],
)
def test_a_fallback_is_unavailable_and_has_no_score(caller, script, reason):
    _, summary = capture(caller, scripted(caller, **script), "cuda_rerank")
    totals = summary["summaries"]["cuda_rerank"]
    assert (totals["unavailable"], totals["mean_file_recall_at_10"]) == (1, None)
    assert reason in arm(caller, "cuda_rerank")["records"][0]["unready"]


def test_a_failed_search_is_a_miss_whatever_it_printed(caller):
    capture(caller, scripted(caller, search="exit 2"))
    [record] = arm(caller)["records"]
    assert (record["status"], record["page"]["page_complete"]) == ("unavailable", None)
    assert arm(caller)["summary"]["mean_file_recall_at_10"] == 0


def test_a_failed_index_is_no_invalid_snapshot(caller):
    code, summary = capture(caller, caller.script("echo disk full >&2; exit 2"))
    totals = summary["summaries"]["newfilefirstlexical"]
    assert (code, totals["unavailable"], totals["snapshot_invalid"]) == (0, 1, 0)
    assert arm(caller)["records"][0]["limits_exceeded"] == ["index_error"]
    assert caller.calls[-1].endswith("900 --limit 10 --member alpha --no-sem --no-daemon index")


@pytest.mark.parametrize(
    ("workspace", "message"),
    [
        ('[members.beta]\npath = "corpora/beta"', "has no corpus 'alpha'"),
        ('[members.alpha]\npath = "corpora/alpha"\n[semantic]\nrerank = true', "no --no-rerank"),
    ],
)
def test_an_unfit_workspace_is_refused_before_any_task(caller, workspace, message):
    caller.workspace.write_text(workspace)
    assert capture(caller, scripted(caller)) == (1, None)
    assert message in caller.said


def test_the_summary_leaves_out_arms_of_another_manifest(caller):
    capture(caller, scripted(caller), "oldlexical", tasks=("door",))
    (caller.root / "retrieval/cuda.json").write_text("{")
    _, summary = capture(caller, scripted(caller))
    assert list(summary["excluded_artifacts"]) == ["oldlexical"]
    assert list(summary["artifacts"]) == ["newfilefirstlexical", "cuda"]
    assert summary["summaries"]["cuda"] is None


def test_a_cold_worker_is_waited_for_and_its_daemons_end_with_the_command(caller):
    binary = caller.double()
    (caller.root / "inference.toml").write_text(
        CUDA + 'model_dir = "/"\nruntime_library = "/bin/sh"'
    )
    with caller.workspace.open("a") as workspace:
        workspace.write("[semantic]\nenabled = true\nrerank = true\n")
    capture(caller, binary)
    lexical = arm(caller)
    assert lexical["records"][0]["show_validation"]["valid_show_count"] == 2
    assert lexical["summary"]["mrr"] == 0.5
    assert capture(caller, binary, "cuda")[0] == 1
    advised = shlex.split(caller.said.rpartition("TRUFFLEPIG_INFERENCE_CONFIG set: ")[2])
    advised.insert(1, "--no-daemon")  # so that nothing outlives the test
    subprocess.run(advised, check=True, capture_output=True, env={"HOME": str(caller.root)})

    capture(caller, binary, "cuda")
    cuda = arm(caller, "cuda")
    [record] = cuda["records"]
    assert (record["status"], len(record["retried_events"]), cuda["index_events"]) == ("ok", 1, [])
    assert (cuda["worker"]["gpu_uuid"] in CUDA, cuda["warnings"][1:]) == (True, [])
    assert {it["verb"] for it in cuda["daemons"]} == {"system-serve", "workspace-serve"}
    assert not any(psutil.pid_exists(it["pid"]) for it in cuda["daemons"])


def test_another_builds_daemon_is_refused_and_no_operators_daemon_is_ended(caller):
    binary, other = scripted(caller), caller.script("read line", "other")
    command = [other, "--cache", caller.root / "cache", "workspace-serve"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as daemon:
        assert capture(caller, binary) == (1, None)
        assert f"PID {daemon.pid}" in caller.said
        assert capture(caller, binary, "oldlexical")[0] == 0  # on another cache
        assert daemon.poll() is None


@pytest.mark.parametrize("arms", ["", " , ", "cuda,gpu"])
def test_an_empty_or_unknown_arm_is_a_usage_error(caller, arms):
    assert capture(caller, "none", arms) == (2, None)


def test_a_binary_that_ignores_other_verbs_still_gets_no_sem(caller, monkeypatch):
    monkeypatch.setenv("IGNORES_OTHERS", "1")
    capture(caller, caller.minimal())
    [record] = arm(caller)["records"]
    assert (record["status"], record["show_validation"]["source_evidenced"]) == ("ok", 1)
    assert record["events"][0]["command"][-3:-1] == ["--no-sem", "search"]


def test_a_binary_that_cannot_say_what_is_indexed_is_indexed_again(caller, monkeypatch):
    monkeypatch.setenv("IGNORES_OTHERS", "1")
    for _ in range(2):
        capture(caller, caller.minimal())
        assert arm(caller)["records"][0]["status"] == "ok"
        assert [it["command"][-1] for it in arm(caller)["index_events"]] == ["index", "index"]


def test_an_index_that_exits_0_and_reports_a_failure_has_failed(caller):
    capture(caller, caller.script("""echo '{"status": "error", "hits": []}'"""))
    assert arm(caller)["records"][0]["limits_exceeded"] == ["index_error"]
    assert arm(caller)["summary"]["mean_file_recall_at_10"] is None


def test_a_bare_name_is_the_file_here_and_not_the_installed_one(caller, monkeypatch):
    (caller.root / "bin").mkdir()
    installed, here = caller.script("exit 2", "bin/script"), scripted(caller)
    monkeypatch.setenv("PATH", f"{installed.parent}:{os.environ['PATH']}")
    capture(caller, "script")
    assert (arm(caller)["binary"], f"and not {installed}" in caller.said) == (str(here), True)


def test_it_replaces_its_own_results_and_stops_at_an_edited_one_before_any_call(caller):
    binary = scripted(caller)
    assert capture(caller, binary)[0] == capture(caller, binary)[0] == 0
    (caller.root / "retrieval/summary.json").write_text("annotated")
    calls = caller.calls
    assert (capture(caller, binary), caller.calls) == ((1, None), calls)
    assert "summary.json: has changed" in caller.said
    assert capture(caller, binary, "newfilefirstlexical", "--force")[0] == 0


def test_compare_reads_its_folder_its_summary_and_its_arms_files(caller):
    capture(caller, scripted(caller), "oldlexical,cuda")  # which falls back, so it has no score
    capture(caller, scripted(caller, search="exit 3"))
    folder = caller.root / "retrieval"
    files = [folder / f"{it}.json" for it in ("oldlexical", "newfilefirstlexical", "cuda")]
    for sources in ([folder], [folder / "summary.json"], files):
        comparison = trufflebench.compare(*sources)
        assert [(it.name, it.status) for it in comparison.arms] == [
            *(("oldlexical", "ok"), ("newfilefirstlexical", "ok"), ("cuda", "void"))
        ]
        means = {it.metric: it.means for it in comparison.comparisons}
        assert (means["file_recall_at_10"], means["reciprocal_rank"]) == ((1, 0), (0.5, 0))
        assert [it.metric for it in comparison.withheld] == ["emitted_tokens"]
