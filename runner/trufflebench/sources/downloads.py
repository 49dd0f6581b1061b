"""Files fetched once, checked against a SHA-256, and kept in the cache under it."""

import ast
import hashlib
import os
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.support.locations import cache_directory, taking_turns
from trufflebench.support.sizes import mebibytes
from trufflebench.support.staging import staged_file

_TIMEOUT_SECONDS = (10, 120)  # to connect, and between two reads

_PIP_OPTIONS = (
    "cert",
    "extra-index-url",
    "index-url",
    "proxy",
    "retries",
    "timeout",
    "trusted-host",
)

_MEANINGS = {
    "SSLError": "if a proxy signs its certificates, name its CA bundle in SSL_CERT_FILE",
    "ProxyError": "the proxy in https_proxy or http_proxy cannot be reached, or refused",
    "HTTP 407": "the proxy wants a login, as in http://USER:PASSWORD@HOST:PORT",
    "ProtocolError": "the connection broke before the file's end",
}


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_sha256(path: Path, expected: str, origin: str) -> None:
    found = sha256_of(path)
    if found != expected:
        raise InputError(
            f"{origin} has SHA-256 {found}, not the pinned {expected}. "
            "Correct the source, or the hash if you trust this file."
        )


def download(url: str, sha256: str) -> Path:
    return _cached(sha256, lambda: url)


def download_release(
    project: str, version: str, kind: Literal["sdist", "wheel"], sha256: str
) -> Path:
    """A release file from the user's Python package index. Nothing in it is installed or run."""
    return _cached(sha256, lambda: _release_url(project, version, kind, sha256))


def without_credentials(url: str) -> str:
    """A URL that is fit to print or record. Anything that is no URL comes back as it is."""
    scheme, separator, rest = url.partition("://")
    if not separator:
        return url
    # A colon that starts no port number starts a password, which may hold a bare '/' or '?'.
    rest = re.sub(r"^[^/?:@\[]*:(?!\d*(/|$)).*@", "", rest)
    authority, slash, path = rest.partition("?")[0].partition("/")
    return f"{scheme}://{authority.rpartition('@')[2]}{slash}{path}"


def _cached(sha256: str, find_url: Callable[[], str]) -> Path:
    destination = cache_directory("downloads") / sha256
    if _is_whole(destination):
        return destination
    with taking_turns(f"download-{sha256}", "finish the same download"):
        if _is_whole(destination):
            return destination
        url = find_url()
        with staged_file(destination) as partial:
            is_web_page = _fetch(url, partial)
            if is_web_page and sha256_of(partial) != sha256:
                raise InputError(
                    f"{without_credentials(url)} gave a web page, and not the file. Use the file's "
                    "own address, or sign in to your proxy, whose page this may be."
                )
            check_sha256(partial, sha256, without_credentials(url))
    return destination


def _is_whole(download: Path) -> bool:
    return download.is_file() and sha256_of(download) == download.name


def _fetch(url: str, destination: Path) -> bool:
    """Saves the bytes as they were sent, as curl does. Gives whether they are a web page."""
    import requests
    import urllib3

    from trufflebench.sources.http import new_session

    shown = without_credentials(url)
    if not url.lower().startswith(("http://", "https://")):
        raise InputError(f"cannot download {shown}. Give an http(s) address, or a plain path.")
    try:
        with (
            progress.download(f"Downloading {Path(shown).name}") as step,
            new_session() as session,
            session.get(
                url, stream=True, timeout=_TIMEOUT_SECONDS, headers={"Accept-Encoding": "identity"}
            ) as response,
            destination.open("wb") as file,
        ):
            response.raise_for_status()
            for chunk in response.raw.stream(1 << 20, decode_content=False):
                file.write(chunk)
                step.detail = mebibytes(file.tell())
            return response.headers.get("Content-Type", "").lower().startswith("text/html")
    except (requests.RequestException, urllib3.exceptions.HTTPError, ValueError) as error:
        raise InputError(
            f"cannot download {shown} ({cause_of(error)}). Check the address and the network."
        ) from error


def _release_url(project: str, version: str, kind: str, sha256: str) -> str:
    import pypi_simple
    import requests

    from trufflebench.sources.http import new_session

    index = pip_settings().get("index-url") or pypi_simple.PYPI_SIMPLE_ENDPOINT
    advice = "Check the name and version, the network, and pip's index-url."
    try:
        with pypi_simple.PyPISimple(index, session=new_session()) as client:
            page = client.get_project_page(project, timeout=_TIMEOUT_SECONDS)
    except (
        requests.RequestException,
        pypi_simple.NoSuchProjectError,
        pypi_simple.UnsupportedRepoVersionError,
        ValueError,
    ) as error:
        raise InputError(
            f"cannot list {project} at {without_credentials(index)} ({cause_of(error)}). {advice}"
        ) from error
    files = [file for file in page.packages if (file.version, file.package_type) == (version, kind)]
    if not files:
        raise InputError(f"the package index has no {kind} of {project} {version}. {advice}")
    return max(files, key=lambda file: file.digests.get("sha256") == sha256).url


def cause_of(error: BaseException) -> str:
    """A short cause for a message. The error's own text would show the URL's credentials."""
    response, name = getattr(error, "response", None), type(error).__name__
    if response is not None:
        name = f"HTTP {response.status_code}"
    elif "Tunnel connection failed: 407" in str(error):  # as a proxy refuses an https address
        name = "HTTP 407"
    return f"{name}: {_MEANINGS[name]}" if name in _MEANINGS else name


def pip_settings() -> dict[str, str]:
    """How the user's pip reaches its index, by option. uv's variables also give `index-url`."""
    command = [sys.executable, "-m", "pip", "config", "list"]
    listing = subprocess.run(command, capture_output=True, text=True).stdout
    in_files = dict(line.split("=", 1) for line in listing.splitlines() if "=" in line)
    settings = {}
    for name in _PIP_OPTIONS:
        variables = [f"PIP_{name.upper().replace('-', '_')}"]
        if name == "index-url":
            variables += ["UV_DEFAULT_INDEX", "UV_INDEX_URL"]
        quoted = in_files.get(f"install.{name}") or in_files.get(f"global.{name}", "''")
        if value := next(filter(None, map(os.environ.get, variables)), ast.literal_eval(quoted)):
            settings[name] = value.replace("\n", " ")
    return settings
