import hashlib
import json
import shutil
import unicodedata

import pytest

from tests.sources.trees import commit, git, write_tree
from tests.tasks.manifests import labelled, read
from trufflebench.execution.preflight import validate
from trufflebench.execution.selection import Request
from trufflebench.subjects.trufflepig.queries import sent_queries

FILES = {
    "net.rs": b"one\ntwo\nthree\n",
    "dos.c": b"one\r\ntwo\rstill two\r\nlast",
    "menu.luau": b"\x0c\ncaf\xe9 \x1b[2J\n",
    'src/a "b":12 é%41.py': b"odd\n",
    "empty.rs": b"",
}


def test_lines_become_the_bytes_that_they_are(here, freeze):
    head = commit(here / "app", FILES)
    odd = 'src/a "b":12 é%41.py'
    assert freeze(["net.rs:2-3", "net.rs:1"], ["dos.c:2-3", "menu.luau:2"], [odd]).code == 0
    assert labelled("tasks.json", "app") == {
        "t1": [("net.rs", b"two\nthree\n"), ("net.rs", b"one\n")],
        "t2": [("dos.c", b"two\rstill two\r\nlast"), ("menu.luau", b"caf\xe9 \x1b[2J\n")],
        "t3": [(odd, b"odd\n")],
    }
    corpus = {"root": "app", "parent_revision": head, "language": "mixed"}
    assert read("tasks.json")["corpora"] == {"app": corpus}
    config = here / "bench.toml"
    config.write_text('manifest = "tasks.json"\nbuilds.a.baseline = "grep"\narms.a.build = "a"')
    assert len(validate(Request(config))[1].valid_tasks) == 3


def test_a_navigation_task_may_span_members_and_label_a_whole_file(here, freeze):
    write_tree(here, {"app/net.rs": FILES["net.rs"], "lib/x.py": b"x\n"})
    corpora = 'app = "app"\nlib = "lib"'
    assert "several corpora" in freeze(["app/net.rs:2", "lib/x.py"], corpora=corpora).stderr
    freeze(["app/net.rs:2", "lib/x.py"], top='workload = "navigation"', corpora=corpora)
    manifest = read("tasks.json")
    hashes = [hashlib.sha256(it).hexdigest() for it in (FILES["net.rs"], b"x\n")]
    assert manifest["schema_version"] == 1
    assert manifest["tasks"][0]["expected"] == [
        {"member": "app", "path": "net.rs", "start": 4, "end": 8, "sha256": hashes[0]},
        {"member": "lib", "path": "x.py", "sha256": hashes[1]},
    ]


