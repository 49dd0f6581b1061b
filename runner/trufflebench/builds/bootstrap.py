"""A stand-in for Debian's image, made from Debian's packages where no registry can be reached.

The host only unpacks archives into a seed. The packages' scripts need root, so they run in a
container of that seed, and nothing is installed on the host.
"""

import io
import os
import shutil
import subprocess
import tarfile
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path

import docker
from docker.errors import NotFound

from trufflebench.builds import host_settings
from trufflebench.builds.debian_releases import DEFAULT_RELEASE, Release
from trufflebench.builds.host_settings import DEBIAN_KEYRING, MIRROR_VARIABLE
from trufflebench.builds.jobs import run_to_end, temporary_container
from trufflebench.builds.work_log import WorkLog
from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.support.locations import scratch_directory

BOOTSTRAPPED_LABEL = "trufflebench.bootstrapped"

# These must be links into /usr, though the packages of Debian 12 still ship them as folders.
_MERGED_INTO_USR = ("bin", "lib", "lib64", "sbin")

_INSTALL_SCRIPT = """
export DEBIAN_FRONTEND=noninteractive
echo force-unsafe-io > /etc/dpkg/dpkg.cfg.d/no-fsync
printf '#!/bin/sh\\nexit 101\\n' > /usr/sbin/policy-rc.d  # packages start no services
chmod 755 /usr/sbin/policy-rc.d
touch /var/lib/dpkg/status

# Essential packages use each other without saying so; all of them need the system's users.
dpkg --install --force-depends /debs/base-passwd_*.deb
dpkg --install --force-depends /debs/mawk_*.deb /debs/base-files_*.deb
dpkg --install --force-depends --skip-same-version /debs/*.deb
apt-get check

echo 'Acquire::Languages "none"; Dir::Cache { pkgcache ""; srcpkgcache ""; };' \\
    > /etc/apt/apt.conf.d/slim
echo "$APT_SOURCES" > /etc/apt/sources.list
rm -r /debs /usr/share/locale/* /var/cache/apt/*.bin
"""

# The last two pick among alternatives: one awk, and a merged /usr that needs no Perl script.
_PACKAGES = ("?essential", "apt", "mawk", "?exact-name(usr-is-merged)")


def bootstrap_base(
    client: docker.DockerClient, tag: str, release: Release = DEFAULT_RELEASE
) -> None:
    with (
        progress.step(f"Bootstrapping a base image of Debian {release.codename}") as step,
        scratch_directory(Path(tempfile.gettempdir()), "trufflebench-bootstrap-") as scratch,
    ):
        log = WorkLog(step)
        sources = host_settings.debian_sources([release]).get(release.codename, [])
        packages = download_essential_packages(release, sources, Path(scratch, "apt"), log)
        seed = Path(scratch, "seed.tar")
        _write_seed(seed, packages, log)
        _install_and_import(client, seed, tag, "\n".join(sources), log)


def _write_seed(destination: Path, packages: list[Path], log: WorkLog) -> None:
    """A root file system in which dpkg can run, with the packages for it to install."""
    with tarfile.open(destination, "w") as seed:
        for package in packages:
            log.add(f"Extracting {package.name}")
            _add_contents(seed, package)
            seed.add(package, f"debs/{package.name}", filter=_owned_by_root)
        folders = set(seed.getnames())
        for folder in _MERGED_INTO_USR:
            if f"usr/{folder}" in folders:
                link = tarfile.TarInfo(folder)
                link.type, link.linkname = tarfile.SYMTYPE, f"usr/{folder}"
                seed.addfile(link)


def _add_contents(seed: tarfile.TarFile, package: Path) -> None:
    unpacked = subprocess.run(["dpkg-deb", "--fsys-tarfile", package], capture_output=True)
    if unpacked.returncode != 0:
        raise InputError(
            f"cannot unpack {package.name}: {unpacked.stderr.decode(errors='replace').strip()}. "
            "Check that `dpkg-deb` works and that the temporary directory has room."
        )
    present = set(seed.getnames())
    with tarfile.open(fileobj=io.BytesIO(unpacked.stdout)) as contents:
        for entry in contents:
            data = contents.extractfile(entry) if entry.isfile() else None
            entry.name = _merged_path(entry.name)
            if entry.islnk():
                entry.linkname = _merged_path(entry.linkname)
            if entry.name not in present:  # packages share folders, and the engine refuses repeats
                present.add(entry.name)
                seed.addfile(entry, data)


def _merged_path(name: str) -> str:
    path = name.removeprefix("./")
    return f"usr/{path}" if path.partition("/")[0] in _MERGED_INTO_USR else path


def _owned_by_root(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    """A rootless engine may have no mapping for the caller's uid."""
    entry.uid = entry.gid = 0
    return entry


def _install_and_import(
    client: docker.DockerClient, seed: Path, tag: str, sources: str, log: WorkLog
) -> None:
    # Named in advance, so that the image can be removed wherever Ctrl-C falls.
    name = f"trufflebench-seed-{uuid.uuid4().hex}"
    try:
        client.api.import_image_from_file(
            str(seed), repository=name, changes=["LABEL trufflebench.image=seed"]
        )
        with temporary_container(
            client,
            name,
            name,
            command=["sh", "-ec", _INSTALL_SCRIPT],
            environment={"APT_SOURCES": host_settings.hide_credentials(sources)},
            network_mode="none",
        ) as container:
            if run_to_end(container, log.add) != 0:
                raise log.failure(
                    "cannot install Debian's packages into a base image. "
                    "Check the engine's free space, or bring a base with `docker load`."
                )
            log.add("Importing the installed system")
            changes = [f"LABEL trufflebench.image=base {BOOTSTRAPPED_LABEL}=true", 'CMD ["bash"]']
            client.api.import_image_from_stream(container.export(), repository=tag, changes=changes)
    finally:
        with suppress(NotFound):
            client.api.remove_image(name)


def download_essential_packages(
    release: Release, sources: list[str], directory: Path, log: WorkLog
) -> list[Path]:
    """The host's apt resolves, downloads and verifies them, and writes only to `directory`."""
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
