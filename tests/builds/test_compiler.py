import itertools
import json
import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.doubles.cargo_project import (
    GREETING_FILE,
    HIT_FILE,
    commit_files,
    create_cargo_project,
    run_git,
    write_files,
)
from trufflebench.builds.cargo import CompileError
from trufflebench.builds.compiler import CargoPackage, compile_binary
from trufflebench.builds.debian_releases import DEFAULT_BASE
from trufflebench.builds.engine import connect
from trufflebench.builds.images import runtime_image
from trufflebench.builds.revisions import resolve_source
from trufflebench.builds.work_log import WorkLog
from trufflebench.subjects.trufflepig.adapter import PACKAGE
from trufflebench.support.errors import InputError
from trufflebench.support.locations import cache_directory

pytestmark = [pytest.mark.docker, pytest.mark.slow]

LEXICAL = "semantic=false cuda=false"


@pytest.fixture(scope="module")
def original(engine, tmp_path_factory):
    """The tests share one cache, so each compiles on top of what the others left."""
    root = tmp_path_factory.mktemp("compiler")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRUFFLEBENCH_CACHE", str(root / "cache"))
        create_cargo_project(engine, root / "project", "old.py", "new.py")
        yield root / "project"


@pytest.fixture
def project(original, tmp_path):
    shutil.rmtree(cache_directory("compiled"))
    return shutil.copytree(original, tmp_path / "project")


@pytest.fixture
def build(engine, project):
    def build(revision, *features):
        return compile_binary(
            engine, PACKAGE, resolve_source(project, revision), features, DEFAULT_BASE
        )

    return build


@pytest.fixture
def cargo_output(monkeypatch):
    output = []
    monkeypatch.setattr(WorkLog, "add", lambda _, text: output.append(text))
    return output


def run(compiled, *arguments):
    """In the runtime image, since this host's glibc may be older than the toolchain's."""
    with closing(connect()) as engine:
        image, mount = runtime_image(engine).id, f"{compiled.binary.path}:/program:ro"
        output = engine.containers.run(
            image, ["/program", *arguments], volumes=[mount], remove=True
        )
    return output.decode()


def identity(compiled):
    return run(compiled, "--version").strip().removeprefix("trufflepig 0.1.0 ")


def test_two_commits_compiled_at_once_answer_differently(build):
    with ThreadPoolExecutor(2) as pool:
        builds = list(pool.map(build, ["main~1", "main"]))
    replies = [run(compiled, "--root", "/corpus/m", "search", "q") for compiled in builds]
    assert [json.loads(reply)["hits"] for reply in replies] == [
        [{"member": "m", "file": "file:///corpus/m/old.py"}],
        [{"member": "m", "file": "file:///corpus/m/new.py"}],
    ]
    toolchain = builds[0].toolchain
    assert set(toolchain) == {"cargo", "clang", "gcc", "mold", "rustc", "sccache"}
    content = builds[0].binary.path.read_bytes()
    assert f"mold {toolchain['mold']}".encode() in content
    assert f"rustc version {toolchain['rustc']}".encode() in content
    owners = {path.lstat().st_uid for path in cache_directory("cargo").rglob("*")}
    assert owners == {os.getuid()}


def test_going_back_keeps_the_dependencies_and_nothing_of_the_newer_commit(
    build, project, cargo_output
):
    commit_files(project, {GREETING_FILE: 'pub const GREETING: &str = "howdy";'})
    assert identity(build("main")) == f"howdy new.py {LEXICAL}"
    cargo_output.clear()
    assert identity(build("main~2")) == f"hello old.py {LEXICAL}"
    assert "Compiling greeting" in "".join(cargo_output)
    assert "itoa" not in "".join(cargo_output)


def test_each_set_of_features_has_its_own_binary(build):
    assert identity(build("main", "semantic-cuda")) == "hello new.py semantic=true cuda=true"
    assert identity(build("main")) == f"hello new.py {LEXICAL}"


