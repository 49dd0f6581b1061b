"""A git repository that builds like trufflepig's, into a minimal subject."""

import os
import subprocess
from pathlib import Path

from tests.images import shared_toolchain
from trufflebench.builds.cargo import cargo_scratch, exclusive_cargo
from trufflebench.builds.work_log import WorkLog
from trufflebench.support.progress import Step

HIT_FILE = "evaluation/hit.txt"
GREETING_FILE = "crates/greeting/src/lib.rs"

MAIN = r"""
use std::{env, fs, path::Path, process};

const HIT: &str = include_str!("../evaluation/hit.txt");
const VALUED: [&str; 6] = ["--workspace", "--root", "--cache", "--budget", "--limit", "--member"];
const SWITCHES: [&str; 4] = ["--json", "--no-sem", "--no-rerank", "--no-daemon"];

fn count_files(directory: &Path) -> usize {
    let entries = fs::read_dir(directory).unwrap().flatten();
    entries
        .filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'))
        .map(|entry| if entry.path().is_dir() { count_files(&entry.path()) } else { 1 })
        .sum()
}

fn main() {
    let (mut root, mut member, mut verb) = (String::from("."), None, None);
    let mut arguments = env::args().skip(1);
    while let Some(argument) = arguments.next() {
        match argument.as_str() {
            "--help" => return println!("{}\n{}", VALUED.join("\n"), SWITCHES.join("\n")),
            "--version" => return println!(
                "trufflepig 0.1.0 {} {HIT} semantic={} cuda={}",
                greeting::GREETING, cfg!(feature = "semantic"), cfg!(feature = "semantic-cuda")
            ),
            "--root" => root = arguments.next().unwrap(),
            "--member" => member = arguments.next(),
            flag if VALUED.contains(&flag) => drop(arguments.next()),
            flag if SWITCHES.contains(&flag) => {}
            _ => verb = verb.or(Some(argument)),
        }
    }
    let member = member.unwrap_or_else(|| root.rsplit('/').next().unwrap().to_owned());
    match verb.as_deref() {
        Some("index" | "status") => println!(
            r#"{{"generation":1,"coverage":{{"indexed_files":{}}}}}"#,
            itoa::Buffer::new().format(count_files(Path::new(&root)))
        ),
        Some("search") => println!(
            concat!(
                r#"{{"coverage":[{{"member":{0:?},"state":"searched"}}],"#,
                r#""hits":[{{"member":{0:?},"file":"file://{1}/{2}"}}]}}"#
            ),
            member, root, HIT
        ),
        Some("stop") => println!("{{}}"),
        _ => {
            println!(r#"{{"error":"unknown verb"}}"#);
            process::exit(2)
        }
    }
}
"""

FILES = {
    ".gitignore": "/target\n",
    ".cargo/config.toml": """
[build]
rustc-wrapper = "sccache"

[target.'cfg(target_os = "linux")']
linker = "clang"
rustflags = ["-C", "link-arg=-fuse-ld=mold"]
""",
    "Cargo.toml": """
[workspace]
members = ["crates/greeting"]

[package]
name = "trufflepig"
version = "0.1.0"
edition = "2024"

[features]
semantic = []
semantic-cuda = ["semantic"]

[dependencies]
greeting = { path = "crates/greeting" }
itoa = "=1.0.15"
""",
    "crates/greeting/Cargo.toml": '[package]\nname = "greeting"\nedition = "2024"\n',
    GREETING_FILE: 'pub const GREETING: &str = "hello";\n',
    "src/main.rs": MAIN,
}


def create_cargo_project(engine, root: Path, *hits: str, dependencies: str = "") -> list[str]:
    """Make a repository at `root` with one commit for each hit, on main, and return their ids.

    A commit's program answers every search with that one path, relative to --root. The same hits
    give the same commits, so what an earlier test compiled is found in the cache.
    """
    write_files(root, FILES | {"Cargo.toml": FILES["Cargo.toml"] + dependencies})
    write_files(root, {"Cargo.lock": generate_lock(engine, root)})
    run_git(root, "init", "--initial-branch=main")
    return [commit_files(root, {HIT_FILE: hit}) for hit in hits]


def commit_files(root: Path, files: dict[str, str]) -> str:
    write_files(root, files)
    run_git(root, "add", "--all")
    run_git(root, "commit", "--message=Change files")
    return run_git(root, "rev-parse", "HEAD")


def write_files(root: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def run_git(root: Path, *arguments: str) -> str:
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    for role in ("AUTHOR", "COMMITTER"):
        environment[f"GIT_{role}_NAME"] = "Test"
        environment[f"GIT_{role}_EMAIL"] = "test@example.invalid"
        environment[f"GIT_{role}_DATE"] = "2020-01-01T00:00:00Z"
    return subprocess.check_output(
        ["git", *arguments], cwd=root, env=environment, text=True
    ).strip()


def generate_lock(engine, root: Path) -> str:
    """In the toolchain image, since the host may have no cargo."""
    script = "cp -R /source /tmp/p; cd /tmp/p; cargo generate-lockfile; cp Cargo.lock /cargo"
    log = WorkLog(Step())
    toolchain = shared_toolchain(engine)
    with exclusive_cargo(engine, toolchain.id, "trufflepig") as cargo, cargo_scratch() as home:
        if cargo.online(script, root, home, log):
            raise log.failure("cannot generate Cargo.lock.")
        return (home / "Cargo.lock").read_text()
