"""How this host reaches its package mirrors, in a form that a build can use."""

import os
import platform
import re
import shutil
import ssl
import subprocess
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import urlsplit

import requests

from trufflebench.builds.debian_releases import RELEASES, Release
from trufflebench.sources.downloads import pip_settings, without_credentials
from trufflebench.sources.http import new_session
from trufflebench.sources.no_proxy import loopback_hosts, no_proxy_variables
from trufflebench.support.errors import InputError

MIRROR_VARIABLE = "TRUFFLEBENCH_DEBIAN_MIRROR"
SECURITY_MIRROR_VARIABLE = "TRUFFLEBENCH_DEBIAN_SECURITY_MIRROR"
DEBIAN_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")

_MIRROR_TIMEOUT_SECONDS = 5
_CA_BUNDLE_IN_BUILD = "/build/ca-bundle.crt"  # where Dockerfile.cuda copies it
# Only options that mean the same in a container: none that names a file or a hook of the host.
_APT_OPTION = re.compile(
    r"Acquire::(Check-Date|Check-Valid-Until|ForceIPv[46]|Retries"
    r"|https?::(Pipeline-Depth|Timeout|Proxy(::\S+)?)) \".+\";",
    re.IGNORECASE,
)


def settings_files(releases: Iterable[Release] = RELEASES) -> dict[str, bytes]:
    """Configuration for apt and pip, by file name. It may hold credentials."""
    apt = apt_options()
    pip = pip_settings()
    if loopback_hosts(f"{pip.get('index-url', '')} {pip.get('extra-index-url', '')}".split()):
        pip.pop("proxy", None)  # pip makes no exceptions to this one
    files = {}
    if bundle := ca_bundle(pip.pop("cert", None)):
        files["ca-bundle.crt"] = bundle.read_bytes()
        apt.append(f'Acquire::https::CaInfo "{_CA_BUNDLE_IN_BUILD}";')
        pip["cert"] = _CA_BUNDLE_IN_BUILD
    for codename, sources in debian_sources(releases).items():
        files[f"debian-{codename}.list"] = "\n".join(sources).encode()
    files["apt.conf"] = "\n".join(apt).encode()
    pip_lines = ["[global]", *(f"{name} = {value}" for name, value in pip.items())]
    files["pip.conf"] = "\n".join(pip_lines).encode()
    return files


def proxy_variables(*settings: bytes) -> dict[str, str]:
    """The proxy variables for a program with these settings. Docker keeps them out of images."""
    text = b"\n".join(settings).decode(errors="replace")
    variables = no_proxy_variables(os.environ, re.findall(r"https?://[^\s\"]+", text))
    for name in ("http_proxy", "https_proxy"):  # in both cases, since apt reads only the lower
        if value := os.environ.get(name) or os.environ.get(name.upper()):
            variables[name] = variables[name.upper()] = value
    return variables


def apt_options() -> list[str]:
    return [line for line in _output_lines("apt-config", "dump") if _APT_OPTION.fullmatch(line)]


def debian_sources(releases: Iterable[Release] = RELEASES) -> dict[str, list[str]]:
    """The lines of a sources.list, by codename. Empty if this host knows no Debian mirror."""
    mirror, security = _named_mirror(MIRROR_VARIABLE), _named_mirror(SECURITY_MIRROR_VARIABLE)
    archives = {"": mirror} if mirror else _host_archives()
    if not archives:
        if security:
            raise InputError(f"{SECURITY_MIRROR_VARIABLE} needs {MIRROR_VARIABLE}. Set both.")
        return {}
    sources = {}
    for codename in (release.codename for release in releases):
        patches = security or archives.get("-security") or _security_beside(archives[""], codename)
        sources[codename] = [
            f"deb [signed-by={DEBIAN_KEYRING}] {url} {codename}{suffix} main"
            for suffix, url in {**archives, "-security": patches}.items()
            if url
        ]
    return sources


def ca_bundle(configured: str | None) -> Path | None:
    """The bundle that a tool's own settings name, else the host's."""
    candidates = (
        configured,
        os.environ.get("REQUESTS_CA_BUNDLE"),
        ssl.get_default_verify_paths().cafile,  # honours SSL_CERT_FILE
    )
    return next((Path(path) for path in candidates if path and os.path.isfile(path)), None)


def hide_credentials(log: str) -> str:
    return re.sub(r"(?<=://)[^/\s]+@", "", log)


def _named_mirror(variable: str) -> str | None:
    mirror = os.environ.get(variable)
    if mirror and not re.fullmatch(r"https?://\S+", mirror):
        raise InputError(
            f"{variable} is {without_credentials(mirror)!r}, which is no http(s) address. "
            "Set it to the folder of a Debian mirror that holds dists/ and pool/."
        )
    return mirror


def _security_beside(mirror: str, codename: str) -> str | None:
    """Most mirrors keep debian-security beside debian. Naming an absent one would stop apt."""
    if not urlsplit(mirror).path.strip("/"):
        return None  # a suffix would name another host
    url = f"{mirror.rstrip('/')}-security"
    bundle = ca_bundle(None)
    try:
        with new_session() as session:
            reply = session.head(
                f"{url}/dists/{codename}-security/InRelease",
                allow_redirects=True,
                timeout=_MIRROR_TIMEOUT_SECONDS,
                verify=str(bundle) if bundle else True,
            )
    except requests.RequestException:
        return None
    return url if reply.ok else None


def _host_archives() -> dict[str, str]:
    """The host's Debian archives by suite suffix. Those of any release also serve ours."""
    try:
        system = platform.freedesktop_os_release()
    except OSError:
        return {}
    codename = system.get("VERSION_CODENAME", "")
    if system["ID"] != "debian":
        return {}
    listing = ("apt-get", "indextargets", "Identifier: Packages", "Component: main", "--format")
    # Other vendors name their suites after Debian's too. Origins are known after an update.
    origins = (line.split(" ", 1) for line in _output_lines(*listing, "$(REPO_URI) $(ORIGIN)"))
    foreign = {url for url, origin in origins if origin != "Debian"}
    urls_by_suite: dict[str, str] = {}
    for line in _output_lines(*listing, "$(REPO_URI) $(RELEASE)", "--no-release-info"):
        url, suite = line.split(" ", 1)
        if url.startswith(("http://", "https://")) and url not in foreign:
            urls_by_suite.setdefault(suite, url)
    if codename not in urls_by_suite:
        return {}
    return {
        suffix: urls_by_suite[codename + suffix]
        for suffix in ("", "-updates", "-security")
        if codename + suffix in urls_by_suite
    }


def _output_lines(*command: str) -> list[str]:
    """The list is empty on a host that lacks the program."""
    if shutil.which(command[0]) is None:
        return []
    return subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
