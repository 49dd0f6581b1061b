"""What reaches a model's endpoint, and by which way."""

import os

import pytest

from tests.trials.endpoint import serving
from trufflebench.workloads.trials.agents.chat_client import ChatClient, Endpoint


@pytest.fixture
def proxy(monkeypatch):
    for name in [it for it in os.environ if it.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with serving() as proxy:
        for name in ("http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy.url.removesuffix("/v1"))
        yield proxy


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_loopback_is_never_proxied(endpoint, proxy, host):
    ChatClient(Endpoint(endpoint.url.replace("127.0.0.1", host), "m")).check()
    assert (len(endpoint.requests), proxy.requests) == (1, [])


def test_another_host_is_reached_through_the_proxy(proxy):
    ChatClient(Endpoint("http://model.invalid/v1", "m")).check()
    assert "model.invalid" in proxy.headers[0]


def test_only_the_named_variable_is_sent(endpoint, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID", "WEBHOOK_SECRET"):
        monkeypatch.setenv(f"OPENAI_{name}", "canary")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: canary\nAuthorization: canary")
    before = dict(os.environ)
    ChatClient(Endpoint(endpoint.url, "m")).check()
    assert "canary" not in endpoint.headers[0]
    ChatClient(Endpoint(endpoint.url, "m", "OPENAI_API_KEY")).check()
    assert (endpoint.keys[1], endpoint.headers[1].count("canary")) == ("Bearer canary", 1)
    assert dict(os.environ) == before
