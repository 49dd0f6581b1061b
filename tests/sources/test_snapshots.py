"""What a snapshot holds, what it shares with the one before, and how long it is kept."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.project import as_manifest, manifest_data
from tests.sources.trees import commit, git, read_tree, write_tree
from trufflebench.execution.frozen import Hidden, snapshot_of
from trufflebench.sources import cache_entries, snapshots
from trufflebench.sources.contents import fingerprint
from trufflebench.sources.corpora import CorpusConfig
from trufflebench.sources.git import Commit, export_commit
from trufflebench.subjects.trufflepig.files import INDEXED
from trufflebench.support.errors import InputError
from trufflebench.support.locations import cache_directory

pytestmark = pytest.mark.usefixtures("cache")

SOURCE = {"src/net.rs": b"fn retry() {}\n", "caf\udce9 *.txt": b"odd\n", "empty": b""}
SECRET = {".env": b"PASSWORD=made-up\n", "notes.txt": b"made-up\n"}
TASKS = as_manifest(manifest_data()).tasks


def take(root, entry=None, wanted=None):
    return snapshot_of(
        "app", root, entry or CorpusConfig(path="."), Hidden(TASKS, [], []), INDEXED, wanted
    )


def held(root, entry=None):
    return read_tree(take(root, entry).root)


def kept():
    return sorted(it for it in cache_directory("snapshots").iterdir() if it.is_dir())


@pytest.fixture
def app(tmp_path):
    commit(tmp_path / "app", SOURCE)
    return tmp_path / "app"


def test_a_checkout_gives_what_git_tracks_with_its_edits(app, caplog):
    write_tree(
        app, {"src/net.rs": b"edited\n", "staged.rs": b"new\n", "build/a/b.o": b"", **SECRET}
    )
    git(app, "add", "staged.rs")
    (app / "empty").unlink()
    caplog.set_level("INFO")
    assert held(app) == {
        "src/net.rs": b"edited\n",
        "staged.rs": b"new\n",
        "caf\udce9 *.txt": b"odd\n",
    }
    assert (
        "left out 2 files and 1 folder not tracked by git: .env, build/, notes.txt" in caplog.text
    )


@pytest.mark.parametrize("rule", ["global", "parent", "worktree", "unignored"])
def test_a_file_that_git_ignores_by_any_rule_is_left_out(tmp_path, app, monkeypatch, rule):
    corpus, expected = app, SOURCE
    if rule == "global":
        write_tree(tmp_path, {"xdg/git/ignore": b".env\nnotes.txt\n"})
        monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "xdg"))
    elif rule == "parent":
        commit(app, {".gitignore": b".env\nnotes.txt\n"})
        corpus, expected = app / "src", {"net.rs": SOURCE["src/net.rs"]}
    elif rule == "worktree":
        git(app, "worktree", "add", "--quiet", corpus := tmp_path / "linked")
        write_tree(app, {".git/info/exclude": b".env\nnotes.txt\n"})
    else:
        expected = SOURCE | {".gitignore": b".env\nnotes.txt\n", ".ignore": b"!.env\n!notes.txt\n"}
        commit(app, expected)
    assert held(write_tree(corpus, SECRET)) == expected


def test_a_submodule_is_asked_too_and_no_git_folder_is_held(tmp_path, app):
    commit(tmp_path / "lib", {"lib.rs": b"lib\n"})
    git(app, "-c", "protocol.file.allow=always", "submodule", "add", tmp_path / "lib", "vendor/lib")
    write_tree(app / "vendor/lib", SECRET)
    assert held(app).keys() == {*SOURCE, ".gitmodules", "vendor/lib/lib.rs"}


def test_a_checkout_that_git_cannot_read_is_refused_and_not_taken_whole(tmp_path):
    root = write_tree(tmp_path / "linked", {".git": b"gitdir: /moved/away\n", **SECRET})
    with pytest.raises(InputError, match=r"git cannot say which files of \S+/linked it tracks"):
        take(root)


def test_a_plain_folder_gives_all_but_version_control_and_secrets(tmp_path):
    wanted = SOURCE | dict.fromkeys([".env.example", "a.log", "copied/x", "credentials/a.go"], b"")
    wanted |= {"id_rsa_parser.rs": b""}
    unwanted = [".hg/store", "copied/.git", ".env.local", "deploy/ID_RSA", "a.PEM", ".ssh/config"]
    unwanted += [".env~", ".env-prod", "id_rsa.bak", "id_ed25519_deploy", ".cargo/credentials"]
    root = write_tree(tmp_path / "plain", wanted | dict.fromkeys(unwanted, b"made-up"))
    commit(root / "inner", {"lib.rs": b"lib\n"})
    write_tree(root / "inner", SECRET)
    os.mkfifo(root / "pipe")
    assert held(root) == wanted | {"inner/lib.rs": b"lib\n"}


@pytest.mark.parametrize("rule", ["", "corpora/", "corpora/*", "/corpora/other/*", "*"])
def test_a_folder_that_merely_lies_in_a_checkout_is_plain(app, rule):
    write_tree(app, {".gitignore": rule.encode()})
    assert held(write_tree(app / "corpora/other", SOURCE)) == SOURCE


@pytest.mark.parametrize("is_ignored_whole", [False, True])
@pytest.mark.parametrize("rule", ["parent", "global", "own", "own, in a checkout", "moved"])
def test_a_plain_folder_does_not_give_what_git_would_ignore(
    tmp_path, app, monkeypatch, rule, is_ignored_whole
):
    write_tree(app, {".git/info/exclude": b"new/" * is_ignored_whole})
    rules, root, wanted = b"local.py\nprivate/\n", app / "new", SOURCE
    ignored = {"src/local.py": b"made-up", "private/a/b": b"made-up"}
    if rule == "parent":
        commit(app, {".gitignore": rules})
    elif rule == "global":
        write_tree(tmp_path, {"xdg/git/ignore": rules})
        monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "xdg"))
    elif rule == "moved":  # a linked worktree whose repository is gone
        root, wanted = tmp_path / "plain", SOURCE | {"src/.gitignore": rules}
        ignored = {"src/local.py": b"made-up", "src/.git": b"gitdir: /moved/away\n"}
    else:
        root, wanted = tmp_path / "plain" if rule == "own" else root, SOURCE | {".gitignore": rules}
    frozen = take(write_tree(root, wanted | ignored))
    assert read_tree(frozen.root) == wanted
    assert "ignored by git. Stop ignoring it" in frozen.why_it_lacks("src/local.py")


def test_every_omission_is_named(tmp_path, app, caplog):
    (app / "far").symlink_to("../outside")
    git(app, "add", "far")
    git(app, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor")
    (app / "empty").unlink()
    caplog.set_level("INFO")
    take(app)
    assert "1 file linking to outside the corpus: far" in caplog.text
    assert "1 file and 1 folder tracked by git, but not checked out: vendor/, empty" in caplog.text


def test_only_links_that_stay_inside_are_kept(tmp_path, app):
    write_tree(tmp_path, {"outside/net.rs": b"made-up"})
    for name, target in {"near": "src/net.rs", "abs": app / "src", "far": "../outside"}.items():
        (app / name).symlink_to(target)
    git(app, "add", ".")
    root = take(app).root
    assert {it.name: os.readlink(it) for it in root.iterdir() if it.is_symlink()} == {
        "near": "src/net.rs",
        "abs": "src",
    }
    shutil.rmtree(app / "src")
    (app / "src").symlink_to("../outside")
    assert b"made-up" not in held(app).values()


MANIFEST = json.dumps(manifest_data()).encode()
HOLDERS = {
    "eval/renamed.json": MANIFEST,
    "eval/manifest.json~": MANIFEST,
    "tasks.run.json": MANIFEST,
    "eval/tasks": MANIFEST,
    "reworded.json": MANIFEST.replace(b'"query": "', b'"query": "please '),
    "tasks.toml": b"[[tasks]]\nid = 'x'\nquery = '''which drink'''\nlabels = ['menu.luau']",
    "tasks.toml.bak": b'tasks = [{ id = "retry", query = "old", labels = ["src/net.rs:1"] }]\n',
    "prompts.JSON": b'{"tasks": [{"id": "door", "query": "open a \\u0064oor"}]}',
    "latency.jsonl": b'{"query": "which drink"}\n{"query": "open a door"}\n{"query": "cut sho',
    "events.jsonl": b'{"task": "drink", "argument": "h1", "stdout": "\\"menu.luau\\""}',
    "results.json": b'{"task_id": "retry", "missed": [{"path": "src/net.rs"}]}',
    "tasks.csv": b"task_id,query,status\nretry,retry with back off,ok\n",
    "saved.csv": b'\xef\xbb\xbf"task_id";"query"\r\n"door";"open a door"\r\n',
    "answers.csv": b"query,path\nretry with back off,src/net.rs\n",
    "labels.tsv": b"task_id\tpath\nretry\tsrc/net.rs\n",
    "shown.txt": b"Split: development. Tasks: 3.\n\ndoor\n",
    "qrels.txt": b"door 0 alpha/src/door%20lock.rs 1\n",
    "a.run": b"door Q0 alpha/README.md 1 2 a.development\n",
    "verdict.md": b"### trufflebench: 3 tasks\n",
    "old/run.json": b'{"format": 1, "trufflebench": "0.1.0"}',
    "old/manifest.json": b"{}",
    "old/a/events.jsonl": b"",
}
BYSTANDERS = {
    "test_door.py": b'query = "open a door"\ncase = {"query": "open a door"}\n',
    "README.md": b"To open a door, see src/net.rs, and retry.\n",
    "package.json": b'{"description": "open a door", "task_id": "retry", "query": "other"}',
    "Cargo.toml": b'description = "open a door"\nquery = "open a door"\n',
    "api.json.ts": b'const request = {"query": "which drink"};',
    "fixture.json": b'{"request": {"query": "which drink"}, "status": 200}',
    "lints.json": b'{"id": "retry", "file": "src/net.rs"}',
    "searches.csv": b"query,count\nopen a door,3\n",
    "broken.toml": b"query = = \xff",
    "words.csv": b"phrase,count\nopen a door,3\n",
    "ci/run.json": b'{"steps": []}',
    "ci/manifest.json": b"{}",
}


def test_files_that_hold_the_tasks_are_left_out_and_named_and_no_others(app, caplog):
    head = commit(app, HOLDERS | BYSTANDERS)
    caplog.set_level("INFO")
    assert held(app) == SOURCE | BYSTANDERS
    assert "left out 19 files and 1 folder holding the tasks, or earlier results: " in caplog.text
    assert all(name in caplog.text for name in HOLDERS if not name.startswith("old/"))
    export = export_commit(Commit(app, head))
    assert held(export, CorpusConfig(source=".", revision=head)) == SOURCE | BYSTANDERS


def test_its_fingerprint_is_that_of_the_same_files_in_place(app):
    commit(app, {"large.txt": b"x" * (3 << 20), "photo": b"\0", ".ignore": b"photo\n"})
    assert take(app).fingerprint == take(app).fingerprint == fingerprint(app, INDEXED)


def test_an_edit_stores_one_file_and_leaves_the_earlier_snapshot_as_it_was(app):
    first = take(app)
    os.utime(app / "empty")
    assert take(app).root == first.root
    (app / "src/net.rs").write_bytes(b"fn retro() {}\n")  # at once, and of the same size
    second = take(app)
    assert (read_tree(first.root), first.watch.holds(INDEXED)) == (SOURCE, True)
    assert read_tree(second.root) == SOURCE | {"src/net.rs": b"fn retro() {}\n"}
    assert (first.root / "empty").samefile(second.root / "empty")
    assert take(app, wanted=first.snapshot).root == first.root


def test_a_file_that_is_known_by_its_times_is_not_read_again(app, monkeypatch):
    monkeypatch.setattr(snapshots, "_CLOCK_TICK_NS", -(10**9))
    first = take(app)
    monkeypatch.setattr(snapshots, "read_content", None)
    assert take(app).snapshot == first.snapshot


def test_a_checkout_that_is_edited_while_it_is_copied_gives_no_mixture(app, monkeypatch):
    copy, edits = snapshots._copy, [dict.fromkeys(SOURCE, b"stashed\n")]

    def copy_and_edit(*arguments):
        content = copy(*arguments)
        if edits:
            write_tree(app, edits.pop())
        return content

    monkeypatch.setattr(snapshots, "_copy", copy_and_edit)
    monkeypatch.setattr(snapshots, "_MOST_THREADS", 1)
    assert set(held(app).values()) == {b"stashed\n"}


@pytest.mark.parametrize("damage", ["delete", "add", "edit"])
def test_an_entry_that_was_changed_in_the_cache_is_made_again(app, damage):
    head = Commit(app, git(app, "rev-parse", "HEAD"))
    for obtain in (lambda: export_commit(head), lambda: take(app).root):
        file = obtain() / ("added" if damage == "add" else "src/net.rs")
        file.unlink(missing_ok=True)
        if damage != "delete":
            file.write_bytes(b"fn retro() {}\n")
        assert read_tree(obtain()) == SOURCE


def test_a_cache_that_was_copied_elsewhere_keeps_its_entries(tmp_path, app, cache, monkeypatch):
    head = Commit(app, git(app, "rev-parse", "HEAD"))
    export_commit(head)
    shutil.copytree(cache, tmp_path / "restored", copy_function=shutil.copy)
    monkeypatch.setenv("TRUFFLEBENCH_CACHE", str(tmp_path / "restored"))
    shutil.rmtree(app)
    assert read_tree(export_commit(head)) == SOURCE


TAKE = """
import sys; from pathlib import Path; from trufflebench.sources.snapshots import SnapshotStore
for number in range(int(sys.argv[2])):
    Path(sys.argv[1], "empty").write_text(f"{sys.argv[3]} {number}")
    SnapshotStore(Path(sys.argv[1]), "app").take(["empty"])
