import json
import random

import pytest

from tests.sources.trees import git, write_tree
from tests.tasks.histories import History, code
from tests.tasks.manifests import labelled, read
from trufflebench.execution.preflight import validate
from trufflebench.execution.selection import Request
from trufflebench.subjects.trufflepig.queries import sent_queries
from trufflebench.tasks.mining.queries import query_of
from trufflebench.tasks.mining.reasons import DroppedError, Reason

MINE = ("mine", "app", "--base", "base", "--out", "tasks.json")


@pytest.fixture
def mine(here, tasks):
    """Each query's labels, and each dropped subject's reason."""

    def run(history, *arguments):
        base = write_tree(here / "base", history.base)
        if not (here / "app").exists():
            history.write(here / "app")
        report = json.loads(tasks(*MINE, "--held-out", 0, "--json", *arguments).stdout)
        queries = [task["query"] for task in read("tasks.json")["tasks"]]
        found = dict(zip(queries, labelled("tasks.json", base).values(), strict=True))
        return found, {it["subject"]: it["reason"] for it in report["dropped_commits"]}

    return run


def test_labels_are_the_lines_of_the_base_wherever_they_have_gone(mine):
    history = History({"src/net.rs": code("net"), "src/old.rs": code("old")})
    history.commit("grow the opening lines", {"src/net.rs": code("top", 3) + code("net")})
    history.commit("retry slower peers (#12)", {"src/net.rs": (b"call(20)", b"wait(20)")}, "topic")
    history.commit("rename a file", {"src/old.rs": None, "src/new.rs": code("old")})
    history.commit("fix: `flush` before closing sockets", {"src/new.rs": (b"(7)", b"(8)")})
    history.commit("cap the window size", {"src/net.rs": (b"call(30)", b"cap(30)")})
    history.commit("join", {"src/net.rs": (b"call(20)", b"wait(20)")}, merge="topic")
    history.commit("wait longer for quiet peers", {"src/net.rs": (b"wait(20)", b"wait(99)")})
    history.commit("count idle workers twice", {"src/net.rs": (b"call(40)", b"count(40)")})
    history.commit("shrink the opening table", {"src/net.rs": (b"top_2 ", b"top_two ")})
    found, dropped = mine(history)
    assert found == {
        "retry slower peers": [("src/net.rs", b"let net_20 = call(20);\n")],
        "flush before closing sockets": [("src/old.rs", b"let old_7 = call(7);\n")],
        "cap the window size": [("src/net.rs", b"let net_30 = call(30);\n")],
        "count idle workers twice": [("src/net.rs", b"let net_40 = call(40);\n")],
    }
    assert dropped == {
        "grow the opening lines": "only_adds",
        "rename a file": "upkeep",
        "join": "merge",
        "wait longer for quiet peers": "not_at_base",
        "shrink the opening table": "not_at_base",
    }


def test_a_subject_that_starts_like_a_filter_is_sent_as_prose(here, mine):
    history = History({"src/net.rs": code("net")})
    history.commit("let file::open retry slower peers", {"src/net.rs": (b"call(20)", b"wait(20)")})
    mine(history)
    (here / "bench.toml").write_text(
        'manifest = "tasks.json"\ncorpora.app = "base"\n'
        'builds.a.baseline = "grep"\narms.a.build = "a"'
    )
    [task] = validate(Request(here / "bench.toml"))[1].tasks
    assert sent_queries(task) == ["let file :open retry slower peers"]


def test_random_edits_are_labelled_exactly_where_the_base_has_their_lines(mine):
    draw = random.Random(0)
    base = code("base", 300)
    history, lines, expected = History({"a.rs": base}), base.splitlines(keepends=True), {}
    for n in range(120):
        at, size = draw.randrange(len(lines)), draw.randint(0, 4)
        removed = lines[at : at + size]
        lines[at : at + size] = code(f"new{n}", draw.randint(0, 4)).splitlines(keepends=True)
        history.commit(query := f"p{n} q{n} r{n}", {"a.rs": b"".join(lines)})
        if 2 * len(old := [line for line in removed if b"base" in line]) > len(removed):
            expected[query] = b"".join(old)
    found, _ = mine(history)
    assert len(expected) > 30
    assert {query: b"".join(text for _, text in it) for query, it in found.items()} == expected