@pytest.mark.parametrize(
    ("labels", "top", "said"),
    [
        (["net.rs:2-4"], "", "tasks['t1'].labels[0]: net.rs has 3 lines, so there is no line 4"),
        (["net.rs:0-1"], "", "Count from 1"),
        (["net.rs:3-2"], "", "put the first line first"),
        (["net.rs#L2"], "", "as in 'src/net.rs' or 'src/net.rs:40-62'"),
        (["../net.rs:1"], "", "not a plain path inside the corpus"),
        (["net.rs:1", "net.rs:1-1"], "", "listed twice"),
        (["empty.rs"], "", "holds no evidence"),
        (["link.rs:1"], "", "leads through a link"),
        ([7], "", "7 is no label"),
        (["net.rs"], "held_out_claim = true", "true of a development split"),
        (["net.rs"], 'languages.ap = "rust"', "Did you mean 'app'?"),
        (["net.rs"], 'provenence = "x"', "Did you mean 'provenance'?"),
        (["net.rs"], 'workload = "latency"', "'retrieval' or 'navigation'"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(here, freeze, labels, top, said):
    (write_tree(here / "app", FILES) / "link.rs").symlink_to("net.rs")
    assert said in freeze(labels, top=top).stderr
    assert not (here / "tasks.json").exists()


def test_the_source_is_never_overwritten(here, freeze, tasks):
    write_tree(here / "app", FILES)
    freeze(["net.rs"])
    assert "is the file being read" in tasks("freeze", "tasks.toml", "--out", "./tasks.toml").stderr


def test_only_the_commands_own_output_is_replaced(here, freeze, tasks):
    write_tree(here / "app", FILES)
    freeze(["net.rs"])
    by_hand = {key: it for key, it in read("tasks.json").items() if key != "corpus_sources"}
    (here / "by-hand.json").write_text(json.dumps(by_hand))
    (here / "other.json").symlink_to("linked.json")
    freezing, bundling = ("freeze", "tasks.toml", "--out"), ("prompts", "tasks.json", "--out")
    for _ in range(2):
        assert tasks(*freezing, "other.json").code == tasks(*bundling, "bundle.json").code == 0
    assert (here / "other.json").is_symlink()
    (here / "loop").symlink_to("loop")
    assert tasks(*freezing, "loop").code == 0
    for *command, out in [
        (*freezing, "app/net.rs"),
        (*freezing, "by-hand.json"),
        (*freezing, "bundle.json"),
        (*bundling, "other.json"),
        (*bundling, "tasks.toml"),
    ]:
        before = (here / out).read_bytes()
        assert "pass --force" in tasks(*command, out).stderr
        assert (here / out).read_bytes() == before


def test_a_manifest_of_other_tasks_is_kept_and_ones_own_follows_its_source(here, freeze, tasks):
    write_tree(here / "app", {"a.rs": b"a\n", "b.rs": b"b\n"})
    assert freeze(["a.rs"]).code == freeze(["b.rs"]).code == 0
    (here / "other.toml").write_text((here / "tasks.toml").read_text().replace("b.rs", "a.rs"))
    other = ("freeze", "other.toml", "--out", "tasks.json")
    assert "from another source. Move it, or pass --force" in tasks(*other).stderr
    assert read("tasks.json")["tasks"][0]["labels"][0]["path"] == "b.rs"
    assert tasks(*other, "--force").code == 0
    assert read("tasks.json")["tasks"][0]["labels"][0]["path"] == "a.rs"


@pytest.mark.parametrize("corpus", ["app", "app/src"])
def test_only_labelled_files_must_be_committed(here, freeze, corpus):
    names = ["clean.rs", "edited.rs", "staged.rs", "hidden.rs"]
    head = commit(here / "app", {f"src/{name}": b"old\n" for name in names})
    git(here / "app", "update-index", "--assume-unchanged", "src/hidden.rs")
    write_tree(here / "app/src", dict.fromkeys([*names[1:], "new.rs"], b"new\n"))
    git(here / "app", "add", "src/staged.rs")
    paths = [("src/" if corpus == "app" else "") + name for name in [*names, "new.rs"]]
    problems = freeze(paths, corpora=f'app = "{corpus}"').stderr.splitlines()
    assert [it.split(": ")[2].partition(" has uncommitted")[0] for it in problems] == paths[1:]
    assert freeze(paths[:1], corpora=f'app = "{corpus}"').code == 0
    assert read("tasks.json")["corpora"]["app"]["parent_revision"] == head


def test_a_commit_is_frozen_whatever_the_checkout_holds(here, freeze, tasks):
    old = commit(here / "app", {"net.rs": b"old\n"})
    commit(here / "app", {"net.rs": b"new\n"})
    freeze(["net.rs"], corpora='app = { source = "app", revision = "main~1" }')
    assert read("tasks.json")["corpus_sources"] == {"app": {"source": "app", "revision": old}}
    assert tasks("show", "tasks.json").stdout.endswith("1 | old\n")
    unknown = freeze(["net.rs"], corpora='app = { source = "app", revision = "v9" }')
    assert "has no revision 'v9'" in unknown.stderr


def test_an_archive_is_its_own_revision(here, freeze):
    write_tree(here / "app", FILES)
    archive = here / shutil.make_archive("app-1.0", "gztar", here, "app")
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    freeze(["net.rs"], corpora=f'app = {{ archive = "{archive.name}", sha256 = "{digest}" }}')
    corpus = {"root": "app-1.0", "parent_revision": f"sha256:{digest}", "language": "rust"}
    assert read("tasks.json")["corpora"] == {"app": corpus}


def test_a_label_in_a_submodule_is_refused_with_its_cause(here, freeze):
    commit(here / "app/lib", {"x.rs": b"x\n"})
    commit(here / "app", FILES)
    assert "lies in the submodule" in freeze(["lib/x.rs"]).stderr
    exported = freeze(["lib/x.rs"], corpora='app = { source = "app", revision = "main" }')
    assert "lib is empty, as a submodule is" in exported.stderr


def test_labels_that_would_mislead_are_warned_of(here, freeze, caplog):
    commit(here / "app", {"net.rs": b"one\n", "target/x.rs": b"x\n", "wide.c": b"x\0\n\0"})
    git(here / "app", "config", "core.autocrlf", "true")
    (here / "app/net.rs").write_bytes(b"one\r\n")
    assert freeze(["net.rs", "target/x.rs", "wide.c"]).code == 0
    assert "git converted net.rs on checkout" in caplog.text
    assert "no arm can find app/target/x.rs" in caplog.text
    assert "only the name of app/wide.c is indexed" in caplog.text


def test_show_prints_tasks_and_manifests_alike_and_escapes_odd_bytes(here, freeze, tasks):
    write_tree(here / "app", FILES)
    freeze(["net.rs:2", "menu.luau:2"], ["dos.c:1"])
    shown = tasks("show", "tasks.json", "--task", "t1", "--context", 1).stdout
    assert shown == (
        "Split: development. Tasks: 1.\n\n"
        "t1\n  query: a query\n"
        "  app/net.rs:2-2\n       1   one\n       2 | two\n       3   three\n"
        "  app/menu.luau:2-2\n       1   \\x0c\n       2 | caf\\xe9 \\x1b[2J\n"
    )
    assert tasks("show", "tasks.toml", "--task", "t1", "--context", 1).stdout == shown
    assert "matches no task" in tasks("show", "tasks.json", "--task", "x").stderr


@pytest.mark.parametrize("forms", [("NFC", "NFD"), ("NFD", "NFC")])
def test_a_label_finds_its_file_in_the_other_unicode_form(here, freeze, tasks, forms):
    written, on_disk = (unicodedata.normalize(it, "thé/café.rs") for it in forms)
    write_tree(here / "app", {on_disk: b"one\ntwo\n"})
    assert freeze([f"{written}:2"]).code == 0
    manifest = (here / "tasks.json").read_text()
    assert json.loads(manifest)["tasks"][0]["labels"][0]["path"] == on_disk
    (here / "other.json").write_text(manifest.replace(json.dumps(on_disk), json.dumps(written)))
    assert tasks("show", "other.json").stdout.endswith("2 | two\n")
    assert tasks("refresh", "other.json", "--to-root", "app=app", "--out", "new.json").code == 0


def test_the_label_that_is_advised_in_place_of_a_link_is_taken(here, freeze):
    write_tree(here / "app", {"real/net.rs": b"one\n"})
    (here / "app/linked").symlink_to("real")
    advised = freeze(["linked/net.rs"]).stderr.rpartition("Label ")[2].removesuffix(".")
    assert (advised, freeze([advised]).code) == ("real/net.rs", 0)


def test_a_host_without_git_is_told_so(here, freeze, monkeypatch):
    git(write_tree(here / "app", FILES), "init")
    monkeypatch.setenv("PATH", str(here))
    assert "git is not on PATH" in freeze(["net.rs:2"]).stderr


def test_show_never_passes_off_other_bytes_as_the_label(here, freeze, tasks):
    shutil.copytree(write_tree(here / "app", FILES), here / "copy")
    freeze(["net.rs:2"])
    (here / "app/net.rs").write_bytes(b"zero\none\ntwo\n")
    stale = tasks("show", "tasks.json")
    assert (stale.code, "|" in stale.stdout) == (1, False)
    assert "app/net.rs is not as it was labelled" in stale.stdout
    assert tasks("show", "tasks.json", "--root", "app=copy").stdout.endswith("2 | two\n")


@pytest.mark.parametrize("workload", ["retrieval", "navigation"])
def test_a_task_can_say_that_its_query_is_prose(here, tasks, workload):
    write_tree(here, {"app/net.rs": FILES["net.rs"]})
    (here / "prose.toml").write_text(
        f'workload = "{workload}"\ncorpora.app = "app"\n[[tasks]]\nid = "t"\n'
        'query = "results in: a crash"\nquery_is_prose = true\nlabels = ["net.rs:1"]'
    )
    assert tasks("freeze", "prose.toml", "--out", "tasks.json").code == 0
    (here / "bench.toml").write_text(
        f'manifest = "tasks.json"\nworkloads = ["{workload}"]\ncorpora.app = "app"\n'
        'builds.a.baseline = "grep"\narms.a.build = "a"'
    )
    [task] = validate(Request(here / "bench.toml"))[1].tasks
    assert (task.query, sent_queries(task)) == ("results in: a crash", ["results in  a crash"])
