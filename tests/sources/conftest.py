import functools
from types import SimpleNamespace

import pytest

from tests.doubles.hub import HubHandler
from tests.doubles.loopback import serving_http


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRUFFLEBENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves `folder` on loopback, as the package index too. `secret_url` has a password."""
    folder = tmp_path / "served"
    folder.mkdir()
    requests = []

    class Handler(HubHandler):
        def log_request(self, *_):
            if self.command == "GET":
                requests.append(self.path)

        def log_error(self, *_):
            pass

    handler = functools.partial(Handler, directory=folder)
    with serving_http(handler) as http_server:
        url = f"http://127.0.0.1:{http_server.server_port}"
        secret_url = url.replace("//", "//me:secret@")
        monkeypatch.setenv("PIP_INDEX_URL", f"{secret_url}/simple/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield SimpleNamespace(folder=folder, url=url, secret_url=secret_url, requests=requests)
