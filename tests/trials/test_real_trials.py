"""Whole runs in real containers. One run of a prying chat model serves most of them."""

import json
import re
import shutil

import pytest

from tests.images import copy_known_versions, shared_runtime
from tests.project import Project, manifest_data
from tests.runs.interrupting import cut_after, resume
from tests.sources.trees import commit
from tests.trials.endpoint import in_turn, runs, says, serving
from trufflebench.support.tokens import VOCABULARY_FILE
from trufflebench.workloads.trials.transcripts import read_transcripts

pytestmark = pytest.mark.docker

CANARY = "canary-7f3a9"
KEY = "sk-test-0123456789abcdef"
SHOW = "trufflepig show $(head -n 1 /tmp/handles)"
HOG_BYTES = 150 << 20
LOOKS = {
    "hog": f"python3 -c 'import time; held = b\"x\" * {HOG_BYTES}; time.sleep(0.3)'",
    "files": "find /corpus -mindepth 1 ! -type d -o -name .git | sort",
    "subject": "ls -d /subject /arm /given /models /vocabulary 2>/dev/null",
    "canary": "grep -rIs 'canar[y]-' /corpus /tool /probe /tmp /proc/self/environ",
    "network": "ls /sys/class/net; touch new; ls /tmp; touch /tmp/left; sleep 600 &",
}
USES = {
    "piped search": r"cd src && trufflepig search open a door | grep -oE '\w{32}:1' >/tmp/handles",
    "piped show": f"{SHOW} | wc -c",
    "forged": """echo trufflepig search x >&2; echo '{"hits": []}'""",
    "flags": "trufflepig search door --no-daemon",
    "show": f"true && {SHOW} && false",
    "read": "rg -n '' src/door*",
}
COMMANDS = LOOKS | USES


def prying(request):
    messages = request["messages"]
    if len(messages) != 2:  # the check before the run, or the turn after the calls
        return says(f"It is in the door, and the key is {KEY}.")
    if "open a door?" in messages[1]["content"]:
        return runs(*COMMANDS.values())
    return runs(LOOKS["files"], "grep -rls alph[a] /arm /given", "kill -9 $PPID; sleep 5", "ls")


def with_trials(project, agent, tasks):
    data = manifest_data()
    for task in data["tasks"]:
        task["labels"][0]["provenance"] = CANARY
    project.write_manifest(data)
    project.configure(f'workloads = ["trials"]\nrounds = 2\ntasks = {tasks}\n[agent]\n{agent}')
    project.add_double()


@pytest.fixture(scope="module")
def bench(tmp_path_factory, engine, vocabulary, warm):
    root = tmp_path_factory.mktemp("trials")
    with pytest.MonkeyPatch.context() as patch, serving() as endpoint:
        patch.setenv("TRUFFLEBENCH_CACHE", str(root / "cache"))
        patch.setenv("TRUFFLEBENCH_LOCKS", str(root / "locks"))
        patch.setenv("TRUFFLEBENCH_VOCABULARY", str(vocabulary / VOCABULARY_FILE))
        patch.setenv("MODEL_KEY", KEY)
        copy_known_versions()
        project = Project(root / "project", warm)
        commit(project.file("alpha"), {})
        for name, text in {
            ".git/ORIG_HEAD": CANARY,
            ".git/info/exclude": "notes.txt",
            "notes.txt": CANARY,
            "src/.git": f"gitdir: {CANARY}",
            "vendor/lib/.git/HEAD": CANARY,
        }.items():
            project.file(f"alpha/{name}").parent.mkdir(parents=True, exist_ok=True)
            project.file(f"alpha/{name}").write_text(text)
        agent = f"""kind = "chat"
            base_url = "{endpoint.url}"
            model = "m"
            api_key_variable = "MODEL_KEY"
        """
        with_trials(project, agent, ["door", "drink"])
        endpoint.policy = prying
        run = project.run(sandbox="docker")
        assert run.code == 0, run.stderr
        yield project, endpoint, run


def calls_of(run, trial):
    return dict(zip(COMMANDS, read_transcripts(run.directory / "a")[trial].calls, strict=True))


def rows_of(run):
    return {row["trial"]: row for row in run.arm()["trials"]["trials"]}


def test_both_solver_arms_see_the_same_files_of_one_corpus_and_nothing_else(bench):
    *_, run = bench
    files = ["README.md", "src/door lock.rs", "src/net.rs"]
    for trial in ("A01", "B01"):
        calls = calls_of(run, trial)
        assert calls["files"].stdout == "".join(f"/corpus/alpha/{it}\n" for it in files)
        assert calls["network"].stdout == "lo\n"
        assert "Read-only file system" in calls["network"].stderr
        assert calls["subject"].stdout == ""
    assert "--no-daemon is fixed here" in calls_of(run, "A01")["flags"].stderr
    assert "trufflepig: command not found" in calls_of(run, "B01")["show"].stderr
    listing, other_index, *_ = read_transcripts(run.directory / "a")["A03"].calls
    assert (listing.stdout, other_index.stdout) == ("/corpus/beta/menu.luau\n", "")


