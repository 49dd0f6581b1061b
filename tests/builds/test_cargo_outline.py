import tomllib

import pytest

from tests.doubles.cargo_project import FILES, GREETING_FILE, write_files
from trufflebench.builds.cargo_outline import read_outline


@pytest.fixture
def source(tmp_path):
    write_files(tmp_path / "source", FILES | {"Cargo.lock": "version = 4\n"})
    return tmp_path / "source"


def test_only_manifests_the_lock_and_the_configuration_change_it(source):
    first = read_outline(source)
    write_files(
        source, dict.fromkeys([GREETING_FILE, "src/new.rs", "tests/new.rs", ".cargo/x"], "edited")
    )
    assert read_outline(source) == first
    for name in (
        "Cargo.lock",
        "crates/greeting/Cargo.toml",
        ".cargo/config.toml",
        ".cargo/more.toml",
    ):
        before = read_outline(source)
        write_files(source, {name: "# edited"})
        assert read_outline(source) != before


def test_each_declared_target_is_there_without_its_code(source):
    declared = '[lib]\npath = "lib/x.rs"\n[[bench]]\nname = "b"\n[[test]]\npath = "../outside.rs"'
    targets = ["lib/x.rs", "benches/b/main.rs", "build.rs"]
    write_files(source, dict.fromkeys([*targets, "../outside.rs"], "CODE"))
    write_files(source, {"Cargo.toml": FILES["Cargo.toml"] + declared})
    files = read_outline(source).files
    assert {it for it in files if it.endswith(".rs")} == {*targets, "src/main.rs", GREETING_FILE}
    assert b"CODE" not in b"".join(files.values())


@pytest.mark.parametrize("target", ["tests/a.rs", "examples/a/main.rs"])
def test_a_package_of_tests_or_examples_alone_still_has_a_target(source, target):
    write_files(source, {"it/Cargo.toml": '[package]\nname = "it"', f"it/{target}": "CODE"})
    assert f"it/{target}" in read_outline(source).files


@pytest.mark.parametrize("name", [".cargo/config", ".cargo/config.toml"])
def test_the_fetch_is_told_where_packages_are_and_of_no_program(source, name):
    config = """
        include = ["more.toml"]
        alias.fetch = "run"
        build = { rustc = "./x", rustc-wrapper = "./x", rustc-workspace-wrapper = "./x" }
        env.LD_PRELOAD = "./x"
        http.proxy = "http://127.0.0.1:1"
        net.git-fetch-with-cli = true
        patch.crates-io.itoa.path = "crates/itoa"
        registries.own = { index = "sparse+http://127.0.0.1:1/", credential-provider = "./x" }
        registry.global-credential-providers = ["./x"]
        source.crates-io.replace-with = "own"
    """
    others = [".cargo/more.toml", "crates/greeting/.cargo/config.toml", "rust-toolchain.toml", "x"]
    write_files(source, {name: config, **dict.fromkeys(others, "PROGRAM")})
    files = read_outline(source).for_fetching().files
    assert tomllib.loads(files.pop(".cargo/config.toml").decode()) == {
        "patch": {"crates-io": {"itoa": {"path": "crates/itoa"}}},
        "registries": {"own": {"index": "sparse+http://127.0.0.1:1/"}},
    }
    assert [it for it in files if it in (name, *others)] == []


def test_only_links_within_the_project_are_followed(source, tmp_path):
    write_files(tmp_path, {"private/Cargo.toml": "PRIVATE"})
    (source / "out").symlink_to(tmp_path / "private")
    (source / "src/Cargo.toml").symlink_to("../../private/Cargo.toml")
    (source / "loop").symlink_to("loop")
    (source / "in").symlink_to("../source/crates")
    read_outline(source).write(copy := tmp_path / "copy")
    assert (copy / "in/greeting/Cargo.toml").resolve() == copy / "crates/greeting/Cargo.toml"
    assert not (copy / "out").is_symlink()
    assert not (copy / "src/Cargo.toml").exists()
