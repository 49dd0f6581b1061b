"""The variables that keep another program's loopback requests away from its proxy."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from urllib.parse import urlsplit

# apt and older curls know no address ranges, so the usual addresses are also spelt out.
_LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0", "127.0.0.0/8")


def no_proxy_variables(environment: Mapping[str, str], urls: Iterable[str] = ()) -> dict[str, str]:
    """The environment's own exceptions, with loopback as `urls` and most people spell it."""
    own = (environment.get("no_proxy") or environment.get("NO_PROXY") or "").strip()
    hosts = [*filter(None, own.split(",")), *_LOOPBACK, *loopback_hosts(urls)]
    value = own if own == "*" else ",".join(dict.fromkeys(hosts))  # a star works only alone
    return {"no_proxy": value, "NO_PROXY": value}


def loopback_hosts(urls: Iterable[str]) -> list[str]:
    hosts = []
    for url in (it for it in urls if "://" in it):
        from trufflebench.sources.http import is_loopback  # most calls of git need no `requests`

        with suppress(ValueError):  # the program that is given the URL says what is wrong with it
            if is_loopback(url):
                hosts.append(str(urlsplit(url).hostname))
    return hosts
