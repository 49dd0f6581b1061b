"""A first compile and later ones, of a two-crate workspace with real dependencies."""

import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

from tests.doubles.cargo_project import HIT_FILE, commit_files, create_cargo_project
from trufflebench.builds.compiler import compile_binary
from trufflebench.builds.debian_releases import DEFAULT_BASE
from trufflebench.builds.engine import connect
from trufflebench.builds.images import library_versions, toolchain_image
from trufflebench.builds.revisions import resolve_source
from trufflebench.subjects.trufflepig.adapter import PACKAGE
from trufflebench.support.locations import CACHE_VARIABLE

DEPENDENCIES = 'anyhow = "1"\nserde = { version = "1", features = ["derive"] }\nserde_json = "1"\n'


def measure() -> Iterator[str]:
    client = connect()
    with (
        tempfile.TemporaryDirectory() as scratch,
        patch.dict(os.environ, {CACHE_VARIABLE: f"{scratch}/cache"}),
    ):
        library_versions(client, toolchain_image(client))
        project = Path(scratch, "project")
        create_cargo_project(client, project, "first.py", dependencies=DEPENDENCIES)

        def timed(case: str) -> str:
            started = time.perf_counter()
            compile_binary(client, PACKAGE, resolve_source(project, "main"), [], DEFAULT_BASE)
            return f"{case}: {time.perf_counter() - started:.2f} s"

        yield timed("first compile")
        for number in range(3):
            commit_files(project, {HIT_FILE: f"{number}.py", f"src/new_{number}.rs": ""})
            yield timed("a commit that edits one file and adds another")
        yield timed("a commit compiled before")
        manifest = (project / "Cargo.toml").read_text()
        commit_files(project, {"Cargo.toml": manifest.replace("semantic = []", "semantic = [ ]")})
        yield timed("a commit that edits Cargo.toml")
