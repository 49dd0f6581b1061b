"""HTTP that follows the user's proxy settings, except to this host's own loopback."""

import os
from typing import Any

import requests
from requests.adapters import HTTPAdapter

from trufflebench.sources.no_proxy import is_loopback


def new_session() -> requests.Session:
    session = requests.Session()
    session.verify = os.environ.get("SSL_CERT_FILE") or True  # requests' own variables still win
    for scheme in ("http://", "https://"):
        session.mount(scheme, _DirectToLoopback())
    return session


class _DirectToLoopback(HTTPAdapter):
    """An adapter, because it also sees each redirect."""

    def send(
        self, request: requests.PreparedRequest, *arguments: Any, **options: Any
    ) -> requests.Response:
        if is_loopback(request.url or ""):
            options["proxies"] = {}
            request.headers.pop("Proxy-Authorization", None)
        return super().send(request, *arguments, **options)
