import json
import os
import shutil
import time
from pathlib import Path

import pytest
import typer

from tests.clean.commands import SCRATCH, command
from tests.sources.trees import commit, write_tree
from trufflebench.builds.binaries import pin_binary
from trufflebench.cli.commands.clean import clean
from trufflebench.passes.prepared import PreparedCache
from trufflebench.sources import git
from trufflebench.support.errors import InputError
from trufflebench.support.locations import cache_directory
from trufflebench.tools.clean import on_disk

HASH = "a" * 64


@pytest.fixture
def cleaned(capsys):
    def run(*kinds, remove=True, code=0):
        with pytest.raises(typer.Exit) as end:
            clean(list(kinds), remove, no_docker=True, as_json=True)
        assert end.value.exit_code == code
        return {item["name"]: item for item in json.loads(capsys.readouterr().out)["items"]}

    return run


def test_scratch_is_kept_while_its_run_lives_and_removed_once_it_is_killed(cleaned, capsys):
    with command(SCRATCH) as run:
        made = run.stdout.readline().split()
        assert [cleaned("all")[name]["kept_because"] for name in made] == [
            "its run is live",
            "its run is live",
            "a live command is using the cache",
        ]
    with pytest.raises(typer.Exit):
        clean(no_docker=True)
    assert "Pass --remove to remove 3 items, 3.0 KiB." in capsys.readouterr().out
    assert all(Path(name, "data").exists() for name in made)
    assert {name for name, item in cleaned().items() if item["removed"]} == set(made)
    assert not any(os.listdir(Path(name).parent) for name in made)


def test_a_live_command_protects_the_cache_but_not_a_killed_runs_scratch(cleaned):
    with command(SCRATCH) as killed:
        made = killed.stdout.readline().split()
    binary = pin_binary(b"#!/bin/sh\n", "subject")
    with command("print(cache_directory('locks'), flush=True)") as live:
        live.stdout.readline()
        cleaned("all")
    assert [os.path.exists(it) for it in (*made, binary.path)] == [False, False, True, True]


def test_a_command_that_starts_meanwhile_waits_and_loses_nothing(cleaned, monkeypatch):
    entry = write_tree(cache_directory("archives") / HASH, {"file": b"old"})
    script = f"print(flush=True); print((cache_directory('archives') / '{HASH}').exists(), flush=1)"
    starting, started, remove = command(script), [], on_disk._remove

    def remove_after_a_start(path):
        started.append(starting.__enter__())
        started[0].stdout.readline()
        time.sleep(0.1)  # in which it would find the entry, if it did not wait
        remove(path)

    monkeypatch.setattr(on_disk, "_remove", remove_after_a_start)
    assert cleaned("exports")[str(entry)]["removed"]
    assert started[0].stdout.readline() == "False\n"
    starting.__exit__(None, None, None)


def test_kept_things_go_only_when_their_kind_is_named(place, cleaned):
    head = commit(place / "repository", {"a.rs": b"12345"})
    export = git.export_commit(git.Commit(place / "repository", head))
    index = PreparedCache("1" * 32, "2" * 32, HASH)
    index.store(write_tree(place / "index", {"closed/db": b"123"}))
    (index.directory / "closed").chmod(0o500)
    model = write_tree(cache_directory("models") / f"a--b--{head}", {"x": b"1"})
    unfinished = write_tree(model.with_name(".staging-abcd1234"), {"y": b"12"})
    assert list(cleaned()) == [str(unfinished)]
    listed = cleaned("all", remove=False).values()
    assert {it["kind"]: it["size_bytes"] for it in listed} == {
        "indexes": 3,
        "exports": 5,
        "models": 1,
    }
    cleaned("indexes", "models")
    assert (index.exists(), model.exists(), export.exists()) == (False, False, True)
    with pytest.raises(InputError, match="Did you mean 'models'"):
        cleaned("model")


def test_results_links_and_other_peoples_files_stay(place, cleaned):
    theirs = {
        f"cache/downloads/{HASH}": b"in a folder that was there before",
        "cache/cargo/home/credentials": b"",
        "cache/scratch/pass-20260101/notes": b"",
        "tmp/tb-logs2026/events": b"",
        "tmp/tb-a_copy00/.trufflebench-scratch": b"tb-original",
        f"outside/{HASH}/file": b"",
    }
    write_tree(place, theirs)
    for area in ("downloads", "cargo/home", "scratch", "exports", "archives", "binaries"):
        cache_directory(area)
    later = {
        "cache/exports/thesis/draft": b"",
        "cache/exports/.staging-abcd1234/results/first/run.json": b"{}",
        f"cache/archives/{HASH}/bisect.json": b"{}",
    }
    write_tree(place, later)
    cache_directory("worktrees").rmdir()
    (place / "cache/worktrees").symlink_to(place / "outside")
    (place / "cache/exports" / HASH).symlink_to(place / "outside")
    ours = write_tree(place / "cache/binaries" / HASH, {"program": b"1"})
    (ours / "link").symlink_to(place / "outside")
    assert [name for name, item in cleaned("all").items() if item["removed"]] == [str(ours)]
    assert all((place / name).is_file() for name in theirs | later)


def test_a_removal_that_is_cut_short_leaves_no_half_entry(cleaned, monkeypatch):
    entry = write_tree(cache_directory("archives") / HASH, {"a": b"", "b/c": b""})

    def refuse(path):
        raise PermissionError(13, "Permission denied")

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "rmtree", refuse)
        assert "Permission denied" in cleaned("exports", code=1)[str(entry)]["error"]
    assert not entry.exists()
    cleaned()
    assert os.listdir(entry.parent) == []
