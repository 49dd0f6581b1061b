"""Starts trufflebench in the controller's container, as the checkout's owner.

This file and the controller are run from the mounted checkout, and the packages are installed
by the hash of their lock, so nothing of an earlier checkout can run.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import venv
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

# Where services.yaml mounts them.
CHECKOUT = Path("/checkout")
DOCKER_SOCKET = Path("/run/docker.sock")
NAMED_BUNDLES = Path("/host/certificates")
HOST_ETC = Path("/host/etc")
JOINED_BUNDLE = Path("/run/certificates/ca-bundle.crt")

SYSTEM_BUNDLES = (
    HOST_ETC / "ssl/certs/ca-certificates.crt",  # Debian, Ubuntu and Arch
    HOST_ETC / "pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  # Fedora and RHEL
    Path("/etc/ssl/certs/ca-certificates.crt"),  # the image's own, for any other host
)
LOCK = CHECKOUT / "requirements/run.txt"
UNFIT_HOST = 2


def main() -> NoReturn:
    trust_host_certificates()
    become_checkout_owner()
    enter_checkout()
    program = str(locked_environment() / "bin/trufflebench")
    os.execv(program, [program, *sys.argv[1:]])


def trust_host_certificates() -> None:
    """The host's variables name files on the host, so one bundle here stands in for them all."""
    named = [path for path in sorted(NAMED_BUNDLES.iterdir()) if path.is_file()]
    system = next(path for path in SYSTEM_BUNDLES if path.is_file())
    contents = dict.fromkeys(path.read_bytes() for path in (*named, system))
    JOINED_BUNDLE.write_bytes(b"\n".join(contents))
    for variable in ("GIT_SSL_CAINFO", "PIP_CERT", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"):
        os.environ[variable] = str(JOINED_BUNDLE)


def become_checkout_owner() -> None:
    """A rootless engine shows its user's files as root's, and there root is that user."""
    owner = CHECKOUT.stat()
    if os.getuid() == 0 and owner.st_uid != 0:  # `run --user` may have chosen already
        os.setgroups([DOCKER_SOCKET.stat().st_gid])
        os.setgid(owner.st_gid)
        os.setuid(owner.st_uid)


def enter_checkout() -> None:
    """By its path on the host where that is known, so that relative paths can be mounted."""
    with suppress(KeyError, OSError):
        if CHECKOUT.samefile(os.environ["PWD"]):
            os.chdir(os.environ["PWD"])


def locked_environment() -> Path:
    inputs = (sys.version, LOCK.read_bytes(), (CHECKOUT / "pyproject.toml").read_bytes())
    environment = environments_directory() / hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]
    with environment.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (environment / "complete").exists():
            install(environment)
            (environment / "complete").touch()
    return environment


def environments_directory() -> Path:
    cache = Path(os.environ.get("TRUFFLEBENCH_CACHE") or Path.home() / ".cache/trufflebench")
    directory = cache / "controller"
    with suppress(OSError):
        directory.mkdir(parents=True, exist_ok=True)
    if not os.access(directory, os.W_OK):
        refuse(
            f"the checkout's owner (uid {os.getuid()}) cannot write the cache, {cache}. Run "
            "Compose as that user (with sudo, add --preserve-env=HOME), or set TRUFFLEBENCH_CACHE "
            "to a folder of theirs."
        )
    return directory


def install(environment: Path) -> None:
    print("Installing the controller's Python packages", file=sys.stderr)
    venv.create(environment, system_site_packages=True, clear=True, symlinks=True)  # for its pip
    pip = [str(environment / "bin/python"), "-m", "pip", "install", "--quiet", "--no-compile"]
    for arguments in (
        ["--ignore-installed", "--require-hashes", "--requirement", str(LOCK)],
        ["--no-deps", "--no-build-isolation", "--editable", str(CHECKOUT)],
    ):
        if subprocess.run([*pip, *arguments], stdout=sys.stderr).returncode != 0:
            shutil.rmtree(environment)
            refuse(
                "pip cannot install the controller, as it says above. Check the network, "
                "PIP_INDEX_URL and the proxy."
            )


def refuse(message: str) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(UNFIT_HOST)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
