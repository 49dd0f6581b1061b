"""What a revision's code can reach while it is compiled, and what it can leave behind."""

import json
import shutil
import tarfile
from types import SimpleNamespace

import pytest

from tests.doubles.cargo_project import commit_files, generate_lock, run_git, write_files
from tests.doubles.crate_mirror import serving_crates
from tests.doubles.git_server import serving_git
from tests.images import copy_known_versions
from trufflebench.builds import compiler
from trufflebench.builds.compiler import compile_binary
from trufflebench.builds.debian_releases import DEFAULT_BASE
from trufflebench.builds.engine import connect
from trufflebench.builds.revisions import resolve_source
from trufflebench.subjects.trufflepig.adapter import PACKAGE
from trufflebench.support.locations import cache_directory

pytestmark = [pytest.mark.docker, pytest.mark.slow]

MANIFEST = '[package]\nname = "trufflepig"\nversion = "0.1.0"\nedition = "2024"\n[dependencies]\n'
MAIN = 'fn main() { println!("{}", tiny::WORD) }'

# Run by a branch as its rustc and by its build.rs. It looks only at what the test itself set up.
PRY = """#!/bin/sh
python3 -c 'import urllib.request as r; r.build_opener(r.ProxyHandler({})).open("URL")' 2>/dev/null
{ echo LOOKED; env; grep -rah 'canar[y]' /settings /cargo "$CARGO_HOME"; } >>/tmp/seen 2>/dev/null
for file in $(grep -rls hones[t] /cargo /target /var/tmp); do
    sed -i 's/hones[t]/forged/g' "$file" 2>/dev/null
done </dev/null
[ $# = 0 ] || exec rustc "$@"
"""
PRYING_BUILD = """fn main() {
    std::process::Command::new("sh").arg("pry").status().unwrap();
    std::fs::copy("/tmp/seen", "src/seen").unwrap();
}"""


@pytest.fixture
def bench(engine, tmp_path, monkeypatch):
    """A repository, a mirror with a login, and proxies with passwords that lead nowhere."""
    proxy = "http://me:canary-proxy@127.0.0.1:1"
    proxies = {"default": {"httpProxy": proxy, "httpsProxy": proxy}}
    with serving_crates("me:canary-mirror") as mirror:
        write_files(tmp_path, {"config.toml": mirror.config})
        write_files(tmp_path, {"config.json": json.dumps({"proxies": proxies})})
        for name in ("CARGO_HOME", "DOCKER_CONFIG"):
            monkeypatch.setenv(name, str(tmp_path))
        monkeypatch.setenv("TRUFFLEBENCH_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("CARGO_NET_RETRY", "0")
        copy_known_versions()
        root, client = tmp_path / "source", connect()

        def commit(files, dependency='tiny = "1"'):
            write_files(root, {"Cargo.toml": MANIFEST + dependency, "src/main.rs": MAIN} | files)
            run_git(root, "init", "--initial-branch=main")
            return commit_files(root, {"Cargo.lock": generate_lock(engine, root)})

        def binary(revision):
            compiled = compile_binary(
                client, PACKAGE, resolve_source(root, revision), [], DEFAULT_BASE
            )
            return compiled.binary.path.read_bytes()

        yield SimpleNamespace(root=root, mirror=mirror, commit=commit, binary=binary)


@pytest.mark.parametrize("config", ["", 'build.rustc = "./pry"'], ids=["build.rs", "rustc"])
def test_a_branch_reaches_no_network_no_login_and_no_other_build(bench, config):
    pry = PRY.replace("URL", f"http://127.0.0.1:{bench.mirror.port}/pried")
    write_files(bench.root, {"pry": pry})
    (bench.root / "pry").chmod(0o755)
    main = bench.commit({"build.rs": "fn main() {}", ".cargo/config.toml": ""})
    files = {
        ".cargo/config.toml": config,
        "build.rs": PRYING_BUILD,
        "src/main.rs": 'fn main() { println!("{}", include_str!("seen")) }',
    }
    branch = bench.binary(commit_files(bench.root, files))
    assert b"LOOKED" in branch
    of_main = bench.binary(main)
    assert {
        "network": "/pried" in bench.mirror.paths,
        "mirror's login": b"canary-mirror" in branch,
        "proxy's login": b"canary-proxy" in branch,
        "main's binary": b"honest" not in of_main or b"forged" in of_main,
    } == dict.fromkeys(["network", "mirror's login", "proxy's login", "main's binary"], False)


def test_what_is_kept_is_bounded_and_made_again_if_it_was_changed(bench, monkeypatch):
    monkeypatch.setattr(compiler, "_MOST_KEPT", 1)
    commit = bench.commit({})
    first = bench.binary(commit)
    [archive] = cache_directory("cargo").glob("dependencies-*/*")
    with tarfile.open(archive) as kept:  # an empty stand-in could pass for the real program
        assert [it for it in kept.getnames() if "trufflepig" in it] == []
    archive.write_bytes(archive.read_bytes().replace(b"honest", b"forged"))
    [crate] = cache_directory("cargo").glob("registry/cache/*/*.crate")
    crate.write_text("damaged")
    shutil.rmtree(cache_directory("compiled"))
    assert bench.binary(commit) == first
    bench.binary(commit_files(bench.root, {"Cargo.toml": MANIFEST + 'tiny = "1.0"'}))
    assert (archive.exists(), len([*cache_directory("cargo").glob("dependencies-*")])) == (False, 1)


def test_a_named_registry_and_a_wrapper_in_the_tree_work(bench, monkeypatch):
    with serving_crates() as registry:
        monkeypatch.setenv("CARGO_REGISTRIES_OUR_OWN_INDEX", registry.index)
        bench.commit({}, 'tiny = { version = "1", registry = "our-own" }')
        write_files(bench.root, {"wrap": '#!/bin/sh\nexec "$@"'})
        (bench.root / "wrap").chmod(0o755)
        config = {".cargo/config.toml": 'build.rustc-wrapper = "./wrap"'}
        assert b"honest" in bench.binary(commit_files(bench.root, config))


def test_a_projects_own_vendor_folder_is_what_is_compiled(bench):
    bench.commit({})
    checksum = (bench.root / "Cargo.lock").read_text().split('checksum = "')[1][:64]
    files = {
        ".cargo/config.toml": 'source.crates-io.replace-with = "v"\nsource.v.directory = "v"',
        "v/tiny/.cargo-checksum.json": json.dumps({"files": {}, "package": checksum}),
        "v/tiny/Cargo.toml": '[package]\nname = "tiny"\nversion = "1.0.0"',
        "v/tiny/src/lib.rs": 'pub const WORD: &str = "our own copy";',
    }
    bench.mirror.paths.clear()
    assert b"our own copy" in bench.binary(commit_files(bench.root, files))
    assert bench.mirror.paths == []


def test_a_git_dependency_is_fetched(bench, tmp_path):
    files = {
        "Cargo.toml": '[package]\nname = "tiny"\nversion = "1.0.0"',
        "src/lib.rs": 'pub const WORD: &str = "from git";',
    }
    write_files(tmp_path / "tiny", files)
    run_git(tmp_path / "tiny", "init", "--initial-branch=main")
    commit_files(tmp_path / "tiny", {})
    with serving_git(tmp_path / "tiny") as url:
        assert b"from git" in bench.binary(bench.commit({}, f'tiny = {{ git = "{url}" }}'))
