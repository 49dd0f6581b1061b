"""Debian's essential packages, fetched by the host's apt without touching the host's own state."""

import os
import shutil
import subprocess
from pathlib import Path

from trufflebench.builds import host_settings
from trufflebench.builds.debian_releases import Release
from trufflebench.builds.host_settings import DEBIAN_KEYRING, MIRROR_VARIABLE
from trufflebench.builds.work_log import WorkLog
from trufflebench.support.errors import InputError

# The last two pick among alternatives: one awk, and a merged /usr that needs no Perl script.
_PACKAGES = ("?essential", "apt", "mawk", "?exact-name(usr-is-merged)")


def download_essential_packages(
    release: Release, sources: list[str], directory: Path, log: WorkLog
) -> list[Path]:
    """Resolve, download and verify the packages, with `directory` as apt's whole world."""
    _require_tools_and_mirror(release, sources)
    config = _write_apt_root(directory, sources)
    _apt_get(release, config, log, "update")
    _apt_get(release, config, log, "install", "--download-only", "--yes", *_PACKAGES)
    return sorted(directory.glob("var/cache/apt/archives/*.deb"))


def _require_tools_and_mirror(release: Release, sources: list[str]) -> None:
    if not (shutil.which("apt-get") and shutil.which("dpkg-deb")):
        problem = "this host has no apt-get and dpkg-deb. Install them."
    elif not DEBIAN_KEYRING.is_file():
        problem = f"{DEBIAN_KEYRING} is missing. Install debian-archive-keyring."
    elif not sources:
        problem = f"this host's apt sources name no Debian mirror. Set {MIRROR_VARIABLE} to one."
    else:
        return
    raise InputError(f"cannot bootstrap a base image: {problem} {_alternatives(release)}")


def _write_apt_root(root: Path, sources: list[str]) -> Path:
    for folder in (
        "etc/apt/apt.conf.d",
        "etc/apt/preferences.d",
        "var/cache/apt/archives/partial",
        "var/lib/apt/lists/partial",
    ):
        (root / folder).mkdir(parents=True)
    (root / "etc/apt/sources.list").write_text("\n".join(sources))
    (root / "status").touch()
    options = [
        f'Dir "{root}/";',
        f'Dir::State::status "{root}/status";',
        'APT::Install-Recommends "false";',
        'APT::Sandbox::User "root";',  # apt's own user could not enter our private directory
        'APT::Update::Error-Mode "any";',
        'Acquire::Languages "none";',
        *host_settings.apt_options(),
    ]
    config = root / "apt.conf"
    config.write_text("\n".join(options))
    return config


def _apt_get(release: Release, config: Path, log: WorkLog, *arguments: str) -> None:
    proxies = host_settings.proxy_variables((config.parent / "etc/apt/sources.list").read_bytes())
    with subprocess.Popen(
        ["apt-get", *arguments],
        env={**os.environ, **proxies, "APT_CONFIG": str(config)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as apt:
        try:
            for line in apt.stdout or ():
                log.add(line)
        except KeyboardInterrupt:
            apt.terminate()
            raise
    if apt.returncode != 0:
        raise log.failure(
            "cannot download Debian's packages for a base image. "
            f"Check the network and that debian-archive-keyring knows {release.codename}, or set "
            f"{MIRROR_VARIABLE} to another mirror. {_alternatives(release)}"
        )


def _alternatives(release: Release) -> str:
    return (
        f"Or bring {release.image} from another machine (`docker save`, then `docker load`), "
        "or set base_image to an image that this engine has."
    )
