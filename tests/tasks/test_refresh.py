import json
from hashlib import sha256

import pytest

from tests.sources.trees import commit, git, write_tree
from tests.tasks.histories import History, code
from tests.tasks.manifests import labelled, read
from trufflebench.subjects.trufflepig.files import INDEXED
from trufflebench.tasks.refreshing import parse_decisions
from trufflebench.tasks.relocation import Tree, relocate
from trufflebench.tasks.source import parse_label
from trufflebench.tasks.spans import place_label


@pytest.mark.parametrize(
    ("label", "old", "new", "expected"),
    [
        ("a:2", {"a": "x y z"}, {"a": "w x y"}, "a:3-3"),
        ("a:2-3", {"a": "x y z"}, {"b": "y z"}, "b:1-2"),
        ("a:2", {"a": "x y"}, {"a": "x", "b": "w w y"}, "b:3-3"),
        ("a:4", {"a": "p y q y r"}, {"a": "q y r p y"}, "a:2-2"),
        ("a:2", {"a": "x y", "b": "y"}, {"a": "y", "b": "y"}, "a:1-1"),
        ("a", {"a": "x y"}, {"b": "x y"}, "b"),
        ("a:2", {"a": "x y"}, {"a": "x Y"}, "its lines have changed"),
        ("a:2", {"a": "x y"}, {"a": "x //y"}, "its lines have changed"),
        ("a:2", {"a": "x y"}, {"a": "x\r y\r"}, "its lines have changed"),
        ("a:2", {"a": "x y"}, {"b": "x"}, "its file is gone"),
        ("a:2", {"a": "p y q y"}, {"a": "p Y q y"}, "its bytes are at a:4-4, which may be other"),
        ("a:2", {"a": "p y", "b": "y"}, {"a": "p", "b": "y"}, "its bytes are at b:1-1, which"),
        ("a:1", {"a": "y"}, {"b": "y", "c": "y"}, "its bytes are at b:1-1, c:1-1, which"),
        ("a:2", {"a": "p tries=3 q"}, {"a": "p tries=5 q", "b": "tries=3"}, "its lines have"),
        ("a:2", {"a": "p tries=3 q r"}, {"a": "p tries=5 q r tries=3"}, "its lines have"),
        ("a:2-4", {"a": "p f{ n=30 } q"}, {"a": "p f{ n=31 } q", "b": "f{ n=30 }"}, "its lines"),
        ("a:2", {"a": "p tries=3 q"}, {"a": "p use(b) q", "b": "tries=3"}, "b:1-1"),
        ("a:2", {"a": "p tries=3 q"}, {"a": "P tries=3 tries=4 Q"}, "a:2-2"),
        ("a:1", {"a": "tries=3 p q tries=4"}, {"a": "tries=4 p q tries=3"}, "a:4-4"),
        ("a", {"a": "x y"}, {"a": "x y z"}, "the file has changed"),
        ("a", {"a": "x", "b": "x"}, {"b": "x"}, "the file is gone, and b may be mere copies"),
    ],
)
def test_a_label_follows_its_bytes_and_never_a_twin(tmp_path, label, old, new, expected):
    for name, files in (("old", old), ("new", new)):
        as_lines = {path: f"{it} ".replace(" ", "\n").encode() for path, it in files.items()}
        write_tree(tmp_path / name, as_lines)
    place = place_label("app", tmp_path / "old", parse_label(label))
    found = relocate(place, Tree(tmp_path / "old", INDEXED), Tree(tmp_path / "new", INDEXED))
    assert found.startswith(expected) if " " in expected else str(found.written) == expected


@pytest.mark.parametrize(
    ("top", "corpus"), [("", "app/src"), ('workload = "navigation"', "app/src"), ("", "app")]
)
def test_a_manifest_moves_and_a_person_decides_the_rest(here, freeze, tasks, top, corpus):
    src = "src/" if corpus == "app" else ""
    commit(here / "app", {"src/a.rs": b"one\ntwo\n", "src/b.rs": b"three\n", "src/c.rs": b"c\n"})
    labels = [["a.rs:1", "b.rs"], ["a.rs:2", "c.rs:1"], ["c.rs:1"]]
    freeze(*([src + it for it in task] for task in labels), top=top, corpora=f'app = "{corpus}"')
    before = read("tasks.json")
    (here / "app/src/b.rs").rename(here / "app/src/renamed.rs")
    head = commit(here / "app", {"src/a.rs": b"zero\none\n2\n"})
    command = ("refresh", "tasks.json", "--to", "main", "--out", "new/tasks.json")

    first = tasks(*command)
    assert first.code == 1
    assert f"undecided  t2#1  {src}a.rs:2-2: its lines have changed\n" in first.stdout
    assert "Wrote 2 of 3 tasks" in first.stdout
    assert labelled("new/tasks.json", corpus) == {
        "t1": [(f"{src}a.rs", b"one\n"), (f"{src}renamed.rs", b"three\n")],
        "t3": [(f"{src}c.rs", b"c\n")],
    }

    second = tasks(*command, "--decide", f"t2#1={src}a.rs:3", "--decide", "t2#2=drop", "--json")
    fates = [it["fate"] for it in json.loads(second.stdout)["labels"]]
    assert (second.code, fates) == (0, ["moved", "moved", "decided", "dropped", "kept"])
    assert labelled("new/tasks.json", corpus)["t2"] == [(f"{src}a.rs", b"2\n")]
    assert tasks("show", "new/tasks.json").code == 0
    assert read("tasks.json") == before
    if not top:
        moved = read("new/tasks.json")["corpora"]["app"]
        assert (moved["root"], moved["parent_revision"]) == (f"../{corpus}", head)


