"""How this host reaches its package mirrors, in a form that a build can use."""

import os
import platform
import re
import shutil
import ssl
import subprocess
from pathlib import Path

from trufflebench.errors import InputError
from trufflebench.sources.downloads import without_credentials
from trufflebench.sources.pip_settings import pip_settings

MIRROR_VARIABLE = "TRUFFLEBENCH_DEBIAN_MIRROR"
DEBIAN_RELEASE = "bookworm"
DEBIAN_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")

_CA_BUNDLE_IN_BUILD = "/build/ca-bundle.crt"  # where Dockerfile.cuda copies it
# Only options that mean the same in a container: none that names a file or a hook of the host.
_APT_OPTION = re.compile(
    r"Acquire::(Check-Date|Check-Valid-Until|ForceIPv[46]|Retries"
    r"|https?::(Pipeline-Depth|Timeout|Proxy(::\S+)?)) \".+\";",
    re.IGNORECASE,
)


def settings_files() -> dict[str, bytes]:
    """Configuration for apt and pip, by file name. It may hold credentials."""
    apt = apt_options()
    pip = pip_settings()
    files = {}
    if bundle := ca_bundle(pip.pop("cert", None)):
        files["ca-bundle.crt"] = bundle.read_bytes()
        apt.append(f'Acquire::https::CaInfo "{_CA_BUNDLE_IN_BUILD}";')
        pip["cert"] = _CA_BUNDLE_IN_BUILD
    if sources := debian_sources():
        files["bookworm.list"] = "\n".join(sources).encode()
    files["apt.conf"] = "\n".join(apt).encode()
    pip_lines = ["[global]", *(f"{name} = {value}" for name, value in pip.items())]
    files["pip.conf"] = "\n".join(pip_lines).encode()
    return files


def proxy_variables() -> dict[str, str]:
    """In both cases, since apt reads only the lower. Docker keeps these out of any history."""
    variables = {}
    for name in ("http_proxy", "https_proxy", "no_proxy"):
        if value := os.environ.get(name) or os.environ.get(name.upper()):
            variables[name] = variables[name.upper()] = value
    return variables


def apt_options() -> list[str]:
    return [line for line in _output_lines("apt-config", "dump") if _APT_OPTION.fullmatch(line)]


def debian_sources() -> list[str]:
    """Lines of a sources.list for our release; none if this host knows no Debian mirror."""
    mirror = os.environ.get(MIRROR_VARIABLE)
    if mirror and not re.fullmatch(r"https?://\S+", mirror):
        raise InputError(
            f"{MIRROR_VARIABLE} is {without_credentials(mirror)!r}, which is no http(s) address. "
            "Set it to the folder of a Debian mirror that holds dists/ and pool/."
        )
    archives = {"": mirror} if mirror else _host_archives()
    return [
        f"deb [signed-by={DEBIAN_KEYRING}] {url} {DEBIAN_RELEASE}{suffix} main"
        for suffix, url in archives.items()
    ]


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
    """Nothing, on a host that lacks the program."""
    if shutil.which(command[0]) is None:
        return []
    return subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