def test_each_kind_of_poor_commit_is_dropped_under_its_reason(mine):
    many = {f"m{n}.rs": code(f"m{n}") for n in range(11)}
    files = {name: code("x") for name in ("a.rs", "tests/t.rs", "vendor/v.c", "target/t.rs")}
    history = History(many | files | {"gen.rs": b"// @generated\n" + code("g")})
    edit = (b"(5)", b"(55)")
    history.commit("keep sockets open longer", {"a.rs": edit, "tests/t.rs": edit})
    commits = {
        "fix bug": ("vague", {"a.rs": (b"(9)", b"(99)")}),
        'Revert "close the sockets early"': ("upkeep", {"a.rs": (b"(10)", b"(100)")}),
        "pass the clock everywhere": ("bulk", dict.fromkeys(many, edit)),
        "regenerate parser lookup tables": ("generated", {"gen.rs": edit, "vendor/v.c": edit}),
        "cover the slow handshake": ("no_code", {"tests/t.rs": (b"(6)", b"(66)")}),
        "wrap several long calls": ("formatting", {"a.rs": (b"(20)", b"(\n    20,\n)")}),
        "explain the odd constant": ("formatting", {"a.rs": (b"let x_22", b"// why\nlet x_22")}),
        "support a second backend": (
            "not_at_base",
            {"b.rs": code("b", 4), "a.rs": (b"(25)", b"()")},
        ),
        "adjust built output paths": ("unindexed", {"target/t.rs": edit}),
        "Keep the socket open longer.": ("near_duplicate", {"a.rs": (b"(35)", b"(3)")}),
        "raise the library pin": ("no_code", {"lib": "1" * 40}),
    }
    for subject, (_, changes) in commits.items():
        history.commit(subject, changes)
    found, dropped = mine(history)
    assert found == {"keep sockets open longer": [("a.rs", b"let x_5 = call(5);\n")]}
    assert dropped == {subject: reason for subject, (reason, _) in commits.items()}


MODULE = b'''from os import (
    path,
    sep,
)


def close(door: Door, times: int = 1):
    """Shuts the door.

    It has no affect otherwise.
    """
    # Twice is safe.
    door.latch(times)  # type: ignore
    return door
'''
NEW_LINES = b"".join(b"    door.bolt(%d)\n" % n for n in range(9))


def test_a_commit_whose_old_lines_do_not_show_its_work_gives_no_task(mine):
    others = ("MANIFEST.in", "setup.py", "index.d.ts", "rollup.config.js", "a.rs", ".travis.yml")
    prose_in = {"door.py": MODULE, "b.c": b"/* It has\n   no affect. */\nx();\n"}
    history = History(prose_in | {name: code("x") for name in others})
    edit, prose = (b"(5)", b"(55)"), MODULE.replace(b"affect", b"effect")
    commits = [
        ("formatting", {"door.py": prose}),
        ("formatting", {"door.py": MODULE.replace(b"    sep,", b"    linesep,")}),
        ("formatting", {"door.py": MODULE.replace(b": Door", b": t.Optional[Door] | None")}),
        ("formatting", {"door.py": MODULE.replace(b"= 1):", b"= 1) -> dict[str, Door]:")}),
        ("formatting", {"door.py": MODULE.replace(b"type: ignore", b"noqa")}),
        ("only_adds", {"door.py": prose + b"door.bolt()\n"}),
        ("only_adds", {"door.py": MODULE.replace(b"= 1", b"= 2") + NEW_LINES}),
        *(("no_code", {name: edit}) for name in others[:4]),
        ("formatting", {"b.c": (b"affect", b"effect")}),
        ("restates", {"a.rs": (code("x", 3), b"let (x_1, x_2, x_3) = call(1, 2, 3);\n")}),
        ("ci", {"a.rs": edit, ".travis.yml": edit}),
    ]
    for n, (_, changes) in enumerate(commits):
        history.commit(f"p{n} q{n} r{n}", changes, f"branch{n}")
    for n in range(len(commits)):
        history.commit("join", {}, merge=f"branch{n}")
    start = MODULE.index(b"    It has")
    history.commit("lock doors after closing", {"door.py": MODULE[:start] + b'"""\n    lock()\n'})
    found, dropped = mine(history)
    assert [dropped[f"p{n} q{n} r{n}"] for n in range(len(commits))] == [it for it, _ in commits]
    [[label]] = found.values()
    assert label == ("door.py", b"    door.latch(times)  # type: ignore\n    return door\n")