"""


def in_another_process(root, count, text):
    subprocess.run([sys.executable, "-c", TAKE, root, str(count), text], check=True)


def test_old_snapshots_are_bounded_but_none_in_use_goes(tmp_path, app):
    in_another_process(write_tree(tmp_path / "other", SOURCE), 1, "")
    [forgotten] = kept()
    os.utime(
        cache_directory("seals") / f"snapshots-{forgotten.name}", (0, time.time() - 31 * 24 * 3600)
    )
    in_use = take(app).root
    in_another_process(app, 5, "first")
    in_another_process(app, 1, "second")
    assert (len(kept()), in_use in kept(), forgotten in kept()) == (4, True, False)


def test_a_pinned_snapshot_is_not_pushed_out(tmp_path, app):
    in_another_process(app, 1, "pinned")
    [pinned] = kept()
    marker = snapshots.pin(pinned, tmp_path / "run")
    in_another_process(app, 4, "later")
    assert pinned in kept()
    marker.unlink()
    in_another_process(app, 1, "last")
    assert pinned not in kept()


def test_the_commits_of_one_corpus_share_their_files(app):
    roots = []
    for content in (b"one", b"two"):
        head = commit(app, {"empty": content})
        roots.append(
            take(export_commit(Commit(app, head)), CorpusConfig(source=".", revision=head)).root
        )
    assert (roots[0] / "src/net.rs").samefile(roots[1] / "src/net.rs")
    assert [(root / "empty").read_bytes() for root in roots] == [b"one", b"two"]


def test_using_a_snapshot_again_does_not_touch_it(app):
    root = take(app).root
    before = root.stat().st_ctime_ns
    assert take(app).root.stat().st_ctime_ns == before


def test_an_entry_stays_if_storing_its_successor_is_interrupted(tmp_path, monkeypatch):
    entry = cache_directory("prepared") / "index"
    cache_entries.kept_directory(entry, lambda draft: write_tree(draft, SOURCE), "make it")
    rename = Path.rename

    def interrupted(path, target):
        if path.name == "new":
            raise KeyboardInterrupt
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt), cache_entries.draft_beside(entry) as draft:
        cache_entries.publish(write_tree(draft, SECRET), entry)
    assert (read_tree(entry), cache_entries.is_intact(entry)) == (SOURCE, True)


def test_the_cache_is_closed_to_other_users_whatever_made_it(tmp_path, app, cache):
    cache.mkdir(0o755)
    export = export_commit(Commit(app, git(app, "rev-parse", "HEAD")))
    export.parent.chmod(0o755)  # as the first release left it
    for entry in (take(app).root, export_commit(Commit(app, export.name))):
        assert entry.parent.stat().st_mode & 0o077 == 0
    assert cache.stat().st_mode & 0o777 == 0o755  # it may be a folder of other uses too
