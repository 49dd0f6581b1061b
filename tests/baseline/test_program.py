"""The packed file, and its command line."""

import io
import subprocess
import zipfile

import pytest

from trufflebench.subjects.trufflepig.baseline_program import pack


def test_packing_is_deterministic_and_holds_only_undated_source():
    program = pack("bm25")
    assert program == pack("bm25") != pack("grep")
    assert program.startswith(b"#!/usr/bin/env -S python3 -IS\n")
    entries = zipfile.ZipFile(io.BytesIO(program)).infolist()
    assert {(entry.filename[-3:], entry.date_time) for entry in entries} == {
        (".py", (1980, 1, 1, 0, 0, 0))
    }


def test_help_and_version_need_no_cache_daemon_or_tokenizer(fresh):
    def output(*arguments):
        environment = {"PATH": fresh.environment["PATH"]}
        return subprocess.check_output([fresh.program, *arguments], env=environment, text=True)

    assert output("--version") == "trufflebench baseline (bm25)\n"
    words = output("--help", "--budget", "20000").replace(",", " ").split()
    assert {"--sem", "--no-sem", "--rerank", "--no-rerank", "--member"} <= set(words)


def test_grep_neither_lists_nor_accepts_the_lanes(grep):
    usage = grep.run("--help").stdout
    for name in ("--sem", "--rerank", "semantic prepare"):
        assert name.encode() not in usage
        refusal = f"unsupported_lane: this engine is lexical only; leave out {name}"
        assert grep.error(*name.split()) == refusal


def test_the_client_imports_almost_nothing(bm25):
    def imports(*arguments):
        command = ["python3", "-IS", "-X", "importtime", *arguments]
        log = subprocess.run(command, env=bm25.environment, capture_output=True, text=True).stderr
        return {line.rpartition("|")[2].strip() for line in log.splitlines()}

    client = imports(bm25.program, "--cache", bm25.cache, *bm25.target, "status")
    assert client - imports("-c", "import runpy") == {
        "_socket",
        "trufflebench",
        "trufflebench.baseline",
        "trufflebench.baseline.client",
    }


def test_the_packed_modules_win_over_an_installed_trufflebench(lone):
    lone.program.write_bytes(b"#!/usr/bin/env -S python3 -IS\n")
    original = zipfile.ZipFile(io.BytesIO(pack("bm25")))
    with zipfile.ZipFile(lone.program, "a") as altered:
        for name in original.namelist():
            altered.writestr(name, original.read(name).replace(b'"o200k_base"', b'"packed"'))
    assert lone.ask("status")["tokenizer"] == "packed"


def test_flags_may_follow_the_verb_and_a_query_may_start_with_a_dash(bm25):
    expected = bm25.ask("--limit", "1", "--json", "--no-sem", "--no-rerank", "search", "lantern")
    assert bm25.ask("search", " lantern", "--limit=1") == expected
    assert bm25.files("-n", "1", " -lantern") == ["alpha/rooms/00.txt"]
    assert bm25.files("-n", "1", "--", "--lantern") == ["alpha/rooms/00.txt"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--sem", "--no-sem"], "invalid_arguments: --sem and --no-sem exclude each other"),
        (["semantic", "worker"], "unknown_command: semantic worker; see --help"),
        (["caf\udce9"], "unknown_command: caf?; see --help"),
        (["--fast"], "invalid_arguments: unknown flag --fast; see --help"),
        (["search", " "], "invalid_arguments: search needs an argument"),
        (["status", "now"], "invalid_arguments: status takes no argument"),
        (["--limit", "0"], "invalid_arguments: --limit takes 1 to 10000, not 0"),
        (["--budget"], "invalid_arguments: --budget needs a value"),
        (["--member", "x"], "invalid_member: no member is named x; there are alpha, beta"),
        (["--root", "/", "status"], "invalid_member: --root lies in no member; pass --member"),
        (["more", "x"], "invalid_cursor: pass the `next` of a page, which reads SET@N"),
        (["show", "x"], "invalid_target: pass SET:N, read:SET:N@BYTE or path:FILE:A-B"),
        (["ctx", "x"], "invalid_handle: pass the `handle` of a hit, which reads SET:N"),
    ],
)
def test_a_bad_call_gets_a_coded_error(bm25, arguments, message):
    assert bm25.error(*arguments) == message


@pytest.mark.parametrize("content", ["[workspace", "[workspace]\nname = 'x'\n[members.alpha]\n"])
def test_a_bad_workspace_file_is_named(bm25, tmp_path, content):
    file = tmp_path / "bad.toml"
    file.write_text(content)
    assert bm25.error("--workspace", file).startswith(f"invalid_workspace: {file}")


@pytest.mark.parametrize(
    ("budget", "stdout"), [("10", b'{"error":"budget_too_small"}\n'), ("0", b"")]
)
def test_an_error_keeps_to_the_budget_and_stderr_keeps_its_text(bm25, budget, stdout):
    finished = bm25.run("--budget", budget, "--member", "x")
    assert (finished.returncode, finished.stdout) == (2, stdout)
    assert finished.stderr == b"invalid_member: no member is named x; there are alpha, beta\n"