@pytest.mark.parametrize(
    ("subject", "outcome"),
    [
        ("修复连接池超时后不释放套接字的问题#12", "修复连接池超时后不释放套接字的问题"),
        ("fix\uff1a登录页面验证码过期", "登录页面验证码过期"),
        ("接続プールのタイムアウトを修正", "接続プールのタイムアウトを修正"),
        ("修复一些问题", Reason.VAGUE),
        ("优化登录逻辑", Reason.VAGUE),
        ("レビューの指摘に対応しました", Reason.VAGUE),
        ("修复连接池模块里的typo", Reason.UPKEEP),
        ("重构连接池超时处理", Reason.UPKEEP),
        ("Avoid potential nil dereference", Reason.VAGUE),
        ("fix(types): let headers hold arrays", Reason.UPKEEP),
        ("Move the retry timer into Scheduler", Reason.UPKEEP),
        ("freebsd: fix an incompatible pointer type warning", Reason.UPKEEP),
        ("detect type from flag_value", "detect type from flag_value"),
    ],
)
def test_a_subject_is_a_query_if_it_tells_of_behaviour(subject, outcome):
    try:
        found = query_of(subject)
    except DroppedError as error:
        found = error.reason
    assert found == outcome


def test_odd_names_odd_bytes_and_the_users_git_settings_change_nothing(here, mine, monkeypatch):
    files = {
        'a "b"\té.rs': b"x();\n",
        "with space.c": b"a();\r\nx(caf\xe9);\r\n",
        "dashes.c": b"--x();\n++y;\nz();\nx()",
        "\udcff.c": b"x();\n",
    }
    history = History(files)
    for n, path in enumerate(files):
        history.commit(f"p{n} q{n} r{n}", {path: (b"x(", b"y(")})
    (here / "gitconfig").write_text(
        "[diff]\nnoprefix\ninterHunkContext = 9\n[color]\nui = always\n[core]\nquotePath = false\n"
    )
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(here / "gitconfig"))
    monkeypatch.setenv("GIT_DIFF_OPTS", "-u3")
    found, dropped = mine(history)
    assert list(found.values()) == [
        [('a "b"\té.rs', b"x();\n")],
        [("with space.c", b"x(caf\xe9);\r\n")],
        [("dashes.c", b"--x();\n"), ("dashes.c", b"x()")],
    ]
    assert dropped == {"p3 q3 r3": "unindexed"}


def test_a_query_that_names_its_file_is_flagged_and_can_be_dropped(mine):
    history = History({"join_set.rs": code("j")})
    history.commit("let JoinSet abort early", {"join_set.rs": (b"(5)", b"()")})
    history.commit("wake the last waiter", {"join_set.rs": (b"(25)", b"()")})
    mine(history)
    assert [it["mined"]["names_its_file"] for it in read("tasks.json")["tasks"]] == [True, False]
    assert mine(history, "--drop-named")[1] == {"let JoinSet abort early": "names_file"}