def test_another_tools_manifest_keeps_its_own_keys(here, freeze, tasks):
    commit(here / "app", {"a.rs": b"one two\n"})
    freeze(["a.rs"])
    foreign = read("tasks.json") | {"note": "mine"}
    del foreign["corpus_sources"]
    foreign["tasks"][0]["labels"][0] |= {"start": 4, "end": 7, "by": "me"}
    (here / "tasks.json").write_text(json.dumps(foreign))
    commit(here / "app", {"a.rs": b"zero\none two\n"})
    assert tasks("refresh", "tasks.json", "--to", "app=HEAD", "--out", "new.json").code == 0
    assert labelled("new.json", "app") == {"t1": [("a.rs", b"two")]}
    new = read("new.json")
    assert (new["note"], new["tasks"][0]["labels"][0]["by"]) == ("mine", "me")


def test_what_cannot_be_refreshed_is_named(here, freeze, tasks):
    commit(here / "app", {"a.rs": b"one\n"})
    freeze(["a.rs"])
    (here / "app/a.rs").write_bytes(b"zero\none\n")
    for arguments, said in [
        ([], "Pass --to REV"),
        (["--to", "v9"], "has no revision 'v9'"),
        (["--to", "ap=main"], "Did you mean 'app'?"),
        (["--to-root", "app=app"], "a.rs has uncommitted changes"),
        (["--to", "main", "--decide", "t1#2=drop"], "'t1#2' is no label"),
        (["--to", "main", "--decide", "t1#1=a.rs:9"], "there is no line 9"),
        (["--to", "main", "--out", "tasks.json"], "is the file being read"),
    ]:
        assert said in tasks("refresh", "tasks.json", "--out", "new.json", *arguments).stderr
    for command in ("refresh", "prompts"):
        assert "is TOML, not a manifest" in tasks(command, "tasks.toml", "--out", "new.json").stderr
    assert not (here / "new.json").exists()


def test_a_single_root_manifest_is_shown_but_not_refreshed(here, tasks):
    write_tree(here / "app", {"a.rs": b"one\ntwo\n"})
    snapshot = {"kind": "sha256-files", "files": {"a.rs": sha256(b"one\ntwo\n").hexdigest()}}
    task = {"id": "t", "query": "q", "relevant": [{"path": "a.rs", "start": 4, "end": 8}]}
    manifest = {"schema_version": 1, "root": "app", "snapshot": snapshot, "tasks": [task]}
    (here / "old.json").write_text(json.dumps(manifest))
    assert tasks("show", "old.json").stdout.endswith("2 | two\n")
    refused = tasks("refresh", "old.json", "--to", "main", "--out", "new.json")
    assert "freezes every file of a single root" in refused.stderr


@pytest.fixture
def mined(here, tasks):
    """The first task's commit moves its labelled line, whose bytes are thus intact."""
    history = History({"a.rs": code("a")})
    moved = code("a").replace(b"let a_5 = call(5);\n", b"early();\n") + b"let a_5 = call(5);\n"
    history.commit("start the timer last", {"a.rs": moved})
    history.commit("count idle workers twice", {"a.rs": (b"(30)", b"()")})
    history.write(here / "app")
    tasks("mine", "app", "--base", "base", "--held-out", 0, "--out", "tasks.json")


@pytest.mark.parametrize("by_url", [False, True])
def test_a_mined_task_goes_when_its_answer_enters_the_corpus(here, mined, tasks, by_url):
    if by_url:
        manifest = read("tasks.json")
        manifest["corpus_sources"]["app"]["source"] = (here / "app").as_uri()
        (here / "tasks.json").write_text(json.dumps(manifest))
    git(here / "app", "tag", "next", "main~1")
    refreshed = tasks("refresh", "tasks.json", "--to", "next", "--out", "new.json")
    assert "a.rs:5-5: the commit that it was mined from is in the corpus" in refreshed.stdout
    assert [task["query"] for task in read("new.json")["tasks"]] == ["count idle workers twice"]


def test_mined_tasks_do_not_move_to_files_whose_history_is_unknown(here, mined, tasks):
    git(here, "clone", "--quiet", "--depth=1", (here / "app").as_uri(), "shallow")
    write_tree(here / "plain", {"a.rs": (here / "shallow/a.rs").read_bytes()})
    for root in ("shallow", "plain"):
        refused = tasks("refresh", "tasks.json", "--to-root", f"app={root}", "--out", "new.json")
        assert "may hold the answers of mined tasks" in refused.stderr
    assert not (here / "new.json").exists()


def test_a_decision_may_name_a_task_or_a_file_with_an_equals_sign():
    decisions = parse_decisions(["n=1#2=drop", "t#1=a=b.rs:3"])
    assert decisions == {"n=1#2": None, "t#1": parse_label("a=b.rs:3")}