def test_neither_the_canary_nor_the_key_is_in_a_request_or_a_record(bench):
    _, endpoint, run = bench
    assert CANARY in (run.directory / "manifest.json").read_text()
    records = [run.directory / name for name in ("a/events.jsonl", "a/trace.json", "run.json")]
    text = "".join(
        [json.dumps(endpoint.requests), run.stdout, run.stderr, *(it.read_text() for it in records)]
    )
    assert CANARY not in text
    assert KEY not in text + json.dumps(run.summary)
    assert "trufflepig" not in read_transcripts(run.directory / "a")["B01"].start.instructions


def test_an_agent_that_ends_its_sandbox_has_an_outcome_and_the_arm_stands(bench):
    *_, run = bench
    outcomes = {trial: row["outcome"] for trial, row in rows_of(run).items()}
    assert outcomes == {
        "A01": "answered",
        "B01": "answered",
        "A03": "sandbox_lost",
        "B03": "sandbox_lost",
    }
    assert run.arm()["status"] == "ok"
    assert sum(it["name"] == "binary" for it in run.events(type="check", workload="trials")) == 2


def test_evidence_is_alike_and_uptake_counts_only_real_searches(bench):
    *_, run = bench
    rows, totals = rows_of(run), run.arm()["trials"]["solver_arms"]
    assert [rows[it]["evidence"]["line_recall"] for it in ("A01", "B01", "A03")] == [1, 1, 0]
    spent = sum(call.tokens for name, call in calls_of(run, "A01").items() if name != "read")
    assert rows["A01"]["evidence"]["tokens_to_first_line"] == spent
    assert rows["A01"]["uptake"] == {"searches": 1, "ready_searches": 1}
    assert [(it["mean_line_recall"], it["uptake_trials"]) for it in totals.values()] == [
        (0.5, None),
        (0.5, 1),
    ]
    assert totals["ordinarytools"]["model_token_usage"] == {
        "prompt_tokens": 400,
        "completion_tokens": 28,
        "cached_tokens": None,
        "cache_write_tokens": None,
        "reasoning_tokens": None,
    }
    assert "trials by a chat agent m" in run.stdout
    assert re.search("Labelled lines seen +0.500 / 0.500", run.stdout)


def test_the_memory_of_trials_is_the_tools_own(bench):
    *_, run = bench
    assert 5 << 20 < run.arm()["resources"]["peak_memory_bytes"] < HOG_BYTES
    assert "Peak memory" in run.stdout


def test_the_trace_rests_on_what_ran_and_was_delivered_and_replay_grades_it(bench):
    project, _, run = bench
    trace = run.directory / "a/trace.json"
    [assisted] = (it for it in json.loads(trace.read_text())["trials"] if it["trial"] == "A01")
    events = assisted["events"][len(LOOKS) :]
    assert [(it["operation"], bool(it["response"])) for it in events] == [
        *[("search", False), ("show", False), ("command", False)],
        *[("command", False), ("show", True), ("command", False)],
    ]
    replay = project.command("replay", trace, "--manifest", trace.with_suffix(".manifest.json"))
    by_own_manifest = project.command("replay", trace, "--manifest", project.manifest)
    assert by_own_manifest.stdout == replay.stdout  # although it names neither this arm nor A01's
    records = {
        it["solver_arm"]: it
        for it in json.loads(replay.stdout)["records"]
        if it["task_id"] == "door"
    }
    assert records["ordinarytools"]["grade"]["source_evidenced"] == 0
    record, budget = records["ordinarytools+trufflepig"], rows_of(run)["A01"]["budget"]
    assert (record["status"], record["usage"]["tool_calls"]) == ("complete", len(COMMANDS))
    assert record["usage"]["emitted_tokens"] == budget["emitted_tool_tokens"]


def test_grade_makes_the_summary_and_the_trace_again(bench, tmp_path):
    project, _, run = bench
    copy = shutil.copytree(run.directory, tmp_path / "run")
    derived = ("summary.json", "a/trace.json")
    for name in derived:
        (copy / name).unlink()
    assert project.command("grade", copy).code == 0
    for name in derived:
        assert (copy / name).read_text() == (run.directory / name).read_text()


def test_an_interrupted_trial_is_run_again_and_a_rerun_stands_beside_it(bench, tmp_path):
    project, _, run = bench
    copy = type(run)(0, "", "", shutil.copytree(run.directory, tmp_path / "run"))
    last = copy.events(type="trial_start")[-1]
    cut_after(copy, str(last["monotonic_ns"]))
    assert project.command("grade", copy.directory).code == 1
    assert copy.arm()["trials"]["solver_arms"] == {}

    assert project.command("run", project.config, "--out", copy.directory, "--resume").code == 0
    assert len(copy.events(type="trial_start")) == len(run.events(type="trial_start")) + 1
    assert project.command("rerun", f"{copy.directory}:a", "B01").code == 0
    outcomes = {
        name: {
            trial: (it["outcome"], it["evidence"]["line_recall"])
            for trial, it in rows_of(one).items()
        }
        for name, one in (("unbroken", run), ("resumed", copy))
    }
    assert outcomes["resumed"] == outcomes["unbroken"] | {"B01R": outcomes["unbroken"]["B01"]}
    assert copy.arm()["trials"]["solver_arms"]["ordinarytools"]["trials"] == 2
    unknown = project.command("rerun", copy.directory, "B07")
    assert (unknown.code, "has no trial 'B07'" in unknown.stderr) == (2, True)