def test_a_repeat_starts_no_container_unless_the_binary_is_gone(engine, build, monkeypatch):
    first = build("main", "semantic", "semantic-cuda")
    with monkeypatch.context() as patch:
        patch.setattr(engine.api, "post", lambda url, **_: pytest.fail(f"posted to {url}"))
        assert build("main", "semantic-cuda", "semantic") == first
    first.binary.path.unlink()
    assert build("main", "semantic", "semantic-cuda") == first


def test_a_failed_compile_shows_its_log_and_never_yields_the_last_binary(build, project):
    write_files(project, {HIT_FILE: "edit.py"})
    assert identity(build("worktree")) == f"hello edit.py {LEXICAL}"
    write_files(project, {"src/main.rs": "fn main() { truffle() }"})
    for _ in range(2):
        with pytest.raises(CompileError, match="cannot compile worktree") as raised:
            build("worktree")
        assert "cannot find function `truffle`" in str(raised.value)


def test_an_unknown_feature_is_named(build):
    with pytest.raises(CompileError, match=r"does not contain this feature: cuda"):
        build("main", "cuda")


def test_the_lock_file_is_required_and_obeyed(build, project):
    commit_files(project, {"Cargo.lock": "version = 4\n"})
    with pytest.raises(CompileError, match=r"(?s)cannot fetch the crates.*--locked"):
        build("main")
    run_git(project, "rm", "Cargo.lock")
    with pytest.raises(InputError, match=r"has no Cargo\.lock"):
        build("worktree")


@pytest.mark.parametrize(
    ("file", "old", "new", "sign"),
    [
        ("Cargo.toml", "edition =", 'rust-version = "1.999"\nedition =', "is not supported"),
        ("Cargo.toml", '"2024"', '"2027"', "version of Cargo is older"),
        ("Cargo.lock", "version = 4", "version = 99", "lock file version"),
        (".cargo/config.toml", '"clang"', '"clang-99"', "linker `clang-99` not found"),
        (".cargo/config.toml", '"sccache"', '"other-cache"', "could not execute process"),
        ("src/main.rs", "fn main() {", "fn main() { let _ = try { 1 };" + "a;" * 9, "E0658"),
    ],
    ids=["rust-version", "edition", "lock", "linker", "wrapper", "syntax"],
)
def test_what_our_toolchain_lacks_is_not_the_revisions_fault(build, project, file, old, new, sign):
    write_files(project, {file: (project / file).read_text().replace(old, new)})
    with pytest.raises(InputError, match=f"the toolchain image lacks .*{sign}") as raised:
        build("worktree")
    assert not isinstance(raised.value, CompileError)


def test_too_old_a_rust_is_refused_before_compiling(build, monkeypatch, cargo_output):
    monkeypatch.setitem(globals(), "PACKAGE", CargoPackage("trufflepig", oldest_rust="1.999"))
    with pytest.raises(InputError, match=r"has Rust 1\.\d+\.\d+, and trufflepig needs") as raised:
        build("main")
    assert not isinstance(raised.value, CompileError)
    assert cargo_output == []


def test_ctrl_c_leaves_no_container(engine, build, project, monkeypatch):
    def containers():
        listed = engine.api.containers(all=True, filters={"name": "trufflebench-cargo-"})
        return [it for it in listed if cache in str(it["Mounts"])]

    def interrupt_once_compiling(_, output):
        if "trufflepig v0.1.0" in output and next(compiles):  # the first is of its outline
            assert len(containers()) == 1
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    cache = str(cache_directory("cargo"))
    compiles = itertools.count()
    commit_files(project, {"build.rs": "fn main() { loop { std::thread::park() } }"})
    monkeypatch.setattr(WorkLog, "add", interrupt_once_compiling)
    with pytest.raises(KeyboardInterrupt):
        build("main")
    assert containers() == []
    assert list(cache_directory("cargo").glob(".*")) == []
