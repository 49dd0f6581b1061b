import pytest

from trufflebench.tasks.mining.queries import names_a_file, query_of


@pytest.mark.parametrize(
    ("subject", "query"),
    [
        ("fix(net)!: retry on `EINTR`, closes #12", "net retry on EINTR"),
        ("zos: format interface names (#1/3)", "zos format interface names"),
        ("[ABC-1234] Undo 3f2a9c1 for Sender::send", "Undo for Sender::send"),
        ("re: file:names reach the kind:filter", "re file names reach the kind filter"),
        ("--quiet hides \x1b progress bars", "quiet hides progress bars"),
        ("SHA-256 digests overflow buffers", "SHA-256 digests overflow buffers"),
    ],
)
def test_a_query_is_plain_words_with_no_reference_filter_or_flag(subject, query):
    assert query_of(subject) == query


@pytest.mark.parametrize(
    ("query", "path", "named"),
    [
        ("grow the thread pool", "src/threadpool.c", True),
        ("mpsc wakes late", "sync/mpsc/mod.rs", True),
        ("the main loop hangs", "app/main.rs", False),
        ("network is slow", "src/net.rs", False),
    ],
)
def test_a_file_is_named_by_whole_words(query, path, named):
    assert names_a_file(query, [path]) is named
