import shutil

import pytest

from tests.doubles.cargo_project import commit_files, run_git, write_files
from tests.doubles.git_server import serving_git
from tests.project import Project
from trufflebench.builds.revisions import resolve_source, warn_of_edits
from trufflebench.execution.arms import Builds
from trufflebench.execution.selection import Request, Selection
from trufflebench.support.errors import InputError, Problems

COMMITTED = {".gitignore": "/target\n", "a.rs": "a", "src/b.rs": "b"}


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    monkeypatch.setenv("TRUFFLEBENCH_CACHE", str(tmp_path / "cache"))
    run_git(tmp_path, "init", "--initial-branch=main", "checkout")
    commit_files(tmp_path / "checkout", COMMITTED)
    return tmp_path / "checkout"


def files_in(root):
    return {str(p.relative_to(root)): p.read_text() for p in root.rglob("*") if p.is_file()}


def worktree_hash(checkout):
    return resolve_source(checkout, "worktree").worktree_sha256


def test_a_revision_is_fixed_when_it_is_resolved(checkout, caplog):
    head = run_git(checkout, "rev-parse", "HEAD")
    write_files(checkout, {"target/ignored": ""})
    revision = resolve_source(checkout, "main")
    commit_files(checkout, {"a.rs": "later"})
    assert (revision.commit, revision.worktree_sha256) == (head, None)
    assert files_in(revision.export()) == COMMITTED
    assert "uncommitted" not in caplog.text


def test_a_url_is_a_source(checkout):
    assert files_in(resolve_source(checkout.as_uri(), "main").export()) == COMMITTED


def test_a_url_on_loopback_is_never_proxied(checkout, monkeypatch):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:1")
    monkeypatch.setenv("no_proxy", "other.invalid")
    with serving_git(checkout) as url:
        assert files_in(resolve_source(url, "main").export()) == COMMITTED


@pytest.mark.parametrize("name", ["a.rs", "untracked.rs"])
def test_edits_are_ignored_with_a_warning(checkout, caplog, name):
    write_files(checkout, {name: "edit"})
    assert files_in(resolve_source(checkout, "main").export()) == COMMITTED
    caplog.clear()
    warn_of_edits(checkout, "main")
    assert caplog.messages[0] == (
        f"{checkout} has uncommitted changes, which the build of main ignores. "
        'Set revision = "worktree" to build them.'
    )


def test_a_worktree_holds_the_edits_of_that_moment(checkout):
    write_files(checkout, {"a.rs": "edit", "new file.rs": "new", "target/ignored": ""})
    (checkout / "src/b.rs").unlink()
    revision = resolve_source(checkout, "worktree")
    write_files(checkout, {"a.rs": "later"})
    assert revision.commit == run_git(checkout, "rev-parse", "HEAD")
    assert files_in(revision.export()) == {
        ".gitignore": "/target\n",
        "a.rs": "edit",
        "new file.rs": "new",
    }


@pytest.mark.parametrize(
    ("change", "counts"),
    [
        (lambda root: (root / "a.rs").write_text("b"), True),
        (lambda root: (root / "a.rs").chmod(0o755), True),
        (lambda root: (root / "a.rs").rename(root / "c.rs"), True),
        (lambda root: (root / "link").symlink_to("nowhere"), True),
        (lambda root: (root / "a.rs").touch(), False),
        (lambda root: write_files(root, {"target/ignored": ""}), False),
    ],
    ids=["content", "mode", "name", "link", "time", "ignored"],
)
def test_the_hash_follows_what_a_build_would_see(checkout, change, counts):
    before = worktree_hash(checkout)
    change(checkout)
    assert (worktree_hash(checkout) != before) == counts


def test_only_links_within_the_checkout_are_copied(checkout, tmp_path):
    shutil.move(checkout / "src", tmp_path / "elsewhere")
    (checkout / "src").symlink_to(tmp_path / "elsewhere")
    (checkout / "link.rs").symlink_to("a.rs")
    snapshot = resolve_source(checkout, "worktree").export()
    assert sorted(it.name for it in snapshot.iterdir()) == [".gitignore", "a.rs", "link.rs"]
    assert (snapshot / "link.rs").is_symlink()


@pytest.mark.parametrize("revision", ["main", "worktree"])
def test_the_checkout_is_left_as_it_was(checkout, revision):
    def state():
        return {path: path.lstat().st_mtime_ns for path in checkout.rglob("*")}

    write_files(checkout, {"a.rs": "edit", "src/b.rs": "b", "new.rs": "new"})
    before = state()
    resolve_source(checkout, revision).export()
    assert state() == before


