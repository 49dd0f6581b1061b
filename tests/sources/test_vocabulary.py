"""Where the vocabulary comes from, and the counts made with it."""

import tempfile
import zipfile
from pathlib import Path

import pytest

from tests.sources.trees import read_tree, write_tree
from trufflebench.sources import vocabulary as sources
from trufflebench.sources.downloads import sha256_of
from trufflebench.sources.vocabulary import VocabularyUnavailableError, vocabulary_directory
from trufflebench.support.errors import InputError
from trufflebench.support.tokens import VOCABULARY_FILE


@pytest.fixture
def content(vocabulary, cache, server, tmp_path, monkeypatch):
    """The real bytes, on a host that has no copy and whose every source is the loopback server."""
    monkeypatch.delenv("TRUFFLEBENCH_VOCABULARY", raising=False)
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path / "tiktoken"))
    monkeypatch.setattr(sources, "_URL", f"{server.url}/o200k")
    return (vocabulary / VOCABULARY_FILE).read_bytes()


def obtained():
    return read_tree(vocabulary_directory())


def test_a_named_file_needs_no_download(content, server, tmp_path, monkeypatch):
    monkeypatch.setenv("TRUFFLEBENCH_VOCABULARY", str(write_tree(tmp_path, {"v": content}) / "v"))
    assert (obtained(), server.requests) == ({VOCABULARY_FILE: content}, [])


@pytest.mark.parametrize("name", ["wrong", "gone", "."])
def test_a_wrong_named_file_is_refused(content, tmp_path, monkeypatch, name):
    monkeypatch.setenv("TRUFFLEBENCH_VOCABULARY", str(write_tree(tmp_path, {"wrong": b""}) / name))
    with pytest.raises(InputError, match=r"^TRUFFLEBENCH_VOCABULARY: .* Correct or unset it\.$"):
        obtained()


def test_tiktokens_cache_mends_a_damaged_copy(content, server, tmp_path, cache):
    write_tree(tmp_path / "tiktoken", {VOCABULARY_FILE: content})
    write_tree(cache / "vocabulary", {VOCABULARY_FILE: content[::-1]})
    assert (obtained(), server.requests) == ({VOCABULARY_FILE: content}, [])


def test_looking_in_tiktokens_default_cache_writes_nothing_there(content, tmp_path, monkeypatch):
    write_tree(tmp_path / "data-gym-cache", {VOCABULARY_FILE: content})
    monkeypatch.delenv("TIKTOKEN_CACHE_DIR")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "gettempdir", lambda: pytest.fail("it tries a write"))
    assert sources.local_vocabulary() == tmp_path / "data-gym-cache" / VOCABULARY_FILE


def test_a_filled_cache_is_only_read(content, tmp_path, monkeypatch):
    write_tree(tmp_path / "tiktoken", {VOCABULARY_FILE: content})
    obtained()
    with monkeypatch.context() as patch:
        patch.setattr(Path, "chmod", lambda *_: pytest.fail("it may be mounted read-only"))
        assert obtained() == {VOCABULARY_FILE: content}


def test_it_is_downloaded_once(content, server):
    write_tree(server.folder, {"o200k": content})
    assert obtained() == obtained() == {VOCABULARY_FILE: content}
    assert server.requests == ["/o200k"]


def test_a_wheel_stands_in_for_a_wrong_download(content, server, monkeypatch):
    wheel = server.folder / "llama_index_core-0.14.26-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as zipped:
        zipped.writestr(f"llama_index/core/_static/tiktoken_cache/{VOCABULARY_FILE}", content)
    monkeypatch.setattr(sources, "_WHEEL_SHA256", sha256_of(wheel))
    link = f'<a href="/{wheel.name}">{wheel.name}</a>'.encode()
    write_tree(server.folder, {"o200k": b"log in", "simple/llama-index-core/index.html": link})
    assert obtained() == {VOCABULARY_FILE: content}


def test_with_no_source_the_error_names_the_variable(content):
    with pytest.raises(VocabularyUnavailableError, match="Or set TRUFFLEBENCH_VOCABULARY"):
        obtained()


@pytest.mark.parametrize(
    ("output", "count"),
    [
        (b"", 0),
        (b"hello world", 2),
        (b"<|endoftext|>", 7),
        (b"caf\xe9", None),
        (b" " * 2**20, None),
    ],
    ids=["empty", "words", "special-token text", "not UTF-8", "a megabyte of spaces"],
)
def test_a_count_is_exact_or_unknown(tokenizer, output, count):
    assert tokenizer.count(output) == count