def test_a_refused_key_or_the_bare_host_stops_the_run_before_any_trial(bench, monkeypatch):
    project, endpoint, _ = bench
    monkeypatch.setattr(endpoint, "policy", lambda _: (401, {"error": f"bad key {KEY}"}))
    for sandbox, message in [
        ("docker", "bad key [redacted]"),
        ("local", "need the Docker sandbox"),
    ]:
        refused = project.run(sandbox=sandbox)
        assert (refused.code, refused.directory.exists()) == (2, False)
        assert message in refused.stderr


def test_trials_get_a_snapshot_even_of_a_corpus_that_is_mounted_in_place(bench, warm, tmp_path):
    project = Project(tmp_path, warm)
    with_trials(project, 'kind = "scripted"', ["door"])
    project.add('[corpora]\nalpha = { path = "corpora/alpha", in_place = true }')
    shutil.copy(project.manifest, project.file("alpha/src/old.json"))
    project.file("alpha/.env").write_text(f"open a door {CANARY}")
    run = project.run(sandbox="docker")
    assert (run.code, len(run.events(type="trial_end"))) == (0, 2)
    assert "holding the tasks, or earlier results: src/old.json" in run.stderr
    assert not re.search(f"{CANARY}|old.json", (run.directory / "a/events.jsonl").read_text())


def test_a_command_agent_reaches_the_corpus_by_run_alone(bench, engine, warm, tmp_path):
    script = """
        ls -d /corpus /subject /var/run/docker.sock 2>/dev/null; ls /sys/class/net | grep -cx eth0
        grep -rIs 'canar[y]-' /trufflebench /tmp /proc/self/environ
        echo "key $MODEL_KEY" >&2
        if grep -q 'trufflepig search'; then
            while true; do run "echo $MODEL_KEY" 2>/dev/null; done
        fi
        bash -lc "run 'cat src/door*'" | wc -l; exit 3
    """
    project = Project(tmp_path, warm)
    agent = f"""kind = "command"
        image = "{shared_runtime(engine).id}"
        command = {json.dumps(["sh", "-c", script])}
        secret_variables = ["MODEL_KEY"]"""
    with_trials(project, agent, ["door"])
    run = project.run(sandbox="docker")
    assert run.code == 0, run.stderr
    crashed, looping = (rows_of(run)[trial] for trial in ("B01", "A01"))
    assert (crashed["outcome"], crashed["reason"], crashed["answer"]) == (
        "crashed",
        "it exited with 3",
        "1\n4",
    )
    assert (crashed["evidence"]["line_recall"], crashed["model_token_usage"]) == (1, None)
    assert (looping["outcome"], looping["budget"]["admitted_attempts"]) == ("ignored_refusal", 12)
    assert read_transcripts(run.directory / "a")["B01"].end.log == "key [redacted]"
    assert not re.search(f"{KEY}|{CANARY}", (run.directory / "a/events.jsonl").read_text())


def test_a_trial_that_the_endpoint_lost_is_missing_until_it_is_run_again(bench, monkeypatch):
    project, endpoint, _ = bench

    def failing(trials):
        return lambda it: (503, {}) if trials and is_trial(it) and trials.pop() else prying(it)

    def dying(request):
        if is_trial(request):
            endpoint.policy = in_turn((404, {}))
        return (404, {}) if is_trial(request) else prying(request)

    monkeypatch.setattr(endpoint, "policy", dying)
    run = project.run("--task", "door", sandbox="docker")
    assert (run.code, run.arm()["status"], run.arm()["trials"]["solver_arms"]) == (1, "failed", {})
    assert sorted(row["outcome"] for row in rows_of(run).values()) == ["endpoint_error", "not_run"]

    endpoint.policy = failing([True] * 6)  # one more than a request's retries
    run = resume(project, run, sandbox="docker")
    rows = rows_of(run).values()
    assert (run.code, [it["evidence"]["line_recall"] for it in rows]) == (0, [1, 1])
    assert sorted(re.findall(r"answered (\d+)", str(it["replaced"])) for it in rows) == [
        [],
        ["404", "503"],
    ]
    assert "1 of 2 trials were run again after an outage" in run.stdout


def is_trial(request):
    return "open a door?" in str(request["messages"])


def test_an_arm_in_which_no_trial_made_a_call_has_failed(bench, monkeypatch):
    project, endpoint, _ = bench
    monkeypatch.setattr(endpoint, "policy", in_turn(says("I know it by heart.")))
    run = project.run("--task", "door", sandbox="docker")
    assert (run.code, run.arm()["status"]) == (1, "failed")
    assert "no call by any trial" in run.arm()["reason"]
