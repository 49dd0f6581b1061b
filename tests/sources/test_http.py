import hashlib

import pytest

from trufflebench.sources.downloads import download, download_release
from trufflebench.sources.no_proxy import is_loopback
from trufflebench.support.errors import InputError


@pytest.mark.parametrize(
    "host",
    ["localhost", "a.LOCALHOST.", "127.8.0.1", "127.1", "0.0.0.0", "[::1]", "[::ffff:7f00:1]"],
)
def test_each_spelling_of_loopback(host):
    assert is_loopback(f"http://me:secret@{host}:8080/v1")


@pytest.mark.parametrize("host", ["localhost.invalid", "127.0.0.1.invalid", "192.0.2.1", ""])
def test_other_hosts_are_no_loopback(host):
    assert not is_loopback(f"http://{host}/")


def test_downloads_use_the_proxy_for_all_but_loopback(cache, server, monkeypatch):
    """The server is the proxy too: a request to a proxy names the whole address."""
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", server.url)
    (server.folder / "file").write_bytes(b"content")
    download(f"{server.url}/file", hashlib.sha256(b"content").hexdigest())
    with pytest.raises(InputError, match="cannot list"):
        download_release("absent", "1", "wheel", "0" * 64)
    with pytest.raises(InputError, match="HTTP 404"):
        download("http://files.invalid/file", "0" * 64)
    assert server.requests == ["/file", "/simple/absent/", "http://files.invalid/file"]