def test_an_unknown_revision_is_bad_input(checkout):
    with pytest.raises(InputError, match="has no revision 'mian'"):
        resolve_source(checkout, "mian")


def test_only_a_local_checkout_has_a_worktree(checkout):
    for source in (checkout.as_uri(), checkout / "src", checkout / ".git"):
        with pytest.raises(InputError, match="needs the root of a local checkout"):
            resolve_source(source, "worktree")


def test_a_copy_that_was_changed_is_never_built_and_is_made_again(checkout):
    revision = resolve_source(checkout, "worktree")
    (revision.export() / "src/b.rs").unlink()
    with pytest.raises(InputError, match=r"copy of .* was changed\. Try again"):
        revision.export()
    assert files_in(resolve_source(checkout, "worktree").export()) == COMMITTED


@pytest.mark.parametrize("tag", [("tag", "main"), ("tag", "-m", "A note", "main")])
def test_a_name_that_is_both_a_tag_and_a_branch_is_refused(checkout, monkeypatch, tag):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    run_git(checkout, *tag)
    with serving_git(checkout) as url:
        assert resolve_source(url, "main").commit == resolve_source(checkout, "main").commit
    newest = commit_files(checkout, {"a.rs": "later"})
    with serving_git(checkout) as url:
        for source in (checkout, url):
            with pytest.raises(InputError, match="refs/heads/main and refs/tags/main are differ"):
                resolve_source(source, "main")
            assert resolve_source(source, "refs/heads/main").commit == newest


@pytest.mark.parametrize("kind", ["heads", "tags"])
def test_an_abbreviated_id_that_also_names_another_commit_is_refused(checkout, monkeypatch, kind):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    first = resolve_source(checkout, "main").commit
    newest = commit_files(checkout, {"a.rs": "later"})
    ref = f"refs/{kind}/{first[:8]}"
    for name in (ref, f"refs/{kind}/{newest[:8]}", f"refs/{kind}/20240101"):
        run_git(checkout, "update-ref", name, newest)
    with serving_git(checkout) as url:
        for source in (checkout, url):
            for revision in (first[:8], f"{first[:8]}~0"):
                with pytest.raises(InputError, match=f"{ref} and {first} are different commits"):
                    resolve_source(source, revision)
            for revision in (ref, newest[:8], "20240101"):
                assert resolve_source(source, revision).commit == newest


def test_a_full_commit_id_means_itself_whatever_refs_have_that_name(checkout):
    first = resolve_source(checkout, "main").commit
    run_git(checkout, "update-ref", f"refs/tags/{first}", "main")
    run_git(checkout, "update-ref", f"refs/heads/{first}", commit_files(checkout, {"a.rs": "new"}))
    assert resolve_source(checkout, first).commit == first


def test_a_ci_checkout_is_told_the_name_of_its_remote_branch(checkout, tmp_path):
    run_git(checkout, "branch", "stable")
    run_git(tmp_path, "clone", "checkout", "clone")
    with pytest.raises(InputError, match="Write 'origin/stable'"):
        resolve_source(tmp_path / "clone", "stable")
    assert files_in(resolve_source(tmp_path / "clone", "origin/stable").export()) == COMMITTED


def test_an_export_obeys_no_filter_and_no_replacement(checkout):
    files = {".gitattributes": "*.rs filter=lfs\n"}
    wanted = commit_files(checkout, files)
    run_git(checkout, "replace", wanted, commit_files(checkout, {"a.rs": "another"}) + "~2")
    for key, value in (("process", "no-such-program"), ("required", "true")):
        run_git(checkout, "config", f"filter.lfs.{key}", value)
    assert files_in(resolve_source(checkout, wanted).export()) == COMMITTED | files


def test_a_folder_with_a_colon_is_not_taken_for_the_checkout_around_it(checkout):
    (checkout / "a:b/c").mkdir(parents=True)
    with pytest.raises(InputError, match="is not a git repository"):
        resolve_source(checkout / "a:b/c", "main")


@pytest.mark.parametrize(("revisions", "is_advised"), [({}, True), ({"b": "main"}, False)])
def test_worktree_is_advised_only_where_it_would_be_built(checkout, caplog, revisions, is_advised):
    """`bisect` names its own revisions."""
    write_files(checkout, {"a.rs": "edit"})
    project = Project(checkout.parent)
    project.add('[builds.b]\nsource = "checkout"\nrevision = "main"\n[arms.a]\nbuild = "b"')
    Builds(Selection(Request(project.config, revisions=revisions), Problems()))
    assert ('revision = "worktree"' in caplog.text) == is_advised