@pytest.fixture
def pairs(here):
    """Thirty pairs of tasks. Half are alike in their words, and half in their lines."""
    history = History({f"f{n}.rs": code("f") for n in range(30)})
    for twin in (0, 1):
        for n in range(30):
            subject = f"p{n} q{n} r{n} twin{twin}" if n % 2 else f"p{n} one{twin}x{n} two{twin}x{n}"
            line = b"(%d)" % (5 + twin * (20 if n % 2 else 3))
            history.commit(subject, {f"f{n}.rs": (line, b"()")})
    return history.write(here / "app")


def test_the_split_is_seeded_stable_and_keeps_like_tasks_together(pairs, tasks):
    def splits(*arguments):
        assert tasks(*MINE, *arguments).code == 0
        manifests = map(read, ["tasks.json", "tasks.held-out.json"])
        return {task["query"]: it["split"] for it in manifests for task in it["tasks"]}

    whole = splits()
    assert len(whole) == 60
    assert 6 <= list(whole.values()).count("held-out") <= 30
    assert len({(query.split()[0], split) for query, split in whole.items()}) == 30
    assert splits("--until", "main~25").items() < whole.items()
    assert splits("--seed", 1) != whole


def test_held_out_is_claimed_only_on_request_and_the_printed_config_runs(here, pairs, tasks):
    (here / "bench.toml").write_text(tasks(*MINE).stdout)
    assert not read("tasks.held-out.json")["held_out_claim"]
    assert (here / "bench.toml").read_text().count("never reads the query") == 2
    workset = validate(Request(here / "bench.toml"))[1]
    assert workset.valid_tasks == workset.manifest.tasks
    assert workset.corpora["app"].commit == git(pairs, "rev-parse", "base")
    assert {label.provenance for it in workset.tasks for label in it.labels} == {"mined"}
    bundle = tasks("prompts", "tasks.json").stdout
    assert not any(it["mined"]["commit"][:7] in bundle for it in read("tasks.json")["tasks"])
    tasks(*MINE, "--claim-held-out")
    claims = [read(name)["held_out_claim"] for name in ("tasks.json", "tasks.held-out.json")]
    assert claims == [False, True]
    assert "is left from before" in tasks(*MINE, "--held-out", 0).stderr


def test_neither_split_is_written_if_one_would_replace_other_tasks(here, pairs, tasks):
    (here / "tasks.held-out.json").write_text('{"corpus_sources": {}}')
    assert "held-out.json: exists, and has no receipt" in tasks(*MINE, "--base", "v9").stderr
    assert not (here / "tasks.json").exists()
    assert tasks(*MINE, "--force").code == tasks(*MINE, "--seed", 1).code == 0


def test_a_history_that_cannot_be_mined_is_explained(here, tasks):
    history = History({"a.rs": code("a")})
    history.commit("side", {"b.rs": b"b\n"}, "side")
    history.commit("fix", {"a.rs": (b"(5)", b"()")})
    history.write(here / "app")
    git(here, "clone", "--quiet", "--depth=1", f"file://{here}/app", "shallow")
    for repository, base, said in [
        ("app", "v9", "has no revision 'v9'"),
        ("app", "main", "HEAD has no commit after main"),
        ("app", "side", "side is not an ancestor of HEAD, so it may hold the answers"),
        ("app", "base", "no commit gave a task. Each one has a message that says too little (1)"),
        ("shallow", "base", "git fetch --unshallow"),
        ("shallow", "HEAD", "is a shallow clone"),
        ("nowhere", "base", "is not a git repository"),
        (f"file://{here}/app", "base", "Clone it first"),
    ]:
        assert said in tasks("mine", repository, "--base", base, "--out", "tasks.json").stderr
    assert "is no share" in tasks(*MINE, "--held-out", 30).stderr
    assert not (here / "tasks.json").exists()
