"""Which addresses are loopback, and the variables that keep a program from proxying them."""

import ipaddress
import socket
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
    for url in urls:
        with suppress(ValueError):  # the program that is given the URL says what is wrong with it
            if "://" in url and is_loopback(url):
                hosts.append(str(urlsplit(url).hostname))
    return hosts


def is_loopback(url: str) -> bool:
    """It judges by the spelling alone, because names may not resolve behind a proxy."""
    host = (urlsplit(url).hostname or "").removesuffix(".")
    if host.rpartition(".")[2] == "localhost":
        return True
    with suppress(OSError, ValueError):
        host = socket.inet_ntoa(socket.inet_aton(host))  # such as 127.1
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return False
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified  # servers often print 0.0.0.0
